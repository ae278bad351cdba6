//! Every rule: mail, grants, approvals, pairing, reviews, tasks and pair programming.
//!
//! Each change of state is a [`Rule`] passed to [`apply`], and each read a [`Query`] passed to
//! [`ask`]. The broker has no clock, socket or random source: it is told the time, and returns
//! the [`Effect`]s that the node carries out once the change is on disk.

mod addresses;
pub mod agents;
pub mod alerts;
mod allowance;
mod approvals;
mod audit;
mod budgets;
mod caller;
mod checkpoint;
mod claims;
mod context;
pub mod credentials;
pub mod decisions;
pub mod directory;
mod grants;
pub mod greeting;
pub mod introductions;
pub mod link;
mod lists;
pub mod mail;
pub mod mailbox;
mod outbox;
pub mod pairing;
mod prefixes;
pub mod relays;
pub mod restore;
mod retries;
pub mod reviews;
pub mod roster;
pub mod runs;
mod standing;
mod tasks;
pub mod timers;
mod upgrade;
pub mod verify;
pub mod wakes;

use std::path::PathBuf;

pub use caller::{Agent, Caller, Counterpart, Member, Node, Operator, Peer, Role};
pub use context::Cx;

use crate::{
    model::{
        CodeId, Id, Identity, Name, Result, ReviewId, Timestamp, WorkspaceKey, code::Content,
        limits::Limits,
    },
    store::{Txn, records::Asker},
};

/// Changes the state, or changes nothing and says why not.
pub fn apply<R: Rule>(
    txn: &mut Txn,
    occasion: Occasion,
    operation: R,
) -> Result<(R::Reply, Vec<Effect>)> {
    let by = R::By::admit(occasion.caller)?;
    let mut cx = Cx::new(txn, occasion);
    let reply = cx.attempt(|cx| operation.apply(cx, by))?;
    Ok((reply, cx.into_effects()))
}

pub fn ask<Q: Query>(txn: &mut Txn, occasion: Occasion, query: Q) -> Result<Q::Reply> {
    let by = Q::By::admit(occasion.caller)?;
    query.answer(&Cx::new(txn, occasion), by)
}

/// An operation that changes the state.
pub trait Rule {
    /// Who may do it. Anyone else is refused before the rule runs.
    type By: Role;
    type Reply;

    fn apply(self, cx: &mut Cx, by: Self::By) -> Result<Self::Reply>;
}

/// An operation that only reads.
pub trait Query {
    type By: Role;
    type Reply;

    fn answer(self, cx: &Cx, by: Self::By) -> Result<Self::Reply>;
}

/// What stays the same for as long as a node runs.
pub struct Setting {
    pub identity: Identity,
    pub key: WorkspaceKey,
    pub limits: Limits,
    pub agents_may_pair: bool,
    /// The folder that attachments are in, so that frames can give their paths.
    pub files: PathBuf,
}

/// Everything that an operation is told besides its own arguments.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    pub setting: &'a Setting,
    pub now: Timestamp,
    pub caller: &'a Caller,
    /// About how much the reply may weigh.
    pub page_bytes: usize,
}

/// What the node must do after a commit. Each can be worked out again from the store, so one that
/// a crash loses is only late.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// There is something new in this inbox, or in how its owner is woken.
    Mail(Name),
    /// There is something new in this workspace's outbox.
    Outbox(WorkspaceKey),
    /// The same, for receipts, which can wait a moment for more.
    Receipts(WorkspaceKey),
    /// The workspaces or the invitations changed.
    Roster,
    /// A review, a run or an agent's pairing changed.
    Changed,
    Fetch(ReviewId, Content),
    CaptureContext(ReviewId),
    DiscardCode(CodeId),
    DiscardExport(CodeId),
    /// Fetch this message's attachments.
    FetchFiles(Id),
    DiscardFiles(CodeId),
    /// Invite or join for an agent.
    Introduce(Asker),
    /// Tell the operator, who may be away.
    Alert(alerts::Cause),
}
