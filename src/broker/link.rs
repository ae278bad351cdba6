//! Both ends of the log between two workspaces: exactly once and in order, through any break.

use std::time::Duration;

use super::{
    Cx, Peer, Query, Rule, addresses,
    allowance::Allowance,
    audit, grants, introductions,
    mail::{
        arrival, messages,
        stages::{self, Advances},
    },
    outbox, restore, reviews, runs, tasks,
    wakes::stalls,
};
use crate::{
    model::{
        Code, Error, Id, MessageId, Place, Result, ReviewId, Timestamp, WorkspaceKey,
        audit::Direction,
        frame::Origin,
        limits::{MAX_FRAME_ENTRIES, MAX_NOTE_BYTES, MAX_SHARED_AGENTS},
        wire::{Entry, Op, Position, SharedAgent, TaskOp, Welcome, decode},
    },
    store::{
        records::{Link, Standing, Workspace},
        tables::{LINKS, MESSAGES, OUTBOXES, THEIR_AGENTS, WORKSPACES},
    },
};

/// The peer's log goes on from another place than where it stopped.
pub struct Restart(pub Position);

/// Entries of the peer's log. The reply is the position to acknowledge.
pub struct Take(pub Vec<Entry>);

/// The peer's answer to this node opening its own log.
pub struct Resume(pub Welcome);

pub enum Resumption {
    From(Position),
    /// The peer must first be sent a restart.
    Afresh(Position),
    NotNow,
}

/// The next entries of this node's log after the number given.
pub struct Unsent(pub u64);

/// How many entries the peer has yet to confirm.
pub struct Backlog;

/// The peer has committed this node's log up to a position.
pub struct Confirm(pub Position);

/// The link has gone down, and the peer was last heard at this time.
pub struct Lost(pub Timestamp);

const FULL_FRAME_BYTES: usize = 1 << 20;
/// What a refusal or a batch of receipts counts for against `workspace_bytes`.
const ANSWER_BYTES: u64 = 1 << 10;
/// However low `workspace_bytes` is set, two honest nodes must not wait for each other.
const MIN_UNCONFIRMED_ANSWERS: u64 = 2_048;
/// A refusal writes nothing, so the operator is told just before the first.
const NOTICE_AT_SHARE: f64 = 0.9;

impl Rule for Restart {
    type By = Peer;
    type Reply = ();

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<()> {
        addresses::paired(cx, &key)?.ok_or_else(not_paired)?;
        report_break(cx, key)?;
        set_received(cx, key, self.0)
    }
}

impl Rule for Take {
    type By = Peer;
    type Reply = Position;

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<Position> {
        let workspace = addresses::paired(cx, &key)?.ok_or_else(not_paired)?;
        check_running(cx, key)?;
        let before = cx.expect(LINKS, &key)?;
        let answers = before.answers.min(before.numbered.number - before.confirmed.number);
        check_frame(cx, self.0.len(), answers)?;
        let new = self.0.iter().filter(|entry| entry.number > before.received.number).count();
        let rested_at = spend_allowance(cx, key, before.rested_at, new)?;
        let mut position = before.received;
        let mut advances = Advances::default();
        for Entry { number, id, op } in self.0 {
            if number <= position.number {
                continue;
            }
            if number != position.number + 1 || !id.minted_by(&key) {
                let why = format!("entry {number} is out of order or has another's ID");
                return Err(Error::new(Code::InvalidArgument, why, "open the log again"));
            }
            take_entry(cx, &workspace, id, &op, &mut advances)?;
            position = Position { number, id: Some(id) };
        }
        advances.announce(cx)?;
        let mut link = cx.expect(LINKS, &key)?;
        (link.received, link.rested_at) = (position, rested_at);
        link.answers = answers + (link.numbered.number - before.numbered.number);
        cx.put(LINKS, &key, &link).map(|()| position)
    }
}

impl Rule for Resume {
    type By = Peer;
    type Reply = Resumption;

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<Resumption> {
        let workspace = cx.get(WORKSPACES, &key)?.ok_or_else(not_paired)?;
        match (self.0, workspace.standing) {
            (Welcome::Unpaired, Standing::Paired) if workspace.repairing_until < Some(cx.now) => {
                let name = addresses::local_name(&workspace);
                grants::unpair(cx, workspace, None)?;
                let text = format!("{name} has unpaired from this workspace.");
                messages::notify_operator(cx, key, &text).map(|_| Resumption::NotNow)
            }
            // While pairing, "unpaired" only means that the other side has not stored us yet.
            (Welcome::Unpaired, _) | (_, Standing::Unpaired { .. }) => Ok(Resumption::NotNow),
            (Welcome::Received(position), _) if outbox::confirm(cx, key, position)? => {
                Ok(Resumption::From(position))
            }
            (Welcome::Received(_), _) => {
                report_break(cx, key)?;
                grants::announce_agents(cx, &workspace)?;
                restore::recap(cx, key)?;
                Ok(Resumption::Afresh(cx.expect(LINKS, &key)?.confirmed))
            }
        }
    }
}

