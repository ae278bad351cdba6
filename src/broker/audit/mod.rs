//! The append-only record of grants, approvals, and what crossed the boundary. Each record commits
//! with the thing that it records.

mod query;

use super::Cx;
use crate::{
    model::{
        Id, Name, Place, Result, ReviewId, WorkspaceKey,
        attachment::Attachment,
        audit::{AuditKind, AuditRecord, Direction},
        excerpt, label,
        limits::MAX_ATTACHMENTS,
        review::Side,
        wire::{Op, Purpose, Report, ReviewOp, RunOp, TaskOp},
    },
    store::{
        records::ReviewKey,
        tables::{AUDIT, AUDIT_KINDS, REVIEWS, TASKS},
    },
};

const WITHDRAWN: &str = "withdrawn before they confirmed it";

pub fn new(
    cx: &Cx,
    kind: AuditKind,
    key: Option<WorkspaceKey>,
    summary: impl Into<String>,
) -> AuditRecord {
    AuditRecord {
        at: cx.now,
        kind,
        direction: None,
        key,
        workspace: None,
        agents: Vec::new(),
        id: None,
        summary: summary.into(),
        base: None,
        head: None,
        files: Vec::new(),
        withheld: Vec::new(),
        attachments: Vec::new(),
    }
}

pub fn add(cx: &mut Cx, record: AuditRecord) -> Result<()> {
    let stamp = cx.stamp()?;
    index(cx, stamp, record.kind)?;
    cx.put(AUDIT, &stamp, &(stamp, record))
}

pub fn index(cx: &mut Cx, stamp: u64, kind: AuditKind) -> Result<()> {
    if kind == AuditKind::Message { Ok(()) } else { cx.put(AUDIT_KINDS, &(kind, stamp), &stamp) }
}

/// Records something that the operator did about a workspace as a whole.
pub fn note(
    cx: &mut Cx,
    kind: AuditKind,
    key: WorkspaceKey,
    summary: impl Into<String>,
) -> Result<()> {
    add(cx, new(cx, kind, Some(key), summary))
}

/// Records that an operation which had been queued for `key` was taken back.
/// It is found by whatever finds the record of its sending. A message has no `op`.
pub fn withdrawn(
    cx: &mut Cx,
    key: WorkspaceKey,
    id: Id,
    sender: Option<Name>,
    op: Option<&Op>,
) -> Result<()> {
    let is_context = matches!(op, Some(Op::Review(ReviewOp::Context { .. })));
    let summary =
        if is_context { "withdrawn: the offer of the head's other files" } else { WITHDRAWN };
    let plain = AuditRecord {
        direction: Some(Direction::Out),
        id: Some(id),
        agents: sender.into_iter().collect(),
        ..new(cx, AuditKind::Refusal, Some(key), summary)
    };
    match op.map(|op| of_op(cx, key, Direction::Out, id, op)).transpose()?.flatten() {
        Some(sent) => add(cx, AuditRecord { kind: plain.kind, summary: plain.summary, ..sent }),
        None => add(cx, plain),
    }
}

/// What a message's record says, whichever way it goes.
pub struct Mail<'a> {
    pub from: &'a Name,
    pub to: &'a Name,
    pub bytes: u64,
    pub purpose: Option<&'a Purpose>,
    pub attachments: &'a [Attachment],
}

pub fn of_message(
    cx: &Cx,
    key: WorkspaceKey,
    direction: Direction,
    id: Id,
    mail: &Mail,
) -> AuditRecord {
    let (kind, what) = match mail.purpose {
        None => (AuditKind::Message, "message".to_owned()),
        Some(Purpose::OpensTask { .. }) => (AuditKind::Task, "new task".to_owned()),
        Some(Purpose::InTask(task)) => (AuditKind::Task, format!("message in task {task}")),
        Some(Purpose::OpensRun { .. }) => (AuditKind::PairProgram, "new run".to_owned()),
    };
    // A message is recorded even if it is then refused for having more files or longer hashes.
    let attachments = mail.attachments.iter().take(MAX_ATTACHMENTS);
    let recorded = |file: &Attachment| Attachment {
        name: file.name.clone(),
        bytes: file.bytes,
        sha256: excerpt(&file.sha256).to_owned(),
        path: None,
    };
    AuditRecord {
        direction: Some(direction),
        id: Some(id),
        agents: vec![if direction == Direction::Out { mail.from } else { mail.to }.clone()],
        files: attachments.clone().map(|file| file.name.as_str().to_owned()).collect(),
        attachments: attachments.map(recorded).collect(),
        ..new(
            cx,
            kind,
            Some(key),
            format!("{what} from {} to {}, {} bytes", mail.from, mail.to, mail.bytes),
        )
    }
}

