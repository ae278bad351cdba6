//! Tasks. One opens with a message, has messages inside it, and moves by steps.
//!
//! The assignee says how the work stands. The creator may answer a request for input, which names
//! the step that it answers, and may cancel, which overrides whatever crosses it. So both nodes
//! end with the same status, in whichever order their steps meet.

mod opening;
mod steps;
mod views;

use std::collections::BTreeSet;

pub(super) use opening::{
    arrive, assignee, check_parties, decide, hear_admission, never_opened, open,
};
pub(super) use steps::{enforce_grants, hear_step, note_message, open_with, step_again, take_step};
pub(super) use views::{open_of, reference, waiting_on};

use super::{Cx, lists};
use crate::{
    model::{Code, Endpoint, Error, Id, Name, Place, Result, excerpt},
    store::{
        records::Task,
        tables::{OPEN_TASKS, TASK_LISTS, TASKS},
    },
};

/// The party on this side of a task with another workspace.
pub(super) fn local_party(task: &Task) -> &Endpoint {
    if task.creator.place == Place::Here { &task.creator } else { &task.assignee }
}

/// The open task `id`, and whom `member` writes to in it.
pub(super) fn other_party(cx: &Cx, member: &Name, id: &str) -> Result<(Id, Endpoint)> {
    let task = find(cx, member, id)?;
    if !task.status.is_open() {
        return Err(has_ended(&task));
    }
    match (task.creator.is(member), task.assignee.is(member) && !task.unadmitted) {
        (true, _) => Ok((task.id, task.assignee)),
        (_, true) => Ok((task.id, task.creator)),
        _ => Err(Error::new(
            Code::Forbidden,
            "only its two parties write in a task",
            "use `--as`, or a plain message",
        )),
    }
}

/// A task that `member` may see: the operator any, an agent its own once it has been let in.
fn find(cx: &Cx, member: &Name, id: &str) -> Result<Task> {
    let recent = || lists::recent(cx, TASK_LISTS, member);
    let task =
        super::prefixes::complete(id, recent)?.map(|id| cx.get(TASKS, &id)).transpose()?.flatten();
    task.filter(|task| is_visible(task, member)).ok_or_else(|| not_found(id, member))
}

fn is_visible(task: &Task, member: &Name) -> bool {
    member.is_operator()
        || task.creator.is(member)
        || (task.assignee.is(member) && !task.unadmitted)
}

/// Those whose lists the task is in.
fn readers(task: &Task) -> BTreeSet<Name> {
    let parties =
        [&task.creator, &task.assignee].into_iter().filter(|party| party.place == Place::Here);
    let agents = parties.map(|party| party.name.clone()).filter(|agent| is_visible(task, agent));
    agents.chain([Name::operator()]).collect()
}

/// Stores a task that is new to some of its readers.
fn list(cx: &mut Cx, task: &Task) -> Result<()> {
    readers(task)
        .into_iter()
        .try_for_each(|reader| lists::set(cx, TASK_LISTS, reader, task.stamp, Some(task.id)))?;
    save(cx, task)
}

fn save(cx: &mut Cx, task: &Task) -> Result<()> {
    for reader in readers(task) {
        lists::set(cx, OPEN_TASKS, reader, task.stamp, task.status.is_open().then_some(task.id))?;
    }
    cx.put(TASKS, &task.id, task)
}

fn not_found(id: &str, member: &Name) -> Error {
    let list = if member.is_operator() { "pairtask task list" } else { "list_tasks" };
    Error::new(
        Code::NotFound,
        format!("you have no task `{}`", excerpt(id)),
        format!("`{list}` lists yours"),
    )
}

fn has_ended(task: &Task) -> Error {
    let why = format!("task {} is {}, which is final", task.id, task.status);
    Error::new(Code::InvalidTransition, why, "create a new task, or send a plain message")
}
