//! Reviews as people read them.

use super::{ago, fields, line, listed, progress, quoted, table};
use crate::model::{
    code::ChangedFile,
    label,
    review::{Assessment, ReviewView},
};

pub fn full(review: &ReviewView) -> String {
    let more =
        Some(review.more_withheld).filter(|more| *more > 0).map(|more| format!("{more} more"));
    let rows = fields([
        ("from", Some(format!("{}, {}", review.from, ago(review.requested_at)))),
        ("to", Some(review.to.clone())),
        ("base", Some(review.base.to_string())),
        ("head", Some(review.head.to_string())),
        ("branch", review.branch.clone()),
        ("moved to", review.moved_to.as_ref().map(ToString::to_string)),
        ("supersedes", review.supersedes.map(|id| id.to_string())),
        ("withheld", listed(review.withheld.iter().map(ToString::to_string).chain(more))),
        ("transfer", review.transfer.map(progress)),
        ("waiting on", review.waiting_on.clone()),
    ]);
    format!("Review {}: {}\n{rows}{}", id(review), state(review), words(review))
}

pub fn list(reviews: &[ReviewView]) -> String {
    let heading = ["ID", "STATE", "FROM", "TO", "RANGE", "BRANCH", "ASKED"].map(str::to_owned);
    let rows = reviews.iter().map(|review| {
        let (from, to, branch) =
            (review.from.clone(), review.to.clone(), review.branch.clone().unwrap_or_default());
        [
            id(review),
            state(review),
            from,
            to,
            review.range().to_string(),
            branch,
            ago(review.requested_at),
        ]
    });
    table(std::iter::once(heading).chain(rows))
}

/// What the two parties wrote.
pub fn words(review: &ReviewView) -> String {
    let titled = |title: &str, text: &Option<String>| {
        text.as_ref().map(|text| format!("  {title}:\n{}", quoted(text)))
    };
    let parts = [
        titled("Scope", &review.scope),
        titled("Reason", &review.reason),
        review.assessment.as_ref().map(assessment),
    ];
    parts.into_iter().flatten().collect()
}

pub fn assessment(assessment: &Assessment) -> String {
    let mut text =
        format!("  Verdict, {}:\n{}", label(&assessment.verdict), quoted(&assessment.summary));
    for comment in &assessment.comments {
        let number = comment.line.map(|number| format!(":{number}")).unwrap_or_default();
        text += &format!("  {} at {}{number}\n", label(&comment.severity), line(&comment.file));
        text += &quoted(&comment.comment);
        text.extend(
            comment.suggestion.as_ref().map(|better| format!("  Suggestion:\n{}", quoted(better))),
        );
    }
    text
}

pub fn files(files: &[ChangedFile]) -> String {
    table(files.iter().map(|file| {
        let letter = file.status.letter();
        let from = file.old_path.as_ref().map(|old| format!("{old} -> ")).unwrap_or_default();
        let lines = file
            .additions
            .zip(file.deletions)
            .map(|(added, deleted)| format!("+{added} -{deleted}"));
        let note = file.note.map(|note| label(&note));
        [
            format!("  {letter} {from}{}", file.path),
            lines.unwrap_or_default(),
            note.unwrap_or_default(),
        ]
    }))
}

fn id(review: &ReviewView) -> String {
    review.id().map(|id| id.to_string()).unwrap_or_default()
}

pub fn state(review: &ReviewView) -> String {
    let state = review
        .assessment
        .as_ref()
        .map_or_else(|| label(&review.state), |found| label(&found.verdict));
    if review.stale { format!("{state} (stale)") } else { state }
}
