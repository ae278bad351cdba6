//! The promises, tested with the real coding clients against a scripted model. `run.sh` runs them.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod review;
mod rig;
mod run;
mod shell;
mod stage;
#[expect(dead_code, unused_imports, reason = "shared with the other tests")]
#[path = "../support/mod.rs"]
mod support;
mod tools;
mod waking;
mod worker;
