//! How much of one file is found in another.
//!
//! A file is cut into lines of at most 64 bytes, and its bytes are tallied by the hash of their
//! line. What two tallies share, over the larger size, is the score. The hash and the scale must be
//! git's, or files near the threshold would be paired differently.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read},
    rc::Rc,
};

use git2::Oid;

use crate::{
    git::{
        failure::Doing,
        object::{Kind, Objects},
        patch::{is_binary, opening},
        tree::Node,
    },
    model::Result,
};

pub type Score = u64;

pub const IDENTICAL: Score = 60_000;
pub const RENAMED: Score = IDENTICAL / 2;

const MAX_LINE: u64 = 64;
const BUCKETS: u32 = 107_927;
/// A few seconds of comparing. Beyond it files count as unrelated, and are shown in full.
const MAX_STEPS: usize = 2_000_000_000;
/// What it costs to look up two sizes.
const STEPS_PER_PAIR: usize = 100;
/// Tallies that are kept for later pairs take at most 64 MiB.
const MAX_KEPT_BUCKETS: usize = 4 << 20;

/// Bytes by bucket, in the order of the buckets.
type Tally = Rc<[(u32, u64)]>;

pub struct Scorer<'a> {
    objects: &'a dyn Objects,
    sizes: BTreeMap<Oid, u64>,
    tallies: BTreeMap<Oid, Tally>,
    kept_buckets: usize,
    steps: usize,
    /// All zero between files.
    scratch: Vec<u64>,
}

impl<'a> Scorer<'a> {
    pub fn new(objects: &'a dyn Objects) -> Self {
        let (sizes, tallies) = Default::default();
        Self { objects, sizes, tallies, kept_buckets: 0, steps: 0, scratch: Vec::new() }
    }

    /// Zero where the sizes alone rule out a rename.
    pub fn score(&mut self, old: &Node, new: &Node) -> Result<Score> {
        if !old.mode.is_regular() || !new.mode.is_regular() || self.is_spent() {
            return Ok(0);
        }
        self.steps += STEPS_PER_PAIR;
        let (old_size, new_size) = (self.size(old.id)?, self.size(new.id)?);
        let larger = old_size.max(new_size);
        if new_size == 0 || larger > 2 * old_size.min(new_size) {
            return Ok(0);
        }
        let (old, new) = (self.tally(old.id)?, self.tally(new.id)?);
        self.steps += old.len() + new.len();
        Ok(shared_bytes(&old, &new) * IDENTICAL / larger)
    }

    fn is_spent(&self) -> bool {
        self.steps > MAX_STEPS
    }

    fn size(&mut self, id: Oid) -> Result<u64> {
        if let Some(&size) = self.sizes.get(&id) {
            return Ok(size);
        }
        let size = self.objects.size(id, Kind::Blob)?;
        self.sizes.insert(id, size);
        Ok(size)
    }

    fn tally(&mut self, id: Oid) -> Result<Tally> {
        if let Some(tally) = self.tallies.get(&id) {
            return Ok(tally.clone());
        }
        self.steps += self.size(id)? as usize;
        let tally = self.count(id)?;
        if self.kept_buckets + tally.len() <= MAX_KEPT_BUCKETS {
            self.kept_buckets += tally.len();
            self.tallies.insert(id, tally.clone());
        }
        Ok(tally)
    }

    fn count(&mut self, id: Oid) -> Result<Tally> {
        let mut content = self.objects.stream(id)?;
        let opening = opening(&mut content)?;
        let is_text = !is_binary(&opening);
        let mut content = BufReader::new(opening.as_slice().chain(content));

        self.scratch.resize(BUCKETS as usize, 0);
        let (mut used, mut line) = (Vec::new(), Vec::new());
        loop {
            read_line(&mut content, is_text, &mut line).doing("comparing files")?;
            if line.is_empty() {
                break;
            }
            let bucket = bucket(&line);
            if self.scratch[bucket as usize] == 0 {
                used.push(bucket);
            }
            self.scratch[bucket as usize] += line.len() as u64;
        }
        used.sort_unstable();
        let mut take = |bucket: u32| (bucket, std::mem::take(&mut self.scratch[bucket as usize]));
        Ok(used.into_iter().map(&mut take).collect())
    }
}

/// In text, CRLF counts as LF.
fn read_line(input: &mut impl BufRead, is_text: bool, line: &mut Vec<u8>) -> std::io::Result<()> {
    line.clear();
    input.take(MAX_LINE).read_until(b'\n', line)?;
    if is_text && line.ends_with(b"\r") && input.fill_buf()?.starts_with(b"\n") {
        input.consume(1);
        line.push(b'\n');
    }
    if is_text && line.ends_with(b"\r\n") {
        line.swap_remove(line.len() - 2);
    }
    Ok(())
}

fn bucket(line: &[u8]) -> u32 {
    let mix = |state: u64, &byte| state.rotate_left(7).wrapping_add(u64::from(byte) << 32);
    let state = line.iter().fold(0, mix);
    (state as u32).wrapping_mul(97).wrapping_add((state >> 32) as u32) % BUCKETS
}

fn shared_bytes(old: &[(u32, u64)], new: &[(u32, u64)]) -> u64 {
    let (mut i, mut j, mut shared) = (0, 0, 0);
    while let (Some(a), Some(b)) = (old.get(i), new.get(j)) {
        shared += if a.0 == b.0 { a.1.min(b.1) } else { 0 };
        i += usize::from(a.0 <= b.0);
        j += usize::from(b.0 <= a.0);
    }
    shared
}
