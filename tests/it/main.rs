//! The promises, tested through the real binary.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod alerts;
mod attachments;
mod audit;
mod boundary;
mod carry;
mod chat;
mod cli;
mod data;
mod docs;
mod doctor;
mod faults;
mod guides;
mod link;
mod mcp;
mod messages;
mod misbehaving;
mod mistakes;
mod node;
mod pair_program;
mod pairing;
mod proxy;
mod relay;
mod reviews;
mod rounds;
#[cfg(target_os = "linux")]
mod sandbox;
mod scene;
mod search;
mod service;
mod setup;
mod simulator;
#[path = "../support/mod.rs"]
mod support;
mod tasks;
mod team;
mod verdicts;
mod waking;
mod worker;
