//! The one error that every face shows: a code for programs, a cause and a next step for people.

use std::{io, path::Path};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    DuplicateId,
    UnknownRecipient,
    NotFound,
    NotShared,
    Forbidden,
    KeyConflict,
    InvalidArgument,
    InvalidReply,
    InvalidRevision,
    InvalidTransition,
    OutOfTurn,
    /// Code that a peer sent does not match its pins, or is unsafe to keep.
    InvalidPack,
    InvalidConfig,
    EmptyChange,
    TooLarge,
    InboxFull,
    RateLimited,
    PairingFailed,
    NotVerified,
    /// The peer or the node runs a version that does not know the operation.
    Unsupported,
    NodeUnavailable,
    /// The disk, the store or a socket failed.
    Io,
    /// A code from a newer version.
    #[serde(other)]
    Unknown,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }

    /// A failure of the machine while `doing` something, as in "writing the pack".
    pub fn io(doing: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self::new(
            Code::Io,
            format!("{doing} failed: {cause}"),
            "check free space and permissions, then try again",
        )
    }

    /// A failure to make the file that the user named.
    pub fn writing(file: &Path, cause: io::Error) -> Self {
        let refuse =
            |why, hint| Self::new(Code::InvalidArgument, format!("{} {why}", file.display()), hint);
        match cause.kind() {
            io::ErrorKind::AlreadyExists => {
                refuse("exists already", "name a new file, or remove that one")
            }
            io::ErrorKind::NotFound => {
                refuse("is in no folder that exists", "make its folder first")
            }
            _ => Self::io(format_args!("writing {}", file.display()), cause),
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