/// The record of an operation on the link. Receipts and signs of life carry nothing, and get none.
pub fn of_op(
    cx: &Cx,
    key: WorkspaceKey,
    direction: Direction,
    entry: Id,
    op: &Op,
) -> Result<Option<AuditRecord>> {
    let record = |kind, id, summary: String| AuditRecord {
        direction: Some(direction),
        id,
        ..new(cx, kind, Some(key), summary)
    };
    Ok(match op {
        Op::Message(letter) => {
            let (bytes, purpose) = (letter.text.len() as u64, letter.purpose.as_ref());
            let mail = Mail {
                from: &letter.from,
                to: &letter.to,
                bytes,
                purpose,
                attachments: &letter.attachments,
            };
            Some(of_message(cx, key, direction, entry, &mail))
        }
        Op::Refused { id, error } => {
            Some(record(AuditKind::Refusal, Some(*id), format!("refused: {}", label(&error.code))))
        }
        Op::Agents(agents) => {
            Some(record(AuditKind::Grant, None, format!("list of {} shared agents", agents.len())))
        }
        Op::Review(op) => of_review(cx, key, direction, entry, op)?,
        Op::Task(TaskOp::Step(step)) => {
            let task = cx.get(TASKS, &step.task)?.filter(|task| task.place() == Place::There(key));
            let with_note = if step.note.is_some() { ", with a note" } else { "" };
            task.map(|task| AuditRecord {
                agents: vec![super::tasks::local_party(&task).name.clone()],
                ..record(
                    AuditKind::Task,
                    Some(task.id),
                    format!("task is {}{with_note}", step.status),
                )
            })
        }
        Op::Run(RunOp::State(state)) => {
            let summary = format!("run is {} in iteration {}", state.phase, state.iteration);
            Some(record(AuditKind::PairProgram, Some(state.run), summary))
        }
        Op::Run(RunOp::Left(run)) => {
            Some(record(AuditKind::PairProgram, Some(*run), "the reviewer left the run".into()))
        }
        Op::Receipts { .. }
        | Op::Task(_)
        | Op::Run(_)
        | Op::Stalled { .. }
        | Op::Recap(_)
        | Op::Tombstone => None,
    })
}

fn of_review(
    cx: &Cx,
    key: WorkspaceKey,
    direction: Direction,
    entry: Id,
    op: &ReviewOp,
) -> Result<Option<AuditRecord>> {
    let (id, summary) = match op {
        ReviewOp::Request(request) => {
            (ReviewId(entry), format!("{REQUEST} from {} to {}", request.from, request.to))
        }
        ReviewOp::Context { ready: false, .. } | ReviewOp::Answered { .. } => return Ok(None),
        ReviewOp::Context { review, .. } => {
            (*review, "offer of the head's other files, less those excluded".to_owned())
        }
        ReviewOp::End { review, state, .. } => (*review, format!("review is {state}")),
        ReviewOp::Report { review, report } => (*review, describe(report)),
    };
    let is_requesters = !matches!(op, ReviewOp::Report { .. });
    let side = if is_requesters == (direction == Direction::Out) {
        Side::Requester
    } else {
        Side::Reviewer
    };
    let stored = cx
        .get(REVIEWS, &ReviewKey { side, id })?
        .filter(|review| review.place == Place::There(key));
    let request = match (op, &stored) {
        (ReviewOp::Request(request), _) => request,
        (_, Some(stored)) => &stored.request,
        _ => return Ok(None),
    };
    Ok(Some(AuditRecord {
        direction: Some(direction),
        id: Some(id.0),
        agents: vec![if side == Side::Requester { &request.from } else { &request.to }.clone()],
        base: Some(request.manifest.pins.base.clone()),
        head: Some(request.manifest.pins.head.clone()),
        ..new(cx, AuditKind::Review, Some(key), summary)
    }))
}

const REQUEST: &str = "review request";

fn describe(report: &Report) -> String {
    match report {
        Report::AwaitingApproval => "code arrived, and awaits approval".to_owned(),
        Report::Offered => "code arrived, and is offered".to_owned(),
        Report::ContextArrived => "the head's other files arrived".to_owned(),
        Report::Accepted => "review is accepted".to_owned(),
        Report::Completed(envelope) => {
            let verdict = envelope.open().map(|signed| label(&signed.assessment.verdict));
            format!("verdict: {}", verdict.unwrap_or_else(|_| "not valid".to_owned()))
        }
        Report::Declined { .. } => "review is declined".to_owned(),
        Report::Expired => "review is expired".to_owned(),
        Report::Failed { .. } => "review is failed".to_owned(),
    }
}
