//! A repository made with the real `git`.

use std::{path::Path, process::Command};

use tempfile::TempDir;

use super::isolated;

pub struct Repo(TempDir);

impl Repo {
    pub fn empty() -> Self {
        let repo = Self(tempfile::tempdir().unwrap());
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo
    }

    /// `main` with two files, and a checked-out `feature` that changes one of them.
    pub fn with_change() -> Self {
        let repo = Self::empty();
        repo.write("src/lib.rs", "fn one() {}\n");
        repo.write("README.md", "untouched\n");
        repo.git(&["add", "--all"]);
        // At a fixed time, so that any two of these repositories have `main` in common.
        let mut first = repo.command(&["commit", "--quiet", "--message", "Change something"]);
        first
            .envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "1700000000 +0000")));
        assert!(first.status().unwrap().success());
        repo.git(&["switch", "--quiet", "--create", "feature"]);
        repo.commit(&[("src/lib.rs", "fn one() {}\nfn two() {}\n")]);
        repo
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn folder(&self) -> &str {
        self.path().to_str().unwrap()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Writes `files`, commits everything, and gives the commit's ID.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", "Change something"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut git = isolated("git", self.path());
        // Nothing may go on in the background once a command has returned.
        git.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]);
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(arguments);
        git
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }
}
