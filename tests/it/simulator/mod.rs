//! Three real brokers in virtual time, under a seeded storm, against a small model of what must hold.
//!
//! `SEEDS=0..100000 cargo test --release --test it simulator` runs more, and `SEEDS=7..8` replays one.

mod disk;
mod links;
mod model;
mod node;
mod prune;
mod waking;
mod work;

use std::{collections::BTreeMap, time::Duration};

use pairtask::{
    broker::{
        Caller, Rule,
        pairing::{Pin, Terms},
        restore::Restored,
        roster::Whereabouts,
    },
    model::{
        Name,
        ops::{Grant, Pause, Requests},
    },
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use self::{disk::Disk, links::Pipe, model::Model, node::Node};

pub struct World {
    dice: StdRng,
    nodes: Vec<Node>,
    /// By sender and receiver.
    pipes: BTreeMap<(usize, usize), Pipe>,
    backups: BTreeMap<usize, (Disk, Model)>,
    model: Model,
    /// How often each thing happened, so that a storm that does nothing cannot pass.
    tally: BTreeMap<&'static str, usize>,
}

const NODES: usize = 3;
const AGENTS: [&str; 2] = ["x", "y"];
const STEPS: usize = 200;
const DAY: Duration = Duration::from_hours(24);

#[test]
fn nothing_is_lost_doubled_forged_or_let_through_whatever_the_network_the_disk_and_the_clocks_do() {
    let seeds = std::env::var("SEEDS").unwrap_or("50..80".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let mut tally = BTreeMap::<_, usize>::new();
    for seed in seeds.clone() {
        let _blame = scopeguard::guard_on_unwind((), |()| {
            eprintln!("to replay: SEEDS={seed}..{}", seed + 1)
        });
        World::run(seed)
            .into_iter()
            .for_each(|(event, count)| *tally.entry(event).or_default() += count);
    }
    println!("{tally:?}");
    let events = [
        "received",
        "verdict",
        "task ended",
        "crash",
        "restore",
        "revoke",
        "drop",
        "repeat",
        "cut",
        "skew",
    ];
    assert!(
        seeds.count() < 20 || events.iter().all(|event| tally.contains_key(event)),
        "{tally:?}"
    );
}

impl World {
    fn run(seed: u64) -> BTreeMap<&'static str, usize> {
        let mut dice = StdRng::seed_from_u64(seed);
        let nodes = (0..NODES).map(|number| Node::new(number, &mut dice)).collect();
        let mut world = Self {
            dice,
            nodes,
            pipes: BTreeMap::new(),
            backups: BTreeMap::new(),
            model: Model::default(),
            tally: BTreeMap::new(),
        };
        world.pair();
        // Only a run without restores can be held to the very same states on both sides.
        (0..STEPS).for_each(|_| world.step(seed.is_multiple_of(3)));
        world.settle();
        world.check_the_end();
        world.tally
    }

    fn pair(&mut self) {
        for (here, there) in pairs() {
            let requests =
                [Requests::Auto, Requests::Auto, Requests::Ask][self.dice.random_range(0..3)];
            let grant = Grant {
                agents: AGENTS.map(name).into(),
                requests: Some(requests),
                repos: vec![work::repo(true)],
                ..Grant::default()
            };
            let (inviter, terms) = (self.nodes[there].setting.key, Terms { grant, asker: None });
            self.apply(
                here,
                &Caller::Operator,
                Pin { inviter, found: Whereabouts::default(), terms },
            )
            .unwrap();
            self.model.shared.extend(AGENTS.map(|agent| (here, there, agent)));
        }
        pairs().for_each(|(from, to)| self.connect(from, to));
    }

    fn step(&mut self, may_restore: bool) {
        // Most of it happens between two, so that things get far.
        let here = self.dice.random_range(0..NODES + 4)
            % NODES.min(if self.dice.random_bool(0.8) { 2 } else { NODES });
        let there = if here < 2 && self.dice.random_bool(0.8) {
            1 - here
        } else {
            (here + self.dice.random_range(1..NODES)) % NODES
        };
        let passed = Duration::from_millis(self.dice.random_range(1..2000));
        self.nodes.iter_mut().for_each(|node| node.now += passed);
        match self.dice.random_range(0..200) {
            0..75 => self.carry(here, there),
            75..90 => self.disturb(here, there),
            90..93 => self.nodes[here].disk.lose_power_after(self.dice.random_range(0..20)),
            93 => {
                self.count("skew");
                let now = &mut self.nodes[here].now;
                *now = [*now + DAY, *now - DAY, *now + 8 * DAY][self.dice.random_range(0..3)];
            }
            94..98 if may_restore => {
                let copy = self.nodes[here].disk.after_power_loss(&mut self.dice);
                self.backups.insert(here, (copy, self.model.clone()));
            }
            98..101 => self.restore(here),
            _ => self.work(here, there),
        }
    }

    fn restore(&mut self, here: usize) {
        let Some((backup, then)) = self.backups.get(&here) else { return };
        let disk = backup.after_power_loss(&mut self.dice);
        self.model.restore(here, then);
        self.nodes[here].boot(disk);
        self.nodes[here].start(&mut self.dice);
        self.apply(here, &Caller::Node, Restored).unwrap();
        self.apply(here, &Caller::Operator, Pause { workspace: None, paused: false }).unwrap();
        self.count("restore");
    }

    /// The storm ends, and everything that is on its way arrives.
    fn settle(&mut self) {
        for node in &mut self.nodes {
            node.boot(node.disk.after_power_loss(&mut self.dice));
        }
        self.pipes.clear();
        self.nodes.iter_mut().for_each(|node| node.has_crashed = false);
        for round in 0.. {
            assert!(round < 30, "the logs never come to rest");
            (0..NODES).for_each(|here| self.finish_work(here));
            if !pairs().fold(false, |any, (from, to)| self.flush(from, to) | any) {
                break;
            }
        }
    }

    fn apply<R: Rule>(&mut self, here: usize, caller: &Caller, rule: R) -> Option<R::Reply> {
        let reply = self.nodes[here].apply(&mut self.dice, caller, rule);
        if std::mem::take(&mut self.nodes[here].has_crashed) {
            self.count("crash");
            self.pipes.retain(|(from, to), _| ![*from, *to].contains(&here));
        }
        reply
    }

    fn count(&mut self, event: &'static str) {
        *self.tally.entry(event).or_default() += 1;
    }
}

fn pairs() -> impl Iterator<Item = (usize, usize)> {
    (0..NODES).flat_map(|from| (0..NODES).map(move |to| (from, to))).filter(|(from, to)| from != to)
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}
