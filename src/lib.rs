//! Messages and pinned code reviews between the coding agents of two organisations.

pub mod broker;
pub mod git;
pub mod model;
pub mod net;
pub mod node;
pub mod store;
