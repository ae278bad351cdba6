//! The real binary on simulated networks. `run.sh` makes the namespaces that this needs.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod cast;
mod lab;
mod scenarios;
#[expect(dead_code, reason = "shared with the other tests")]
#[path = "../tests/it/scene.rs"]
mod scene;
#[expect(dead_code, unused_imports, reason = "shared with the other tests")]
#[path = "../tests/support/mod.rs"]
mod support;
mod traffic;

use std::{process::ExitCode, thread, time::Instant};

use parking_lot::Mutex;

/// A scenario, which gives what it measured or panics.
pub struct Row {
    name: String,
    run: Box<dyn FnOnce() -> String + Send>,
}

/// Rows that run `abreast` at a time.
pub struct Group {
    title: &'static str,
    abreast: usize,
    rows: Vec<Row>,
}

impl Row {
    pub fn new(name: impl Into<String>, run: impl FnOnce() -> String + Send + 'static) -> Self {
        Self { name: name.into(), run: Box::new(run) }
    }

    /// Whether it passed, and its line of the table.
    fn outcome(self) -> (bool, String) {
        let thread = thread::Builder::new().name(self.name.clone()).spawn(self.run).unwrap();
        match thread.join() {
            Ok(figures) => (true, format!("  ok      {:<46} {figures}", self.name)),
            Err(panic) => {
                let reason = panic.downcast_ref::<String>().map(String::as_str);
                let reason = reason.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
                (false, format!("  FAILED  {:<46} {reason:.200}", self.name))
            }
        }
    }
}

fn main() -> ExitCode {
    lab::prepare();
    let filters: Vec<_> = std::env::args().skip(1).collect();
    let mut passes = Vec::new();
    for mut group in scenarios::all() {
        group.rows.retain(|row| filters.is_empty() || filters.iter().any(|f| row.name.contains(f)));
        if group.rows.is_empty() {
            continue;
        }
        let started = Instant::now();
        let outcomes = side_by_side(group.abreast, group.rows, Row::outcome);
        println!("\n{} ({:.0?})", group.title, started.elapsed());
        for (passed, line) in outcomes {
            println!("{line}");
            passes.push(passed);
        }
    }
    let failed = passes.iter().filter(|passed| !**passed).count();
    println!("\n{} passed, {failed} failed", passes.len() - failed);
    ExitCode::from(u8::from(failed > 0 || passes.is_empty()))
}

/// Maps `inputs` on `abreast` threads, and keeps their order.
pub fn side_by_side<I: Send, O: Send>(
    abreast: usize,
    inputs: Vec<I>,
    work: impl Fn(I) -> O + Sync,
) -> Vec<O> {
    let queue = Mutex::new(inputs.into_iter().enumerate());
    let worker = || -> Vec<_> {
        std::iter::from_fn(|| queue.lock().next()).map(|(at, input)| (at, work(input))).collect()
    };
    let mut outputs: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..abreast).map(|_| scope.spawn(worker)).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        joined.flat_map(|done| done.unwrap_or_else(|why| std::panic::resume_unwind(why))).collect()
    });
    outputs.sort_by_key(|(at, _)| *at);
    outputs.into_iter().map(|(_, output)| output).collect()
}
