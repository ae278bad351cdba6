//! Every rule.

pub mod credentials;
