//! What waits for the operator.

use super::{ago, line, messages, quoted, reviews, table};
use crate::model::ops::{ApprovalView, Decided};

pub fn full(approval: &ApprovalView) -> String {
    format!(
        "{}  {} ({})\n{}",
        approval.id,
        approval.summary,
        ago(approval.created_at),
        particulars(approval)
    )
}

/// Why it waits, and what it holds.
pub fn particulars(approval: &ApprovalView) -> String {
    let mut text = String::new();
    text.extend(
        approval.reasons.iter().map(|reason| format!("  Waits because {}.\n", line(reason))),
    );
    text += &table(approval.findings.iter().map(|finding| {
        [format!("  credential? {}:{}", finding.file, finding.line), finding.rule.clone()]
    }));
    text.extend(approval.untracked.iter().map(|path| format!("  untracked: {}\n", line(&path.0))));
    text.extend(approval.text.as_deref().map(quoted));
    text += &messages::attachments(&approval.attachments);
    text.extend(approval.review.as_ref().map(reviews::words));
    text + &reviews::files(&approval.files)
}

pub fn decided(decided: &Decided) -> String {
    let outcome = decided.connection.as_ref().map(|connection| {
        match (&connection.invitation, &connection.name) {
            (Some(invitation), _) => {
                format!("\nThe invitation for the other side is {invitation}")
            }
            (_, Some(name)) => format!("\nPaired with {name}."),
            _ => "\nThe other node has not answered yet.".to_owned(),
        }
    });
    format!(
        "{}: {}.{}",
        if decided.approved { "Approved" } else { "Denied" },
        decided.summary,
        outcome.unwrap_or_default()
    )
}
