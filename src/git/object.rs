//! Git objects as streams, wherever they are kept.

use std::io::Read;

use git2::Oid;

use super::failure::{Doing, invalid_pack};
use crate::model::{Result, code::ObjectId};

/// The most that is held in memory for one object: room for a folder of half a million files.
const MAX_HELD_BYTES: u64 = 32 << 20;

pub trait Objects {
    /// `None` if the object is not here.
    fn header(&self, id: Oid) -> Result<Option<Header>>;

    /// The content of an object that is here.
    fn stream(&self, id: Oid) -> Result<Box<dyn Read + '_>>;

    /// The size of an object that must be here, and be of that kind.
    fn size(&self, id: Oid, kind: Kind) -> Result<u64> {
        match self.header(id)? {
            Some(header) if header.kind == kind => Ok(header.size),
            Some(_) => Err(invalid_pack(format!("{id} is not a {}", kind.name()))),
            None => Err(invalid_pack(format!("{} {id} is missing", kind.name()))),
        }
    }

    fn read(&self, id: Oid, kind: Kind) -> Result<Vec<u8>> {
        let size = self.size(id, kind)?;
        if size > MAX_HELD_BYTES {
            return Err(invalid_pack(format!(
                "{} {id} takes {size} bytes, and the limit is {MAX_HELD_BYTES}",
                kind.name()
            )));
        }
        let mut content = vec![0; size as usize];
        self.stream(id)?.read_exact(&mut content).doing("reading an object")?;
        Ok(content)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub kind: Kind,
    pub size: u64,
}

/// The values are those of the pack format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
}

/// Looks in the first place, then in the second.
pub struct Layered<'a>(pub &'a dyn Objects, pub &'a dyn Objects);

pub fn oid(id: &ObjectId) -> Result<Oid> {
    parse_hex(id.as_str().as_bytes())
}

pub fn object_id(id: Oid) -> Result<ObjectId> {
    ObjectId::try_from(id.to_string())
}

/// Only a full ID: libgit2 would pad a short one with zeros.
pub fn parse_hex(digits: &[u8]) -> Result<Oid> {
    let id = hex::decode(digits).ok().and_then(|bytes| Oid::from_bytes(&bytes).ok());
    id.ok_or_else(|| invalid_pack("an object ID is malformed"))
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Tree => "tree",
            Self::Blob => "blob",
        }
    }
}

impl Objects for Layered<'_> {
    fn header(&self, id: Oid) -> Result<Option<Header>> {
        self.0.header(id)?.map_or_else(|| self.1.header(id), |header| Ok(Some(header)))
    }

    fn stream(&self, id: Oid) -> Result<Box<dyn Read + '_>> {
        if self.0.header(id)?.is_some() { self.0.stream(id) } else { self.1.stream(id) }
    }
}
