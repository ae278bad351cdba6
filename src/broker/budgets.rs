//! Named limits on what workers spend, from the usage that their clients report.

use std::collections::BTreeMap;

use super::{Cx, Effect, Operator, Rule, addresses, agents, wakes::nudges::tell_operator};
use crate::{
    model::{
        Code, Error, Name, Place, Result, Timestamp,
        ops::{BudgetChange, BudgetList, BudgetView, Budgets, Usage},
    },
    store::{records::Budget, tables::BUDGETS},
};

/// Each job is held against all of them.
const MAX_BUDGETS: usize = 1_000;

impl Rule for Budgets {
    type By = Operator;
    type Reply = BudgetList;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<BudgetList> {
        if let Some((name, change)) = self.change {
            make_change(cx, name, change)?;
            cx.effect(Effect::Changed);
        }
        let is_shown = |it: &Budget| {
            it.workspace.is_none() || it.shares.is_none() || it.used != Usage::default()
        };
        let budgets = all(cx)?.into_iter().filter(is_shown).map(|budget| view(cx, budget));
        Ok(BudgetList { budgets: budgets.collect::<Result<_>>()? })
    }
}

impl Budget {
    pub(super) fn covers(&self, worker: &Name, place: Place) -> bool {
        self.worker.as_ref().is_none_or(|own| own == worker)
            && self.workspace.map_or(self.shares.is_none(), |key| place == Place::There(key))
    }

    /// A review that has been counted may have its further tries.
    pub(super) fn is_spent(&self, is_counted: bool) -> bool {
        self.tokens.is_some_and(|limit| self.used.tokens >= limit)
            || self.reviews.is_some_and(|limit| self.used.reviews >= limit && !is_counted)
    }
}

/// Every budget as it stands now, with a period that has run out started anew. One that is for each
/// workspace covers nothing itself, and is followed by its shares.
pub fn all(cx: &Cx) -> Result<Vec<Budget>> {
    let (stored, mut budgets) = (cx.all(BUDGETS, &())?, Vec::new());
    for budget in &stored {
        budgets.push(budget.clone());
        let Some(shares) = &budget.shares else { continue };
        for key in addresses::all_paired(cx)?.into_iter().map(|workspace| workspace.key) {
            let replaces = |own: &Budget| {
                own.workspace == Some(key) && (own.worker.is_none() || own.worker == budget.worker)
            };
            if !stored.iter().any(replaces) {
                let (used, renews_at) = shares.get(&key).copied().unwrap_or_default();
                let (name, worker, shares) =
                    (budget.name.clone(), budget.worker.clone(), Some(BTreeMap::new()));
                budgets.push(Budget {
                    name,
                    worker,
                    workspace: Some(key),
                    used,
                    renews_at,
                    shares,
                    ..*budget
                });
            }
        }
    }
    for budget in budgets.iter_mut().filter(|budget| is_due(cx, budget.renews_at)) {
        renew(budget);
    }
    Ok(budgets)
}

/// Changes the usage of each budget that covers a job, and tells the operator of one that is spent.
pub fn charge(cx: &mut Cx, worker: &Name, place: Place, change: impl Fn(&mut Usage)) -> Result<()> {
    for mut budget in all(cx)?.into_iter().filter(|budget| budget.covers(worker, place)) {
        let was_spent = budget.is_spent(false);
        change(&mut budget.used);
        budget.renews_at = budget.renews_at.or(budget.period.map(|period| cx.after(period)));
        let (name, mut stored) = (&budget.name, cx.expect(BUDGETS, &budget.name)?);
        let mut whose = String::new();
        match stored.shares.as_mut().zip(budget.workspace) {
            Some((shares, key)) => {
                shares.insert(key, (budget.used, budget.renews_at));
                whose = format!(" for {}", addresses::local_name_of(cx, &key)?);
            }
            None => stored = budget.clone(),
        }
        cx.put(BUDGETS, name, &stored)?;
        if budget.is_spent(false) && !was_spent {
            let renewal = budget.renews_at.map(|at| format!(" until {at:.0}")).unwrap_or_default();
            let text = format!(
                "The budget {name} is spent{whose}, so further reviews under it wait{renewal}. Raise it \
                 with `pairtask budget set {name}`, or run `pairtask budget reset {name}`."
            );
            tell_operator(cx, worker, &text)?;
        }
    }
    Ok(())
}

