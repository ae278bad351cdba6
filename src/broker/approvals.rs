//! What waits for the operator, and the operator's decision.

use super::{
    Cx, Effect, Operator, Query, Rule, addresses,
    alerts::Cause,
    audit, credentials, introductions,
    mail::{attachments, threads},
    prefixes::MIN_PREFIX,
    reviews, tasks,
};
use crate::{
    model::{
        Code, Error, Id, MessageId, Name, Result, WorkspaceKey,
        audit::{AuditKind, AuditRecord},
        code::{FilePath, Finding},
        excerpt,
        limits::{MAX_NOTE_BYTES, check_size},
        ops::{ApprovalKind, ApprovalList, ApprovalView, Approvals, Decide, Decided},
    },
    store::{
        records::{Approval, Item, ReviewKey, Subject},
        tables::{APPROVALS, MESSAGES, QUEUES, RELEASED, TASKS, TEXTS},
    },
};

/// Why something would have to wait. With no reason, it need not.
#[derive(Default)]
pub struct Suspects {
    pub reasons: Vec<String>,
    pub findings: Vec<Finding>,
    pub untracked: Vec<FilePath>,
}

impl Suspects {
    /// Those of `findings` that the operator has not yet let go to `workspace`.
    pub fn unreleased(cx: &Cx, workspace: WorkspaceKey, findings: Vec<Finding>) -> Result<Self> {
        let mut suspects = Self::default();
        for finding in findings {
            if cx.get(RELEASED, &(workspace, finding.fingerprint.clone()))?.is_none() {
                suspects.findings.push(finding);
            }
        }
        if !suspects.findings.is_empty() {
            suspects.reasons.push("it has something that looks like a credential".to_owned());
        }
        Ok(suspects)
    }

    pub fn scan<'a>(
        cx: &Cx,
        workspace: WorkspaceKey,
        texts: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        Self::unreleased(cx, workspace, credentials::scan_texts(texts))
    }

    pub fn add(&mut self, more: Self) {
        self.reasons.extend(more.reasons);
        self.reasons.dedup();
        self.findings.extend(more.findings);
    }

    pub fn because(reason: impl Into<String>) -> Self {
        Self { reasons: vec![reason.into()], ..Self::default() }
    }
}

/// Puts `subject` before the operator if there is a reason to, and gives the approval's ID.
pub fn hold(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    subject: Subject,
    suspects: Suspects,
) -> Result<Option<Id>> {
    (!suspects.reasons.is_empty()).then(|| add(cx, Some(workspace), subject, suspects)).transpose()
}

pub fn add(
    cx: &mut Cx,
    workspace: Option<WorkspaceKey>,
    subject: Subject,
    suspects: Suspects,
) -> Result<Id> {
    let Suspects { reasons, findings, untracked } = suspects;
    let (id, created_at) = (cx.mint()?, cx.now);
    let approval = Approval { id, workspace, subject, reasons, findings, untracked, created_at };
    cx.effect(Effect::Alert(Cause::Approval(id)));
    cx.put(APPROVALS, &id, &approval).map(|()| id)
}

pub fn add_reason(cx: &mut Cx, id: Id, reason: String) -> Result<()> {
    let mut approval = cx.expect(APPROVALS, &id)?;
    if !approval.reasons.contains(&reason) {
        approval.reasons.push(reason);
    }
    cx.put(APPROVALS, &id, &approval)
}

/// Drops the held verdicts of every reviewer that `is_revoked`.
pub fn revoke(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    is_revoked: impl Fn(&Name) -> bool,
) -> Result<()> {
    for approval in cx.all(APPROVALS, &())?.into_iter().filter(|a| a.workspace == Some(workspace)) {
        if let Subject::Report(id, _) = approval.subject
            && is_revoked(&reviews::load(cx, ReviewKey::reviewer(id))?.request.to)
        {
            cx.delete(APPROVALS, &approval.id);
            reviews::reviewer::let_out(cx, id, None)?;
        }
    }
    Ok(())
}

impl Query for Approvals {
    type By = Operator;
    type Reply = ApprovalList;

