//! Git work in a repository that a sandboxed agent controls. Its configuration, links and alternates
//! can name any file and any program, so the work is confined to the agent's own folders.

use std::{
    cell::OnceCell,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    export::remove_export,
    failure::Doing,
    folder::{publish_from, temporary_beside},
    settings,
};
use crate::{
    files::Reach,
    model::{Code, Error, Result, code::Fence},
};

const LIBRARIES: &[&str] =
    &["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"];

/// What a confined thread knows of its confinement.
#[derive(Clone)]
pub(super) struct Inside {
    fence: Fence,
    /// For temporary files.
    pub scratch: PathBuf,
    settings: PathBuf,
    git: PathBuf,
    /// Less than the thread's own: git quotes files in its errors, so it gets none of the user's.
    pub reach: Reach,
}

thread_local! {
    static INSIDE: OnceCell<Inside> = const { OnceCell::new() };
}

/// The fence around `project`, a canonical path.
pub fn fence_around(project: PathBuf) -> Fence {
    Fence { repository: outer_repository(&project), project }
}

/// Does `work`, which behind a fence reaches only that and the node's folders in `own`.
pub fn fenced<T: Send>(
    fence: Option<&Fence>,
    own: &[&Path],
    work: impl FnOnce() -> Result<T> + Send,
) -> Result<T> {
    let Some(fence) = fence else { return work() };
    let scratch = tempfile::tempdir().doing("creating a folder")?;
    let git = which::which("git").doing("finding git")?;
    let write = own.iter().copied().chain([scratch.path(), Path::new("/dev/null")]);
    let mut reach = Reach {
        shared: fence.folders().map(Path::to_owned).collect(),
        write: write.map(Path::to_owned).collect(),
        read: LIBRARIES.iter().chain(&["/dev/urandom"]).map(PathBuf::from).collect(),
        run: programs(&git),
    };
    let inside = Inside {
        fence: fence.clone(),
        scratch: scratch.path().to_owned(),
        settings: settings::lend_settings(scratch.path())?,
        git,
        reach: reach.clone(),
    };
    // Without these, libgit2 opens no repository.
    reach.read.extend(settings::files());
    reach.confine(|| {
        INSIDE.with(|cell| cell.set(inside).ok());
        work()
    })
}

/// Like [`fenced`], for work that makes or replaces the folder `into`, whose neighbours it must not reach.
pub fn fenced_making<T: Send>(
    fence: Option<&Fence>,
    own: &[&Path],
    into: &Path,
    work: impl FnOnce(&Path) -> Result<T> + Send,
) -> Result<T> {
    if fence.is_none() {
        return work(into);
    }
    let staging = temporary_beside(into)?;
    let made = staging.path().join("made");
    let outcome = fenced(fence, &[own, &[staging.path()]].concat(), || work(&made))?;
    remove_export(into)?;
    publish_from(&made, into).map(|()| outcome)
}

/// Refuses a part of a repository that lies beyond this thread's fence, if it has one.
pub(super) fn check(path: &Path) -> Result<()> {
    Inside::get().map_or(Ok(()), |_| check_real(&path.canonicalize().unwrap_or_default()))
}

/// Like [`check`], for a path that is canonical already.
pub(super) fn check_real(path: &Path) -> Result<()> {
    let is_beyond = |it: &Inside| !it.fence.folders().any(|folder| path.starts_with(folder));
    Inside::get().filter(is_beyond).map_or(Ok(()), |inside| Err(inside.no_repository()))
}

impl Inside {
    pub fn get() -> Option<Self> {
        INSIDE.with(|cell| cell.get().cloned())
    }

    /// A `git` that has none of the node's variables, and dials nothing.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.git);
        command.env_clear().env("HOME", &self.scratch).env("TMPDIR", &self.scratch);
        command.env("GIT_CONFIG_GLOBAL", &self.settings).env("GIT_ALLOW_PROTOCOL", "none");
        command.envs(["GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM"].map(|name| (name, "1")));
        // Landlock does not cover `chmod`, which git calls in a shared repository.
        command.args(["-c", "core.sharedRepository=umask"]);
        command
    }

    /// Names neither the cause nor a path, since either could quote a file that is outside.
    pub fn no_repository(&self) -> Error {
        let project = self.fence.project.display();
        Error::new(
            Code::Forbidden,
            format!("that is no git repository that lies wholly inside your project, {project}"),
            "name one whose git folder, worktree and included settings are all inside it",
        )
    }
}

/// git, the copy of itself that it starts for submodules, and the loader, without which neither runs.
fn programs(git: &Path) -> Vec<PathBuf> {
    let real = git.canonicalize().unwrap_or_default();
    let prefix = real.ancestors().nth(2).unwrap_or(&real);
    let copies = ["lib", "libexec"].map(|folder| prefix.join(folder).join("git-core/git"));
    let libraries = ["/lib", "/lib64"].into_iter().flat_map(fs::read_dir).flatten().flatten();
    let loaders = libraries.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"ld-"));
    loaders.map(|file| file.path()).chain(copies).chain([git.to_owned()]).collect()
}

/// The git folder of a linked worktree or a submodule. The agent can rewrite its `.git` file, so
/// that counts only if the folder, which is not the agent's, names the project in turn.
fn outer_repository(project: &Path) -> Option<PathBuf> {
    let named_in = |file: &Path, prefix: &str| {
        let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
        Some(file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])))
    };
    let git_dir = named_in(&project.join(".git"), "gitdir: ")?.canonicalize().ok()?;
    let (checkout, repository) = match named_in(&git_dir.join("gitdir"), "") {
        Some(link) => {
            let worktrees = git_dir.parent().filter(|folder| folder.ends_with("worktrees"))?;
            (link.parent()?.to_owned(), worktrees.parent()?)
        }
        None => {
            let config = Some(git_dir.join("config")).filter(|file| file.is_file())?;
            let checkout = git2::Config::open(&config).ok()?.get_path("core.worktree").ok()?;
            (git_dir.join(checkout), &*git_dir)
        }
    };
    let is_mutual = !git_dir.starts_with(project) && checkout.canonicalize().ok()? == project;
    (is_mutual && repository.join("objects").is_dir()).then(|| repository.to_owned())
}
