//! The usual cast: a relay, and `claude@ana` and `codex@bob`, each at a site of its own.

use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng, rngs::StdRng};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::{
    lab::{Kind, Lab, Site},
    scene::Scene,
    support::{Background, PATIENCE, Repo, Workspace, text},
};

/// How soon a link goes direct, and how soon mail flows again after a fault.
pub const PROMPTLY: Duration = Duration::from_secs(5);
/// Between two looks at something, so that looking does not take the machine.
pub const GLANCE: Duration = Duration::from_millis(50);

/// In the order in which they are stopped.
pub struct Cast {
    pub scene: Scene,
    pub relay: Relay,
    /// Ana's and Bob's.
    pub sites: [Site; 2],
    pub lab: Lab,
    /// When Bob entered the invitation.
    pub joined_at: Instant,
    pub pairing_took: Duration,
}

pub struct Relay {
    process: Background,
    pub address: String,
    pub user: Workspace,
    pub site: Site,
    flags: Vec<String>,
}

impl Cast {
    pub fn new(kinds: [Kind; 2]) -> Self {
        let lab = Lab::new();
        let relay = Relay::start(lab.site(Kind::Public), &[]);
        let sites = kinds.map(|kind| lab.site(kind));
        Self::at(lab, relay, sites)
    }

    pub fn at(lab: Lab, relay: Relay, sites: [Site; 2]) -> Self {
        let ana = sites[0].host.workspace("ana");
        Self::invited_by(ana, lab, relay, sites)
    }

    /// Only Ana is told of the relay. Bob has the invitation and nothing else.
    pub fn invited_by(ana: Workspace, lab: Lab, relay: Relay, sites: [Site; 2]) -> Self {
        let (bob, repo) = (sites[1].host.workspace("bob"), Repo::with_change());
        start(&ana);
        let (claude, codex) = (ana.agent_in("claude", repo.path()), bob.agent("codex"));
        let invitation =
            ana.invite(&["--relay", &relay.address, "--share", "claude", "--repo", repo.folder()]);
        let joined_at = Instant::now();
        bob.run(&["pair", &invitation, "--share", "codex", "--requests", "auto"]);
        let pairing_took = joined_at.elapsed();
        until("the agents see each other", || {
            [&ana, &bob].iter().all(|node| link(node)["agents"][0].is_object())
        });
        let scene = Scene { claude, codex, ana, bob, repo };
        Self { scene, relay, sites, lab, joined_at, pairing_took }
    }

    pub fn links(&self) -> [Value; 2] {
        [&self.scene.ana, &self.scene.bob].map(link)
    }

    /// `quic`, `tcp` or `relay`, as Ana shows it, if both are connected and agree on whether it is direct.
    pub fn path(&self) -> Option<String> {
        let [ours, theirs] = self.links().map(|link| path(&link).map(String::from));
        ours.filter(|ours| theirs.is_some_and(|theirs| (ours == "relay") == (theirs == "relay")))
    }

    pub fn is_direct(&self) -> bool {
        self.path().is_some_and(|path| path != "relay")
    }

    /// A review of `bytes` that do not compress, from its request to the verdict.
    pub fn review(&mut self, bytes: usize) -> Duration {
        self.scene.repo.write("data.bin", random_bytes(0, bytes));
        let head = self.scene.repo.commit(&[]);
        let started = Instant::now();
        let id = self.scene.offer(json!({}));
        self.scene.accept(&id);
        assert!(self.scene.read(&id, json!({})).contains("+fn two() {}"));
        let review = self.scene.conclude(&id, "approved");
        assert_eq!((text(&review["verdict"]), text(&review["head"])), ("approved", &*head));
        started.elapsed()
    }
}

impl Relay {
    pub fn start(site: Site, flags: &[&str]) -> Self {
        let user = site.host.workspace("relay");
        let flags = [&["relay", "--json", "--listen", "0.0.0.0:4567"], flags].concat();
        let flags: Vec<_> = flags.into_iter().map(String::from).collect();
        let (process, address) = Self::launch(&user, &flags);
        Self { process, address, user, site, flags }
    }

    pub fn kill(&mut self) {
        assert_eq!(self.process.end(Signal::KILL), None, "the relay had ended by itself");
    }

    pub fn start_again(&mut self) {
        let (process, address) = Self::launch(&self.user, &self.flags);
        assert_eq!(address, self.address, "the relay's address has changed");
        self.process = process;
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process.process)
    }

    fn launch(user: &Workspace, flags: &[String]) -> (Background, String) {
        let log = std::fs::File::options().create(true).append(true).clone();
        std::fs::create_dir_all(user.home()).unwrap();
        let log = log.open(user.home().join("node.log")).unwrap();
        let process = Background::start(user.command(&[]).args(flags).stderr(log));
        let address = text(&process.line()["address"]).to_owned();
        (process, address)
    }
}

/// Starts the node with the workspace's own environment, which `pairtask up` would clear.
pub fn start(workspace: &Workspace) {
    let mut node = Background::start(&mut workspace.command(&["node", "--detach", "--json"]));
    let ready = node.line();
    assert!(ready["error"].is_null(), "{ready}");
    std::thread::spawn(move || node.process.wait());
}

/// What `status` says of the one paired workspace.
pub fn link(workspace: &Workspace) -> Value {
    workspace.run(&["status"])["workspaces"][0].take()
}

/// `quic`, `tcp` or `relay`, if connected.
pub fn path(link: &Value) -> Option<&str> {
    link["path"].as_str().filter(|_| link["connected"] == true)?.split(' ').next()
}

/// How long it took until `holds`.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) -> Duration {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(GLANCE);
    }
    started.elapsed()
}

pub fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    StdRng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

pub fn seconds(time: Duration) -> String {
    format!("{:.2} s", time.as_secs_f64())
}
