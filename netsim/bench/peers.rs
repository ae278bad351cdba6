//! 1 KiB messages beside NATS JetStream and the A2A SDK, which take turns with pairtask in each round.

use std::{path::Path, process::Command, time::Duration};

use crate::{
    adapters::Adapters,
    drive::{SENDERS, latencies, rate, recovery},
    figures::{median, percentile, ratio, row, times},
    nats::{self, Nats},
    nodes::Nodes,
    support::isolated,
};

const ROUNDS: usize = 5;
const MESSAGES: usize = 9_600;
const SAMPLES: usize = 300;
/// Every sync of the process and its threads returns 2 ms late. No other call is stopped.
const SLOW_DISK: &[&str] = &[
    "strace",
    "--follow-forks",
    "--seccomp-bpf",
    "--output=/dev/null",
    "--trace=fsync,fdatasync",
    "--inject=fsync,fdatasync:delay_exit=2000",
];

#[tokio::main(flavor = "current_thread")]
pub async fn throughput() {
    println!("  {}", nats::version());
    let cases: [(_, _, &[&str], _); 3] = [
        ("one workspace", 1, &[], MESSAGES),
        ("two workspaces", 2, &[], MESSAGES),
        ("two workspaces, 2 ms more for each sync", 2, SLOW_DISK, MESSAGES / 6),
    ];
    for (case, count, prefix, messages) in cases {
        let ours = Adapters(Nodes::start(count, prefix));
        let synced = Nats::start(count, true, prefix).await;
        let unsynced = Nats::start(count, false, prefix).await;
        let mut rounds = Vec::new();
        // The first round warms up.
        for messages in [SENDERS].into_iter().chain([messages; ROUNDS]) {
            rounds.push([
                rate(&synced, SENDERS, messages).await,
                rate(&ours.0, SENDERS, messages).await,
                rate(&ours, SENDERS, messages).await,
                rate(&unsynced, SENDERS, messages).await,
            ]);
        }
        println!("  {case}, {SENDERS} senders");
        let names = ["NATS, synced", "pairtask", "pairtask through MCP", "NATS, not synced"];
        for (index, name) in names.into_iter().enumerate() {
            let rate = median(rounds[1..].iter().map(|round| round[index]));
            let ratios = rounds[1..].iter().map(|round| round[index] / round[0]);
            row(&format!("  {name}"), format!("{rate:.0} a second, {}", ratio(ratios)));
        }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn latency() {
    let (ours, a2a) = (Adapters(Nodes::start(2, &[])), install_a2a());
    let (synced, unsynced) = (Nats::start(2, true, &[]).await, Nats::start(2, false, &[]).await);
    let mut samples = [const { Vec::new() }; 5];
    for round in 0..=ROUNDS {
        let taken = [
            latencies(&synced, SAMPLES).await,
            latencies(&ours.0, SAMPLES).await,
            latencies(&ours, SAMPLES).await,
            latencies(&unsynced, SAMPLES).await,
            a2a(SAMPLES / 3),
        ];
        if round > 0 {
            samples.iter_mut().zip(taken).for_each(|(all, taken)| all.extend(taken));
        }
    }
    let names = ["NATS, synced", "pairtask", "pairtask through MCP", "NATS, not synced", "A2A"];
    for (name, samples) in names.into_iter().zip(&samples) {
        times(&format!("send to receive: {name}"), samples.clone());
    }
    let over = |ours: usize, theirs: usize, percent| {
        let [ours, theirs] = [ours, theirs].map(|at| percentile(&samples[at], percent));
        format!("{:.3}", ours.div_duration_f64(theirs))
    };
    row("pairtask's time over NATS's, p50 and p99", over(1, 0, 50) + ", " + &over(1, 0, 99));
    row("the time through MCP over A2A's, p50", over(2, 4, 50));
}

#[tokio::main(flavor = "current_thread")]
pub async fn restarts() {
    let (mut ours, mut theirs) = (Nodes::start(2, &[]), Nats::start(2, true, &[]).await);
    for (side, is_senders) in [("sender", true), ("recipient", false)] {
        let (mut pairtask, mut nats) = (Vec::new(), Vec::new());
        for _ in 0..3 {
            pairtask.push(recovery(&mut ours, is_senders).await);
            nats.push(recovery(&mut theirs, is_senders).await);
        }
        times(&format!("flow after kill -9 and a start of the {side}'s: pairtask"), pairtask);
        times("  NATS, synced", nats);
    }
}

/// Gives a way to time so many calls of the SDK's client to its server.
fn install_a2a() -> impl Fn(usize) -> Vec<Duration> {
    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("netsim/bench");
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("a2a");
    let run = |command: &mut Command| assert!(command.status().unwrap().success(), "{command:?}");
    run(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    let pip = ["install", "--quiet", "--disable-pip-version-check", "--requirement"];
    run(Command::new(venv.join("bin/pip")).args(pip).arg(here.join("requirements.txt")));
    move |calls| {
        let folder = tempfile::tempdir().unwrap();
        let mut python = isolated(venv.join("bin/python").to_str().unwrap(), folder.path());
        let output = python.arg(here.join("a2a_calls.py")).arg(calls.to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let seconds: Vec<f64> = serde_json::from_slice(&output.stdout).unwrap();
        seconds.into_iter().map(Duration::from_secs_f64).collect()
    }
}