    fn answer(self, cx: &Cx, _: Operator) -> Result<ApprovalList> {
        let approvals = cx.all(APPROVALS, &())?.into_iter().map(|approval| view(cx, approval));
        Ok(ApprovalList { approvals: approvals.collect::<Result<_>>()? })
    }
}

impl Rule for Decide {
    type By = Operator;
    type Reply = Decided;

    fn apply(self, cx: &mut Cx, _: Operator) -> Result<Decided> {
        let approval = find(cx, &self.id)?;
        let shown = view(cx, approval.clone())?;
        audit::add(cx, audit_record(cx, &approval, &shown, self.approve))?;
        let asker = match &approval.subject {
            Subject::Pairing(asker) => Some((asker.agent.clone(), asker.invites)),
            _ => None,
        };
        cx.delete(APPROVALS, &approval.id);
        if self.approve {
            approve(cx, approval)?;
        } else {
            let reason = self.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            check_size("the reason", reason.len(), MAX_NOTE_BYTES - 100)?;
            let why = format!("the operator denied it{reason}");
            deny(cx, approval, &Error::new(Code::Forbidden, why, "do not ask again unchanged"))?;
        }
        let ApprovalView { id, summary, review, .. } = shown;
        let review_id = review.and_then(|review| review.id());
        Ok(Decided { id, approved: self.approve, summary, review_id, asker, connection: None })
    }
}

fn approve(cx: &mut Cx, approval: Approval) -> Result<()> {
    let Approval { workspace, subject, findings, untracked, .. } = approval;
    for (workspace, finding) in workspace.into_iter().cycle().zip(findings) {
        cx.put(RELEASED, &(workspace, finding.fingerprint), &())?;
    }
    match subject {
        Subject::InboundReview(id) => reviews::reviewer::let_in(cx, id),
        Subject::Code(id) => reviews::requester::let_go(cx, id, untracked),
        Subject::Context(id) => reviews::context::decide(cx, id, true),
        Subject::Report(id, report) => reviews::reviewer::let_out(cx, id, Some(report)),
        Subject::Queued(thread, stamp) => threads::approve(cx, thread, stamp),
        Subject::InboundTask(id) => tasks::decide(cx, id, None),
        Subject::Pairing(asker) => introductions::approve(cx, asker),
    }
}

fn deny(cx: &mut Cx, approval: Approval, why: &Error) -> Result<()> {
    match approval.subject {
        Subject::InboundReview(id) => reviews::reviewer::turn_away(cx, id, why.message.clone()),
        Subject::Code(id) => reviews::requester::keep_home(cx, id, why.message.clone()),
        Subject::Context(id) => reviews::context::decide(cx, id, false),
        Subject::Report(id, _) => reviews::reviewer::let_out(cx, id, None),
        Subject::Queued(thread, stamp) => threads::deny(cx, thread, stamp, why),
        Subject::InboundTask(id) => tasks::decide(cx, id, Some(why)),
        Subject::Pairing(asker) => introductions::deny(cx, &asker, why),
    }
}

fn find(cx: &Cx, typed: &str) -> Result<Approval> {
    let typed = typed.trim().to_ascii_lowercase();
    let mut matches = Vec::new();
    for approval in cx.all(APPROVALS, &())? {
        let mut ids = subject_id(cx, &approval.subject)?.into_iter().chain([approval.id]);
        if typed.len() >= MIN_PREFIX && ids.any(|id| id.to_string().starts_with(&typed)) {
            matches.push(approval);
        }
    }
    let how_many = if matches.is_empty() { "nothing" } else { "more than one thing" };
    matches.pop().filter(|_| matches.is_empty()).ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("{how_many} waits for you under `{}`", excerpt(&typed)),
            "`pairtask approvals` lists what waits",
        )
    })
}

/// The ID of the review, message or task that waits.
fn subject_id(cx: &Cx, subject: &Subject) -> Result<Option<Id>> {
    Ok(match *subject {
        Subject::InboundTask(id) => Some(id),
        Subject::Queued(thread, stamp) => match cx.expect(QUEUES, &(thread, stamp))?.item {
            Item::Message(id) => Some(id),
            _ => Some(thread.id),
        },
        _ => review_of(subject).map(|review| review.id.0),
    })
}