impl Query for Unsent {
    type By = Peer;
    type Reply = Vec<Entry>;

    fn answer(self, cx: &Cx, Peer(key): Peer) -> Result<Vec<Entry>> {
        check_running(cx, key)?;
        let mut entries = Vec::new();
        for row in cx.list(OUTBOXES, &key, &(self.0 + 1), MAX_FRAME_ENTRIES)? {
            entries.push(outbox::entry(cx, row)?);
            if is_full(&entries) {
                break;
            }
        }
        Ok(entries)
    }
}

impl Query for Backlog {
    type By = Peer;
    type Reply = u64;

    fn answer(self, cx: &Cx, Peer(key): Peer) -> Result<u64> {
        cx.expect(LINKS, &key).map(|link| link.numbered.number - link.confirmed.number)
    }
}

impl Rule for Confirm {
    type By = Peer;
    type Reply = ();

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<()> {
        outbox::confirm(cx, key, self.0).map(drop)
    }
}

impl Rule for Lost {
    type By = Peer;
    type Reply = ();

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<()> {
        let workspace = Workspace { last_contact: Some(self.0), ..cx.expect(WORKSPACES, &key)? };
        cx.put(WORKSPACES, &key, &workspace)
    }
}

pub fn is_full(frame: &[Entry]) -> bool {
    frame.len() >= MAX_FRAME_ENTRIES
        || frame.iter().map(|entry| entry.op.len()).sum::<usize>() >= FULL_FRAME_BYTES
}

/// Leaves a frame with its sender if it would hold up the writer, or add to a pile of `answers`.
fn check_frame(cx: &Cx, entries: usize, answers: u64) -> Result<()> {
    if entries > MAX_FRAME_ENTRIES {
        let why = format!("a frame has {entries} entries, and the limit is {MAX_FRAME_ENTRIES}");
        return Err(Error::new(Code::TooLarge, why, "split it"));
    }
    if answers >= MIN_UNCONFIRMED_ANSWERS.max(cx.limits.workspace_bytes / ANSWER_BYTES) {
        let why = format!("{answers} refusals and receipts are unconfirmed (`workspace_bytes`)");
        return Err(Error::new(Code::NodeUnavailable, why, "confirm them, and open the log again"));
    }
    Ok(())
}

/// Leaves a frame with its sender, who offers it again, while `link_entries_per_hour` is used up.
fn spend_allowance(
    cx: &mut Cx,
    key: WorkspaceKey,
    mut rested_at: i64,
    entries: usize,
) -> Result<i64> {
    let limit = cx.limits.link_entries_per_hour;
    let allowance = Allowance(limit, Duration::from_hours(1));
    let [before, used] = [0, entries].map(|count| allowance.spend(&mut rested_at, cx.now, count));
    let why = || format!("{limit} entries in an hour (`link_entries_per_hour`)");
    if used > 1.0 {
        let why = format!("the workspace has sent {}", why());
        return Err(Error::new(Code::RateLimited, why, "open the log again later"));
    }
    if before <= NOTICE_AT_SHARE && used > NOTICE_AT_SHARE {
        let name = addresses::local_name_of(cx, &key)?;
        let text = format!(
            "{name} has sent nearly {}, and is now taken in no faster than that. \
             `pairtask audit --workspace {name} --since 1h` shows what came, and \
             `pairtask pause {name}` stops it.",
            why()
        );
        notify_once(cx, key, |link| &mut link.rate_notice, &text)?;
    }
    Ok(rested_at)
}

/// Applies one entry. A refusal goes back to its sender and never blocks the log; only a failure
/// of the store does, since the entry must then come again.
fn take_entry(
    cx: &mut Cx,
    workspace: &Workspace,
    id: Id,
    op: &[u8],
    advances: &mut Advances,
) -> Result<()> {
    let op = decode::<Op>(op).map_err(|_| {
        let hint = "the other workspace may need a newer pairtask";
        Error::new(Code::Unsupported, "the operation is unknown or malformed", hint)
    });
    if let Ok(op) = &op
        && let Some(record) = audit::of_op(cx, workspace.key, Direction::In, id, op)?
    {
        audit::add(cx, record)?;
    }
    let is_error = matches!(op, Ok(Op::Refused { .. }));
    match op.and_then(|op| cx.attempt(|cx| hear(cx, workspace, id, op, advances))) {
        Err(error) if error.code == Code::Io => Err(error),
        Err(error) if !is_error => outbox::push(cx, workspace.key, &Op::Refused { id, error }),
        _ => Ok(()),
    }
}

