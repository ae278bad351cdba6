//! Attachments on disk: I/O that knows no rules. Everything is streamed, and everything blocks.

mod confine;
pub mod window;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

pub use confine::Reach;
use sha2::{Digest, Sha256};
use window::Windows;

use crate::model::{
    Code, Error, Result, attachment::Attachment, code::Finding, limits::MAX_ATTACHMENT_BYTES,
};

/// Takes the name of what is read, the line at which these bytes start, and the bytes.
pub type Scan<'a> = &'a (dyn Fn(&str, usize, &[u8]) -> Vec<Finding> + Sync);

/// Copies `source` to `copy` and syncs it, all but [`sync_name`]. What is hashed and scanned is
/// what was written, so a file that changes meanwhile cannot slip anything past either.
pub fn take_copy(source: &Path, copy: &Path, scan: Scan) -> Result<(u64, String, Vec<Finding>)> {
    let unreadable = |why: &dyn std::fmt::Display| {
        let why = format!("{} cannot be attached: {why}", source.display());
        Error::new(
            Code::InvalidArgument,
            why,
            "give the path of a file; pack a folder into an archive",
        )
    };
    // Without this flag, opening a named pipe would wait for ever.
    let flags = rustix::fs::OFlags::NONBLOCK.bits() as i32;
    let file =
        File::options().read(true).custom_flags(flags).open(source).map_err(|e| unreadable(&e))?;
    let metadata = file.metadata().map_err(|e| unreadable(&e))?;
    if !metadata.is_file() {
        return Err(unreadable(&"it is not a regular file"));
    }
    check_size(source, metadata.len())?;

    let written = make_folder_for(copy).and_then(|()| File::create(copy)).map_err(writing)?;
    let mut tee = Tee {
        from: file.take(MAX_ATTACHMENT_BYTES + 1),
        to: &written,
        hash: Sha256::new(),
        bytes: 0,
    };
    let (name, mut findings) = (source.display().to_string(), Vec::new());
    Windows::new(&mut tee, 0, 1).read_each(|line, bytes| {
        findings.extend(scan(&name, line, bytes));
        findings.dedup();
    })?;
    let (bytes, hash) = (tee.bytes, hex::encode(tee.hash.finalize()));
    check_size(source, bytes)?;
    seal(&written, copy).map_err(writing).map(|()| (bytes, hash, findings))
}

/// Checks a file that was fetched to `path` against what its message said, and syncs it.
pub fn check_fetched(path: &Path, expected: &Attachment) -> Result<()> {
    let file = File::open(path).map_err(writing)?;
    let mut tee = Tee { from: &file, to: io::sink(), hash: Sha256::new(), bytes: 0 };
    io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut tee), &mut io::sink())
        .map_err(writing)?;
    if tee.bytes != expected.bytes || hex::encode(tee.hash.finalize()) != expected.sha256 {
        let why = format!("{} does not match its hash", expected.name.as_str());
        return Err(Error::new(Code::InvalidArgument, why, "send it again"));
    }
    let folder = path.ancestors().nth(2).unwrap_or(path);
    seal(&file, path).and_then(|()| sync_name(folder)).map_err(writing)
}

/// Copies a file, or a folder of files and folders, to `copy`, which appears whole or not at all.
pub fn copy_whole(source: &Path, copy: &Path) -> io::Result<()> {
    fn copy_below(source: &Path, copy: &Path) -> io::Result<()> {
        if !source.is_dir() {
            return fs::copy(source, copy).map(drop);
        }
        fs::create_dir(copy)?;
        fs::read_dir(source)?.try_for_each(|entry| {
            entry.and_then(|entry| copy_below(&entry.path(), &copy.join(entry.file_name())))
        })
    }
    make_folder_for(copy)?;
    let draft = tempfile::tempdir_in(copy.parent().unwrap_or(copy))?;
    copy_below(source, &draft.path().join("copy"))?;
    if copy.is_dir() {
        fs::rename(copy, draft.path().join("earlier"))?;
    }
    fs::rename(draft.path().join("copy"), copy)
}

/// Makes the name of a message's folder durable, which whoever is confined to it cannot.
pub fn sync_name(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
}

pub fn make_folder_for(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Passes on what is read through it, and keeps its count and hash.
struct Tee<R, W> {
    from: R,
    to: W,
    hash: Sha256,
    bytes: u64,
}

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.from.read(buffer)?;
        self.to.write_all(&buffer[..count])?;
        self.hash.update(&buffer[..count]);
        self.bytes += count as u64;
        Ok(count)
    }
}

/// Makes the file read-only, and syncs it with the two folders of its message.
fn seal(file: &File, path: &Path) -> io::Result<()> {
    file.set_permissions(fs::Permissions::from_mode(0o400))?;
    file.sync_all()?;
    path.ancestors().skip(1).take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}

fn check_size(source: &Path, bytes: u64) -> Result<()> {
    if bytes <= MAX_ATTACHMENT_BYTES {
        return Ok(());
    }
    Err(Error::new(
        Code::TooLarge,
        format!("{} is over 1 GiB, the limit of an attachment", source.display()),
        "split it",
    ))
}

fn writing(cause: io::Error) -> Error {
    Error::io("storing an attachment", cause)
}
