//! A plain command as a reviewer: the diff goes in, and a verdict comes out.

use std::{fs::File, io::Write, path::Path};

use serde::Deserialize;

use super::{engine::Engine, process::Scratch, report::Report};
use crate::{
    client::Client,
    model::{
        Error, Result, ReviewId,
        ops::{Failure, ReadReview, SubmitReview},
        review::{Comment, Verdict},
    },
};

/// A misspelt `comments` must not turn into a verdict without findings.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Printed {
    verdict: Verdict,
    summary: String,
    comments: Option<Vec<Comment>>,
    tokens: Option<u64>,
}

pub async fn review(
    engine: &Engine,
    scratch: &Scratch,
    reviewer: &Client,
    review: ReviewId,
    socket: &Path,
) -> Result<Report> {
    let mut command = engine.command(scratch);
    command.env("PAIRTASK_REVIEW_ID", review.to_string()).env("PAIRTASK_SOCKET", socket);
    let diff = diff(scratch, reviewer, review).await?;
    let exit = scratch.attend(engine.start(command, diff.into(), scratch)?).await?;
    let output = exit.output.trim_start_matches('\u{feff}').trim();
    let last_line = output.lines().next_back().unwrap_or_default();
    let printed = serde_json::from_str::<Printed>(output).or_else(|error| {
        if last_line.starts_with('{') { serde_json::from_str(last_line) } else { Err(error) }
    });
    let tokens = printed.as_ref().ok().and_then(|printed| printed.tokens);
    let report = match printed {
        // What a failed process printed may be half of its work.
        _ if !exit.succeeded => Report::failed(Failure::Crashed, ""),
        Err(_) if output.is_empty() => Report::failed(Failure::NoVerdict, ""),
        Err(error) => {
            Report::failed(Failure::NoVerdict, format!("its output is no verdict: {error}"))
        }
        Ok(Printed { verdict, summary, comments, .. }) => {
            let submit = SubmitReview { review_id: review.to_string(), verdict, summary, comments };
            let refusal = reviewer.call(submit).await.err();
            let words = refusal.map(|error| format!("its verdict was refused: {error}"));
            Report::failed(Failure::NoVerdict, words.unwrap_or_default())
        }
    };
    Ok(Report { tokens, ..report })
}

/// The whole diff, before the command starts, so that it can never approve a part.
async fn diff(scratch: &Scratch, reviewer: &Client, review: ReviewId) -> Result<File> {
    let failed = |e| Error::io("writing the diff", e);
    let path = scratch.path().join("diff");
    let mut file = File::create(&path).map_err(failed)?;
    let mut read = ReadReview { review_id: review.to_string(), ..ReadReview::default() };
    loop {
        let page = reviewer.call(read.clone()).await?.page;
        file.write_all(page.text.as_bytes()).map_err(failed)?;
        read.cursor = page.next_cursor;
        if read.cursor.is_none() {
            return File::open(path).map_err(failed);
        }
    }
}
