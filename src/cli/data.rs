//! `backup`, `restore`, `prune` and `export`.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use super::{Cli, output::new_file};
use crate::{
    client,
    model::{
        Error, Result,
        ops::{
            AllMessages, Audit, Backup, ListReviews, ListRuns, ListTasks, Prune, Request,
            ShowReview, Workspaces,
        },
    },
    node::Unpacked,
};

pub async fn backup(cli: &Cli, file: PathBuf) -> Result<()> {
    cli.out.show(&cli.client.call(Backup { file }).await?, |done| {
        let size = bytesize::ByteSize(done.bytes);
        format!("Wrote {} ({size}). It holds this workspace's secret key.", done.file.display())
    });
    Ok(())
}

pub async fn restore(cli: &Cli, file: &Path) -> Result<()> {
    cli.require_operator()?;
    let unpacked = Unpacked::from(file, &cli.home)?;
    client::stop(&cli.home).await?;
    let kept = unpacked.replace(&cli.home)?;
    cli.out.show(&json!({ "restored": true, "replaced": kept }), |_| {
        let kept = kept.as_ref().map(|folder| format!(" What was there is in {}.", folder.display()));
        format!(
            "Restored.{}\nEvery link is paused, since the backup has the grants of its time. Look at \
             `pairtask workspaces`, then run `pairtask resume`.",
            kept.unwrap_or_default()
        )
    });
    Ok(())
}

pub async fn prune(cli: &Cli, older_than: Duration) -> Result<()> {
    cli.out.show(&cli.client.call(Prune { older_than }).await?, |done| {
        format!("Deleted {} messages.", done.messages)
    });
    Ok(())
}

pub async fn export(cli: &Cli, path: Option<PathBuf>) -> Result<()> {
    cli.require_operator()?;
    let failed = |cause| Error::writing(&path.clone().unwrap_or_default(), cause);
    let mut file = path.as_deref().map(new_file).transpose()?;
    type Page = fn(Option<String>) -> Request;
    let kinds: [(&str, &str, Page); 6] = [
        ("workspace", "workspaces", |cursor| Workspaces { cursor }.into()),
        ("message", "messages", |cursor| {
            AllMessages { cursor: cursor.and_then(|id| id.parse().ok()) }.into()
        }),
        ("review", "reviews", |cursor| ListReviews { cursor }.into()),
        ("task", "tasks", |cursor| ListTasks { status: None, cursor }.into()),
        ("pair_program", "runs", |cursor| ListRuns { cursor, escalated: false }.into()),
        ("audit", "records", |cursor| Audit { cursor, ..Audit::default() }.into()),
    ];
    let mut count = 0;
    for (kind, field, request) in kinds {
        let mut next = Some(None);
        while let Some(cursor) = next {
            let mut page: Value = cli.client.call_as(request(cursor)).await?;
            next = page["next_cursor"].as_str().map(|cursor| Some(cursor.to_owned()));
            for record in page[field].as_array_mut().into_iter().flatten() {
                if let Some(id) = record["ask_id"]
                    .as_str()
                    .or(record["review_id"].as_str())
                    .filter(|_| kind == "review")
                {
                    *record = cli.client.call_as(ShowReview { id: id.to_owned() }.into()).await?;
                }
                let line = json!({ kind: record });
                match &mut file {
                    Some(file) => writeln!(file, "{line}").map_err(failed)?,
                    None if super::Output::new(true)
                        .show_unless_closed(&line, |_| String::new()) => {}
                    None => return Ok(()),
                }
                count += 1;
            }
        }
    }
    if let Some(mut file) = file {
        file.flush().map_err(failed)?;
        cli.out.show(&json!({ "records": count, "out": path }), |_| format!("{count} records."));
    }
    Ok(())
}
