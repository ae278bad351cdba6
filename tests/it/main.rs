//! The promises, tested through the real binary.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod boundary;
mod carry;
mod docs;
mod link;
mod mcp;
mod messages;
mod node;
mod pairing;
mod proxy;
mod reviews;
mod rounds;
mod scene;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;
