//! A child process that leaves nothing behind: no file, no descendant, and little in memory.

use std::{
    cell::RefCell,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::{Child, Command},
};

use super::report::Report;
use crate::{
    harness::sandbox::{Confined, Sandbox},
    model::{Error, Result, ops::Failure},
};

/// The private folder of one process, and the end of what it has complained of.
pub struct Scratch {
    folder: TempDir,
    complaints: RefCell<Vec<u8>>,
}

/// A process and all that it starts, killed when this is dropped.
pub struct Group {
    process: Process,
    leader: Option<Pid>,
}

enum Process {
    Free(Child),
    Confined(Confined),
}

/// What a process left when it ended.
pub struct Exit {
    pub succeeded: bool,
    /// The end of its standard output.
    pub output: String,
}

/// Several times the largest verdict, however it is escaped.
const KEPT_OUTPUT_BYTES: usize = 4 << 20;
/// A screenful.
pub const LAST_WORDS_BYTES: usize = 1_500;
/// A descendant that has left the group may hold the pipes open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_secs(1);

impl Scratch {
    pub fn new() -> Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let made = || {
            let private = std::fs::Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new()
                .prefix("pairtask-")
                .permissions(private)
                .tempdir_in(std::env::temp_dir().canonicalize()?)?;
            let scratch = Self { folder, complaints: RefCell::default() };
            [scratch.work(), scratch.link()].iter().try_for_each(std::fs::create_dir)?;
            Ok(scratch)
        };
        made().map_err(|e: std::io::Error| Error::io("making a temporary folder", e))
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The empty folder in which the process starts.
    pub fn work(&self) -> PathBuf {
        self.path().join("work")
    }

    /// The folder of its socket.
    pub fn link(&self) -> PathBuf {
        self.path().join("link")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.make(name, |path| std::fs::write(path, content))
    }

    /// Lends the process a file of the user's, if it exists. A link lets a renewed login last.
    pub fn lend(&self, name: &str, original: &Path) -> Result<()> {
        if original.exists() {
            self.make(name, |path| {
                std::os::unix::fs::symlink(std::path::absolute(original)?, path)
            })?;
        }
        Ok(())
    }

    /// A command that starts in the empty folder, and knows of no workspace.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for name in ["PAIRTASK_HOME", "PAIRTASK_AGENT", "PAIRTASK_CLIENT", "PAIRTASK_SOCKET"] {
            command.env_remove(name);
        }
        command.current_dir(self.work()).env("PWD", self.work());
        command
    }

    /// Lets a process run to its end.
    pub async fn attend(&self, mut group: Group) -> Result<Exit> {
        let (stdout, stderr) = (group.child().stdout.take(), group.child().stderr.take());
        let output = RefCell::default();
        let (reading, mut is_read) = (keep_end(stdout, &output, KEPT_OUTPUT_BYTES), false);
        let mut reading = std::pin::pin!(futures::future::join(reading, self.listen(stderr)));
        let status = loop {
            tokio::select! {
                status = group.child().wait() => break status,
                _ = &mut reading, if !is_read => is_read = true,
            }
        };
        drop(group);
        if !is_read {
            tokio::time::timeout(TIME_TO_DRAIN, reading).await.ok();
        }
        let succeeded = status.map_err(|e| Error::io("waiting for the process", e))?.success();
        Ok(Exit { succeeded, output: String::from_utf8_lossy_owned(output.take()) })
    }

    /// Keeps the end of a process's standard error.
    pub async fn listen(&self, stderr: Option<impl AsyncRead + Unpin>) {
        keep_end(stderr, &self.complaints, LAST_WORDS_BYTES).await;
    }

    /// Lets `work` run until it ends, its time is up, or it is `unwanted`.
    pub async fn supervise(
        &self,
        work: impl Future<Output = Result<Report>>,
        timeout: Duration,
        unwanted: impl Future<Output = ()>,
    ) -> Report {
        let mut report = tokio::select! {
            report = work => report.unwrap_or_else(|error| Report::failed(Failure::Crashed, &error)),
            () = tokio::time::sleep(timeout) => Report::failed(Failure::TimedOut, ""),
            () = unwanted => Report::failed(Failure::NoVerdict, ""),
        };
        if report.last_words.is_empty() {
            report.last_words = String::from_utf8_lossy(&self.complaints.take()).trim().to_owned();
        }
        report.diagnosed()
    }

    fn make(&self, name: &str, make: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<PathBuf> {
        let path = self.path().join(name);
        let made = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| make(&path));
        made.map_err(|e| Error::io(format_args!("writing {}", path.display()), e)).map(|()| path)
    }
}

impl Group {
    pub fn start(mut command: Command, input: Stdio, sandbox: Option<Sandbox>) -> Result<Self> {
        let connect = |command: &mut Command| {
            command.process_group(0).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
        };
        let program = PathBuf::from(command.as_std().get_program());
        let process = if let Some(sandbox) = sandbox {
            let plan = command.as_std();
            let folder = plan.get_current_dir().unwrap_or(Path::new("/"));
            Process::Confined(sandbox.spawn(&program, folder, |inside| {
                let variables = plan.get_envs().filter_map(|(name, value)| Some((name, value?)));
                connect(inside.args(plan.get_args()).envs(variables));
            })?)
        } else {
            connect(&mut command);
            let failed = |e| Error::io(format_args!("starting {}", program.display()), e);
            Process::Free(command.spawn().map_err(failed)?)
        };
        let mut group = Self { process, leader: None };
        group.leader = group.child().id().and_then(|id| Pid::from_raw(id.cast_signed()));
        Ok(group)
    }

    pub fn child(&mut self) -> &mut Child {
        match &mut self.process {
            Process::Free(child) | Process::Confined(Confined { child, .. }) => child,
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            kill_process_group(leader, Signal::KILL).ok();
        }
    }
}

async fn keep_end(pipe: Option<impl AsyncRead + Unpin>, kept: &RefCell<Vec<u8>>, bytes: usize) {
    let Some(mut pipe) = pipe else { return };
    let mut piece = vec![0; 64 << 10];
    while let Ok(length @ 1..) = pipe.read(&mut piece).await {
        let mut kept = kept.borrow_mut();
        kept.extend_from_slice(&piece[..length]);
        if kept.len() > 2 * bytes {
            let excess = kept.len() - bytes;
            kept.drain(..excess);
        }
    }
}
