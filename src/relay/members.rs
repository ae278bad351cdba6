//! Who may use the relay: the holders of its token, and the workspaces that each vouches for.
//! Vouches are kept on disk, since a guest must get in while its holder is away.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Semaphore, mpsc};

use crate::{
    model::{
        WorkspaceKey,
        relay::{Refusal, Ticket, Vouch},
        wire::{decode, encode},
    },
    net::Connection,
};

pub struct Members {
    folder: PathBuf,
    holders: BTreeMap<WorkspaceKey, Vouch>,
    /// Everyone, as of the last roll call.
    known: BTreeSet<WorkspaceKey>,
    present: BTreeMap<WorkspaceKey, Attendee>,
}

#[derive(Clone)]
pub struct Attendee {
    pub connection: Connection,
    /// Takes the key of each workspace that leaves it a parcel.
    pub bell: mpsc::Sender<WorkspaceKey>,
    /// Its parcels in memory, so that a slow one holds up nobody else's.
    pub parcels: Arc<Semaphore>,
}

/// These bound the memory and the disk that membership takes.
const MAX_HOLDERS: usize = 2_000;
const MAX_GUESTS: usize = 100_000;
const MAX_TICKETS_PER_HOLDER: usize = crate::model::limits::MAX_OPEN_INVITATIONS;
/// A holder that stays away this long is forgotten with its guests, until it comes again.
const HOLDER_KEPT: Duration = Duration::from_hours(90 * 24);

impl Members {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let mut holders = BTreeMap::new();
        for file in fs::read_dir(&folder)? {
            let file = file?;
            let Ok(holder) = file.file_name().to_string_lossy().parse() else { continue };
            // A damaged list comes again with its holder.
            let guests = decode(&fs::read(file.path())?).unwrap_or_default();
            holders.insert(holder, Vouch { guests, tickets: BTreeSet::new() });
        }
        Ok(Self { folder, holders, known: BTreeSet::new(), present: BTreeMap::new() })
    }

    pub fn is_member(&self, key: &WorkspaceKey) -> bool {
        self.known.contains(key)
    }

    pub fn are_paired(&self, one: WorkspaceKey, other: WorkspaceKey) -> bool {
        let vouches =
            |holder, guest| self.holders.get(holder).is_some_and(|it| it.guests.contains(guest));
        vouches(&one, &other) || vouches(&other, &one)
    }

    pub fn admit_holder(&mut self, key: WorkspaceKey) -> Result<(), Refusal> {
        if self.holders.len() >= MAX_HOLDERS && !self.holders.contains_key(&key) {
            return Err(Refusal::Full);
        }
        self.holders.entry(key).or_default();
        Ok(())
    }

    /// Says whether it took anyone's place away.
    pub fn vouch(&mut self, holder: WorkspaceKey, vouch: Vouch) -> io::Result<bool> {
        let others = self.holders.iter().filter(|(other, _)| **other != holder);
        let guests =
            others.map(|(_, other)| other.guests.len()).sum::<usize>() + vouch.guests.len();
        if guests > MAX_GUESTS || vouch.tickets.len() > MAX_TICKETS_PER_HOLDER {
            return Err(Refusal::Full.into());
        }
        super::write_whole(&self.folder.join(holder.to_string()), &encode(&vouch.guests)?)?;
        let has_lost =
            self.holders.get(&holder).is_some_and(|old| !old.guests.is_subset(&vouch.guests));
        self.holders.insert(holder, vouch);
        Ok(has_lost)
    }

    /// Everyone who is a member now, and those who have ceased to be.
    pub fn roll_call(&mut self) -> (BTreeSet<WorkspaceKey>, Vec<WorkspaceKey>) {
        let guests = self.holders.values().flat_map(|vouch| &vouch.guests);
        let known: BTreeSet<_> = self.holders.keys().chain(guests).copied().collect();
        let expelled = self.known.difference(&known).copied().collect();
        self.known.clone_from(&known);
        (known, expelled)
    }

    pub fn forget_absent(&mut self) {
        self.holders.retain(|holder, _| {
            let file = self.folder.join(holder.to_string());
            if self.present.contains_key(holder) {
                fs::File::open(file)
                    .and_then(|file| file.set_modified(std::time::SystemTime::now()))
                    .ok();
                return true;
            }
            !super::boxes::is_older(&file, HOLDER_KEPT) || fs::remove_file(file).is_err()
        });
    }

    pub fn arrive(&mut self, attendee: Attendee) {
        self.present.insert(attendee.connection.key, attendee);
    }

    /// Unless it has come again on another stream.
    pub fn leave(&mut self, attendee: &Attendee) {
        self.present.retain(|_, present| !present.bell.same_channel(&attendee.bell));
    }

    pub fn attendee(&self, key: &WorkspaceKey) -> Option<Attendee> {
        self.present.get(key).cloned()
    }

    pub fn inviter(&self, ticket: Ticket) -> Option<Attendee> {
        let (holder, _) = self.holders.iter().find(|(_, vouch)| vouch.tickets.contains(&ticket))?;
        self.attendee(holder)
    }

    /// Holders, members, and those who are connected.
    pub fn counts(&self) -> [usize; 3] {
        [self.holders.len(), self.known.len(), self.present.len()]
    }
}
