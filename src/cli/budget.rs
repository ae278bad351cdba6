//! `budget`.

use std::time::Duration;

use clap::{Args, Subcommand};

use super::{Cli, input};
use crate::model::{
    Name, Result, Timestamp,
    ops::{BudgetChange, BudgetList, BudgetView, Budgets},
};
use crate::render::{span, table};

#[derive(Args)]
#[command(
    after_help = "Example: pairtask budget set acme --workspace acme --reviews 20 --tokens 2M --per 1d"
)]
pub struct Budget {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(Subcommand)]
enum Change {
    /// List the budgets and what each has used
    #[command(after_help = "Example: pairtask budget list")]
    List,
    /// Create a budget, or change what is given
    #[command(
        after_help = "Example: pairtask budget set acme --workspace acme --reviews 20 --per 1d"
    )]
    Set {
        #[arg(value_parser = Name::from_display)]
        name: Name,
        /// Count only this worker's reviews [default: every worker's]
        #[arg(long, value_name = "AGENT", value_parser = Name::from_display)]
        worker: Option<Name>,
        /// Count only this workspace's requests [default: everyone's]
        #[arg(long, value_parser = Name::from_display)]
        workspace: Option<Name>,
        /// Give each paired workspace this much, unless it has a budget of its own
        #[arg(long, conflicts_with = "workspace")]
        each_workspace: bool,
        /// Such as 500000, 500k or 2M
        #[arg(long, value_name = "N", value_parser = count)]
        tokens: Option<u64>,
        #[arg(long, value_name = "N", value_parser = count)]
        reviews: Option<u64>,
        /// Start anew this long after the first review [default: never]
        #[arg(long, value_name = "TIME", value_parser = input::duration)]
        per: Option<Duration>,
    },
    /// Forget what a budget has used
    #[command(after_help = "Example: pairtask budget reset acme")]
    Reset {
        #[arg(value_parser = Name::from_display)]
        name: Name,
    },
    /// Remove a budget
    #[command(after_help = "Example: pairtask budget remove acme")]
    Remove {
        #[arg(value_parser = Name::from_display)]
        name: Name,
    },
}

impl Budget {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let change = match self.change {
            None | Some(Change::List) => None,
            Some(Change::Set {
                name,
                worker,
                workspace,
                each_workspace,
                tokens,
                reviews,
                per: period,
            }) => Some((
                name,
                BudgetChange::Set { worker, workspace, each_workspace, tokens, reviews, period },
            )),
            Some(Change::Reset { name }) => Some((name, BudgetChange::Reset)),
            Some(Change::Remove { name }) => Some((name, BudgetChange::Remove)),
        };
        cli.client.call(Budgets { change }).await.map(|list| cli.out.show(&list, render))
    }
}

fn render(list: &BudgetList) -> String {
    if list.budgets.is_empty() {
        return "No budgets. `pairtask budget set` limits what workers spend.".to_owned();
    }
    let heading = ["NAME", "WORKER", "FOR", "USED", "RENEWS"].map(str::to_owned);
    table(std::iter::once(heading).chain(list.budgets.iter().map(row)))
}

fn row(budget: &BudgetView) -> [String; 5] {
    let or = |name: &Option<Name>, all: &str| name.as_ref().map_or(all.to_owned(), Name::to_string);
    let renews = match (budget.renews_at, budget.period_seconds) {
        (Some(at), _) => format!("in {}", span(Timestamp::now().duration_until(at).as_secs())),
        (_, Some(period)) => format!("{} after its first use", span(period.cast_signed())),
        _ => "never".to_owned(),
    };
    let everyone = if budget.each_workspace { "each workspace" } else { "everyone" };
    let (worker, workspace) = (or(&budget.worker, "any"), or(&budget.workspace, everyone));
    [budget.name.to_string(), worker, workspace, budget.standing(), renews]
}

fn count(text: &str) -> Result<u64, &'static str> {
    let text = text.to_lowercase().replace('_', "");
    let units = [("k", 1e3), ("m", 1e6)];
    let scaled = units.iter().find_map(|(unit, scale)| {
        let number = text.strip_suffix(unit)?.parse::<f64>().ok().filter(|n| *n >= 0.0)?;
        Some((number * scale).round() as u64)
    });
    scaled.or(text.parse().ok()).ok_or("write a whole number, or one like 500k or 1.5M")
}
