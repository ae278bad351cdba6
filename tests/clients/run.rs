//! `run` wires a client up without touching its files, and `--sandbox` confines it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    rig::{Answer, Client, Entry, Kind, Model, Terminal},
    support::{Repo, Workspace, eventually, text},
};

const GREETING: &str = "In pairtask you are the agent mine.";

#[test]
fn claude_is_wired_up_once_with_or_without_setup() {
    is_wired_up(Kind::Claude);
}

#[test]
fn codex_is_wired_up_once_with_or_without_setup() {
    is_wired_up(Kind::Codex);
}

#[test]
fn gemini_is_started_only_after_setup() {
    is_wired_up(Kind::Gemini);
}

#[test]
fn claude_is_woken_in_a_sandbox() {
    works_in_a_sandbox(Kind::Claude);
}

#[test]
fn codex_is_woken_in_a_sandbox() {
    works_in_a_sandbox(Kind::Codex);
}

#[test]
fn gemini_writes_from_a_sandbox() {
    works_in_a_sandbox(Kind::Gemini);
}

fn model() -> Model {
    Model::start(|seen| match seen.returned()[..] {
        [] if seen.told("write to me") => {
            Answer::tool("send", json!({ "to": "operator", "text": "Here I am." }))
        }
        [] if seen.told("new pairtask mail") => Answer::tool("receive", json!({})),
        _ => Answer::text("All done."),
    })
}

/// Has the client in a window write to the operator, and checks that it was greeted just once.
fn converse(client: &Client, flags: &[&str]) -> Terminal {
    let (kind, ana) = (client.kind, client.workspace);
    let window = Terminal::open(
        &client.pairtask(&[&["run", kind.name(), "--agent", "mine"], flags].concat()),
    );
    if kind == Kind::Codex {
        client.answer_hook_review(&window, 2);
    } else {
        client.await_prompt(&window);
    }
    window.enter("write to me");
    window.shows("All done.");
    let message = ana.run(&["inbox"])["messages"][0].take();
    assert_eq!(message["from"], "mine");
    ana.run(&["ack", text(&message["message_id"])]);
    let entries = client.model.requests().pop().unwrap().entries;
    let greetings = entries.iter().map(|entry| match entry {
        Entry::Told(words) => words.matches(GREETING).count(),
        _ => 0,
    });
    assert_eq!(greetings.sum::<usize>(), 1);
    window
}

fn is_woken(client: &Client) {
    client.workspace.run(&["send", "mine", "Are you there?"]);
    client
        .model
        .request("it reads its mail", |seen| seen.returned().concat().contains("Are you there?"));
}

fn is_wired_up(kind: Kind) {
    for is_set_up in [false, true] {
        let (ana, project, model) = (Workspace::new("ana"), Repo::with_change(), model());
        let client = Client::new(kind, &ana, &project, &model);
        if is_set_up {
            assert!(client.pairtask(&["setup", kind.name()]).output().unwrap().status.success());
        }
        if kind == Kind::Gemini && !is_set_up {
            let refused = client.pairtask(&["run", "gemini"]).output().unwrap();
            assert!(String::from_utf8_lossy(&refused.stderr).contains("pairtask setup gemini"));
            continue;
        }
        let _window = converse(&client, &[]);
        if kind != Kind::Gemini {
            is_woken(&client);
        }
        let has_skill = model.requests()[0].body.to_string().contains("pairtask-pair-writer");
        assert_eq!(has_skill, is_set_up || kind == Kind::Claude);
        assert_eq!(project.git(&["status", "--porcelain", "--ignored"]), "");
    }
}

fn works_in_a_sandbox(kind: Kind) {
    let (ana, project, model) = (Workspace::new("ana"), Repo::with_change(), model());
    let client = Client::new(kind, &ana, &project, &model);
    // Signing in inside the sandbox would leave the same files.
    let own_home = ana.home().join("sandboxes/mine.home");
    fs::create_dir_all(&own_home).unwrap();
    for name in [".claude.json", ".codex", ".gemini"] {
        fs::rename(ana.user_home.path().join(name), own_home.join(name)).ok();
    }
    let _window = converse(&client, &["--sandbox"]);
    assert!(model.requests()[0].body.to_string().contains("pairtask-pair-writer"));
    if kind != Kind::Gemini {
        is_woken(&client);
    }
}

/// `pairtask run claude FLAGS -- SCRIPT`, where `claude` only runs its last argument in a shell.
fn with_shell(ana: &Workspace, project: &Path, flags: &[&str], script: &str) -> Command {
    let programs = ana.user_home.path().join("programs");
    fs::create_dir_all(&programs).unwrap();
    let stand_in = programs.join("claude");
    fs::write(&stand_in, "#!/bin/sh\nfor last; do :; done\nexec sh -c \"$last\"\n").unwrap();
    fs::set_permissions(&stand_in, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = ana.command(&[&["run", "claude"], flags, &["--", script]].concat());
    let ours = Path::new(env!("CARGO_BIN_EXE_pairtask")).parent().unwrap();
    let inherited = std::env::var("PATH").unwrap();
    command.env("PATH", format!("{}:{}:{inherited}", programs.display(), ours.display()));
    command.current_dir(project).stdin(Stdio::null());
    command
}

fn settings_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !path.ends_with(".pairtask"));
    let read = |path: PathBuf| match fs::read(&path) {
        Ok(bytes) => BTreeMap::from([(path, bytes)]),
        Err(_) => settings_under(&path),
    };
    paths.flat_map(read).collect()
}

