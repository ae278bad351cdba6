//! The network: each log's stream, whose frames wait, go missing, come twice and are cut off.

use std::collections::VecDeque;

use pairtask::{
    broker::{
        Caller,
        greeting::Greet,
        link::{Backlog, Confirm, Restart, Resume, Resumption, Take, Unsent},
    },
    model::wire::{Entry, Hello, Position},
};
use rand::RngExt;

use super::World;

#[derive(Default)]
pub struct Pipe {
    sent: u64,
    restart: Option<Position>,
    frames: VecDeque<Vec<Entry>>,
    acknowledgements: VecDeque<Position>,
}

impl World {
    /// Moves the log on by one or more of its steps.
    pub fn carry(&mut self, from: usize, to: usize) {
        if !self.pipes.contains_key(&(from, to)) {
            self.connect(from, to);
        }
        for step in [Self::send, Self::deliver, Self::confirm] {
            if self.dice.random_bool(0.8) {
                step(self, from, to);
            }
        }
    }

    pub fn disturb(&mut self, from: usize, to: usize) {
        self.send(from, to);
        let Some(Pipe { frames, acknowledgements, .. }) = self.pipes.get_mut(&(from, to)) else {
            return;
        };
        let event = match (self.dice.random_range(0..4), frames.front().cloned()) {
            (0, Some(_)) => frames.pop_front().map(|_| "drop"),
            (1 | 2, Some(frame)) => {
                frames.insert(self.dice.random_range(0..=frames.len()), frame);
                Some("repeat")
            }
            (0, None) => acknowledgements.pop_front().map(|_| "drop"),
            _ => self.pipes.remove(&(from, to)).map(|_| "cut"),
        };
        event.into_iter().for_each(|event| self.count(event));
    }

    /// Says whether there was anything to do.
    pub fn flush(&mut self, from: usize, to: usize) -> bool {
        let is_new = !self.pipes.contains_key(&(from, to));
        if is_new {
            self.connect(from, to);
        }
        let backlog = |world: &Self| world.nodes[from].ask(&world.peer(to), Backlog).unwrap();
        let waiting = backlog(self);
        for _ in 0..waiting {
            self.send(from, to);
            self.deliver(from, to);
            self.confirm(from, to);
        }
        assert_eq!(backlog(self), 0, "the log from {from} to {to} is stuck");
        is_new || waiting > 0
    }

    pub fn connect(&mut self, from: usize, to: usize) {
        let name = self.nodes[from].name.clone();
        let hello =
            Hello { name, addresses: Vec::new(), relay: None, sealing_key: None, now: None };
        let Some(welcome) = self.apply(to, &self.peer(from), Greet { hello, seen_at: None }) else {
            return;
        };
        let (sent, restart) = match self.apply(from, &self.peer(to), Resume(welcome)) {
            Some(Resumption::From(position)) => (position.number, None),
            Some(Resumption::Afresh(position)) => {
                assert!(
                    self.model.was_restored(from, to),
                    "a break is reported where there was none"
                );
                (position.number, Some(position))
            }
            _ => return,
        };
        self.pipes.insert((from, to), Pipe { sent, restart, ..Pipe::default() });
    }

    fn send(&mut self, from: usize, to: usize) {
        let peer = self.peer(to);
        let Some(pipe) = self.pipes.get_mut(&(from, to)) else { return };
        let mut entries = self.nodes[from].ask(&peer, Unsent(pipe.sent)).unwrap();
        entries.truncate(self.dice.random_range(1..12));
        let Some(last) = entries.last() else { return };
        pipe.sent = last.number;
        entries.iter().for_each(|entry| self.model.leaves(from, to, entry));
        pipe.frames.push_back(entries);
    }

    fn deliver(&mut self, from: usize, to: usize) {
        if let Some(position) = self.pipes.get_mut(&(from, to)).and_then(|pipe| pipe.restart.take())
        {
            self.apply(to, &self.peer(from), Restart(position));
        }
        let Some(entries) =
            self.pipes.get_mut(&(from, to)).and_then(|pipe| pipe.frames.pop_front())
        else {
            return;
        };
        entries.iter().for_each(|entry| self.model.arrives(from, to, entry));
        match (self.apply(to, &self.peer(from), Take(entries)), self.pipes.get_mut(&(from, to))) {
            (Some(position), Some(pipe)) => pipe.acknowledgements.push_back(position),
            _ => drop(self.pipes.remove(&(from, to))),
        }
    }

    fn confirm(&mut self, from: usize, to: usize) {
        if let Some(position) =
            self.pipes.get_mut(&(from, to)).and_then(|pipe| pipe.acknowledgements.pop_front())
        {
            self.apply(from, &self.peer(to), Confirm(position));
        }
    }

    fn peer(&self, number: usize) -> Caller {
        Caller::Remote(self.nodes[number].setting.key)
    }
}
