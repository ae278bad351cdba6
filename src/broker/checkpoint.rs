//! All that an agent needs to carry on after it has lost its context.

use std::collections::BTreeSet;

use super::{
    Agent, Cx, Query, addresses, agents, budgets, claims, decisions,
    mail::{history, inbox},
    reviews, runs, tasks, wakes,
};
use crate::{
    model::{
        Name, Result, excerpt, label,
        ops::{Checkpoint, Pending, Situation},
        page::Space,
    },
    store::{
        records::Message,
        tables::{AGENTS, INBOXES, MESSAGES, PROFILE, TEXTS},
    },
};

/// How far back a question can still be waiting for its answer.
const MAX_VISITED: usize = 500;
/// More of any one kind than could fit.
const MAX_LISTED: usize = 100;

impl Query for Checkpoint {
    type By = Agent;
    type Reply = Situation;

    fn answer(self, cx: &Cx, Agent(agent): Agent) -> Result<Situation> {
        let mut shares = Shares { left: cx.page_bytes - 2_000, lists: 7, more: false };
        // The longest lists come last, and get the room that the others leave.
        let pair_programs = shares.fit(runs::open_of(cx, &agent)?);
        let decisions = shares.fit(decisions::open(cx, &agent)?);
        let claims = shares.fit(claims::held_by(cx, &agent)?);
        let reviews = shares.fit(reviews::open_of(cx, &agent)?);
        let tasks = shares.fit(tasks::open_of(cx, &agent, MAX_LISTED)?);
        let unacknowledged = shares.fit(unacknowledged(cx, &agent)?);
        let record = cx.expect(AGENTS, &agent)?;
        let wake = wakes::of(&record);
        Ok(Situation {
            workspace: cx.expect(PROFILE, &())?.name,
            status: agents::status(cx, &record),
            unanswered: shares.fit(unanswered(cx, &agent)?),
            decisions,
            unacknowledged,
            reviews,
            tasks,
            pair_programs,
            claims,
            more: shares.more,
            wake: format!("{}: {agent} {}", label(&wake), wake.explained()),
            budget: budgets::described_for(cx, &agent)?,
            agent,
        })
    }
}

/// Divides a page among several lists, so that a long one crowds out no other.
struct Shares {
    left: usize,
    lists: usize,
    more: bool,
}

impl Shares {
    fn fit<T: serde::Serialize>(&mut self, items: Vec<T>) -> Vec<T> {
        let (count, share) = (items.len(), self.left / self.lists);
        let mut space = Space::new(share);
        let fitted = space.fill(items);
        (self.left, self.lists) = (self.left - (share - space.left()), self.lists - 1);
        self.more |= fitted.len() < count;
        fitted
    }
}

fn unacknowledged(cx: &Cx, agent: &Name) -> Result<Vec<Pending>> {
    let entries =
        cx.list(INBOXES, agent, &(), MAX_LISTED)?.into_iter().filter(|entry| !entry.is_refusal);
    let pending = |message: Message| {
        let with = addresses::display(cx, &message.from)?;
        Ok(Pending { message_id: message.id.public(), with, stage: message.stage, excerpt: None })
    };
    entries.map(|entry| pending(cx.expect(MESSAGES, &entry.message)?)).collect()
}

/// The agent's own plain messages that started a thread and have had no reply, newest first.
fn unanswered(cx: &Cx, agent: &Name) -> Result<Vec<Pending>> {
    let (mut answered, mut pending) = (BTreeSet::new(), Vec::new());
    for message in
        history::back_from(cx, agent, inbox::mailbox(cx, agent)?.latest).take(MAX_VISITED)
    {
        let message = message?;
        if !message.from.is(agent) {
            answered.extend(message.in_reply_to);
            continue;
        }
        let is_question =
            message.in_reply_to.is_none() && message.topic.is_none() && message.ack_requested;
        if is_question
            && message.refusal.is_none()
            && !answered.contains(&message.id)
            && pending.len() < MAX_LISTED
        {
            pending.push(Pending {
                message_id: message.id,
                with: if message.audience.is_some() {
                    "*".to_owned()
                } else {
                    addresses::display(cx, &message.to)?
                },
                stage: message.stage,
                excerpt: Some(excerpt(&cx.expect(TEXTS, &message.id)?).to_owned()),
            });
        }
    }
    Ok(pending)
}
