//! One real broker on one real store, with a clock and a disk that the simulator controls.

use std::path::PathBuf;

use pairtask::{
    broker::{self, Caller, Occasion, Query, Rule, Setting, directory::Start, timers::Tick},
    model::{Code, Identity, Name, Result, Timestamp, limits::Limits},
    store::{Store, Table, Txn},
};
use rand::{RngExt, rngs::StdRng};

use super::disk::Disk;

pub struct Node {
    pub name: Name,
    pub setting: Setting,
    pub now: Timestamp,
    pub disk: Disk,
    /// Set when a commit failed, so that the node's links must be cut.
    pub has_crashed: bool,
    store: Store,
    commits: u64,
}

/// Says whether a commit that the power cut short took place.
const COMMITS: Table<(), u64> = Table::live(255);

impl Node {
    pub fn new(number: usize, dice: &mut StdRng) -> Self {
        let (identity, disk) = (Identity::from_seed([number as u8 + 1; 32]), Disk::default());
        let limits = Limits::default();
        let mut node = Self {
            name: format!("w{number}").parse().unwrap(),
            setting: Setting {
                key: identity.key(),
                identity,
                limits,
                agents_may_pair: false,
                files: PathBuf::new(),
            },
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            store: open(&disk),
            disk,
            has_crashed: false,
            commits: 0,
        };
        node.start(dice);
        node
    }

    /// The reply if the operation took place, even where a crash would have kept it from its caller.
    pub fn apply<R: Rule>(
        &mut self,
        dice: &mut StdRng,
        caller: &Caller,
        rule: R,
    ) -> Option<R::Reply> {
        let (occasion, next, mut reply) = (self.occasion(caller), self.commits + 1, None);
        let written = self.store.write(|txn| {
            broker::apply(txn, Occasion { caller: &Caller::Node, ..occasion }, Tick).unwrap();
            reply = match broker::apply(txn, occasion, rule) {
                Err(error) if error.code == Code::Io => panic!("{error}"),
                outcome => outcome.ok().map(|(reply, _)| reply),
            };
            txn.put(COMMITS, &(), &next).unwrap();
        });
        if written.is_ok() {
            self.commits = next;
            return reply;
        }
        let found = self.boot(self.disk.after_power_loss(dice));
        assert!(found + 1 >= next, "a commit that was reported is lost");
        self.start(dice);
        reply.filter(|_| found == next)
    }

    pub fn ask<Q: Query>(&self, caller: &Caller, query: Q) -> Result<Q::Reply> {
        self.store.read(|txn| broker::ask(txn, self.occasion(caller), query))
    }

    pub fn look<T>(&self, read: impl FnOnce(&mut Txn) -> Result<T>) -> T {
        self.store.read(read).unwrap()
    }

    /// Goes on from `disk`, and gives the number of the last commit there.
    pub fn boot(&mut self, disk: Disk) -> u64 {
        self.disk.lose_power_after(0);
        (self.store, self.disk, self.has_crashed) = (open(&disk), disk, true);
        self.commits = self.look(|txn| txn.get(COMMITS, &())).unwrap();
        self.commits
    }

    pub fn start(&mut self, dice: &mut StdRng) {
        let (default_name, salt) = (self.name.clone(), dice.random());
        let start = Start {
            default_name,
            configured_name: None,
            configured_relay: None,
            listen: None,
            salt,
        };
        self.apply(dice, &Caller::Node, start).unwrap();
    }

    fn occasion<'a>(&'a self, caller: &'a Caller) -> Occasion<'a> {
        Occasion { setting: &self.setting, now: self.now, caller, page_bytes: 1 << 20 }
    }
}

impl Drop for Node {
    /// A clean close would only take time.
    fn drop(&mut self) {
        self.disk.lose_power_after(0);
    }
}

fn open(disk: &Disk) -> Store {
    let disk = disk.clone();
    Store::on(move || disk.clone()).unwrap()
}
