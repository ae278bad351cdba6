//! Taking and printing measurements.

use std::time::{Duration, Instant};

use rustix::process::Pid;

use crate::support::Workspace;

pub fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let value = work();
    (started.elapsed(), value)
}

pub fn row(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<62} {figure}");
}

/// Prints the median with the 99th percentile, or for few samples their range; gives the median.
pub fn times(what: &str, samples: impl IntoIterator<Item = Duration>) -> Duration {
    let samples: Vec<_> = samples.into_iter().collect();
    let (count, at) = (samples.len(), |percent| percentile(&samples, percent));
    let spread = match count {
        ..200 => format!("{:.2?} to {:.2?}", at(0), at(100)),
        _ => format!("p99 {:.2?}", at(99)),
    };
    row(what, format!("{:.2?} ({spread}, n = {count})", at(50)));
    at(50)
}

pub fn percentile<T: Copy + PartialOrd>(samples: &[T], percent: usize) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|one, other| one.partial_cmp(other).unwrap());
    sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)]
}

pub fn median<T: Copy + PartialOrd>(samples: impl IntoIterator<Item = T>) -> T {
    percentile(&samples.into_iter().collect::<Vec<_>>(), 50)
}

/// The median of the rounds' ratios, and their range.
pub fn ratio(rounds: impl Iterator<Item = f64>) -> String {
    let rounds: Vec<_> = rounds.collect();
    let [least, middle, most] = [0, 50, 100].map(|percent| percentile(&rounds, percent));
    format!("{middle:.2}x ({least:.2} to {most:.2})")
}

/// A size in MiB that Linux keeps of a process: `VmRSS`, `RssAnon`, or `VmHWM` for its peak.
pub fn memory(pid: Pid, field: &str) -> String {
    let read = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", pid.as_raw_pid())).ok()?;
        let kib: f64 = status.split_once(field)?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some(format!("{:.1} MiB", kib / 1024.0))
    };
    read().unwrap_or("unknown".into())
}

pub fn peak_memory(nodes: [&Workspace; 2]) {
    let peaks = nodes.map(|node| memory(node.pid(), "VmHWM"));
    row("peak memory, sending and receiving node", peaks.join(", "));
}

/// The processor time that each takes in the next ten seconds.
pub fn idle_cpu(pids: [Pid; 2]) -> [Duration; 2] {
    let before = pids.map(|pid| (pid, cpu_time(pid)));
    std::thread::sleep(Duration::from_secs(10));
    before.map(|(pid, used)| cpu_time(pid).saturating_sub(used))
}

fn cpu_time(pid: Pid) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_nonzero())).unwrap();
    let counts = threads
        .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    counts
        .map(|counts| Duration::from_nanos(counts.split(' ').next().unwrap().parse().unwrap()))
        .sum()
}
