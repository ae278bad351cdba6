//! The real `git` builds each fixture and says what the right answer is.

mod carry;
mod exactness;
mod export;
mod pins;
mod quarantine;
mod reading;
mod rounds;
mod uncommitted;

use std::{
    cell::Cell,
    collections::BTreeMap,
    ffi::OsStr,
    fmt::Debug,
    fs,
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    rc::Rc,
};

use tempfile::TempDir;

use super::*;
use crate::files::window::count_newlines;
use crate::model::{
    Code, Error, Result,
    code::{Capture, Content, Finding, Manifest, Part, View},
};

const ROOMY: u64 = 1 << 30;
const CHANGE: Part = Part { content: Content::Change, whole: false };
const CONTEXT: Part = Part { content: Content::Context, whole: false };

/// Keeps the machine's configuration away from a process that a test starts.
pub fn isolate(command: &mut Command, home: &Path) {
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", home).env("GIT_CONFIG_NOSYSTEM", "1");
}

/// A repository, or one worktree of it.
struct Project {
    root: PathBuf,
    home: Rc<TempDir>,
    /// Counts up, for fresh names and for commit times.
    clock: Rc<Cell<u64>>,
}

/// A change that has been captured and admitted.
struct Review {
    capture: Capture,
    sender: PathBuf,
    receiver: PathBuf,
    exclude: Vec<String>,
}

impl Project {
    /// `main` has one commit, and `topic` is checked out at it.
    fn with(files: &[(&str, &str)]) -> Self {
        Self::made_with(&[], files)
    }

    fn made_with(options: &[&str], files: &[(&str, &str)]) -> Self {
        let home = Rc::new(TempDir::new().unwrap());
        let project = Self { root: home.path().join("project"), home, clock: Rc::default() };
        fs::create_dir(&project.root).unwrap();
        project.run(&[&["init", "--template=", "-b", "main"], options].concat(), b"");
        project.commit(files);
        project.git("switch -c topic");
        project
    }

    fn at(&self, root: PathBuf) -> Self {
        Self { root, home: self.home.clone(), clock: self.clock.clone() }
    }

    fn fresh_path(&self) -> PathBuf {
        self.home.path().join(self.tick().to_string())
    }

    fn tick(&self) -> u64 {
        self.clock.replace(self.clock.get() + 1)
    }

    fn clone_with(&self, options: &str) -> Self {
        self.git("config uploadpack.allowFilter true");
        let root = self.fresh_path();
        self.git(&format!("clone {options} file://{} {}", self.root.display(), root.display()));
        self.at(root)
    }

    fn run(&self, args: &[impl AsRef<OsStr> + Debug], input: &[u8]) -> Vec<u8> {
        let mut git = Command::new("git");
        isolate(&mut git, self.home.path());
        let date = format!("{} +0100", 1_700_000_000 + self.tick());
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Ana").env(format!("GIT_{role}_DATE"), &date);
            git.env(format!("GIT_{role}_EMAIL"), "ana@example.com");
        }
        git.args(["-c", "maintenance.auto=false", "-c", "core.quotePath=false"]).args(args);
        git.current_dir(&self.root).stdin(Stdio::piped());
        let mut child = git.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "git {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }

    fn git(&self, line: &str) -> String {
        self.git_with(line, b"")
    }

    fn git_with(&self, line: &str, input: &[u8]) -> String {
        let output = self.run(&line.split_whitespace().collect::<Vec<_>>(), input);
        String::from_utf8_lossy(&output).trim_end_matches('\n').into()
    }

    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn commit(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.git("add --all");
        self.git(&format!("commit --allow-empty -m step-{}", self.tick()));
    }

    /// Commits on `main`, and comes back.
    fn advance_main(&self, files: &[(&str, &str)]) {
        self.git("switch main");
        self.commit(files);
        self.git("switch -");
    }

