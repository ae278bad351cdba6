//! Every table, and how keys are written. A table's number is part of the format.

use std::cmp::Reverse;

use serde_bytes::ByteBuf;

use super::{
    Key, KeyBytes, Table,
    records::{
        Agent, Approval, Asker, Budget, Conversation, Decision, InboxEntry, Introduction,
        Invitation, Kept, KeptFiles, Link, Mailbox, Message, OpenSpan, OutboxRow, Profile, Queued,
        Retry, Review, ReviewKey, Room, Run, Task, Thread, Timer, Workspace,
    },
};
use crate::model::{
    Id, MessageId, Name, Place, ReviewId, Timestamp, WorkspaceKey,
    audit::{AuditKind, AuditRecord, Direction},
    code::FilePath,
    frame::Receipt,
    invitation::Slot,
    label,
    ops::{Circle, Holding},
    review::Side,
    wire::SharedAgent,
};

/// The last stamp given out. Stamps also order inboxes and listings.
pub const STAMP: Table<(), u64> = Table::live(0).hot();
pub const MAILBOXES: Table<Name, Mailbox> = Table::live(1).hot();
pub const LINKS: Table<WorkspaceKey, Link> = Table::live(2).hot();
/// By owner and stamp.
pub const INBOXES: Table<(Name, u64), InboxEntry> = Table::live(3).hot();
/// The inbox entries that answer a message, by that message and their stamp.
pub const REPLIES: Table<(Id, u64), u64> = Table::live(4);
/// By workspace and number.
pub const OUTBOXES: Table<(WorkspaceKey, u64), OutboxRow> = Table::live(5).hot();
/// Only in format 1.
pub const UNCHAINED_RECEIPTS: Table<(Name, Id), Receipt> = Table::live(6);
/// By message, with the one before it that waits for the same sender.
pub const RECEIPTS: Table<Id, (Receipt, Option<Id>)> = Table::live(11).hot();
/// Each workspace's local name, apart from its record since every remote frame shows it.
pub const CALLED: Table<WorkspaceKey, Name> = Table::live(8);
pub const CONVERSATIONS: Table<Circle, Conversation> = Table::live(9).hot();
/// The messages since the last span was closed.
pub const OPEN_SPAN: Table<(), OpenSpan> = Table::live(10).hot();
pub const TIMERS: Table<(Timestamp, Timer), (Timestamp, Timer)> = Table::live(7);

pub const PROFILE: Table<(), Profile> = Table::archive(0);
pub const AGENTS: Table<Name, Agent> = Table::archive(1);
pub const WORKSPACES: Table<WorkspaceKey, Workspace> = Table::archive(2);
/// Workspaces by local name.
pub const LOCAL_NAMES: Table<Name, WorkspaceKey> = Table::archive(3);
pub const INVITATIONS: Table<Slot, Invitation> = Table::archive(4);
pub const APPROVALS: Table<Id, Approval> = Table::archive(5);
/// The fingerprints of credentials that the operator let go to a workspace.
pub const RELEASED: Table<(WorkspaceKey, String), ()> = Table::archive(6);
pub const MESSAGES: Table<MessageId, Message> = Table::archive(7).hot();
/// Apart from the messages, so that a change of stage does not rewrite the text.
pub const TEXTS: Table<MessageId, String> = Table::archive(8).hot();
pub const RETRIES: Table<(Name, String), Retry> = Table::archive(9);
pub const REVIEWS: Table<ReviewKey, Review> = Table::archive(10);
/// A party's reviews, newest first. The operator's list has everyone's.
pub const REVIEW_LISTS: Table<(Name, Reverse<u64>), (u64, ReviewKey)> = Table::archive(11);
/// The same, for what a party itself asked.
pub const ASK_LISTS: Table<(Name, Reverse<u64>), (u64, ReviewKey)> = Table::archive(12);
/// The reviews that are open or still have their code, by the other party's place.
pub const KEPT: Table<(Place, ReviewKey), Kept> = Table::archive(13);
/// The paths that a review's change touches.
pub const REVIEW_PATHS: Table<ReviewKey, Vec<FilePath>> = Table::archive(14);
/// By stamp. Rows are only ever added.
pub const AUDIT: Table<u64, (u64, AuditRecord)> = Table::archive(15).hot();
/// The agents that each workspace shares with this one.
pub const THEIR_AGENTS: Table<WorkspaceKey, Vec<SharedAgent>> = Table::archive(30);
/// By thread and stamp.
pub const QUEUES: Table<(Thread, u64), Queued> = Table::archive(16);
pub const KEPT_FILES: Table<(Place, u64), KeptFiles> = Table::archive(17);
/// By agent and key.
pub const DECISIONS: Table<(Name, String), Decision> = Table::archive(18);
pub const OPEN_DECISIONS: Table<(Name, Id), Id> = Table::archive(19);
pub const ROOMS: Table<Name, Room> = Table::archive(20);
pub const CLAIMS: Table<String, Holding> = Table::archive(21);
pub const INTRODUCTIONS: Table<Asker, Introduction> = Table::archive(22);
pub const TASKS: Table<Id, Task> = Table::archive(23);
/// A party's tasks, newest first. The operator's list has everyone's.
pub const TASK_LISTS: Table<(Name, Reverse<u64>), (u64, Id)> = Table::archive(24);
/// The same, for the open ones alone.
pub const OPEN_TASKS: Table<(Name, Reverse<u64>), (u64, Id)> = Table::archive(25);
/// By task and stamp.
pub const TASK_MESSAGES: Table<(Id, u64), (u64, MessageId)> = Table::archive(26);
pub const RUNS: Table<Id, Run> = Table::archive(27);
pub const RUN_LISTS: Table<(Name, Reverse<u64>), (u64, Id)> = Table::archive(28);
pub const OPEN_RUNS: Table<(Place, Id), Id> = Table::archive(29);
/// Messages from peers that were pruned, so that one that comes again is still a repeat.
pub const PRUNED: Table<Id, ()> = Table::archive(32);
pub const BUDGETS: Table<Name, Budget> = Table::archive(31);
/// Messages in the order in which they joined a history, by the stamp of the first.
pub const SPANS: Table<u64, (u64, Vec<MessageId>)> = Table::archive(33);
/// What each span's texts may hold, newest first.
pub const SPAN_FILTERS: Table<Reverse<u64>, (u64, ByteBuf)> = Table::archive(34).hot();
pub const PHRASE_FILTERS: Table<u64, ByteBuf> = Table::archive(36).hot();
/// The stamps of the audit records of each kind but messages, which are most of them.
pub const AUDIT_KINDS: Table<(AuditKind, u64), u64> = Table::archive(35);