pub(super) fn view(cx: &Cx, approval: Approval) -> Result<ApprovalView> {
    let Approval { id, workspace, subject, reasons, findings, untracked, created_at } = approval;
    let review =
        review_of(&subject).map(|key| reviews::view(cx, &reviews::load(cx, key)?)).transpose()?;
    let about = review
        .as_ref()
        .map(|r| format!("{} from {} to {}", r.range(), r.from, r.to))
        .unwrap_or_default();
    let mut view = ApprovalView {
        id,
        kind: ApprovalKind::OutboundMessage,
        summary: String::new(),
        workspace: workspace.map(|key| addresses::local_name_of(cx, &key)).transpose()?,
        reasons,
        review,
        // The node adds these, which only the review's code can give.
        files: Vec::new(),
        untracked,
        findings,
        attachments: Vec::new(),
        text: None,
        created_at,
    };
    (view.kind, view.summary) = match &subject {
        Subject::InboundReview(_) => {
            (ApprovalKind::InboundReview, format!("let in the review of {about}"))
        }
        Subject::Code(_) => (ApprovalKind::OutboundCode, format!("send the code of {about}")),
        Subject::Context(_) => {
            (ApprovalKind::OutboundContext, format!("send the untouched files of {about}"))
        }
        Subject::Report(..) => {
            (ApprovalKind::OutboundVerdict, format!("send the answer to the review of {about}"))
        }
        Subject::Pairing(asker) => (ApprovalKind::Pairing, introductions::summary(cx, asker)?),
        Subject::InboundTask(task) => {
            (ApprovalKind::InboundTask, format!("let in {}", show_message(cx, *task, &mut view)?))
        }
        Subject::Queued(thread, stamp) => match cx.expect(QUEUES, &(*thread, *stamp))?.item {
            Item::Message(message) => {
                (view.kind, format!("send {}", show_message(cx, message, &mut view)?))
            }
            item => {
                view.text = if let Item::Task(step) = item { step.note } else { None };
                (view.kind, format!("send a note on task {}", thread.id))
            }
        },
    };
    Ok(view)
}

/// Puts the message's words and attachments in `view`, and says what it is.
fn show_message(cx: &Cx, id: Id, view: &mut ApprovalView) -> Result<String> {
    let message = cx.expect(MESSAGES, &MessageId::Sent(id))?;
    let title = cx.get(TASKS, &id)?.map(|task| task.title + "\n\n");
    let what = if title.is_some() { "a task" } else { "a message" };
    view.text = Some(title.unwrap_or_default() + &cx.expect(TEXTS, &message.id)?);
    view.attachments = attachments::listed(cx, &message)?;
    Ok(format!(
        "{what} from {} to {}",
        addresses::display(cx, &message.from)?,
        addresses::display(cx, &message.to)?
    ))
}

fn audit_record(
    cx: &Cx,
    approval: &Approval,
    shown: &ApprovalView,
    is_approved: bool,
) -> AuditRecord {
    let decision = if is_approved { "approved" } else { "denied" };
    let summary =
        format!("{decision}: {}, which waited because {}", shown.summary, shown.reasons.join("; "));
    let suspected = shown
        .findings
        .iter()
        .map(|finding| format!("{}:{} ({})", finding.file, finding.line, finding.rule));
    AuditRecord {
        id: subject_id(cx, &approval.subject).ok().flatten(),
        base: shown.review.as_ref().map(|review| review.base.clone()),
        head: shown.review.as_ref().map(|review| review.head.clone()),
        files: suspected.chain(shown.untracked.iter().map(ToString::to_string)).collect(),
        ..audit::new(cx, AuditKind::Approval, approval.workspace, summary)
    }
}

fn review_of(subject: &Subject) -> Option<ReviewKey> {
    match *subject {
        Subject::Code(id) | Subject::Context(id) => Some(ReviewKey::requester(id)),
        Subject::InboundReview(id) | Subject::Report(id, _) => Some(ReviewKey::reviewer(id)),
        _ => None,
    }
}
