//! Reads a pack that is not trusted, once, and names each object by its own hash.

use std::io::{self, BufRead, BufReader, Read};

use flate2::{Crc, Decompress, FlushDecompress, Status};
use git2::{ObjectFormat, Oid};

use super::{Hasher, Index, SIGNATURE, id_length, index::Entry, malformed, read_header};
use crate::{
    git::{
        failure::{Doing, invalid_pack, too_large},
        object::{Header, Kind},
    },
    model::{Error, Result},
};

/// Bounds the index in memory. The largest public repositories have a fraction of it in one commit.
const MAX_OBJECTS: u32 = 4_000_000;
const BUFFER: usize = 64 << 10;

/// Is shown each entry once all of it has been read.
pub type OnEntry<'a> = &'a mut dyn FnMut(Oid, Seen<&[u8]>) -> Result<()>;

pub enum Seen<Bytes> {
    Content(Bytes),
    /// Where an entry starts that was too large to keep.
    At(u64),
}

pub struct Verified {
    pub index: Index,
    pub checksum: Oid,
    pub only_blobs: bool,
}

/// `max_bytes` bounds both the pack and what it expands to.
pub fn verify(
    pack: impl Read,
    format: ObjectFormat,
    max_bytes: u64,
    on_entry: OnEntry,
) -> Result<Verified> {
    let mut pack = BufReader::with_capacity(BUFFER, pack.take(max_bytes.saturating_add(1)));
    let verified = read_pack(&mut pack, format, max_bytes, on_entry);
    if pack.get_ref().limit() == 0 { Err(too_large(max_bytes)) } else { verified }
}

fn read_pack(
    pack: &mut impl BufRead,
    format: ObjectFormat,
    max_bytes: u64,
    on_entry: OnEntry,
) -> Result<Verified> {
    let mut input = Input { pack, offset: 0, checksum: Hasher::new(format), crc: Crc::new() };
    let mut inflater = Inflater { zlib: Decompress::new(true), buffer: vec![0; BUFFER] };
    let mut entries = Vec::new();
    let (mut room, mut only_blobs) = (max_bytes, true);
    for _ in 0..read_count(&mut input).map_err(unreadable)? {
        let offset = input.offset;
        input.crc.reset();
        let header = read_header(&mut input).map_err(unreadable)?;
        room = room.checked_sub(header.size).ok_or_else(|| too_large(max_bytes))?;
        only_blobs &= header.kind == Kind::Blob;
        let mut hasher = Hasher::new(format);
        inflater.hash(&mut input, header, &mut hasher).map_err(unreadable)?;
        let id = hasher.finish()?;
        let kept = usize::try_from(header.size).ok().filter(|&size| size < BUFFER);
        on_entry(
            id,
            kept.map_or(Seen::At(offset), |size| Seen::Content(&inflater.buffer[..size])),
        )?;
        entries.push(Entry { id, offset, crc: input.crc.sum() });
    }

    let checksum = input.checksum.finish()?;
    let mut rest = Vec::new();
    input.pack.take(id_length(format) as u64 + 1).read_to_end(&mut rest).doing("reading a pack")?;
    if rest != checksum.as_bytes() {
        return Err(invalid_pack("the pack does not end with its checksum"));
    }
    entries.sort_unstable_by(|a, b| a.id.as_bytes().cmp(b.id.as_bytes()));
    if entries.windows(2).any(|pair| pair[0].id == pair[1].id) {
        return Err(invalid_pack("the pack holds an object twice"));
    }
    Ok(Verified { index: Index::build(&entries, checksum)?, checksum, only_blobs })
}

fn read_count(input: &mut impl Read) -> io::Result<u32> {
    let (mut signature, mut count) = ([0; 8], [0; 4]);
    input.read_exact(&mut signature)?;
    input.read_exact(&mut count)?;
    match u32::from_be_bytes(count) {
        _ if signature != *SIGNATURE => Err(malformed("it is not a git pack")),
        count if count > MAX_OBJECTS => {
            Err(malformed(&format!("the pack holds more than {MAX_OBJECTS} objects")))
        }
        count => Ok(count),
    }
}

fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidData => invalid_pack(cause),
        io::ErrorKind::UnexpectedEof => invalid_pack("the pack is cut short"),
        _ => Error::io("reading a pack", cause),
    }
}

struct Inflater {
    zlib: Decompress,
    buffer: Vec<u8>,
}

impl Inflater {
    /// Content that is smaller than the buffer is left in it.
    fn hash(
        &mut self,
        input: &mut impl BufRead,
        header: Header,
        id: &mut Hasher,
    ) -> io::Result<()> {
        id.update(format!("{} {}\0", header.kind.name(), header.size).as_bytes());
        self.zlib.reset(true);
        loop {
            let (read_before, written_before) = (self.zlib.total_in(), self.zlib.total_out());
            let buffer = &mut self.buffer[(written_before % BUFFER as u64) as usize..];
            let status = self
                .zlib
                .decompress(input.fill_buf()?, buffer, FlushDecompress::None)
                .map_err(|_| malformed("an object does not decompress"))?;
            let read = (self.zlib.total_in() - read_before) as usize;
            let written = (self.zlib.total_out() - written_before) as usize;
            input.consume(read);
            id.update(&buffer[..written]);

            let ended = status == Status::StreamEnd;
            if ended && self.zlib.total_out() == header.size {
                return Ok(());
            }
            if ended || self.zlib.total_out() > header.size {
                return Err(malformed("an object is not of the size that it states"));
            }
            if read == 0 && written == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// Sums up the bytes as they are consumed.
struct Input<R> {
    pack: R,
    offset: u64,
    checksum: Hasher,
    crc: Crc,
}

impl<R: BufRead> BufRead for Input<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.pack.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        // What is consumed is already in the buffer, so this reads nothing and cannot fail.
        if amount > 0
            && let Ok(buffered) = self.pack.fill_buf()
        {
            self.checksum.update(&buffered[..amount]);
            self.crc.update(&buffered[..amount]);
        }
        self.offset += amount as u64;
        self.pack.consume(amount);
    }
}

impl<R: BufRead> Read for Input<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.fill_buf()?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}
