//! Quarantine: a pack becomes a review's code only if it is exactly what the pins call for.

use std::{collections::BTreeSet, fs::File, path::Path};

use git2::Oid;

use super::{
    commit,
    failure::{Doing, invalid_pack},
    folder::{Draft, Folder, Record},
    object::{Kind, Objects},
    outline::{Outline, Pinned},
    pack::{self, Verified},
};
use crate::model::{
    Result,
    code::{Content, Manifest},
};

/// Makes the folder `into` from a change's pack and the folder of the round before, if that is
/// still there. `max_bytes` bounds the pack and what it expands to.
///
/// Returns the number of changed files and the size of the folder.
pub fn admit(
    pack: &Path,
    manifest: &Manifest,
    earlier: Option<&Path>,
    into: &Path,
    max_bytes: u64,
) -> Result<(usize, u64)> {
    let pinned = Pinned::new(manifest)?;
    let verified = verify(pack, &pinned, max_bytes)?;
    let draft = Draft::beside(into, pinned.format())?;
    let mut known = BTreeSet::new();
    if let Some(earlier) = earlier {
        known.extend(draft.inherit(earlier, true, &manifest.pins.base)?);
    }
    draft.folder.install(pack, &verified, Content::Change)?;
    let store = draft.folder.store()?;

    let in_range = |id| known.contains(&id) || verified.index.offset(id).is_some();
    let commits = commit::range(&store, &manifest.pins, in_range)?;
    let outline = Outline::new(&store, pinned)?;
    check_paths(manifest, &outline)?;
    outline.touched().try_for_each(|file| store.size(file.id, Kind::Blob).map(drop))?;
    check_nothing_added(&verified, &outline.objects(&commits))?;

    let record = Record::new(manifest, &outline, &commits, &store)?;
    let bytes = draft.publish(&record, into)?;
    Ok((outline.deltas.len() - record.renames.len(), bytes))
}

/// Adds files of the head to a review's folder. Those that are absent were kept home.
///
/// Returns the number of the head's files that are still absent and the size of the folder.
pub fn admit_context(
    pack: &Path,
    manifest: &Manifest,
    folder: &Path,
    max_bytes: u64,
) -> Result<(usize, u64)> {
    let (folder, _) = Folder::open(folder, manifest)?;
    let pinned = Pinned::new(manifest)?;
    let verified = verify(pack, &pinned, max_bytes)?;
    let store = folder.store()?;
    let files = pinned.head_blobs(&store)?;
    let offered = files.iter().filter(|file| !pinned.withholds(file));
    check_nothing_added(&verified, &offered.clone().map(|file| file.id).collect())?;
    if !verified.only_blobs {
        return Err(invalid_pack("its context holds more than files"));
    }

    folder.install(pack, &verified, Content::Context)?;
    let here =
        offered.filter(|file| store.contains(file.id) || verified.index.offset(file.id).is_some());
    Ok((files.len() - here.count(), folder.bytes()?))
}

fn verify(pack: &Path, pinned: &Pinned, max_bytes: u64) -> Result<Verified> {
    pack::verify(
        File::open(pack).doing("opening a pack")?,
        pinned.format(),
        max_bytes,
        &mut |_, _| Ok(()),
    )
}

fn check_paths(manifest: &Manifest, outline: &Outline) -> Result<()> {
    if outline.deltas.is_empty() {
        return Err(invalid_pack("it changes no file"));
    }
    // Compared as written, because a verdict repeats these names and must not mislead.
    let withheld = outline.deltas.iter().filter(|delta| outline.pinned.withholds(delta.latest()));
    let changed: BTreeSet<_> = withheld.map(|delta| delta.path().quoted()).collect();
    if !manifest.withheld.iter().all(|path| changed.contains(path)) {
        return Err(invalid_pack("it withholds a path that it does not change"));
    }
    Ok(())
}

fn check_nothing_added(pack: &Verified, expected: &BTreeSet<Oid>) -> Result<()> {
    match pack.index.ids().find(|id| !expected.contains(id)) {
        Some(id) => Err(invalid_pack(format!("the pack holds {id}, which is no part of it"))),
        None => Ok(()),
    }
}
