//! Sealed parcels on disk: a folder for each direction between two workspaces, a file for each.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;

use crate::model::{
    WorkspaceKey,
    relay::{ParcelName, Refusal},
    wire::{decode, encode},
};

pub struct Boxes {
    folder: PathBuf,
    disk_bytes: u64,
    index: Mutex<Index>,
}

/// From whom, and to whom.
pub type Direction = (WorkspaceKey, WorkspaceKey);

#[derive(Default)]
struct Index {
    /// What each parcel is charged.
    boxes: BTreeMap<Direction, BTreeMap<ParcelName, u64>>,
    by_sender: BTreeMap<WorkspaceKey, u64>,
    total: u64,
}

/// The least that a parcel is charged, so that the disk's limit also bounds files and this index.
const MIN_CHARGE: u64 = 32 << 10;
/// Their names must fit one frame.
const MAX_PARCELS_PER_BOX: usize = 16_384;
/// One sender gets this part of the disk, so that it cannot shut the others out.
const SENDERS_PER_DISK: u64 = 4;
/// A sender that comes back leaves again what is still unacknowledged.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

impl Boxes {
    pub fn open(folder: PathBuf, disk_bytes: u64) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let mut index = Index::default();
        for found in fs::read_dir(&folder)? {
            let found = found?;
            let Some(direction) = parse_direction(&found.file_name().to_string_lossy()) else {
                continue;
            };
            for file in fs::read_dir(found.path())? {
                let file = file?;
                match hex::decode(file.file_name().as_encoded_bytes())
                    .ok()
                    .and_then(|name| decode(&name).ok())
                {
                    Some(name) => index.set(direction, name, Some(file.metadata()?.len())),
                    // A crash left it half written.
                    None => fs::remove_file(file.path())?,
                }
            }
        }
        Ok(Self { folder, disk_bytes, index: Mutex::new(index) })
    }

    pub fn list(&self, direction: Direction) -> BTreeSet<ParcelName> {
        self.index
            .lock()
            .boxes
            .get(&direction)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .copied()
            .collect()
    }

    pub fn get(&self, direction: Direction, name: ParcelName) -> Result<Vec<u8>, Refusal> {
        fs::read(self.path(direction, name)?).map_err(|_| {
            self.index.lock().set(direction, name, None);
            Refusal::Missing
        })
    }

    pub fn put(
        &self,
        direction: Direction,
        name: ParcelName,
        parcel: &[u8],
    ) -> Result<(), Refusal> {
        // Packs and attachments leave a tenth free, so that messages still get through.
        let tenths = if matches!(name, ParcelName::Chunk { .. }) { 9 } else { 10 };
        let (room, bytes) = (self.disk_bytes / 10 * tenths, (parcel.len() as u64).max(MIN_CHARGE));
        let mut index = self.index.lock();
        let own = index.by_sender.get(&direction.0).copied().unwrap_or(0);
        let count = index.boxes.get(&direction).map_or(0, BTreeMap::len);
        if index.total + bytes > room
            || own + bytes > room / SENDERS_PER_DISK
            || count >= MAX_PARCELS_PER_BOX / 10 * tenths as usize
        {
            return Err(Refusal::Full);
        }
        // Set aside while it is written, so that parallel ones cannot overrun a limit.
        index.total += bytes;
        *index.by_sender.entry(direction.0).or_default() += bytes;
        let path = self.path(direction, name);
        let written = parking_lot::MutexGuard::unlocked(&mut index, || {
            super::write_whole(&path?, parcel).map_err(|_| Refusal::Failed)
        });
        index.total -= bytes;
        *index.by_sender.entry(direction.0).or_default() -= bytes;
        written.map(|()| index.set(direction, name, Some(bytes)))
    }

    pub fn remove(&self, direction: Direction, name: ParcelName) -> Result<(), Refusal> {
        match fs::remove_file(self.path(direction, name)?) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(Refusal::Failed),
            _ => self.index.lock().set(direction, name, None),
        }
        Ok(())
    }

    pub fn sweep(&self, may_stay: impl Fn(WorkspaceKey, WorkspaceKey) -> bool) {
        let found = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for (folder, direction) in
            found.filter_map(|it| Some((it.path(), parse_direction(it.file_name().to_str()?)?)))
        {
            let is_shared = may_stay(direction.0, direction.1);
            for name in self.list(direction) {
                if !is_shared
                    || self.path(direction, name).is_ok_and(|path| is_older(&path, KEPT_FOR))
                {
                    self.remove(direction, name).ok();
                }
            }
            if !is_shared {
                fs::remove_dir(folder).ok();
            }
        }
    }

    /// The parcels, and the bytes that they are charged.
    pub fn counts(&self) -> (usize, u64) {
        let index = self.index.lock();
        (index.boxes.values().map(BTreeMap::len).sum(), index.total)
    }

    fn path(&self, (from, to): Direction, name: ParcelName) -> Result<PathBuf, Refusal> {
        let name = encode(&name).map_err(|_| Refusal::Failed)?;
        Ok(self.folder.join(format!("{from}-{to}")).join(hex::encode(name)))
    }
}

impl Index {
    fn set(&mut self, direction: Direction, name: ParcelName, bytes: Option<u64>) {
        let (parcels, new) =
            (self.boxes.entry(direction).or_default(), bytes.map(|bytes| bytes.max(MIN_CHARGE)));
        let old = match new {
            Some(bytes) => parcels.insert(name, bytes),
            None => parcels.remove(&name),
        };
        if parcels.is_empty() {
            self.boxes.remove(&direction);
        }
        for sum in [&mut self.total, self.by_sender.entry(direction.0).or_default()] {
            *sum = *sum + new.unwrap_or(0) - old.unwrap_or(0);
        }
    }
}

pub fn is_older(file: &Path, age: Duration) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|at| at.elapsed().is_ok_and(|elapsed| elapsed > age))
}

fn parse_direction(name: &str) -> Option<Direction> {
    let (from, to) = name.split_once('-')?;
    from.parse().ok().zip(to.parse().ok())
}
