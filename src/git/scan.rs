//! Shows the caller's credential scanner what is about to leave, read back from the pack itself.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use git2::Oid;

use super::{object::Objects, pack::Store, window::Windows};
use crate::model::{Error, Result, code::Finding};

/// Takes the name of what is read, the line at which these bytes start, and the bytes.
pub type Scan<'a> = &'a (dyn Fn(&str, usize, &[u8]) -> Vec<Finding> + Sync);

/// Leaves cores for the node's other work on a large machine.
const MAX_THREADS: usize = 8;
/// Fewer objects than this do not pay for starting a thread.
const OBJECTS_PER_THREAD: usize = 32;

/// The findings in these named objects, sorted, each once.
pub fn scan_all(store: &Store, named: &[(String, Oid)], scan: Scan) -> Result<Vec<Finding>> {
    let next = AtomicUsize::new(0);
    let work = || -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        while let Some((name, id)) = named.get(next.fetch_add(1, Ordering::Relaxed)) {
            let mut windows = Windows::new(store.stream(*id)?, 0, 1);
            while let Some(window) = windows.advance()? {
                findings.extend(scan(name, window.line, &window.bytes));
            }
        }
        Ok(findings)
    };
    let threads = match named.len() / OBJECTS_PER_THREAD {
        0 | 1 => 1,
        useful => {
            thread::available_parallelism().map_or(1, NonZero::get).min(useful).min(MAX_THREADS)
        }
    };
    let mut findings = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut findings = work()?;
        for other in others {
            findings
                .extend(other.join().map_err(|_| Error::io("scanning", "the scanner crashed"))??);
        }
        Ok::<_, Error>(findings)
    })?;
    fn key(finding: &Finding) -> (&str, usize, &str, &str) {
        (&finding.file, finding.line, &finding.rule, &finding.fingerprint)
    }
    findings.sort_by(|a, b| key(a).cmp(&key(b)));
    findings.dedup();
    Ok(findings)
}
