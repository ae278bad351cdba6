//! The real clients, each with an empty environment and a fresh home, and a model to talk to.

mod anthropic;
mod client;
mod gemini;
mod model;
mod openai;
mod terminal;

use std::path::PathBuf;

pub use client::{Client, Kind};
pub use model::{Answer, Conversation, Entry, INPUT_TOKENS, Model, OUTPUT_TOKENS};
pub use terminal::Terminal;

/// The folder that holds the pinned clients. It is given out only inside `run.sh`'s namespaces,
/// since a client anywhere else would call its vendor and leave daemons behind.
pub fn installed() -> PathBuf {
    let offline = if_addrs::get_if_addrs().unwrap().iter().all(if_addrs::Interface::is_loopback);
    let confined = offline && std::os::unix::process::parent_id() == 1;
    assert!(confined, "these tests run only through tests/clients/run.sh");
    std::env::var_os("PAIRTASK_TEST_CLIENTS").unwrap().into()
}
