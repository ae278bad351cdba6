//! The store's file, with its blocks allocated ahead of their use.
//!
//! redb grows its file sparsely. A sync that is the first for a block must also write the file
//! system's own records, which makes it half as slow again. So each new stretch is written once in full.

use std::{fs::File, ops::Bound};

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend, backends::FileBackend};

#[derive(Debug)]
pub struct Disk {
    file: FileBackend,
    /// Which stretches have been written to. It is held during each write, so that filling one
    /// overwrites nothing.
    touched: Mutex<Vec<bool>>,
}

type Outcome<T = ()> = Result<T, BackendError>;
type Edge = Bound<u64>;

const STRETCH_BYTES: u64 = 1 << 20;
const PAGE_BYTES: usize = 4 << 10;

impl Disk {
    pub fn new(file: File) -> Self {
        Self { file: FileBackend::new(file), touched: Mutex::default() }
    }

    /// Writes zeros over the zeros that a stretch ends with, which changes none of its bytes.
    fn fill(&self, stretch: u64) -> Outcome {
        let start = stretch * STRETCH_BYTES;
        let end = self.file.len()?.min(start + STRETCH_BYTES);
        let mut page = [0; PAGE_BYTES];
        for offset in (start / PAGE_BYTES as u64..end / PAGE_BYTES as u64).rev() {
            let offset = offset * PAGE_BYTES as u64;
            self.file.read(offset, &mut page)?;
            if page != [0; PAGE_BYTES] {
                break;
            }
            self.file.write(offset, &page)?;
        }
        Ok(())
    }
}

impl StorageBackend for Disk {
    fn write(&self, offset: u64, data: &[u8]) -> Outcome {
        let (mut touched, stretch) = (self.touched.lock(), (offset / STRETCH_BYTES) as usize);
        if touched.len() <= stretch {
            touched.resize(stretch + 1, false);
        }
        self.file.write(offset, data)?;
        if !std::mem::replace(&mut touched[stretch], true) {
            // Where there is no room for all of it, there may still be room for the commit.
            self.fill(stretch as u64).ok();
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Outcome {
        let mut touched = self.touched.lock();
        touched.truncate((len.min(self.file.len()?) / STRETCH_BYTES) as usize);
        self.file.set_len(len)
    }

    fn len(&self) -> Outcome<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Outcome {
        self.file.read(offset, out)
    }

    fn sync_data(&self) -> Outcome {
        self.file.sync_data()
    }

    fn close(&self) -> Outcome {
        self.file.close()
    }

    fn try_lock_range(&self, start: Edge, end: Edge) -> Outcome<bool> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Edge, end: Edge) -> Outcome<bool> {
        self.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Edge, end: Edge) -> Outcome {
        self.file.lock_range(start, end)
    }

    fn lock_shared_range(&self, start: Edge, end: Edge) -> Outcome {
        self.file.lock_shared_range(start, end)
    }

    fn unlock_range(&self, start: Edge, end: Edge) -> Outcome {
        self.file.unlock_range(start, end)
    }

    fn query_lock_range(&self, start: Edge, end: Edge) -> Outcome<bool> {
        self.file.query_lock_range(start, end)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn filling_changes_no_byte_even_of_a_file_that_is_opened_again() {
        let (file, mut dice) = (tempfile::NamedTempFile::new().unwrap(), StdRng::seed_from_u64(1));
        let mut model = Vec::new();
        for _ in 0..8 {
            let disk = Disk::new(file.reopen().unwrap());
            model.resize(dice.random_range(200..800) * PAGE_BYTES, 0);
            disk.set_len(model.len() as u64).unwrap();
            for _ in 0..5 {
                let data = vec![dice.random_range(1..=255); dice.random_range(1..3 * PAGE_BYTES)];
                let offset = dice.random_range(..model.len() - data.len());
                model[offset..][..data.len()].copy_from_slice(&data);
                disk.write(offset as u64, &data).unwrap();
            }
            assert!(std::fs::read(file.path()).unwrap() == model);
        }
    }
}
