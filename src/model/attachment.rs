//! Files that come with a message.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Code, Error, Result, excerpt};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: FileName,
    pub bytes: u64,
    /// In lower-case hex.
    pub sha256: String,
    /// Where its recipient reads it. Never on the wire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
}

/// One name in a folder, which can lead nowhere else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct FileName(String);

impl FileName {
    /// Leaves room for a suffix below the 255 bytes that file systems allow.
    const MAX_BYTES: usize = 200;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for FileName {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        let is_plain = !name.contains(|c: char| c.is_control() || c == '/' || c == '\\');
        if is_plain && name.len() <= Self::MAX_BYTES && name.contains(|c| c != '.') {
            return Ok(Self(name));
        }
        Err(Error::new(
            Code::InvalidArgument,
            format!("`{}` cannot be the name of an attachment", excerpt(&name)),
            "attach a copy with a name of at most 200 bytes and no control characters",
        ))
    }
}
