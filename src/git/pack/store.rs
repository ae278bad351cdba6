//! Reads objects from verified packs, from any number of threads.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use flate2::bufread::ZlibDecoder;
use git2::{ObjectFormat, Oid};

use super::{Index, read_header};
use crate::{
    git::{
        failure::{Doing, invalid_pack},
        object::{Header, Objects},
    },
    model::Result,
};

const HEADER_BUFFER: usize = 16;
/// Most objects fit in one read of this size.
const CONTENT_BUFFER: usize = 8 << 10;

#[derive(Default)]
pub struct Store {
    packs: Vec<(Index, File)>,
}

impl Store {
    pub fn add(&mut self, pack: &Path, format: ObjectFormat) -> Result<()> {
        let index = fs::read(pack.with_extension("idx")).doing("reading a pack's index")?;
        let file = File::open(pack).doing("opening a pack")?;
        self.packs.push((Index::parse(index, format)?, file));
        Ok(())
    }

    pub fn contains(&self, id: Oid) -> bool {
        self.find(id).is_some()
    }

    pub fn ids(&self) -> impl Iterator<Item = Oid> {
        self.packs.iter().flat_map(|(index, _)| index.ids())
    }

    fn find(&self, id: Oid) -> Option<At<'_>> {
        self.packs.iter().find_map(|(index, file)| Some(At { file, offset: index.offset(id)? }))
    }
}

impl Objects for Store {
    fn header(&self, id: Oid) -> Result<Option<Header>> {
        let header = |at| read_header(&mut BufReader::with_capacity(HEADER_BUFFER, at));
        self.find(id).map(header).transpose().doing("reading a pack")
    }

    fn stream(&self, id: Oid) -> Result<Box<dyn Read + '_>> {
        let at = self.find(id).ok_or_else(|| invalid_pack(format!("{id} is missing")))?;
        Ok(Box::new(content_at(at.file, at.offset)?))
    }
}

/// The content of the entry that starts at `offset`.
pub fn content_at(pack: &File, offset: u64) -> Result<impl Read> {
    let mut entry = BufReader::with_capacity(CONTENT_BUFFER, At { file: pack, offset });
    read_header(&mut entry).doing("reading a pack")?;
    Ok(ZlibDecoder::new(entry))
}

/// A position of its own in a shared file.
struct At<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for At<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.offset)?;
        self.offset += read as u64;
        Ok(read)
    }
}
