//! What waits for the operator, and the operator's decision.

use std::collections::BTreeSet;

use super::{Cx, Operator, Query, Rule, addresses, credentials, messages, reviews};
use crate::{
    model::{
        Code, Error, Id, MessageId, Name, Result, WorkspaceKey,
        code::{FilePath, Finding},
        excerpt,
        frame::Origin,
        limits::{MAX_NOTE_BYTES, check_size},
        ops::{ApprovalKind, ApprovalList, ApprovalView, Approvals, Decide, Decided},
    },
    store::{
        records::{Approval, Message, ReviewKey, Subject},
        tables::{APPROVALS, MESSAGES, RELEASED, TEXTS},
    },
};

/// Why something would have to wait. With no reason, it need not.
#[derive(Default)]
pub struct Suspects {
    pub reasons: Vec<String>,
    pub findings: Vec<Finding>,
    pub untracked: Vec<FilePath>,
}

/// Shorter than this, a slip of the keyboard could approve something.
const MIN_PREFIX: usize = 4;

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
        let scan = |(name, text): (&str, &str)| credentials::scan(name, 1, text.as_bytes());
        Self::unreleased(cx, workspace, texts.into_iter().flat_map(scan).collect())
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
    let Suspects { reasons, findings, untracked } = suspects;
    if reasons.is_empty() {
        return Ok(None);
    }
    let (id, created_at) = (cx.mint()?, cx.now);
    let approval = Approval { id, workspace, subject, reasons, findings, untracked, created_at };
    cx.put(APPROVALS, &id, &approval).map(|()| Some(id))
}

/// Drops the held messages and verdicts of every sender that `is_revoked`.
pub fn revoke(
    cx: &mut Cx,
    workspace: WorkspaceKey,
    is_revoked: impl Fn(&Name) -> bool,
    why: &Error,
) -> Result<()> {
    for approval in cx.all(APPROVALS, &())?.into_iter().filter(|a| a.workspace == workspace) {
        let sender = match &approval.subject {
            Subject::Messages(thread) => first_message(cx, thread)?.from.name,
            Subject::Report(id, _) => reviews::load(cx, ReviewKey::reviewer(*id))?.request.to,
            _ => continue,
        };
        if is_revoked(&sender) {
            deny(cx, approval, why)?;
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
        let ApprovalView { id, summary, review, .. } = view(cx, approval.clone())?;
        if self.approve {
            approve(cx, approval)?;
        } else {
            let reason = self.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            check_size("the reason", reason.len(), MAX_NOTE_BYTES - 100)?;
            let why = format!("the operator denied it{reason}");
            deny(
                cx,
                approval,
                &Error::new(Code::Forbidden, why, "do not send it again unchanged"),
            )?;
        }
        Ok(Decided { id, approved: self.approve, summary, review_id: review.and_then(|r| r.id()) })
    }
}

fn approve(cx: &mut Cx, approval: Approval) -> Result<()> {
    let Approval { id, workspace, subject, findings, untracked, .. } = approval;
    cx.delete(APPROVALS, &id);
    for fingerprint in findings.into_iter().map(|f| f.fingerprint).collect::<BTreeSet<_>>() {
        cx.put(RELEASED, &(workspace, fingerprint), &())?;
    }
    match subject {
        Subject::InboundReview(id) => reviews::reviewer::let_in(cx, id),
        Subject::Code(id) => reviews::requester::let_go(cx, id, untracked),
        Subject::Context(id) => reviews::context::decide(cx, id, true),
        Subject::Report(id, report) => reviews::reviewer::let_out(cx, id, Some(report)),
        Subject::Messages(thread) => {
            thread.into_iter().try_for_each(|id| messages::release(cx, workspace, id))
        }
    }
}

fn deny(cx: &mut Cx, approval: Approval, why: &Error) -> Result<()> {
    cx.delete(APPROVALS, &approval.id);
    match approval.subject {
        Subject::InboundReview(id) => reviews::reviewer::turn_away(cx, id, why.message.clone()),
        Subject::Code(id) => reviews::requester::keep_home(cx, id, why.message.clone()),
        Subject::Context(id) => reviews::context::decide(cx, id, false),
        Subject::Report(id, _) => reviews::reviewer::let_out(cx, id, None),
        Subject::Messages(thread) => thread
            .into_iter()
            .try_for_each(|id| messages::refuse(cx, id, Origin::Operator, why.clone())),
    }
}

fn find(cx: &Cx, typed: &str) -> Result<Approval> {
    let typed = typed.trim().to_ascii_lowercase();
    let mut matches = cx.all(APPROVALS, &())?;
    matches.retain(|approval| {
        let subject = match &approval.subject {
            Subject::Messages(thread) => thread.first().copied(),
            other => review_of(other).map(|review| review.id.0),
        };
        let mut ids = subject.into_iter().chain([approval.id]);
        typed.len() >= MIN_PREFIX && ids.any(|id| id.to_string().starts_with(&typed))
    });
    let how_many = if matches.is_empty() { "nothing" } else { "more than one thing" };
    matches.pop().filter(|_| matches.is_empty()).ok_or_else(|| {
        Error::new(
            Code::NotFound,
            format!("{how_many} waits for you under `{}`", excerpt(&typed)),
            "`pairtask approvals` lists what waits",
        )
    })
}

fn view(cx: &Cx, approval: Approval) -> Result<ApprovalView> {
    let Approval { id, workspace, subject, reasons, findings, untracked, created_at } = approval;
    let review = review_of(&subject).map(|key| reviews::view(cx, &reviews::load(cx, key)?));
    let review = review.transpose()?;
    let about = review.as_ref().map(|r| format!("{} from {} to {}", r.range(), r.from, r.to));
    let about = about.unwrap_or_default();
    let mut text = None;
    let (kind, summary) = match &subject {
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
        Subject::Messages(thread) => {
            let message = first_message(cx, thread)?;
            text = Some(cx.expect(TEXTS, &message.id)?);
            let (from, to) = (&message.from.name, addresses::display(cx, &message.to)?);
            (ApprovalKind::OutboundMessage, format!("send a message from {from} to {to}"))
        }
    };
    let workspace = addresses::local_name_of(cx, &workspace)?;
    // The node adds the files, which only the review's code can give.
    let files = Vec::new();
    Ok(ApprovalView {
        id,
        kind,
        summary,
        workspace,
        reasons,
        review,
        files,
        untracked,
        findings,
        text,
        created_at,
    })
}

fn review_of(subject: &Subject) -> Option<ReviewKey> {
    match *subject {
        Subject::Code(id) | Subject::Context(id) => Some(ReviewKey::requester(id)),
        Subject::InboundReview(id) | Subject::Report(id, _) => Some(ReviewKey::reviewer(id)),
        Subject::Messages(_) => None,
    }
}

fn first_message(cx: &Cx, thread: &[Id]) -> Result<Message> {
    let first = thread.first().ok_or_else(|| Error::io("reading an approval", "it is empty"))?;
    cx.expect(MESSAGES, &MessageId::Sent(*first))
}
