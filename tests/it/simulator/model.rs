//! What must hold, kept from what the agents and operators did and never from a broker's own state.

use std::collections::{BTreeMap, BTreeSet};

use pairtask::{
    model::{
        MessageId,
        code::ObjectId,
        frame::{Frame, Origin},
        review::{ReviewState, Side, Verdict},
        wire::{Entry, Op, ReviewOp, decode},
    },
    store::tables::TASKS,
};

use super::{NODES, World, pairs};

/// A node and an agent there.
type Party = (usize, &'static str);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Letter {
    pub from: Party,
    pub to: Party,
}

#[derive(Clone, Default)]
pub struct Model {
    /// A node, another, and the agent that the first shares with it.
    pub shared: BTreeSet<(usize, usize, &'static str)>,
    /// The heads that are of a granted repository, or that the operator approved.
    pub may_leave: BTreeSet<ObjectId>,
    pub verdicts: Vec<(ObjectId, Verdict)>,
    letters: BTreeMap<usize, (MessageId, Letter)>,
    /// Those that reached a node while it shared their recipient.
    admissible: BTreeSet<MessageId>,
    received: BTreeSet<usize>,
    refused: BTreeSet<MessageId>,
    /// For each node that was restored, the numbers given out until the last time.
    restored: BTreeMap<usize, usize>,
    numbers: usize,
}

impl Model {
    pub fn next_number(&mut self) -> usize {
        self.numbers += 1;
        self.numbers
    }

    pub fn accepted(&mut self, number: usize, id: MessageId, letter: Letter) {
        let Letter { from: (here, agent), to: (there, _) } = letter;
        assert!(
            here == there || self.shared.contains(&(here, there, agent)),
            "an unshared agent sent {number}"
        );
        assert!(self.letters.values().all(|(other, _)| *other != id), "{id} was given out twice");
        self.letters.insert(number, (id, letter));
    }

    pub fn leaves(&self, from: usize, to: usize, entry: &Entry) {
        let author = match decode(&entry.op).unwrap() {
            Op::Message(letter) => letter.from,
            Op::Review(ReviewOp::Request(request)) => {
                assert!(
                    self.may_leave.contains(&request.manifest.pins.head),
                    "code left without a grant"
                );
                request.from
            }
            _ => return,
        };
        assert!(
            self.shared.iter().any(|grant| *grant == (from, to, author.as_str())),
            "{author}'s words left without a grant"
        );
    }

    pub fn arrives(&mut self, from: usize, to: usize, entry: &Entry) {
        if let Op::Message(letter) = decode(&entry.op).unwrap()
            && self.shared.iter().any(|grant| *grant == (to, from, letter.to.as_str()))
        {
            self.admissible.insert(MessageId::Sent(entry.id));
        }
    }

    /// Gives the ID to acknowledge.
    pub fn received(&mut self, reader: Party, frame: &Frame) -> Option<String> {
        let frame = match frame {
            Frame::Error(error) => {
                return self.refused.insert(error.message_id).then_some(None).flatten();
            }
            Frame::Msg(frame) => frame,
        };
        assert_eq!(frame.origin == Origin::Remote, frame.from.contains('@'), "{frame:?}");
        let Some(number) = frame.text.strip_prefix("letter ") else {
            return Some(frame.message_id.to_string());
        };
        let number = number.parse().unwrap();
        let (id, letter) = self.letters[&number];
        let is_remote = letter.from.0 != reader.0;
        let (origin, from) = if is_remote {
            (Origin::Remote, format!("{}@w{}", letter.from.1, letter.from.0))
        } else {
            (Origin::Agent, letter.from.1.to_owned())
        };
        assert_eq!(
            (frame.message_id, frame.origin, &frame.from, reader),
            (id, origin, &from, letter.to)
        );
        assert!(
            !is_remote || self.admissible.contains(&id),
            "letter {number} came in without a grant"
        );
        // A restored reader has forgotten what it read; nobody else may get anything twice.
        assert!(
            self.received.insert(number) || self.is_before_restore(reader.0, number),
            "letter {number} came twice"
        );
        let later = self.received.range(number + 1..).find(|later| self.letters[later].1 == letter);
        assert!(
            later.is_none() || self.is_excused(number, letter),
            "letter {number} came after {later:?}"
        );
        Some(id.to_string())
    }