impl Key for () {
    fn write(&self, _: &mut KeyBytes) {}
}

impl<A: Key, B: Key> Key for (A, B) {
    fn write(&self, out: &mut KeyBytes) {
        self.0.write(out);
        self.1.write(out);
    }
}

/// As the place to list from, none is the start.
impl<K: Key> Key for Option<K> {
    fn write(&self, out: &mut KeyBytes) {
        self.iter().for_each(|key| key.write(out));
    }
}

impl Key for u64 {
    fn write(&self, out: &mut KeyBytes) {
        out.extend_from_slice_copy(&self.to_be_bytes());
    }
}

impl Key for Reverse<u64> {
    fn write(&self, out: &mut KeyBytes) {
        (!self.0).write(out);
    }
}

/// Only ever the last part of a key, so it needs no end mark.
impl Key for String {
    fn write(&self, out: &mut KeyBytes) {
        out.extend(self.bytes());
    }
}

impl Key for Name {
    fn write(&self, out: &mut KeyBytes) {
        out.extend(self.folded().chain([0]));
    }
}

impl Key for Timestamp {
    fn write(&self, out: &mut KeyBytes) {
        u64::try_from(self.as_microsecond()).unwrap_or(0).write(out);
    }
}

impl Key for WorkspaceKey {
    fn write(&self, out: &mut KeyBytes) {
        out.extend_from_slice_copy(self.as_bytes());
    }
}

impl Key for Slot {
    fn write(&self, out: &mut KeyBytes) {
        out.extend(self.0.to_be_bytes());
    }
}

impl Key for Id {
    fn write(&self, out: &mut KeyBytes) {
        out.extend(self.to_key());
    }
}

impl Key for MessageId {
    fn write(&self, out: &mut KeyBytes) {
        match self {
            Self::Sent(id) => tagged(0, id, out),
            Self::Offer(ReviewId(id)) => tagged(1, id, out),
            Self::Copy(id, number) => tagged(2, &(*id, *number as u64), out),
        }
    }
}

impl Key for Place {
    fn write(&self, out: &mut KeyBytes) {
        match self {
            Self::Here => out.push(0),
            Self::There(workspace) => tagged(1, workspace, out),
        }
    }
}

impl Key for Circle {
    fn write(&self, out: &mut KeyBytes) {
        match self {
            Self::Everyone => out.push(0),
            Self::Room(room) => tagged(1, room, out),
            Self::Agent(agent) => tagged(2, agent, out),
            Self::Workspace(key) => tagged(3, key, out),
        }
    }
}

impl Key for AuditKind {
    fn write(&self, out: &mut KeyBytes) {
        out.extend(label(self).bytes().chain([0]));
    }
}

impl Key for Side {
    fn write(&self, out: &mut KeyBytes) {
        out.push(match self {
            Self::Requester => 0,
            Self::Reviewer => 1,
        });
    }
}

impl Key for ReviewKey {
    fn write(&self, out: &mut KeyBytes) {
        (self.side, self.id.0).write(out);
    }
}

impl Key for Thread {
    fn write(&self, out: &mut KeyBytes) {
        self.workspace.write(out);
        tagged(u8::from(self.direction == Direction::Out), &self.id, out);
    }
}

impl Key for Asker {
    fn write(&self, out: &mut KeyBytes) {
        tagged(u8::from(self.invites), &self.agent, out);
    }
}

impl Key for Timer {
    fn write(&self, out: &mut KeyBytes) {
        match self {
            Self::Invitation(slot) => tagged(0, slot, out),
            Self::Workspace(workspace) => tagged(1, workspace, out),
            Self::Review(review) => tagged(2, review, out),
            Self::Files(place, stamp) => tagged(3, &(*place, *stamp), out),
            Self::Run(run) => tagged(4, run, out),
        }
    }
}

fn tagged(variant: u8, key: &impl Key, out: &mut KeyBytes) {
    out.push(variant);
    key.write(out);
}
