//! One network stack, and ways to act inside it.

use std::{
    fs::File,
    io::Write,
    os::fd::AsFd,
    process::{Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use serde_json::Value;

use crate::support::{Workspace, isolated};

/// It lasts as long as the run.
#[derive(Clone)]
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    pub fn host() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let namespace = Self { name: format!("n{}", COUNT.fetch_add(1, Ordering::Relaxed)) };
        output(Command::new("ip").args(["netns", "add", &namespace.name]), "");
        namespace.ip("link set lo up");
        // Addresses are usable at once, without the second that looking for a duplicate takes.
        namespace.enable("ipv6/conf/default/accept_dad", false);
        namespace
    }

    pub fn router() -> Self {
        let router = Self::host();
        router.enable("ipv4/ip_forward", true);
        router.enable("ipv6/conf/all/forwarding", true);
        router
    }

    /// A workspace on this host, with default settings.
    pub fn workspace(&self, name: &str) -> Workspace {
        self.workspace_with(name, &[])
    }

    /// The same with `variables`, each as `NAME=VALUE`.
    pub fn workspace_with(&self, name: &str, variables: &[String]) -> Workspace {
        // Linux shares the processor out by session, and a relay must not share its part with agents.
        let enter =
            ["setsid", "nsenter", &format!("--net={}", self.path()), "env", "-uPAIRTASK_LISTEN"];
        let log = std::env::var("PAIRTASK_LOG").map(|level| format!("PAIRTASK_LOG={level}"));
        let prefix = enter.map(String::from).into_iter().chain(log).chain(variables.to_vec());
        let mut workspace = Workspace::new(name);
        workspace.program.splice(..0, prefix);
        workspace
    }

    /// Runs `work` on a thread inside. Sockets that it opens stay there.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let enter = || {
            let file = File::open(self.path()).unwrap();
            move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            work()
        };
        std::thread::scope(|scope| scope.spawn(enter).join().unwrap())
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = isolated("nsenter", &std::env::temp_dir());
        command.arg(format!("--net={}", self.path())).args(words.split_whitespace());
        command
    }

    pub fn run(&self, words: &str) -> String {
        output(&mut self.command(words), "")
    }

    /// Runs each line as a command of `ip`.
    pub fn ip(&self, lines: &str) {
        output(&mut self.command("ip -batch -"), lines);
    }

    pub fn nft(&self, rules: &str) {
        output(&mut self.command("nft -f -"), rules);
    }

    /// The packets that the named counter of `table` has seen.
    pub fn counted(&self, table: &str, counter: &str) -> u64 {
        let listed = self.json(&format!("nft -j list counter inet {table} {counter}"));
        listed["nftables"][1]["counter"]["packets"].as_u64().unwrap()
    }

    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(words)).unwrap()
    }

    pub(super) fn enable(&self, setting: &str, on: bool) {
        let value = u8::from(on).to_string();
        self.inside(|| std::fs::write(format!("/proc/sys/net/{setting}"), value).unwrap());
    }

    fn path(&self) -> String {
        format!("/run/netns/{}", self.name)
    }
}

pub(super) fn output(command: &mut Command, input: &str) -> String {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}{:?}\n{input}", command.get_args());
    String::from_utf8(output.stdout).unwrap()
}
