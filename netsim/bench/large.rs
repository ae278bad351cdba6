//! Reviews in a repository of 50,000 files, beside a shallow clone of it from `git daemon`.

use std::{
    io::{BufWriter, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Stdio},
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::{
    figures::{peak_memory, row, timed, times},
    reviews::Agents,
    support::{Repo, Workspace, eventually, isolated},
    two_nodes,
};

const FILES: usize = 50_000;
const MEAN_FILE_BYTES: usize = 8_800;
const ROUNDS: usize = 5;

pub fn run() {
    let repo = generate();
    let (daemon, (ana, bob)) = (Daemon::serve(&repo), two_nodes());
    ana.run(&["share", "bob", "--repo", repo.folder()]);
    let mut agents =
        Agents { claude: ana.agent_in("claude", repo.path()), codex: bob.agent("codex") };
    let [mut clone, mut first, mut follow_up, mut full] = [const { Vec::new() }; 4];
    let mut overheads = Vec::new();
    for round in 0..ROUNDS {
        clone.push(daemon.time_clone());

        ana.run(&["share", "bob", "--context", "touched"]);
        repo.git(&["branch", "--force", "feature", "main"]);
        edit_ten_files(&repo, 2 * round);
        let (time, id) = agents.request_to_diff(None);
        first.push(time);
        agents.verdict(&id, "changes_requested");

        edit_ten_files(&repo, 2 * round + 1);
        let before = pack_bytes(&bob);
        let (time, id) = agents.request_to_diff(Some(&id));
        follow_up.push(time);
        let sent = (pack_bytes(&bob) - before) as f64;
        overheads.push(follow_up_bytes(&repo).map(|bytes| sent / bytes as f64));
        agents.verdict(&id, "approved");

        ana.run(&["share", "bob", "--context", "full"]);
        let (time, id) = timed(|| with_context(&mut agents));
        full.push(time);
        agents.verdict(&id, "approved");
        eventually("the space is given back", || {
            code_folders(&ana).chain(code_folders(&bob)).next().is_none().then_some(())
        });
    }
    let git = times("git clone --depth 1 --no-checkout", clone).as_secs_f64();
    let ratio = |time: Duration| {
        row("  as a share of git's time", format!("{:.3}", time.as_secs_f64() / git))
    };
    ratio(times("first review of ten files, request to diff", first));
    ratio(times("the same with full context, until all of it is there", full));
    times("follow-up of ten files, request to diff", follow_up);
    for (baseline, objects) in ["the commit made", "the reviewer lacks"].iter().enumerate() {
        let worst = overheads.iter().map(|ratios| ratios[baseline]).fold(0.0, f64::max);
        row(&format!("  its pack over the objects that {objects}"), format!("{worst:.3}"));
    }
    peak_memory([&ana, &bob]);
}

fn with_context(agents: &mut Agents) -> String {
    let id = agents.request_to_diff(None).1;
    let untouched = json!({ "review_id": id, "view": "file", "path": path_of(FILES - 1) });
    assert!(agents.codex.call("read_review", untouched).to_string().contains("let "));
    id
}

/// A `git daemon` on loopback, stopped when this is dropped.
struct Daemon {
    process: Child,
    url: String,
}

impl Daemon {
    fn serve(repo: &Repo) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        // `git daemon` would run this as a child, which killing `git` leaves behind.
        let mut daemon =
            isolated(&format!("{}/git-daemon", repo.git(&["--exec-path"])), repo.path());
        daemon.args([
            "--listen=127.0.0.1",
            "--reuseaddr",
            "--export-all",
            "--log-destination=none",
        ]);
        daemon
            .arg(format!("--port={}", address.port()))
            .arg(format!("--base-path={}", repo.folder()));
        let process = daemon.spawn().unwrap();
        eventually("git daemon listens", || TcpStream::connect(address).ok());
        Self { process, url: format!("git://{address}/.git") }
    }

    fn time_clone(&self) -> Duration {
        let folder = tempfile::tempdir().unwrap();
        let mut git = isolated("git", folder.path());
        git.args([
            "clone",
            "--quiet",
            "--depth=1",
            "--no-checkout",
            "--branch=main",
            &self.url,
            "clone",
        ]);
        timed(|| assert!(git.status().unwrap().success())).0
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// 440 MB of seeded text that compresses about as source code does, packed as after `git gc`.
fn generate() -> Repo {
    let repo = Repo::empty();
    import(&repo, "main", None, (0..FILES).map(|number| (number, source(number as u64))));
    repo.git(&["repack", "-a", "-d", "-q"]);
    repo
}

fn edit_ten_files(repo: &Repo, edit: usize) {
    let numbers = (0..10).map(|index| (edit * 10 + index) * 431);
    let edited = numbers.map(|number| (number, source(number as u64) + "// edited\n"));
    import(repo, "feature", Some("refs/heads/feature^0"), edited);
}

fn import(
    repo: &Repo,
    branch: &str,
    parent: Option<&str>,
    files: impl Iterator<Item = (usize, String)>,
) {
    let mut git = repo
        .command(&["fast-import", "--quiet", "--depth=0"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = BufWriter::new(git.stdin.take().unwrap());
    writeln!(input, "commit refs/heads/{branch}\ncommitter Test <test@example.com> 1700000000 +0000\ndata 4\nWork").unwrap();
    parent.into_iter().for_each(|parent| writeln!(input, "from {parent}").unwrap());
    for (number, content) in files {
        writeln!(input, "M 100644 inline {}\ndata {}\n{content}", path_of(number), content.len())
            .unwrap();
    }
    drop(input);
    assert!(git.wait().unwrap().success());
}

fn path_of(number: usize) -> String {
    format!("part{}/module{}/file{number}.rs", number / 1000, number / 15)
}

pub fn source(seed: u64) -> String {
    const WORDS: [&str; 32] = [
        "value", "index", "buffer", "result", "request", "length", "config", "state", "key",
        "token", "error", "parse", "node", "count", "offset", "handle", "stream", "frame",
        "client", "path", "entry", "table", "queue", "limit", "range", "item", "name", "size",
        "next", "read", "write", "open",
    ];
    let mut random = StdRng::seed_from_u64(seed);
    let (length, mut text) = (random.random_range(200..2 * MEAN_FILE_BYTES - 200), String::new());
    while text.len() < length {
        let [a, b, c, d, e] = std::array::from_fn(|_| WORDS[random.random_range(..WORDS.len())]);
        text += &format!(
            "    let {a}_{b} = self.{c}({d}, &{e}, {})?;\n",
            random.random_range(..1000_u32)
        );
    }
    text
}

/// What git makes of the objects that the last commit made, each compressed by itself; and of those
/// with the old sides of its files, which the reviewer lacks too, as no round touched them before.
fn follow_up_bytes(repo: &Repo) -> [usize; 2] {
    let made = repo.git(&["rev-list", "--objects", "--no-object-names", "feature~1..feature"]);
    let changes = repo.git(&["diff", "--raw", "--no-abbrev", "feature~1", "feature"]);
    let replaced: Vec<_> = changes.lines().map(|line| line.split(' ').nth(2).unwrap()).collect();
    let lacking = format!("{made}\n{}", replaced.join("\n"));
    [made, lacking].map(|objects| {
        let mut git = repo.command(&["pack-objects", "--quiet", "--stdout", "--window=0"]);
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(git.stdin.take().unwrap(), "{objects}").unwrap();
        git.wait_with_output().unwrap().stdout.len()
    })
}

fn code_folders(workspace: &Workspace) -> impl Iterator<Item = std::path::PathBuf> {
    let entries = std::fs::read_dir(workspace.home().join("reviews")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
}

/// The packs of the one review that `workspace` holds, once earlier rounds' folders are gone.
fn pack_bytes(workspace: &Workspace) -> u64 {
    let only = eventually("one review is left", || {
        <[_; 1]>::try_from(code_folders(workspace).collect::<Vec<_>>()).ok()
    });
    let files =
        std::fs::read_dir(only[0].join("objects/pack")).unwrap().map(|entry| entry.unwrap().path());
    let is_pack = |file: &Path| file.extension() == Some("pack".as_ref());
    files.filter(|file| is_pack(file)).map(|pack| pack.metadata().unwrap().len()).sum()
}
