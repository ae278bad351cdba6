//! Plain serde types that every floor shares.

pub mod code;
mod error;

pub use error::{Code, Error, Result};