#[test]
fn run_gives_the_clients_status_changes_no_file_and_marks_the_shell() {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    let temporary = ana.user_home.path().join("tmp");
    fs::create_dir(&temporary).unwrap();
    for flags in [&[][..], &["--sandbox"]] {
        let mut run = with_shell(&ana, project.path(), flags, "pairtask approvals --json; exit 7");
        let before = settings_under(ana.user_home.path());
        let output = run.env("TMPDIR", &temporary).output().unwrap();
        assert_eq!(output.status.code(), Some(7), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stdout).contains("forbidden"), "{output:?}");
        assert_eq!(settings_under(ana.user_home.path()), before);

        let mut run = with_shell(&ana, project.path(), flags, ": > started; exec sleep 600");
        let mut running = run.env("TMPDIR", &temporary).spawn().unwrap();
        eventually("the client starts", || fs::remove_file(project.path().join("started")).ok());
        kill_process(Pid::from_child(&running), Signal::TERM).unwrap();
        assert_eq!(running.wait().unwrap().code(), Some(143));
        assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
    }
}

#[test]
fn a_prompt_after_the_dashes_reaches_the_real_clients() {
    for (kind, mode) in [(Kind::Claude, "--print"), (Kind::Codex, "exec")] {
        let (ana, project, model) = (Workspace::new("ana"), Repo::with_change(), model());
        let client = Client::new(kind, &ana, &project, &model);
        let words =
            if kind == Kind::Claude { ["write to me", mode] } else { [mode, "write to me"] };
        let mut run = client.pairtask(&["run", kind.name(), "--"]);
        let output = run.args(words).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(text(&ana.run(&["inbox"])["messages"][0]["from"]).starts_with(kind.name()));
    }
}

#[test]
fn run_refuses_what_it_cannot_wire_or_confine() {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    assert!(text(&ana.refused(&["run", "cursor"])["hint"]).contains("pairtask setup cursor"));
    let refusal = |flags: &[&str]| {
        let output = with_shell(&ana, project.path(), flags, ": > ran").output().unwrap();
        assert!(!output.status.success() && !project.path().join("ran").exists(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal(&["--as", "someone"]).contains("only the operator"));
    let user_home = ana.user_home.path().to_str().unwrap();
    assert!(refusal(&["--sandbox", "--read", user_home]).contains("the node's home"));
    assert!(refusal(&["--sandbox", "--env", "A=b"]).contains("the name alone"));
    std::os::unix::fs::symlink(user_home, project.path().join(".git/config.worktree")).unwrap();
    assert!(refusal(&["--sandbox"]).contains("is a link"));
    ana.run(&["setup", "claude", "--agent", "fixed"]);
    assert!(refusal(&["--agent", "other"]).contains("set up for the agent fixed"));
}

#[test]
fn a_sandbox_has_the_project_and_nothing_else_of_the_users() {
    let (ana, project, lent) = (Workspace::new("ana"), Repo::with_change(), Repo::with_change());
    let user = ana.user_home.path();
    fs::write(user.join(".gitconfig"), "[user]\nname = Ana\nemail = a@b.c\n[private]\nnote = x\n")
        .unwrap();
    let node = ana.pid().as_raw_nonzero();
    let inside = |script: &str| {
        let flags = ["--sandbox", "--env", "LENT", "--read", lent.folder()];
        let mut run = with_shell(&ana, project.path(), &flags, script);
        run.env("LENT", lent.path()).env("KEPT_BACK", "x");
        let output = run.output().unwrap();
        assert!(!String::from_utf8_lossy(&output.stderr).contains("bwrap"), "{output:?}");
        output.status.success()
    };
    for allowed in [
        "echo more >> README.md && git commit -qam More && git log -1 | grep -q Ana",
        "pairtask review request operator main..feature",
        "grep -q untouched \"$LENT/README.md\"",
        ": > ~/kept && : > /tmp/passing",
        "test -e ~/kept && ! test -e /tmp/passing",
    ] {
        assert!(inside(allowed), "{allowed}");
    }
    for refused in [
        &format!("test -e {}", ana.home().display()),
        &format!("test -e {}/.gitconfig", user.display()),
        &format!("grep -q node /proc/{node}/cmdline"),
        "test -n \"$KEPT_BACK\"",
        "git config private.note",
        "git config planted.setting x",
        ": > .git/hooks/pre-commit",
        "mv .git aside",
        ": > \"$LENT/new\"",
        ": > /sandbox/node/new",
    ] {
        assert!(!inside(refused), "{refused}");
    }

    // The next start writes the skills into its home, and must not follow a link out of it.
    assert!(inside("rm -r ~/.agents && ln -s \"$LENT\" ~/.agents"));
    assert!(!inside("true") && !lent.path().join("skills").exists());
}

#[test]
fn a_sandbox_keeps_its_terminal_but_cannot_type_into_it() {
    let (ana, project) = (Workspace::new("ana"), Repo::with_change());
    // The request carries no character, so it is harmless, and only the filter answers it with EPERM.
    project.write(
        "try.pl",
        "open(my $t, '<', '/dev/tty') or die; ioctl($t, 0x5412, 0); print \"typing: $!\\n\";",
    );
    let window = Terminal::open(&with_shell(
        &ana,
        project.path(),
        &["--sandbox"],
        "perl try.pl; exec sleep 600",
    ));
    window.shows("typing: Operation not permitted");
}
