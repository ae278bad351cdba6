//! Real nodes, adapters and repositories for tests and benchmarks. Every process gets a cleared
//! environment and a temporary home, listens on loopback only, and is stopped by its owner.

mod adapter;
mod background;
mod guide;
mod repo;
mod stand_in;
mod terminal;
mod workspace;

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

pub use adapter::Adapter;
pub use background::Background;
pub use guide::follow_guide;
pub use repo::Repo;
use serde_json::Value;
pub use stand_in::APPROVES;
pub use terminal::Terminal;
pub use workspace::{Workspace, paired};

/// Far beyond anything that works, even on a busy machine; it only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn isolated(program: &str, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home);
    command.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(home);
    command
}

/// Waits until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        pause(started);
    }
}

/// Between two looks. They grow rarer, since each takes processor time from what is awaited.
fn pause(started: Instant) {
    let pause = started.elapsed() / 4;
    std::thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(200)));
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}
