//! `approvals`, `approve` and `deny`.

use super::Cli;
use crate::model::{
    Result,
    ops::{Approvals, Decide},
};
use crate::render::approvals;

pub async fn list(cli: &Cli) -> Result<()> {
    cli.out.show(&cli.client.call(Approvals {}).await?, |list| {
        if list.approvals.is_empty() {
            return "Nothing waits for you.".to_owned();
        }
        let all: String =
            list.approvals.iter().map(|approval| approvals::full(approval) + "\n").collect();
        format!("{all}Decide with `pairtask approve ID` or `pairtask deny ID`.")
    });
    Ok(())
}

pub async fn decide(cli: &Cli, id: String, approve: bool, reason: Option<String>) -> Result<()> {
    cli.out.show(&cli.client.call(Decide { id, approve, reason }).await?, approvals::decided);
    Ok(())
}
