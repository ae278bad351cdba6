//! Plain serde types that every floor shares: IDs, operations, frames, errors and limits.

pub mod alert;
pub mod attachment;
pub mod attestation;
pub mod audit;
pub mod code;
mod error;
pub mod frame;
mod harmless;
mod id;
pub mod invitation;
mod key;
pub mod limits;
pub mod local;
mod name;
pub mod ops;
pub mod page;
pub mod relay;
pub mod review;
pub mod run;
pub mod task;
pub mod wake;
pub mod wire;

pub use error::{Code, Error, Result};
pub use harmless::{escape, harmless};
pub use id::{CodeId, Id, MessageId, ReviewId};
pub use jiff::Timestamp;
pub use key::{Identity, WorkspaceKey};
pub use name::{Address, Endpoint, Name, Place};

/// Serialises a type as its `Display` text and reads it back with `FromStr`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                // `collect_str` would allocate for each, in CBOR.
                out.serialize_str(&compact_str::format_compact!("{self}"))
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
use serde_as_text;

/// A value's name in JSON, which is also what people see: `ChangesRequested` is "changes_requested".
pub fn label(value: &impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// The start of `text`, for quoting input of any length in an error.
pub fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
