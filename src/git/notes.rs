//! Lines of text that are attached to commits under `refs/notes/pairtask`.

use std::path::Path;

use git2::{ErrorCode, Signature};
use parking_lot::Mutex;

use super::{failure::Doing, object::oid, repo::Repo, revision};
use crate::model::{Result, code::ObjectId};

const NOTES: &str = "refs/notes/pairtask";

pub fn read_note(folder: &Path, commit: &ObjectId) -> Result<Option<String>> {
    read(&Repo::discover(folder)?, commit)
}

/// Appends `line` unless the note already has it.
pub fn add_note_line(folder: &Path, commit: &ObjectId, line: &str) -> Result<()> {
    // Two writers would each add their line to the same old note.
    static WRITER: Mutex<()> = Mutex::new(());
    let _writing = WRITER.lock();

    let repo = Repo::discover(folder)?;
    let target = revision::parse(&repo, commit.as_str())?.commit;
    let note = read(&repo, commit)?.unwrap_or_default();
    let line = line.trim_end();
    if note.lines().any(|present| present == line) {
        return Ok(());
    }
    let note: String = note.lines().chain([line]).flat_map(|line| [line, "\n"]).collect();
    let write = || {
        let author =
            repo.git.signature().or_else(|_| Signature::now("pairtask", "pairtask@localhost"))?;
        repo.git.note(&author, &author, Some(NOTES), target, &note, true)
    };
    write().map(drop).doing("writing the note")
}

fn read(repo: &Repo, commit: &ObjectId) -> Result<Option<String>> {
    match repo.git.find_note(Some(NOTES), oid(commit)?) {
        Err(cause) if cause.code() == ErrorCode::NotFound => Ok(None),
        note => Ok(Some(
            String::from_utf8_lossy(note.doing("reading the note")?.message_bytes()).into(),
        )),
    }
}
