//! Times real node processes through MCP and through the CLI.
//!
//! `cargo bench` runs everything; `cargo bench -- PART…` runs those parts.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a benchmark fails by panicking")]

mod adapters;
mod chat;
mod corpus;
mod drive;
mod figures;
mod harness;
mod history;
mod idle;
mod large;
mod nats;
mod nodes;
mod peers;
mod reviews;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod wide;
mod work;

use support::Workspace;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, fn()); _] = [
        ("throughput", peers::throughput),
        ("latency", peers::latency),
        ("restarts", peers::restarts),
        ("idle", idle::run),
        ("history", history::flat),
        ("backlog", history::backlog),
        ("reviews", reviews::run),
        ("work", work::run),
        ("harness", harness::run),
        ("chat", chat::run),
        ("large", large::run),
        ("wide", wide::run),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            run();
        }
    }
}

/// Two paired nodes, with `claude` and `codex` shared and reviews going straight through.
fn two_nodes() -> (Workspace, Workspace) {
    let [ana, bob] = ["ana", "bob"].map(|name| Workspace::with_limits(name, nodes::LIMITS));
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
