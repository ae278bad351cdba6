//! One workspace with 200 paired ones, all talking at once, and all of it through the relay.

use std::time::{Duration, Instant};

use rustix::process::Pid;
use serde_json::json;

use crate::{
    Row,
    cast::{PROMPTLY, Relay, path, seconds, until},
    lab::{Kind, Lab},
    side_by_side,
    support::{Adapter, Workspace, items, text},
};

const WORKSPACES: usize = 200;
const OFFICES: usize = 20;
const BUSY_FOR: Duration = Duration::from_secs(10);
const IDLE_FOR: Duration = Duration::from_secs(5);

/// What a process has taken so far.
pub struct Usage {
    pub resident_mib: f64,
    pub peak_mib: f64,
    pub processor: Duration,
}

pub fn row() -> Row {
    Row::new("load: a hub of 200 workspaces", run)
}

fn run() -> String {
    let lab = Lab::new();
    let relay = Relay::start(lab.site(Kind::Public), &[]);
    let hub = lab.site(Kind::Symmetric).host.workspace("hub");
    // Its one agent answers everybody, which is more than one sender may by default.
    hub.configure("[limits]\nmessages_per_minute = 1000000\n");
    let offices: Vec<_> = (0..OFFICES).map(|_| lab.site(Kind::Symmetric).host).collect();
    let mut desk = hub.agent("desk");
    let join = |number: usize| {
        let spoke = offices[number % OFFICES].workspace(&format!("spoke{number}"));
        let invitation = hub.invite(&["--relay", &relay.address, "--share", "desk"]);
        spoke.run(&["pair", &invitation, "--share", "caller"]);
        spoke
    };
    // What the first link costs once is not a cost for each workspace.
    let mut spokes = vec![join(0)];
    let pids = [hub.pid(), relay.pid()];
    let before = pids.map(Usage::of);
    spokes.extend(side_by_side(4, (1..WORKSPACES).collect(), join));
    until("all are connected by the relay", || relayed(&hub) == WORKSPACES);

    // A node's first message is its dearest. 200 machines would each pay for their own, but here
    // all at once would leave the hub and the relay no processor.
    let callers = side_by_side(2, spokes.iter().collect(), |spoke| {
        let mut caller = spoke.agent("caller");
        caller.call("send", json!({ "to": "desk@hub", "text": "hello", "ack_requested": false }));
        caller
    });
    desk.take(WORKSPACES);
    let deadline = Instant::now() + BUSY_FOR;
    let waits = std::thread::scope(|scope| {
        let calling = scope.spawn(|| side_by_side(WORKSPACES, callers, |c| call(c, deadline)));
        while !calling.is_finished() {
            answer(&mut desk);
        }
        calling.join().unwrap()
    });
    let mut rounds: Vec<_> = waits.iter().map(Vec::len).collect();
    rounds.sort_unstable();
    let (fewest, median) = (rounds[0], rounds[WORKSPACES / 2]);
    let longest = *waits.iter().flatten().max().unwrap();
    assert!(2 * fewest >= median, "one was answered {fewest} times, and the median is {median}");
    assert!(longest < PROMPTLY, "one waited for {}", seconds(longest));

    let busy = pids.map(Usage::of);
    std::thread::sleep(IDLE_FOR);
    let idle = pids.map(Usage::of);
    assert_eq!(relayed(&hub), WORKSPACES);
    side_by_side(8, spokes, drop);
    let cost = |n: usize| {
        format!(
            "{:.0} MiB, {:.0} KiB a workspace, {:.1}% of a core when idle",
            idle[n].peak_mib,
            (idle[n].peak_mib - before[n].resident_mib) * 1024.0 / (WORKSPACES - 1) as f64,
            100.0 * (idle[n].processor - busy[n].processor).div_duration_f64(IDLE_FOR)
        )
    };
    format!(
        "answers in {BUSY_FOR:?}: fewest {fewest}, median {median}; longest wait {}; hub {}; relay {}",
        seconds(longest),
        cost(0),
        cost(1)
    )
}

fn relayed(hub: &Workspace) -> usize {
    let status = hub.run(&["status"]);
    items(&status["workspaces"]).iter().filter(|link| path(link) == Some("relay")).count()
}

/// Asks again as soon as it is answered; gives each wait.
fn call(mut caller: Adapter, deadline: Instant) -> Vec<Duration> {
    let mut waits = Vec::new();
    while waits.is_empty() || Instant::now() < deadline {
        let (question, asked) = (waits.len().to_string(), Instant::now());
        caller.call("send", json!({ "to": "desk@hub", "text": question, "ack_requested": false }));
        assert_eq!(text(&caller.next()["text"]), question);
        waits.push(asked.elapsed());
    }
    waits
}

fn answer(desk: &mut Adapter) {
    let page = desk.call("receive", json!({ "timeout_seconds": 0.2 }));
    let frames = items(&page["messages"]);
    for frame in frames {
        desk.begin(
            "send",
            json!({ "to": frame["from"], "text": frame["text"], "ack_requested": false }),
        );
    }
    for _ in frames {
        let sent = desk.read();
        assert!(sent["result"]["structuredContent"]["message_id"].is_string(), "{sent}");
    }
}

impl Usage {
    pub fn of(pid: Pid) -> Self {
        /// The unit of times in /proc, on every Linux.
        const TICK: Duration = Duration::from_millis(10);
        let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_nonzero()));
        let (status, stat) = (read("status").unwrap(), read("stat").unwrap());
        let mib = |field| {
            let kib = status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
            kib.parse::<f64>().unwrap() / 1024.0
        };
        let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        let ticks: u32 = user_and_system.map(|ticks| ticks.parse::<u32>().unwrap()).sum();
        Self { resident_mib: mib("VmRSS:"), peak_mib: mib("VmHWM:"), processor: TICK * ticks }
    }
}