fn hear(cx: &mut Cx, workspace: &Workspace, id: Id, op: Op, advances: &mut Advances) -> Result<()> {
    let key = workspace.key;
    match op {
        Op::Message(letter) => arrival::arrive(cx, workspace, id, letter, advances),
        Op::Receipts { ids, stage } => stages::hear_receipts(cx, key, &ids, stage),
        Op::Refused { id, error } => hear_refusal(cx, key, id, error),
        Op::Agents(agents) => hear_agents(cx, key, agents),
        Op::Review(op) => reviews::hear(cx, Place::There(key), id, op),
        Op::Task(TaskOp::Admission { task, waiting }) => {
            tasks::hear_admission(cx, key, task, waiting)
        }
        Op::Task(TaskOp::Step(step)) => tasks::hear_step(cx, key, step),
        Op::Run(op) => runs::hear(cx, key, op),
        Op::Stalled { request, why } => stalls::hear(cx, key, request, why),
        Op::Recap(recap) => restore::hear(cx, key, recap),
        Op::Tombstone => Ok(()),
    }
}

fn hear_refusal(cx: &mut Cx, key: WorkspaceKey, id: Id, mut error: Error) -> Result<()> {
    clip(&mut error.message);
    clip(&mut error.hint);
    match stages::sent_to(cx, key, id)? {
        Some(message) if message.review().is_some() => {
            reviews::hear_refusal(cx, ReviewId(id), error)
        }
        Some(_) => messages::refuse(cx, id, Origin::Remote, error),
        None => Ok(()),
    }
}

fn hear_agents(cx: &mut Cx, key: WorkspaceKey, mut agents: Vec<SharedAgent>) -> Result<()> {
    agents.truncate(MAX_SHARED_AGENTS);
    agents.iter_mut().filter_map(|agent| agent.about.as_mut()).for_each(clip);
    cx.put(THEIR_AGENTS, &key, &agents)?;
    let mut workspace = cx.expect(WORKSPACES, &key)?;
    let asker = workspace.introduces.take();
    cx.put(WORKSPACES, &key, &workspace)?;
    asker.map_or(Ok(()), |asker| introductions::conclude(cx, &workspace, &asker))
}

/// Refuses, in a way that makes the peer try again later, while the operator has paused it.
pub(super) fn check_running(cx: &Cx, key: WorkspaceKey) -> Result<()> {
    if cx.get(LINKS, &key)?.is_some_and(|link| link.paused) {
        return Err(Error::new(
            Code::NodeUnavailable,
            "the link is paused",
            "`pairtask resume` starts it again",
        ));
    }
    Ok(())
}

/// Who must act before what is queued for `key` gets there.
pub(super) fn waiting_on(cx: &Cx, key: WorkspaceKey) -> Result<String> {
    let name = addresses::local_name_of(cx, &key)?;
    Ok(match check_running(cx, key) {
        Ok(()) => {
            format!("the node of {name}; `pairtask status` shows whether it is connected")
        }
        Err(_) => format!("your operator: `pairtask resume {name}`"),
    })
}

/// Cuts a remote note to the length that a local one may have.
pub(super) fn clip(note: &mut String) {
    note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
}

fn set_received(cx: &mut Cx, key: WorkspaceKey, position: Position) -> Result<()> {
    let mut link = cx.expect(LINKS, &key)?;
    link.received = position;
    cx.put(LINKS, &key, &link)
}

fn report_break(cx: &mut Cx, key: WorkspaceKey) -> Result<()> {
    let text = format!(
        "This workspace and {} disagree about what has passed between them: one of the two was \
         restored from a copy, or runs twice. New mail flows; older mail may be missing on the \
         restored side.",
        addresses::local_name_of(cx, &key)?
    );
    notify_once(cx, key, |link| &mut link.notice, &text)
}

/// Tells the operator, unless the `last` such notice is still unread.
fn notify_once(
    cx: &mut Cx,
    key: WorkspaceKey,
    last: fn(&mut Link) -> &mut Option<MessageId>,
    text: &str,
) -> Result<()> {
    let mut link = cx.expect(LINKS, &key)?;
    let notice = last(&mut link).map(|id| cx.get(MESSAGES, &id)).transpose()?.flatten();
    if notice.is_some_and(|notice| notice.inbox.is_some()) {
        return Ok(());
    }
    let notice = messages::notify_operator(cx, key, text)?;
    link = cx.expect(LINKS, &key)?;
    *last(&mut link) = Some(notice);
    cx.put(LINKS, &key, &link)
}

pub(super) fn not_paired() -> Error {
    Error::new(Code::Forbidden, "these workspaces are not paired", "pair with `pairtask pair`")
}
