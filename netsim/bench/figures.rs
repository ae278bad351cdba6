//! Taking and printing measurements.

use std::time::{Duration, Instant};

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
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort();
    let count = samples.len();
    let spread = match count {
        ..200 => format!("{:.2?} to {:.2?}", samples[0], samples[count - 1]),
        _ => format!("p99 {:.2?}", samples[count * 99 / 100]),
    };
    row(what, format!("{:.2?} ({spread}, n = {count})", samples[count / 2]));
    samples[count / 2]
}

/// The most memory that each node's own process has had, where the system says.
pub fn peak_memory(nodes: [&Workspace; 2]) {
    let peak = |node: &Workspace| {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", node.pid().as_raw_nonzero()))
                .ok()?;
        let kib: u64 = status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse().ok()?;
        Some(format!("{} MiB", kib / 1024))
    };
    row(
        "peak memory, sending and receiving node",
        nodes.map(|n| peak(n).unwrap_or("unknown".into())).join(", "),
    );
}
