//! `approvals`, `approve` and `deny`.

use super::{
    Cli, messages,
    output::{ago, line, quoted, table},
    review_text,
};
use crate::model::{
    Result,
    ops::{ApprovalView, Approvals, Decide},
};

pub async fn list(cli: &Cli) -> Result<()> {
    cli.out.show(&cli.client.call(Approvals {}).await?, |list| {
        if list.approvals.is_empty() {
            return "Nothing waits for you.".to_owned();
        }
        let all: String = list.approvals.iter().map(|approval| render(approval) + "\n").collect();
        format!("{all}Decide with `pairtask approve ID` or `pairtask deny ID`.")
    });
    Ok(())
}

pub async fn decide(cli: &Cli, id: String, approve: bool, reason: Option<String>) -> Result<()> {
    cli.out.show(&cli.client.call(Decide { id, approve, reason }).await?, |decided| {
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
    });
    Ok(())
}

fn render(approval: &ApprovalView) -> String {
    let mut text =
        format!("{}  {} ({})\n", approval.id, approval.summary, ago(approval.created_at));
    text.extend(
        approval.reasons.iter().map(|reason| format!("  Waits because {}.\n", line(reason))),
    );
    text += &table(approval.findings.iter().map(|finding| {
        [format!("  credential? {}:{}", finding.file, finding.line), finding.rule.clone()]
    }));
    text.extend(approval.untracked.iter().map(|path| format!("  untracked: {}\n", line(&path.0))));
    text.extend(approval.text.as_deref().map(quoted));
    text += &messages::render_attachments(&approval.attachments);
    text.extend(approval.review.as_ref().map(review_text::words));
    text + &review_text::files(&approval.files)
}
