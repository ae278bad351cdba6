//! Retry keys: the same key with the same arguments names what the first call made.

use serde::Serialize;
use serde_bytes::ByteBuf;
use sha2::{Digest, Sha256};

use super::Cx;
use crate::{
    model::{
        Code, Error, Id, Name, Result, excerpt,
        limits::{MAX_NOTE_BYTES, check_size},
        wire::encode,
    },
    store::{records::Retry, tables::RETRIES},
};

/// One call's key, if it has one, with a digest of its arguments.
pub struct RetryKey(Option<((Name, String), ByteBuf)>);

impl RetryKey {
    pub fn new(by: &Name, key: Option<&str>, arguments: &impl Serialize) -> Result<Self> {
        // Models fill optional arguments with "", which must not make all their calls one.
        let Some(key) = key.filter(|key| !key.is_empty()) else { return Ok(Self(None)) };
        check_size("`key`", key.len(), MAX_NOTE_BYTES)?;
        let digest = ByteBuf::from(Sha256::digest(encode(arguments)?).to_vec());
        Ok(Self(Some(((by.clone(), key.to_owned()), digest))))
    }

    pub fn first_result(&self, cx: &Cx) -> Result<Option<Id>> {
        let Some((key, arguments)) = &self.0 else { return Ok(None) };
        match cx.get(RETRIES, key)? {
            Some(first) if first.arguments != *arguments => Err(Error::new(
                Code::KeyConflict,
                format!(
                    "the key `{}` was used for {} with other content",
                    excerpt(&key.1),
                    first.id
                ),
                "use a new key for new content",
            )),
            first => Ok(first.map(|first| first.id)),
        }
    }

    pub fn remember(self, cx: &mut Cx, id: Id) -> Result<()> {
        self.0.map_or(Ok(()), |(key, arguments)| cx.put(RETRIES, &key, &Retry { arguments, id }))
    }
}
