//! Runs the user's `git`, for what libgit2 cannot do: fetch, apply filters, and stream large files.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, Read, Seek, Write},
    path::Path,
    process::{Child, Command, Stdio},
};

use git2::Oid;

use super::{failure::Doing, fence::Inside};
use crate::model::{Code, Error, Result};

/// The node may have been started from a hook, where these point at some other repository.
const INHERITED: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG_PARAMETERS",
    "GIT_GRAFT_FILE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const ENVIRONMENT: &[(&str, &str)] = &[
    // Pins name real objects, not their replacements.
    ("GIT_NO_REPLACE_OBJECTS", "1"),
    ("GIT_OPTIONAL_LOCKS", "0"),
    // Nobody is there to answer a prompt.
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", "false"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
    ("GCM_INTERACTIVE", "never"),
];

const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    // Keep git's memory small, whatever the size of a file or a pack.
    "core.bigFileThreshold=16m",
    "core.packedGitWindowSize=1m",
    "core.packedGitLimit=64m",
];

/// How much of git's complaint goes into an error.
const MAX_COMPLAINT_BYTES: u64 = 600;

pub struct Git {
    command: Command,
    input: Vec<u8>,
}

/// The output of a running `git`. Its end is an error if git failed, so that a part is never
/// taken for the whole.
pub struct Output {
    child: Child,
    complaint: File,
}

impl Git {
    pub fn new(git_dir: &Path) -> Self {
        let mut command =
            Inside::get().map_or_else(|| Command::new("git"), |inside| inside.command());
        #[cfg(test)]
        super::tests::isolate(&mut command, git_dir);
        for name in INHERITED {
            command.env_remove(name);
        }
        command.current_dir(git_dir).env("GIT_DIR", git_dir).envs(ENVIRONMENT.iter().copied());
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        Self { command, input: Vec::new() }
    }

    pub fn in_worktree(mut self, root: &Path) -> Self {
        self.command.current_dir(root);
        self.env("GIT_WORK_TREE", root)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Gives git these IDs on its input, one a line.
    pub fn ids<'a>(mut self, ids: impl IntoIterator<Item = &'a Oid>) -> Self {
        self.input.extend(ids.into_iter().flat_map(|id| format!("{id}\n").into_bytes()));
        self
    }

    pub fn run(self, doing: &str) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        self.start()?.read_to_end(&mut output).doing(doing)?;
        Ok(output)
    }

    pub fn start(mut self) -> Result<Output> {
        let inside = Inside::get();
        let scratch = inside.as_ref().map_or_else(std::env::temp_dir, |it| it.scratch.clone());
        // Files, because git could block on one pipe while we wait on another.
        let files = || -> io::Result<_> {
            let (mut input, complaint) =
                (tempfile::tempfile_in(&scratch)?, tempfile::tempfile_in(&scratch)?);
            input.write_all(&self.input)?;
            input.rewind()?;
            Ok((input, complaint.try_clone()?, complaint))
        };
        let (input, errors, complaint) = files().doing("creating a temporary file")?;
        let command = self.command.stdin(input).stdout(Stdio::piped()).stderr(errors);
        let child = match inside {
            Some(inside) => inside.reach.confine(|| Ok(command.spawn()))?,
            None => command.spawn(),
        };
        let child = child.map_err(|cause| {
            let hint = "install git, and start the node with git on its PATH";
            Error::new(Code::Io, format!("running git failed: {cause}"), hint)
        })?;
        Ok(Output { child, complaint })
    }
}

impl Read for Output {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.child.stdout.as_mut().map_or(Ok(0), |output| output.read(buffer))?;
        if read > 0 || buffer.is_empty() || self.child.wait()?.success() {
            return Ok(read);
        }
        // The reason comes last, after any warnings.
        let start = self.complaint.metadata()?.len().saturating_sub(MAX_COMPLAINT_BYTES);
        let mut complaint = Vec::new();
        self.complaint.seek(io::SeekFrom::Start(start))?;
        self.complaint.read_to_end(&mut complaint)?;
        Err(io::Error::other(format!("git: {}", String::from_utf8_lossy(&complaint).trim())))
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // Both fail only if git has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