    fn request<'a>(&'a self, base: &'a str, head: &'a str) -> CaptureRequest<'a> {
        CaptureRequest {
            repo: &self.root,
            base,
            head,
            follow: None,
            exclude: &[],
            earlier: None,
            scan: Some(&find_secrets),
            max_bytes: ROOMY,
        }
    }

    fn review(&self) -> Review {
        self.send(&self.request("main", "HEAD"), None)
    }

    fn review_after(&self, earlier: &Review, with_context: bool) -> Review {
        let sent = Some(Earlier { folder: &earlier.sender, with_context });
        self.send(&CaptureRequest { earlier: sent, ..self.request("main", "HEAD") }, Some(earlier))
    }

    fn review_without(&self, exclude: &[&str]) -> Review {
        let exclude: Vec<_> = exclude.iter().map(|&glob| glob.into()).collect();
        self.send(&CaptureRequest { exclude: &exclude, ..self.request("main", "HEAD") }, None)
    }

    fn send(&self, request: &CaptureRequest, earlier: Option<&Review>) -> Review {
        let (sender, receiver) = (self.fresh_path(), self.fresh_path());
        let capture = capture(request, &sender).unwrap();
        let review = Review { capture, sender, receiver, exclude: request.exclude.into() };
        let pack = review.pack(CHANGE);
        assert_eq!(fs::metadata(&pack).unwrap().len(), review.capture.bytes);
        let earlier = earlier.map(|earlier| earlier.receiver.as_path());
        let (files, _) = admit(&pack, review.manifest(), earlier, &review.receiver, ROOMY).unwrap();
        assert_eq!(files, review.capture.files);
        review
    }

    /// Also checks that the refusal leaves nothing behind.
    fn refusal(&self, request: &CaptureRequest) -> Error {
        self.failure(|into| capture(request, into))
    }

    fn failure<T: Debug>(&self, create: impl FnOnce(&Path) -> Result<T>) -> Error {
        let parent = self.fresh_path();
        fs::create_dir(&parent).unwrap();
        let error = create(&parent.join("into")).unwrap_err();
        assert_eq!(fs::read_dir(parent).unwrap().count(), 0);
        error
    }

    /// Every object in a review's folder, as git reads them.
    fn objects_in(&self, folder: &Path) -> String {
        self.at(folder.into()).git("cat-file --batch-all-objects --batch")
    }

    /// The same diff as git's, byte for byte.
    fn assert_exact(&self, review: &Review, range: &str) {
        assert_eq!(
            review.text(View::Diff, None).trim_end_matches('\n'),
            self.git(&format!("diff -M {range}"))
        );
    }
}

impl Review {
    fn manifest(&self) -> &Manifest {
        &self.capture.manifest
    }

    fn pack(&self, part: Part) -> PathBuf {
        pack_file(&self.sender, self.manifest(), &self.exclude, part).unwrap()
    }

    fn capture_context(&self) -> (Vec<Finding>, u64) {
        let Self { capture, sender, exclude, .. } = self;
        capture_context(&capture.repo, sender, self.manifest(), exclude, &find_secrets, ROOMY)
            .unwrap()
    }

    /// Returns how many files are still absent.
    fn send_context(&self) -> usize {
        self.capture_context();
        admit_context(&self.pack(CONTEXT), self.manifest(), &self.receiver, ROOMY).unwrap().0
    }

    fn open(&self) -> Change {
        Change::open(&self.receiver, self.manifest(), None).unwrap()
    }

    fn text(&self, view: View, path: Option<&str>) -> String {
        pages(&self.open(), ReadRequest { path, ..reading(view) }, 1 << 20).concat()
    }

    fn withheld(&self) -> Vec<&str> {
        self.manifest().withheld.iter().map(|path| path.0.as_str()).collect()
    }
}

fn reading(view: View) -> ReadRequest<'static> {
    ReadRequest { view, path: None, query: None, cursor: None, previous: None }
}

fn pages(change: &Change, request: ReadRequest, budget: usize) -> Vec<String> {
    let (mut texts, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let page =
            change.read(&ReadRequest { cursor: cursor.as_deref(), ..request }, budget).unwrap();
        assert!(serde_json::to_string(&page.text).unwrap().len() <= budget + 2);
        texts.push(page.text);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return texts;
        }
    }
}

/// Takes `SECRET` and the character after it for a credential.
fn find_secrets(name: &str, first_line: usize, bytes: &[u8]) -> Vec<Finding> {
    let found = memchr::memmem::find_iter(bytes, b"SECRET").filter_map(|at| {
        Some(Finding {
            file: name.into(),
            line: first_line + count_newlines(&bytes[..at]),
            rule: "test".into(),
            fingerprint: char::from(*bytes.get(at + 6)?).into(),
        })
    });
    found.collect()
}

fn lines(word: &str, numbers: Range<usize>) -> String {
    numbers.map(|number| format!("{word} line {number}\n")).collect()
}

/// Each file below `root`, with its content.
fn files_below(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        assert!(!path.is_symlink(), "{path:?}");
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(
                path.strip_prefix(root).unwrap().display().to_string(),
                fs::read(path).unwrap(),
            );
        }
    }
    files
}

#[track_caller]
fn assert_says(error: &Error, code: Code, words: &str) {
    assert_eq!(error.code, code, "{error:?}");
    assert!(format!("{} {}", error.message, error.hint).contains(words), "{error:?}");
}
