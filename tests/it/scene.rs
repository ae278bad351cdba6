//! The usual cast of a review: `claude@ana` writes in a repository, and `codex@bob` reviews.

use std::path::{Path, PathBuf};

use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{Adapter, Repo, Workspace, eventually, isolated, text};

/// The adapters come first, so that they are gone before the nodes are stopped.
pub struct Scene {
    pub claude: Adapter,
    pub codex: Adapter,
    pub ana: Workspace,
    pub bob: Workspace,
    pub repo: Repo,
}

impl Scene {
    /// The repository is granted, and requests go straight through.
    pub fn granted() -> Self {
        Self::granted_between(Workspace::new("ana"), Workspace::new("bob"))
    }

    pub fn granted_between(ana: Workspace, bob: Workspace) -> Self {
        let scene = Self::between(ana, bob);
        scene.ana.run(&["share", &scene.bob.name, "--repo", scene.repo.folder()]);
        scene.bob.run(&["share", &scene.ana.name, "codex", "--requests", "auto"]);
        scene
    }

    /// The two agents are shared, and everything else is as by default.
    pub fn cautious() -> Self {
        Self::between(Workspace::new("ana"), Workspace::new("bob"))
    }

    fn between(ana: Workspace, bob: Workspace) -> Self {
        bob.run(&["pair", &ana.invite(&["--share", "claude"]), "--share", "codex"]);
        let repo = Repo::with_change();
        Self {
            claude: ana.agent_in("claude", repo.path()),
            codex: bob.agent("codex"),
            ana,
            bob,
            repo,
        }
    }

    /// Requests a review of `main..feature`, with `more` arguments.
    pub fn request(&mut self, more: Value) -> Value {
        let mut arguments = json!({ "to": "codex@bob", "base": "main", "head": "feature" });
        arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.claude.call("request_review", arguments)
    }

    /// Requests a review and waits for its notice; gives its ID.
    #[track_caller]
    pub fn offer(&mut self, more: Value) -> String {
        let id = text(&self.request(more)["ask_id"]).to_owned();
        while self.codex.next()["message_id"] != format!("review:{id}") {}
        id
    }

    #[track_caller]
    pub fn accept(&mut self, id: &str) -> Value {
        self.codex.call("accept_review", json!({ "review_id": id }))
    }

    /// Accepts and submits; gives the review as its outcome shows it to the requester.
    #[track_caller]
    pub fn conclude(&mut self, id: &str, verdict: &str) -> Value {
        self.accept(id);
        self.codex.call(
            "submit_review",
            json!({ "review_id": id, "verdict": verdict, "summary": "Read it all" }),
        );
        self.claude.reply_to(id)["review"].take()
    }

    /// The whole of one view, page by page.
    #[track_caller]
    pub fn read(&mut self, id: &str, mut arguments: Value) -> String {
        arguments["review_id"] = json!(id);
        let mut all = String::new();
        loop {
            let page = self.codex.call("read_review", arguments.clone());
            assert!(page.to_string().len() < 11_000);
            all += text(&page["text"]);
            arguments["cursor"] = page["next_cursor"].clone();
            if arguments["cursor"].is_null() {
                return all;
            }
        }
    }

    pub fn asked(&mut self, id: &str) -> Value {
        self.claude.call("reviews_asked", json!({ "ask_id": id }))["reviews"][0].take()
    }
}

#[track_caller]
pub fn await_state(workspace: &Workspace, id: &str, state: &str) -> Value {
    eventually(&format!("the review is {state} at {}", workspace.name), || {
        let output = workspace.output(&["review", "show", id, "--json"]);
        serde_json::from_slice::<Value>(&output.stdout)
            .ok()
            .filter(|review| review["state"] == state)
    })
}

/// The folders and files that hold reviews' code.
pub fn code_on_disk(workspace: &Workspace) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(workspace.home().join("reviews")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".pairtask")).collect()
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Whether `marker` is anywhere in the home: in any file, or in any object that git can unpack.
pub fn home_has(workspace: &Workspace, marker: &str) -> bool {
    let has = |bytes: &[u8]| memchr::memmem::find(bytes, marker.as_bytes()).is_some();
    let in_objects = |repo: &PathBuf| {
        let mut git = isolated("git", workspace.user_home.path());
        let all =
            git.arg("--git-dir").arg(repo).args(["cat-file", "--batch-all-objects", "--batch"]);
        let output = all.output().unwrap();
        if !output.status.success() {
            eventually("git failed only because the folder was being removed", || {
                (!repo.exists()).then_some(())
            });
        }
        has(&output.stdout)
    };
    files_under(&workspace.home())
        .iter()
        .any(|file| std::fs::read(file).is_ok_and(|bytes| has(&bytes)))
        || code_on_disk(workspace)
            .iter()
            .filter(|path| path.extension() == Some("git".as_ref()))
            .any(in_objects)
}

/// Letters and digits that do not compress, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> String {
    StdRng::seed_from_u64(seed).sample_iter(Alphanumeric).take(length).map(char::from).collect()
}

/// Made at run time, so that no scanner trips on this source.
pub fn fake_token(seed: u64) -> String {
    format!("ghp_{}", noise(seed, 36))
}
