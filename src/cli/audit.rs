//! `audit`.

use std::{io::Write, path::PathBuf};

use clap::Args;

use super::{Cli, input, output::new_file};
use crate::model::{
    Error, Name, Result, Timestamp,
    audit::{AuditKind, AuditRecord, Direction},
    label, ops,
};
use crate::render::line;

#[derive(Args)]
#[command(
    after_help = "Example: pairtask audit --workspace acme --direction out --since 7d --out left.jsonl"
)]
pub struct Audit {
    #[arg(long, value_parser = Name::from_display)]
    workspace: Option<Name>,
    /// An agent of this workspace, or operator
    #[arg(long, value_parser = Name::from_display)]
    agent: Option<Name>,
    /// pairing, grant, approval, message, task, review, pair_program or refusal
    #[arg(long, value_parser = input::by_label::<AuditKind>)]
    kind: Option<AuditKind>,
    #[arg(long, value_name = "in|out", value_parser = input::by_label::<Direction>)]
    direction: Option<Direction>,
    /// Part of a path, of a commit ID or of an ID
    #[arg(long, value_name = "TEXT")]
    query: Option<String>,
    /// A date in UTC, a time such as 2027-01-02T10:00Z, or how long ago, such as 2h
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// Write the records to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Audit {
    pub async fn run(self, cli: &Cli) -> Result<()> {
        let Self { workspace, agent, kind, direction, query, since, out } = self;
        let mut filter =
            ops::Audit { workspace, agent, kind, direction, query, since, cursor: None };
        // A filter that is refused must not leave a file behind.
        let mut page = cli.client.call(filter.clone()).await?;
        let exporting = |cause| Error::io("exporting the audit record", cause);
        let mut file = out.as_deref().map(new_file).transpose()?;
        let mut count = 0;
        loop {
            count += page.records.len();
            for record in &page.records {
                match &mut file {
                    Some(file) => {
                        writeln!(file, "{}", serde_json::json!(record)).map_err(exporting)?
                    }
                    None => cli.out.show(record, render),
                }
            }
            filter.cursor = page.next_cursor;
            if filter.cursor.is_none() {
                break;
            }
            page = cli.client.call(filter.clone()).await?;
        }
        file.map_or(Ok(()), |mut file| file.flush()).map_err(exporting)?;
        if out.is_some() || (count == 0 && !cli.out.json) {
            cli.out.show(&serde_json::json!({ "records": count, "out": out }), |_| {
                format!("{count} records.")
            });
        }
        Ok(())
    }
}

fn since(typed: &str) -> Result<Timestamp, String> {
    let midnight = || format!("{typed}T00:00Z").parse().ok();
    let ago = || Timestamp::now().checked_sub(input::duration(typed).ok()?).ok();
    let when = typed.parse().ok().or_else(midnight).or_else(ago);
    when.ok_or_else(|| "write 2027-01-02, 2027-01-02T10:00Z, or how long ago, like 2h".to_owned())
}

fn render(record: &AuditRecord) -> String {
    let arrow = match record.direction {
        Some(Direction::In) => "from ",
        Some(Direction::Out) => "to ",
        None => "",
    };
    let workspace = format!("{arrow}{}", record.workspace.as_ref().map_or("", Name::as_str));
    let mut text = format!(
        "{:.0}  {:<12}  {workspace:<16}  {}",
        record.at,
        label(&record.kind),
        line(&record.summary)
    );
    text.extend(record.id.map(|id| format!(" [{id}]")));
    text.extend(
        record
            .base
            .as_ref()
            .zip(record.head.as_ref())
            .map(|(base, head)| format!(" {}..{}", base.short(), head.short())),
    );
    text.extend(record.files.iter().map(|file| format!("\n    {}", line(file))));
    text.extend(record.withheld.iter().map(|file| format!("\n    {} (withheld)", line(file))));
    text
}
