//! Shows the caller's credential scanner what is about to leave, read back from the pack itself
//! while that is still being written.

use std::{collections::BTreeMap, fs::File, num::NonZero, sync::mpsc, thread};

use git2::Oid;
use parking_lot::Mutex;

use super::{
    pack::{self, OnEntry},
    window::Windows,
};
use crate::model::{Error, Result, code::Finding};

/// Takes the name of what is read, the line at which these bytes start, and the bytes.
pub type Scan<'a> = &'a (dyn Fn(&str, usize, &[u8]) -> Vec<Finding> + Sync);

/// Leaves cores for the node's other work on a large machine.
const MAX_THREADS: usize = 8;
/// Fewer objects than this do not pay for starting a thread.
const OBJECTS_PER_THREAD: usize = 32;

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
        let (announce, announced) = mpsc::channel();
        let announced = Mutex::new(announced);
        let next = || announced.lock().recv().ok();
        let work = || {
            let mut findings = Vec::new();
            while let Some((id, offset)) = next() {
                self.scan_entry(pack, id, offset, &mut findings)?;
            }
            Ok::<_, Error>(findings)
        };
        thread::scope(|scope| {
            let others: Vec<_> = (0..self.threads()).map(|_| scope.spawn(work)).collect();
            // Sending cannot fail, as the receiver outlives it.
            let produced =
                produce(&mut move |id, offset| announce.send((id, offset)).unwrap_or(()));
            let produced = produced.inspect_err(|_| while next().is_some() {})?;
            let mut findings = work()?;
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
        id: Oid,
        offset: u64,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let Some(names) = self.names.get(&id) else { return Ok(()) };
        let mut windows = Windows::new(pack::content_at(pack, offset)?, 0, 1);
        while let Some(window) = windows.advance()? {
            findings.extend(
                names.iter().flat_map(|name| (self.scan)(name, window.line, &window.bytes)),
            );
        }
        Ok(())
    }

    /// Besides the calling one, which joins in once the pack is written.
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
