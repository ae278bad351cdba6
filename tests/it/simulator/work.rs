//! What the agents and the operators do meanwhile.

use pairtask::{
    broker::{
        Caller,
        mail::post::{Composed, Post},
        reviews::{
            code::{Admitted, Arrival},
            request::{Captured, Terms},
            reviewer::{Accept, Submit},
        },
    },
    model::{
        CodeId,
        code::{Capture, Manifest, ObjectId, Pins, RepoId},
        ops::{
            Acknowledge, CancelReview, CreateTask, Decide, DeclineReview, Grant, Receive,
            RequestReview, SendMessage, Share, Unshare, UpdateTask,
        },
        review::{Assessment, ReviewState, Side, Verdict},
        task::TaskStatus,
        wire::Location,
    },
    store::{
        records::{Review, Subject},
        tables::{APPROVALS, REVIEWS, TASKS},
    },
};
use rand::{RngExt, seq::IndexedRandom};

use super::{AGENTS, World, model::Letter, name};

pub fn repo(is_granted: bool) -> RepoId {
    RepoId(if is_granted { "/granted" } else { "/private" }.into())
}

impl World {
    pub fn work(&mut self, here: usize, there: usize) {
        let [agent, other] = [(); 2].map(|()| AGENTS[self.dice.random_range(0..2)]);
        let (caller, to) = (Caller::Agent(name(agent)), format!("{other}@w{there}"));
        match self.dice.random_range(0..100) {
            0..25 => self.write(Letter { from: (here, agent), to: (there, other) }),
            25..27 => self.write(Letter { from: (here, "x"), to: (here, "y") }),
            27..35 => self.read(here, agent),
            35..44 => self.request_review(here, &caller, to),
            44..72 => self.move_review(here),
            72..78 => {
                let task =
                    CreateTask { assignee: to, title: "a task".into(), ..CreateTask::default() };
                self.apply(here, &caller, Post::new(Composed::Task(task), None));
            }
            78..90 => self.move_task(here),
            90..95 => self.decide(here),
            _ => self.change_grant(here, there, agent),
        }
    }

    /// What a node does by itself, and reading all mail.
    pub fn finish_work(&mut self, here: usize) {
        for review in self.reviews(here) {
            if (review.key.side, review.state) == (Side::Reviewer, ReviewState::Queued) {
                self.admit(here, &review);
            }
        }
        AGENTS.into_iter().for_each(|agent| self.read(here, agent));
    }

    pub fn reviews(&self, here: usize) -> Vec<Review> {
        self.nodes[here].look(|txn| txn.all(REVIEWS, &()))
    }

    fn write(&mut self, letter: Letter) {
        let (number, ((here, agent), (there, other))) =
            (self.model.next_number(), (letter.from, letter.to));
        let send = SendMessage {
            to: format!("{other}@w{there}"),
            text: format!("letter {number}"),
            ..SendMessage::default()
        };
        if let Some(sent) =
            self.apply(here, &Caller::Agent(name(agent)), Post::new(Composed::Message(send), None))
        {
            self.model.accepted(number, sent.message_id, letter);
        }
    }

    fn read(&mut self, here: usize, agent: &'static str) {
        let caller = Caller::Agent(name(agent));
        let Some(received) = self.apply(here, &caller, Receive::default()) else { return };
        let ids: Vec<_> = received
            .messages
            .iter()
            .filter_map(|frame| self.model.received((here, agent), frame))
            .collect();
        if !ids.is_empty() {
            self.count("received");
            self.apply(here, &caller, Acknowledge { message_id: None, message_ids: Some(ids) });
        }
    }

    fn request_review(&mut self, here: usize, caller: &Caller, to: String) {
        let commit = |number: usize| ObjectId::try_from(format!("{number:040x}")).unwrap();
        let (number, is_granted) = (self.model.next_number(), self.dice.random_bool(0.8));
        let pins = Pins {
            base: commit(0),
            head: commit(number),
            base_tree: commit(0),
            head_tree: commit(number),
        };
        if is_granted {
            self.model.may_leave.insert(pins.head.clone());
        }
        let earlier =
            self.reviews(here).choose(&mut self.dice).map(|review| review.key.id.to_string());
        let supersedes = earlier.filter(|_| self.dice.random_bool(0.3));
        let manifest = Manifest { pins, withheld: Vec::new() };
        let captured = Captured {
            request: RequestReview { to, supersedes, ..RequestReview::default() },
            terms: Terms {
                is_remote: true,
                exclude: Vec::new(),
                earlier: None,
                previous_base: None,
                max_bytes: 1,
            },
            capture: Capture {
                repo: repo(is_granted),
                manifest,
                followed: None,
                branch: None,
                off_branch: false,
                untracked: Vec::new(),
                findings: Vec::new(),
                files: 1,
                bytes: 1,
            },
            paths: Vec::new(),
            continues: false,
            fence: None,
            code: CodeId(number as u64),
        };
        self.apply(here, caller, captured);
    }