/// The budgets that name `agent`, for its checkpoint. Other agents report no usage.
pub fn described_for(cx: &Cx, agent: &Name) -> Result<String> {
    let own = all(cx)?
        .into_iter()
        .filter(|budget| budget.covers(agent, Place::Here) && budget.worker.is_some());
    let own = own
        .take(5)
        .map(|budget| Ok(format!("{}: {}", budget.name.clone(), view(cx, budget)?.standing())));
    let own = own.collect::<Result<Vec<_>>>()?;
    Ok(if own.is_empty() { "unknown".to_owned() } else { own.join("; ") })
}

fn make_change(cx: &mut Cx, name: Name, change: BudgetChange) -> Result<()> {
    let mut budgets = all(cx)?;
    budgets.retain(|budget| budget.shares.is_none() || budget.workspace.is_none());
    let known = budgets.iter().position(|budget| budget.name == name).map(|at| budgets.remove(at));
    let budget = match (change, known) {
        (BudgetChange::Set { .. }, None) if budgets.len() >= MAX_BUDGETS => {
            let why = format!("there can be at most {MAX_BUDGETS} budgets");
            return Err(Error::new(Code::TooLarge, why, "remove some"));
        }
        (
            BudgetChange::Set { worker, workspace, each_workspace, tokens, reviews, period },
            known,
        ) => {
            let mut budget = known.unwrap_or_else(|| Budget::named(name));
            let worker = worker.map(|worker| agents::register(cx, &worker)).transpose()?;
            let workspace = workspace.map(|name| addresses::workspace(cx, &name)).transpose()?;
            budget.worker = worker.map(|agent| agent.id).or(budget.worker);
            budget.workspace = workspace.map(|workspace| workspace.key).or(budget.workspace);
            if each_workspace && budget.shares.is_none() {
                renew(&mut budget);
                (budget.workspace, budget.shares) = (None, Some(BTreeMap::new()));
            }
            budget.shares.take_if(|_| budget.workspace.is_some());
            (budget.tokens, budget.reviews) =
                (tokens.or(budget.tokens), reviews.or(budget.reviews));
            if let Some(period) = period.filter(|period| Some(*period) != budget.period) {
                budget.period = Some(period);
                budget.renews_at = (budget.used != Usage::default()).then(|| cx.after(period));
                if let Some(shares) = &mut budget.shares {
                    shares.retain(|_, (_, renews_at)| !is_due(cx, *renews_at));
                    shares.values_mut().for_each(|(_, at)| *at = Some(cx.after(period)));
                }
            }
            check(budget)?
        }
        (BudgetChange::Reset, Some(mut budget)) => {
            renew(&mut budget);
            budget
        }
        (BudgetChange::Remove, Some(_)) => {
            cx.delete(BUDGETS, &name);
            return Ok(());
        }
        (_, None) => {
            let why = format!("there is no budget `{name}`");
            return Err(Error::new(Code::NotFound, why, "`pairtask budget` lists them"));
        }
    };
    cx.put(BUDGETS, &budget.name, &budget)
}

fn check(budget: Budget) -> Result<Budget> {
    let refuse = |why, hint| Err(Error::new(Code::InvalidArgument, why, hint));
    match (budget.tokens, budget.reviews, budget.period) {
        (None, None, _) => refuse("a budget needs a limit", "give `--tokens` or `--reviews`"),
        (.., Some(period)) if period.as_secs() == 0 => {
            refuse("a period is at least a second", "write one like `--per 1d`")
        }
        _ => Ok(budget),
    }
}

fn is_due(cx: &Cx, renews_at: Option<Timestamp>) -> bool {
    renews_at.is_some_and(|at| at <= cx.now)
}

/// The next period starts with the next job.
fn renew(budget: &mut Budget) {
    (budget.used, budget.renews_at) = (Usage::default(), None);
    budget.shares.iter_mut().for_each(BTreeMap::clear);
}

fn view(cx: &Cx, budget: Budget) -> Result<BudgetView> {
    Ok(BudgetView {
        spent: budget.is_spent(false),
        workspace: budget.workspace.map(|key| addresses::local_name_of(cx, &key)).transpose()?,
        period_seconds: budget.period.map(|period| period.as_secs()),
        each_workspace: budget.shares.is_some(),
        name: budget.name,
        worker: budget.worker,
        tokens: budget.tokens,
        reviews: budget.reviews,
        used: budget.used,
        renews_at: budget.renews_at,
    })
}
