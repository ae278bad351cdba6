//! Around the coding clients: setting them up, waking them, and running them confined or unattended.

mod clients;
pub mod doctor;
pub mod hooks;
pub mod run;
pub mod sandbox;
pub mod service;
pub mod setup;
mod signals;
pub mod skills;
mod tether;
pub mod waiter;
mod wiring;
pub mod worker;

pub use clients::ClientKind;
pub use signals::Signals;
pub use tether::Tether;
pub use wiring::{HookEntry, Wiring};
