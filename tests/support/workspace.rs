//! A workspace, driven through the binary as its operator would.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use pairtask::{model::Identity, node::Home};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Adapter, eventually, isolated, text};

pub struct Workspace {
    pub name: String,
    /// The user's home folder, which holds the workspace's.
    pub user_home: TempDir,
    /// The binary, after whatever it is run through.
    pub program: Vec<String>,
}

/// The workspaces `ana` and `bob`, paired, with nothing shared.
pub fn paired() -> (Workspace, Workspace) {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    ana.pair_with(&bob);
    (ana, bob)
}

impl Workspace {
    pub fn new(name: &str) -> Self {
        let program = vec![env!("CARGO_BIN_EXE_pairtask").to_owned()];
        Self { name: name.to_owned(), user_home: tempfile::tempdir().unwrap(), program }
    }

    /// A workspace with these lines under `[limits]` in its `config.toml`.
    pub fn with_limits(name: &str, limits: &str) -> Self {
        let workspace = Self::new(name);
        workspace.configure(format!("[limits]\n{limits}\n"));
        workspace
    }

    pub fn configure(&self, config: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.home()).unwrap();
        std::fs::write(self.home().join("config.toml"), config).unwrap();
    }

    pub fn home(&self) -> PathBuf {
        self.user_home.path().join(".pairtask")
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = isolated(&self.program[0], self.user_home.path());
        command.env("PAIRTASK_NAME", &self.name).env("PAIRTASK_LISTEN", "127.0.0.1:0");
        command.args(&self.program[1..]).args(arguments);
        command
    }

    pub fn output(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The JSON of a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Value {
        self.json(arguments, 0)
    }

    /// The error of a command that must be refused.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str]) -> Value {
        self.json(arguments, 1)["error"].take()
    }

    pub fn invite(&self, flags: &[&str]) -> String {
        text(&self.run(&[&["pair", "--no-wait"], flags].concat())["invitation"]).to_owned()
    }

    pub fn pair_with(&self, joiner: &Self) {
        joiner.run(&["pair", &self.invite(&[])]);
    }

    pub fn agent(&self, id: &str) -> Adapter {
        self.agent_in(id, self.user_home.path())
    }

    /// An adapter that has claimed `id`, with `project` as its working folder.
    pub fn agent_in(&self, id: &str, project: &Path) -> Adapter {
        let mut adapter =
            Adapter::start(self.command(&["mcp", "--agent", id]).current_dir(project), "test");
        adapter.call("workspaces", serde_json::json!({}));
        adapter
    }

    pub fn key(&self) -> String {
        text(&self.run(&["status"])["key"]).to_owned()
    }

    pub fn identity(&self) -> Identity {
        Home::locate(Some(self.home())).unwrap().identity().unwrap()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.run(&["status"])["pid"].as_i64().unwrap() as i32).unwrap()
    }

    /// `kill -9` of the node, which is gone when this returns.
    pub fn kill(&self) {
        let pid = self.pid();
        kill_process(pid, Signal::KILL).unwrap();
        let lock = File::open(self.home().join("node.lock")).unwrap();
        // A client may have started the next one, which then has the lock.
        eventually("the node ends", || {
            lock.try_lock().ok().or(rustix::process::test_kill_process(pid).err().map(drop))
        });
    }

    /// The first thing that waits for the operator, once there is one.
    #[track_caller]
    pub fn approval(&self) -> Value {
        eventually("an approval waits", || self.run(&["approvals"])["approvals"].get(0).cloned())
    }

    pub fn approve(&self) -> Value {
        let approval = self.approval();
        self.run(&["approve", text(&approval["id"])]);
        approval
    }

    #[track_caller]
    fn json(&self, arguments: &[&str], status: i32) -> Value {
        let output = self.output(&[&["--json"], arguments].concat());
        assert_eq!(output.status.code(), Some(status), "{arguments:?}: {output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.output(&["down"]);
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.home().join("node.log")).unwrap_or_default();
            eprintln!("--- the log of {}\n{log}", self.name);
        }
    }
}
