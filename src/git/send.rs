//! The pack files that leave.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use git2::Oid;
use sha2::{Digest, Sha256};

use super::{
    exclude::Exclusions,
    folder::Folder,
    outline::{Outline, Pinned},
    pack::{self, OnEntry, Verified},
    repo::Repo,
};
use crate::model::{
    Code, Error, Result,
    code::{Content, Manifest, Part},
};

/// The pack to send. Its bytes are the same at each call, so a transfer can resume at an offset.
///
/// A whole pack holds what a first round with this manifest would, and is made from the folder
/// alone. Context is always sifted through `exclude`, which may have grown since it was captured.
pub fn pack_file(
    folder: &Path,
    manifest: &Manifest,
    exclude: &[String],
    part: Part,
) -> Result<PathBuf> {
    let (folder, record) = Folder::open(folder, manifest)?;
    let own = folder.own_packs(part.content)?.pop().ok_or_else(|| {
        Error::new(Code::NotFound, "this review's context has not been copied", "try again later")
    })?;
    if part == (Part { content: Content::Change, whole: false }) {
        return Ok(own);
    }

    let store = folder.store()?;
    let outline = Outline::new(&store, Pinned::new(manifest)?)?;
    let mut wanted = outline.objects(&record.commits()?);
    let own_objects = folder.store_of([&own])?;
    if part.content == Content::Context {
        let offered = if part.whole { &store } else { &own_objects };
        let files = Exclusions::new(exclude)?.context(&store, &outline)?;
        let ids = files.into_iter().map(|file| file.id);
        wanted = ids.filter(|id| !wanted.contains(id) && offered.contains(*id)).collect();
    }
    if own_objects.ids().eq(wanted.iter().copied()) {
        return Ok(own);
    }

    let digest = wanted.iter().fold(Sha256::new(), |digest, id| digest.chain_update(id.as_bytes()));
    folder.cached(&format!("{}.pack", hex::encode(digest.finalize())), |file| {
        write_pack(
            &Repo::open(folder.path())?,
            &wanted,
            part.content,
            file,
            u64::MAX,
            &mut |_, _| Ok(()),
        )
        .map(drop)
    })
}

/// Writes a pack and checks it on the way as a receiver would: nothing but `wanted` is in it.
pub fn write_pack(
    repo: &Repo,
    wanted: &BTreeSet<Oid>,
    content: Content,
    file: &File,
    max_bytes: u64,
    on_entry: OnEntry,
) -> Result<Verified> {
    let pack = Tee { from: repo.pack(wanted, content)?, to: file };
    let verified = pack::verify(pack, repo.git.object_format(), max_bytes, on_entry)?;
    if !verified.index.ids().eq(wanted.iter().copied()) {
        return Err(Error::io("packing", "the pack does not hold the objects that were asked for"));
    }
    Ok(verified)
}

struct Tee<R, W> {
    from: R,
    to: W,
}

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.from.read(buffer)?;
        self.to.write_all(&buffer[..read])?;
        Ok(read)
    }
}
