//! Shows the caller's credential scanner what is about to leave, read back from the pack itself
//! while that is still being written.

use std::{
    collections::BTreeMap,
    fs::File,
    num::NonZero,
    sync::mpsc::{self, TrySendError},
    thread,
};

use git2::Oid;
use parking_lot::Mutex;

use super::pack::{self, OnEntry, Seen};
pub use crate::files::Scan;
use crate::files::window::Windows;
use crate::model::{Error, Result, code::Finding};

/// Leaves cores for the node's other work on a large machine.
const MAX_THREADS: usize = 8;
/// Fewer objects than this do not pay for starting a thread.
const OBJECTS_PER_THREAD: usize = 32;

/// Bounds the content that waits for a thread, to a few megabytes.
const MAX_WAITING: usize = 64;

/// What to scan. An object is scanned under each of its names, since rules may depend on the path.
pub struct Scanner<'a> {
    scan: Scan<'a>,
    names: BTreeMap<Oid, Vec<String>>,
}

impl<'a> Scanner<'a> {
    pub fn new(scan: Scan<'a>, named: impl IntoIterator<Item = (Oid, String)>) -> Self {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        named.into_iter().for_each(|(id, name)| names.entry(id).or_default().push(name));
        Self { scan, names }
    }

    /// For a review that stays on this machine.
    pub fn idle() -> Self {
        Self::new(&|_, _, _| Vec::new(), [])
    }

    /// Scans each entry of `pack` as soon as `produce` announces it. Findings are sorted and unique.
    pub fn alongside<T>(
        &self,
        pack: &File,
        produce: impl FnOnce(OnEntry) -> Result<T>,
    ) -> Result<(T, Vec<Finding>)> {
        let (queue, waiting) = mpsc::sync_channel(MAX_WAITING);
        let waiting = Mutex::new(waiting);
        let next = || waiting.lock().recv().ok();
        let work = || {
            let mut findings = Vec::new();
            while let Some(entry) = next() {
                self.scan_entry(pack, entry, &mut findings)?;
            }
            Ok::<_, Error>(findings)
        };
        thread::scope(|scope| {
            let others: Vec<_> = (0..self.threads()).map(|_| scope.spawn(work)).collect();
            let mut findings = Vec::new();
            let produced = produce(&mut |id, seen| {
                let Some(names) = self.names.get(&id) else { return Ok(()) };
                let seen = match seen {
                    Seen::Content(content) => Seen::Content(content.to_vec()),
                    Seen::At(offset) => Seen::At(offset),
                };
                // When the others fall behind, this thread helps instead of waiting.
                match queue.try_send((names.as_slice(), seen)) {
                    Ok(()) => Ok(()),
                    Err(TrySendError::Full(entry) | TrySendError::Disconnected(entry)) => {
                        self.scan_entry(pack, entry, &mut findings)
                    }
                }
            });
            drop(queue);
            let produced = produced?;
            findings.extend(work()?);
            for other in others {
                findings.extend(
                    other.join().map_err(|_| Error::io("scanning", "the scanner crashed"))??,
                );
            }
            findings.sort_by(|a, b| place(a).cmp(&place(b)));
            findings.dedup();
            Ok((produced, findings))
        })
    }

    fn scan_entry(
        &self,
        pack: &File,
        (names, seen): (&[String], Seen<Vec<u8>>),
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let mut scan = |line, bytes: &[u8]| {
            findings.extend(names.iter().flat_map(|name| (self.scan)(name, line, bytes)));
        };
        match seen {
            Seen::Content(content) => scan(1, &content),
            Seen::At(offset) => {
                Windows::new(pack::content_at(pack, offset)?, 0, 1).read_each(scan)?
            }
        }
        Ok(())
    }

    /// Besides the calling one.
    fn threads(&self) -> usize {
        match self.names.len() / OBJECTS_PER_THREAD {
            0 => 0,
            useful => useful
                .min(thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS) - 1),
        }
    }
}

fn place(finding: &Finding) -> (&str, usize, &str, &str) {
    (&finding.file, finding.line, &finding.rule, &finding.fingerprint)
}
