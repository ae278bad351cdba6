//! Times real node processes through MCP and through the CLI.
//!
//! `cargo bench` runs everything; `cargo bench -- messages`, `reviews`, `work`, `harness`, `chat` or `large` runs one part.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

mod chat;
mod figures;
mod harness;
mod large;
mod messages;
mod reviews;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod work;

use support::Workspace;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, fn()); 6] = [
        ("messages", messages::run),
        ("reviews", reviews::run),
        ("work", work::run),
        ("harness", harness::run),
        ("chat", chat::run),
        ("large", large::run),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            run();
        }
    }
}

/// Two paired nodes, with `claude` and `codex` shared and reviews going straight through. Only the
/// limits on a sender's rate and on an inbox's length are raised; every commit is synced.
fn two_nodes() -> (Workspace, Workspace) {
    let limits = "messages_per_minute = 60000000\ninbox_messages = 10000000";
    let (ana, bob) = (Workspace::with_limits("ana", limits), Workspace::with_limits("bob", limits));
    bob.run(&[
        "pair",
        &ana.invite(&["--share", "claude"]),
        "--share",
        "codex",
        "--requests",
        "auto",
    ]);
    (ana, bob)
}
