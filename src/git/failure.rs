//! The errors that several steps share.

use std::fmt::Display;

use crate::model::{Code, Error, Result};

/// Turns a failure of the machine or of a library into an error that says what was being done.
pub trait Doing<T> {
    fn doing(self, what: &str) -> Result<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|cause| Error::io(what, cause))
    }
}

pub fn invalid_pack(why: impl Display) -> Error {
    Error::new(
        Code::InvalidPack,
        format!("the review's code is not valid: {why}"),
        "ask for the review to be requested again",
    )
}

pub fn too_large(max_bytes: u64) -> Error {
    Error::new(
        Code::TooLarge,
        format!("the code takes more than the {max_bytes} bytes that it may"),
        "review a smaller change, exclude large files, or raise `workspace_bytes`",
    )
}
