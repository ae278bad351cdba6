//! What pairtask costs while it does nothing.

use std::time::Duration;

use rustix::process::Pid;
use serde_json::json;

use crate::{
    figures::{idle_cpu, memory, row, timed, times},
    support::Adapter,
    two_nodes,
};

pub fn run() {
    let (ana, bob) = two_nodes();
    let list =
        || Adapter::start(&mut ana.command(&["mcp"]), "bench").request("tools/list", json!({}));
    times("an adapter, from start to its list of tools", (0..100).map(|_| timed(list).0));

    let (mut claude, mut codex) = (ana.agent("claude"), bob.agent("codex"));
    let footprint = |when: &str, adapter: &Adapter| {
        let pids = [("node", ana.pid()), ("adapter", Pid::from_child(&adapter.process))];
        std::thread::sleep(Duration::from_secs(1));
        for ((name, pid), cpu) in pids.into_iter().zip(idle_cpu(pids.map(|(_, pid)| pid))) {
            let [all, own] = ["VmRSS", "RssAnon"].map(|field| memory(pid, field));
            row(
                &format!("{name}, {when}"),
                format!("{all} resident, {own} its own; {cpu:.2?} of CPU in 10 s"),
            );
        }
    };
    footprint("paired and idle", &claude);
    times(
        "a node's first message",
        [timed(|| (claude.send("codex@bob", "Hello"), codex.next())).0],
    );
    footprint("after that message", &claude);
}
