//! Git's pack format, without deltas.
//!
//! Each object is one zlib stream of its own. So a pack is checked in a single pass and in
//! constant memory, no object can lean on one that was not sent, and there are no delta bombs.
//! libgit2 is not used here because it holds each object in memory whole.

mod index;
mod store;
mod verify;

use std::io::{self, Read, Write};

use flate2::{Compression, write::ZlibEncoder};
use git2::{ObjectFormat, Oid};
use sha2::Digest;

pub use self::{
    index::Index,
    store::{Store, content_at},
    verify::{OnEntry, Seen, Verified, verify},
};
use super::{
    failure::{Doing, invalid_pack},
    object::{Header, Kind, Objects},
};
use crate::model::Result;

const SIGNATURE: &[u8; 8] = b"PACK\0\0\0\x02";

/// Packs a few small objects, in memory.
pub fn build(
    from: &dyn Objects,
    wanted: &[(Oid, Header)],
    format: ObjectFormat,
) -> Result<Vec<u8>> {
    let mut pack = [SIGNATURE.as_slice(), &(wanted.len() as u32).to_be_bytes()].concat();
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::default());
    for &(id, header) in wanted {
        write_header(header, &mut pack);
        deflater.write_all(&from.read(id, header.kind)?).doing("compressing an object")?;
        pack.extend(deflater.reset(Vec::new()).doing("compressing an object")?);
    }
    append_checksum(pack, format)
}

fn append_checksum(mut bytes: Vec<u8>, format: ObjectFormat) -> Result<Vec<u8>> {
    let mut hasher = Hasher::new(format);
    hasher.update(&bytes);
    bytes.extend(hasher.finish()?.as_bytes());
    Ok(bytes)
}

fn write_header(header: Header, out: &mut Vec<u8>) {
    let mut byte = (header.kind as u8) << 4 | (header.size & 0xf) as u8;
    let mut rest = header.size >> 4;
    while rest > 0 {
        out.push(byte | 0x80);
        byte = (rest & 0x7f) as u8;
        rest >>= 7;
    }
    out.push(byte);
}

fn read_header(input: &mut impl Read) -> io::Result<Header> {
    let mut byte = [0];
    input.read_exact(&mut byte)?;
    let kind = [Kind::Commit, Kind::Tree, Kind::Blob]
        .into_iter()
        .find(|&kind| kind as u8 == byte[0] >> 4 & 7)
        .ok_or_else(|| malformed("an entry is not a whole commit, tree or blob"))?;
    let mut size = u64::from(byte[0] & 0xf);
    for shift in (4..56).step_by(7) {
        if byte[0] & 0x80 == 0 {
            return Ok(Header { kind, size });
        }
        input.read_exact(&mut byte)?;
        size |= u64::from(byte[0] & 0x7f) << shift;
    }
    Err(malformed("an entry's size has no end"))
}

fn malformed(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

pub fn id_length(format: ObjectFormat) -> usize {
    if format == ObjectFormat::Sha1 { 20 } else { 32 }
}

enum Hasher {
    Sha1(sha1dc::Hasher),
    Sha256(sha2::Sha256),
}

impl Hasher {
    fn new(format: ObjectFormat) -> Self {
        if format == ObjectFormat::Sha1 {
            Self::Sha1(sha1dc::Hasher::new())
        } else {
            Self::Sha256(sha2::Sha256::new())
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    fn finish(self) -> Result<Oid> {
        let id = match self {
            Self::Sha1(hasher) => {
                let collision = |_| invalid_pack("it holds one half of a SHA-1 collision");
                Oid::from_bytes(hasher.finalize().map_err(collision)?.as_ref())
            }
            Self::Sha256(hasher) => Oid::from_bytes(&hasher.finalize()),
        };
        id.doing("hashing an object")
    }
}
