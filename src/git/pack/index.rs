//! A pack's table of contents, in version 2 of git's index format.

use git2::{ObjectFormat, Oid};

use super::{append_checksum, id_length};
use crate::model::{Error, Result};

const SIGNATURE: &[u8; 8] = b"\xfftOc\0\0\0\x02";
const IDS_START: usize = SIGNATURE.len() + 256 * 4;
/// Marks an offset as a position in the table of 64-bit offsets.
const WIDE: u32 = 1 << 31;

pub struct Index {
    bytes: Vec<u8>,
    count: usize,
    id_length: usize,
}

pub(super) struct Entry {
    pub id: Oid,
    pub offset: u64,
    pub crc: u32,
}

impl Index {
    pub fn parse(bytes: Vec<u8>, format: ObjectFormat) -> Result<Self> {
        let mut index = Self { bytes, count: 0, id_length: id_length(format) };
        index.count = index.word(IDS_START - 4).unwrap_or(0) as usize;
        if !index.bytes.starts_with(SIGNATURE) || index.bytes.len() < index.wide_start() {
            return Err(Error::io("reading a pack's index", "the file is damaged"));
        }
        Ok(index)
    }

    /// `entries` are sorted by ID.
    pub(super) fn build(entries: &[Entry], pack_checksum: Oid) -> Result<Self> {
        let mut bytes = SIGNATURE.to_vec();
        for first in 0..=u8::MAX {
            let so_far = entries.partition_point(|entry| entry.id.as_bytes()[0] <= first);
            bytes.extend((so_far as u32).to_be_bytes());
        }
        entries.iter().for_each(|entry| bytes.extend(entry.id.as_bytes()));
        entries.iter().for_each(|entry| bytes.extend(entry.crc.to_be_bytes()));
        let mut wide = Vec::new();
        for entry in entries {
            if entry.offset < u64::from(WIDE) {
                bytes.extend((entry.offset as u32).to_be_bytes());
            } else {
                bytes.extend((WIDE | (wide.len() / 8) as u32).to_be_bytes());
                wide.extend(entry.offset.to_be_bytes());
            }
        }
        bytes.extend(wide);
        bytes.extend(pack_checksum.as_bytes());
        let format = pack_checksum.object_format();
        Self::parse(append_checksum(bytes, format)?, format)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// In ascending order.
    pub fn ids(&self) -> impl Iterator<Item = Oid> {
        (0..self.count).filter_map(|position| Oid::from_bytes(self.id(position)).ok())
    }

    pub fn offset(&self, id: Oid) -> Option<u64> {
        let offsets_start = IDS_START + self.count * (self.id_length + 4);
        let offset = self.word(offsets_start + self.position(id)? * 4)?;
        if offset < WIDE {
            return Some(offset.into());
        }
        let wide = self.bytes.get(self.wide_start() + (offset - WIDE) as usize * 8..)?;
        Some(u64::from_be_bytes(*wide.first_chunk()?))
    }

    fn position(&self, id: Oid) -> Option<usize> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            match self.id(middle).cmp(id.as_bytes()) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Some(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        None
    }

    fn id(&self, position: usize) -> &[u8] {
        &self.bytes[IDS_START + position * self.id_length..][..self.id_length]
    }

    fn wide_start(&self) -> usize {
        IDS_START + self.count * (self.id_length + 8)
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_be_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }
}
