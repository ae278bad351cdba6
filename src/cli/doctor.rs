//! `doctor`.

use serde_json::json;

use super::Cli;
use crate::render::table;
use crate::{
    harness::doctor::{Check, Health, examine},
    model::{Result, label},
};

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if there is a fault.\n\nExample:\n  pairtask doctor")]
pub struct Doctor {}

impl Doctor {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let checks = examine(&cli.client, &cli.home).await;
        let faults = checks.iter().filter(|check| check.status == Health::Fault).count();
        let report = json!({ "ok": faults == 0, "faults": faults, "checks": checks });
        cli.out.show(&report, |_| render(&checks, faults));
        // The report says it all, so no error is printed after it.
        if faults == 0 { Ok(()) } else { std::process::exit(1) }
    }
}

fn render(checks: &[Check], faults: usize) -> String {
    let rows = checks.iter().flat_map(|Check { subject, status, message, fix }| {
        let fix = fix.iter().map(|fix| format!("fix: {fix}"));
        let mut labels = [label(status), subject.clone()];
        message.lines().map(str::to_owned).chain(fix).map(move |line| {
            let [status, subject] = std::mem::take(&mut labels);
            [status, subject, line]
        })
    });
    let sum = match faults {
        0 => "No faults.".to_owned(),
        1 => "1 fault.".to_owned(),
        _ => format!("{faults} faults."),
    };
    table(rows) + &sum
}