    pub fn restore(&mut self, here: usize, then: &Self) {
        self.shared.retain(|grant| grant.0 != here);
        self.shared.extend(then.shared.iter().filter(|grant| grant.0 == here));
        self.restored.insert(here, self.numbers);
    }

    pub fn was_restored(&self, one: usize, other: usize) -> bool {
        self.restored.contains_key(&one) || self.restored.contains_key(&other)
    }

    fn is_before_restore(&self, node: usize, number: usize) -> bool {
        self.restored.get(&node).is_some_and(|until| number <= *until)
    }

    fn is_excused(&self, number: usize, letter: Letter) -> bool {
        self.is_before_restore(letter.from.0, number) || self.is_before_restore(letter.to.0, number)
    }
}

impl World {
    pub fn check_the_end(&mut self) {
        let Model { letters, received, refused, .. } = &self.model;
        for (number, (id, letter)) in letters {
            let is_accounted_for = received.contains(number) || refused.contains(id);
            assert!(
                is_accounted_for || self.model.is_excused(*number, *letter),
                "letter {number} is lost: {letter:?}"
            );
        }
        for (here, there) in pairs() {
            self.check_reviews(here, there);
            self.check_tasks(here, there);
        }
        for ask in (0..NODES).flat_map(|here| self.reviews(here)).collect::<Vec<_>>() {
            assert_eq!(ask.assessment.is_some(), ask.state == ReviewState::Completed);
            if let Some(found) = ask.assessment.filter(|_| ask.key.side == Side::Requester) {
                let given = (ask.request.manifest.pins.head, found.verdict);
                assert!(self.model.verdicts.contains(&given), "nobody gave {given:?}");
                self.count("verdict");
            }
        }
    }

    fn check_reviews(&self, here: usize, there: usize) {
        let (key, theirs) = (self.nodes[there].setting.key, self.reviews(there));
        for own in self.reviews(here).iter().filter(|review| review.place.workspace() == Some(key))
        {
            let other =
                theirs.iter().find(|other| other.key.id == own.key.id).map(|other| other.state);
            let agrees = match other {
                // Its operator has forgotten letting it go, and is asked again.
                _ if own.state == ReviewState::Held || other == Some(ReviewState::Held) => {
                    other.is_none() || self.model.was_restored(here, there)
                }
                None => !own.state.is_open(),
                Some(other) if self.model.was_restored(here, there) => {
                    other.is_open() == own.state.is_open()
                }
                Some(other) => other == own.state,
            };
            assert!(
                agrees,
                "review {} is {} for the {:?} at w{here}, and {other:?} at w{there}",
                own.key.id, own.state, own.key.side
            );
        }
    }

    fn check_tasks(&mut self, here: usize, there: usize) {
        let [own, theirs] =
            [here, there].map(|node| self.nodes[node].look(|txn| txn.all(TASKS, &())));
        let key = self.nodes[there].setting.key;
        for own in own.iter().filter(|task| task.place().workspace() == Some(key)) {
            let other = theirs.iter().find(|other| other.id == own.id).map(|other| other.status);
            let agrees = match other {
                None => !own.status.is_open(),
                Some(other) if self.model.was_restored(here, there) => {
                    other.is_open() == own.status.is_open()
                }
                Some(other) => other == own.status,
            };
            assert!(
                agrees,
                "task {} is {} at w{here}, and {other:?} at w{there}: {own:?}",
                own.id, own.status
            );
            if !own.status.is_open() {
                self.count("task ended");
            }
        }
    }
}