    fn admit(&mut self, here: usize, review: &Review) {
        let arrival = Arrival {
            code: CodeId(self.model.next_number() as u64),
            bytes: 1,
            paths: Vec::new(),
            whole: false,
        };
        self.apply(here, &Caller::Node, Admitted(review.key.id, Ok(arrival)));
    }

    fn move_review(&mut self, here: usize) {
        let mut reviews = self.reviews(here);
        // Mostly a step that makes sense, and sometimes any.
        let is_wild = self.dice.random_bool(0.15);
        reviews.retain(|review| {
            is_wild || (review.state.is_open() && review.key.side == Side::Reviewer)
        });
        let Some(review) = reviews.choose(&mut self.dice) else { return };
        let (review_id, caller) =
            (review.key.id.to_string(), Caller::Agent(review.parties().0.name));
        match (review.key.side, review.state) {
            (Side::Requester, _) => {
                drop(self.apply(here, &caller, CancelReview { ask_id: review_id }))
            }
            (_, ReviewState::Queued) => self.admit(here, review),
            (_, ReviewState::AwaitingApproval) if !is_wild => self.decide(here),
            _ if self.dice.random_bool(0.1) => {
                drop(self.apply(here, &caller, DeclineReview { review_id, reason: "no".into() }))
            }
            (_, ReviewState::Offered) if !is_wild => {
                drop(self.apply(here, &caller, Accept { review_id, location: Location::Unmoved }))
            }
            _ => {
                let verdict =
                    [Verdict::Approved, Verdict::ChangesRequested][self.dice.random_range(0..2)];
                let assessment =
                    Assessment { verdict, summary: "read".into(), comments: Vec::new() };
                if self
                    .apply(
                        here,
                        &caller,
                        Submit { review_id, assessment, location: Location::Unmoved },
                    )
                    .is_some()
                {
                    self.model.verdicts.push((review.request.manifest.pins.head.clone(), verdict));
                }
            }
        }
    }

    fn move_task(&mut self, here: usize) {
        use TaskStatus::{Cancelled, Completed, Failed, InputRequired, Working};
        let tasks = self.nodes[here].look(|txn| txn.all(TASKS, &()));
        let Some(task) = tasks.choose(&mut self.dice) else { return };
        let party = [&task.creator, &task.assignee]
            .into_iter()
            .find(|party| party.place.workspace().is_none())
            .unwrap();
        let status =
            *[Working, Working, InputRequired, InputRequired, Completed, Failed, Cancelled]
                .choose(&mut self.dice)
                .unwrap();
        self.apply(
            here,
            &Caller::Agent(party.name.clone()),
            UpdateTask { task_id: task.id.to_string(), status, note: None },
        );
    }

    fn decide(&mut self, here: usize) {
        let approvals = self.nodes[here].look(|txn| txn.all(APPROVALS, &()));
        let Some(approval) = approvals.choose(&mut self.dice) else { return };
        let approve = self.dice.random_bool(0.8);
        let decided = self.apply(
            here,
            &Caller::Operator,
            Decide { id: approval.id.to_string(), approve, reason: None },
        );
        if let (Some(_), true, Subject::Code(id)) = (decided, approve, &approval.subject) {
            let review =
                self.reviews(here).into_iter().find(|review| review.key.id == *id).unwrap();
            self.model.may_leave.insert(review.request.manifest.pins.head);
        }
    }

    fn change_grant(&mut self, here: usize, there: usize, agent: &'static str) {
        let (workspace, agents, grant) =
            (name(&format!("w{there}")), vec![name(agent)], (here, there, agent));
        if !self.model.shared.contains(&grant) {
            let share = Share::<RepoId> { workspace, grant: Grant { agents, ..Grant::default() } };
            if self.apply(here, &Caller::Operator, share).is_some() {
                self.model.shared.insert(grant);
            }
        } else if self.dice.random_bool(0.4) {
            let unshare =
                Unshare::<RepoId> { workspace, agents, repos: Vec::new(), exclude: Vec::new() };
            if self.apply(here, &Caller::Operator, unshare).is_some() {
                self.count("revoke");
                self.model.shared.remove(&grant);
            }
        }
    }
}
