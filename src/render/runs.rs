//! Pair-programming runs.

use super::{fields, more, quoted, table};
use crate::model::{excerpt, ops::RunList, run::RunView};

pub fn full(run: &RunView) -> String {
    let worktree = run.worktree.as_ref().map(|folder| folder.to_string_lossy().into_owned());
    let tidy = worktree.as_ref().filter(|_| run.phase.is_over());
    let rows = fields([
        ("writer", Some(run.writer.clone())),
        ("reviewer", Some(run.reviewer.clone())),
        ("worktree", worktree.clone()),
        ("branch", run.branch.clone()),
        ("last review", run.review_id.map(|id| id.to_string())),
        ("reason", run.reason.clone()),
        ("waiting on", run.waiting_on.clone()),
        ("to merge", run.merge.clone()),
        (
            "its verdict",
            run.review_id
                .filter(|_| run.merge.is_some())
                .map(|id| format!("pairtask review export {id}")),
        ),
        (
            "to tidy up",
            tidy.map(|folder| format!("git worktree remove {}", shell_words::quote(folder))),
        ),
    ]);
    let task = quoted(run.task.as_deref().unwrap_or_default());
    format!("Run {}: {}, iteration {}\n{rows}{task}", run.run_id, run.phase, run.iteration)
}

pub fn list(list: &RunList) -> String {
    if list.runs.is_empty() {
        return "No runs. `pairtask pair-program start` starts one.".to_owned();
    }
    let heading = ["ID", "PHASE", "ITERATION", "WRITER", "REVIEWER", "TASK"].map(str::to_owned);
    let rows = list.runs.iter().map(|run| {
        let task = excerpt(run.task.as_deref().unwrap_or_default()).to_owned();
        [
            run.run_id.to_string(),
            run.phase.to_string(),
            run.iteration.to_string(),
            run.writer.clone(),
            run.reviewer.clone(),
            task,
        ]
    });
    table(std::iter::once(heading).chain(rows)) + &more(list.next_cursor.as_ref())
}
