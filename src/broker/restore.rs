//! After a restore: the restored node pauses, and both sides ask what became of all that they
//! still have open, since either may have forgotten an ending or a whole review.

use super::{Cx, Node, Rule, addresses, audit, mail::messages, outbox, reviews, runs, tasks};
use crate::{
    model::{
        Endpoint, Place, Result, WorkspaceKey,
        audit::AuditKind,
        wire::{Op, Recap},
    },
    store::{
        records::Link,
        tables::{INVITATIONS, LINKS},
    },
};

/// The store has just come out of a backup.
pub struct Restored;

/// Why something ends that only one side still knows of.
pub(super) const FORGOTTEN: &str =
    "one of the two workspaces was restored from a copy, and no longer has it open";

/// The peer's comes behind the requests that it sends again, and a last one then covers those too.
const TURNS: u8 = 2;

impl Rule for Restored {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        // A code may have been used, or guessed at, since.
        for invitation in cx.all(INVITATIONS, &())? {
            super::pairing::withdraw(cx, invitation)?;
        }
        let paired = addresses::all_paired(cx)?;
        for workspace in &paired {
            let link = Link { paused: true, ..cx.expect(LINKS, &workspace.key)? };
            cx.put(LINKS, &workspace.key, &link)?;
            audit::note(cx, AuditKind::Pairing, workspace.key, "paused by a restore")?;
            // The two logs may happen to agree, and show no break.
            recap(cx, workspace.key)?;
        }
        if paired.is_empty() {
            return Ok(());
        }
        let operator = Endpoint::operator(Place::Here);
        let notice = messages::notice(cx, operator.clone(), operator, None)?;
        let text = "This workspace was restored, with the grants and the queues of that time. Every link is \
                    paused: look at `pairtask workspaces`, take back what you had, and run `pairtask resume`.";
        messages::notify(cx, notice, text)
    }
}

/// Names to the peer all that is open with it.
pub(super) fn recap(cx: &mut Cx, key: WorkspaceKey) -> Result<()> {
    send(cx, key, TURNS)
}

fn send(cx: &mut Cx, key: WorkspaceKey, turns: u8) -> Result<()> {
    let (asked, given) = reviews::recap::open_with(cx, key)?;
    let tasks = tasks::open_with(cx, key)?;
    let runs = runs::followed_from(cx, key)?;
    outbox::push(cx, key, &Op::Recap(Recap { asked, given, tasks, runs, turns }))
}

pub(super) fn hear(cx: &mut Cx, key: WorkspaceKey, theirs: Recap) -> Result<()> {
    let Recap { asked, given, tasks, runs, turns } = theirs;
    for review in std::collections::BTreeSet::from_iter(asked) {
        reviews::recap::report_again(cx, key, review)?;
    }
    for review in std::collections::BTreeSet::from_iter(given) {
        reviews::recap::end_again(cx, key, review)?;
    }
    for task in std::collections::BTreeSet::from_iter(tasks) {
        tasks::step_again(cx, key, task)?;
    }
    for run in std::collections::BTreeSet::from_iter(runs) {
        runs::state_again(cx, key, run)?;
    }
    turns.min(TURNS).checked_sub(1).map_or(Ok(()), |left| send(cx, key, left))
}
