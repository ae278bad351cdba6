//! A disk that can lose its power, and with that any of the writes that were not synced.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use rand::{RngExt, rngs::StdRng};
use redb::{BackendError, StorageBackend};

#[derive(Clone, Debug, Default)]
pub struct Disk(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    /// With every write, as the running system sees it.
    bytes: Vec<u8>,
    /// Where each unsynced write went, and what was there.
    overwritten: Vec<(usize, Vec<u8>)>,
    /// The writes and syncs until the power goes.
    fuse: Option<u32>,
}

const SECTOR: usize = 512;

impl Disk {
    pub fn lose_power_after(&self, operations: u32) {
        self.0.lock().fuse = Some(operations);
    }

    /// The disk as it is found when the power is back.
    pub fn after_power_loss(&self, dice: &mut StdRng) -> Self {
        let state = self.0.lock();
        let (mut bytes, kept) = (state.bytes.clone(), [0.0, 0.5, 1.0][dice.random_range(0..3)]);
        for (at, old) in state.overwritten.iter().rev().filter(|_| !dice.random_bool(kept)) {
            bytes.iter_mut().skip(*at).zip(old).for_each(|(byte, old)| *byte = *old);
        }
        Self(Arc::new(Mutex::new(State { bytes, ..State::default() })))
    }

    fn change(&self, change: impl FnOnce(&mut State)) -> Result<(), BackendError> {
        let mut state = self.0.lock();
        if state.fuse == Some(0) {
            return Err(io::Error::other("the power is gone").into());
        }
        state.fuse = state.fuse.map(|left| left - 1);
        change(&mut state);
        Ok(())
    }
}

impl StorageBackend for Disk {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.lock().bytes.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let state = self.0.lock();
        let stored = state.bytes.get(offset as usize..offset as usize + out.len());
        out.copy_from_slice(stored.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?);
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.change(|state| {
            let mut resized = vec![0; length as usize];
            let kept = resized.len().min(state.bytes.len());
            resized[..kept].copy_from_slice(&state.bytes[..kept]);
            state.bytes = resized;
        })
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.change(|state| state.overwritten.clear())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.change(|State { bytes, overwritten, .. }| {
            for (at, sector) in (offset as usize..).step_by(SECTOR).zip(data.chunks(SECTOR)) {
                let place = &mut bytes[at..at + sector.len()];
                overwritten.push((at, place.to_vec()));
                place.copy_from_slice(sector);
            }
        })
    }
}
