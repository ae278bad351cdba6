//! Starting, stopping and configuring a node.

use std::{collections::BTreeSet, os::unix::fs::PermissionsExt, process::Stdio};

use serde_json::{Value, json};

use crate::support::{Workspace, eventually, items, text};

#[test]
fn ten_callers_racing_to_start_it_get_one_node() {
    let ana = Workspace::new("ana");
    let start = |_| ana.command(&["status", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let callers: Vec<_> = (0..10).map(start).collect();
    let pid = |caller: std::process::Child| {
        let status: Value =
            serde_json::from_slice(&caller.wait_with_output().unwrap().stdout).unwrap();
        status["pid"].as_u64().unwrap()
    };
    assert_eq!(callers.into_iter().map(pid).collect::<BTreeSet<_>>().len(), 1);
    assert_eq!(ana.refused(&["node"])["code"], "duplicate_id");
}

#[test]
fn a_killed_node_blocks_nothing_and_loses_nothing() {
    let ana = Workspace::new("ana");
    let (key, pid) = (ana.key(), ana.pid());
    ana.run(&["--as", "claude", "send", "operator", "before the crash"]);
    ana.kill();
    assert!(ana.home().join("operator.sock").exists());
    assert_eq!(ana.run(&["inbox"])["messages"][0]["text"], "before the crash");
    assert_eq!(ana.key(), key);
    assert_ne!(ana.pid(), pid);
}

#[test]
fn down_starts_nothing_and_returns_once_the_node_is_gone() {
    let ana = Workspace::new("ana");
    assert_eq!(ana.run(&["down"])["stopped"], false);
    assert!(!ana.home().exists());
    ana.run(&["up"]);
    assert_eq!(ana.refused(&["--as", "claude", "down"])["code"], "forbidden");
    assert_eq!(ana.run(&["down"])["stopped"], true);
    std::fs::File::open(ana.home().join("node.lock")).unwrap().try_lock().unwrap();
}

#[test]
fn a_node_in_the_foreground_serves_until_it_is_terminated() {
    let ana = Workspace::new("ana");
    let mut node = ana.command(&["node"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("it listens", || ana.home().join("operator.sock").exists().then_some(()));
    assert_eq!(ana.run(&["status"])["pid"], node.id());
    rustix::process::kill_process(ana.pid(), rustix::process::Signal::TERM).unwrap();
    assert!(node.wait().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_node_takes_only_its_own_settings_from_whoever_starts_it() {
    let ana = Workspace::new("ana");
    // The shell hands on its own output as descriptor 7; a node that kept it would hang this.
    let mut shell = crate::support::isolated("sh", ana.user_home.path());
    shell.args(["-c", "exec \"$0\" up 7>&1", env!("CARGO_BIN_EXE_pairtask")]);
    shell.envs([
        ("API_TOKEN", "hush"),
        ("PAIRTASK_AGENT", "claude"),
        ("PAIRTASK_NAME", "Ana's Lab"),
    ]);
    assert!(shell.env("PAIRTASK_LISTEN", "127.0.0.1:0").output().unwrap().status.success());

    let process = std::path::PathBuf::from(format!("/proc/{}", ana.pid().as_raw_nonzero()));
    let environment = std::fs::read_to_string(process.join("environ")).unwrap();
    assert!(!environment.contains("hush") && !environment.contains("PAIRTASK_AGENT"));
    assert_eq!(std::fs::read_link(process.join("cwd")).unwrap(), std::path::Path::new("/"));
    assert_eq!(ana.run(&["status"])["name"], "anas-lab");
}

#[test]
fn the_home_is_private_and_has_no_port_until_pairing() {
    let ana = Workspace::new("ana");
    assert_eq!(ana.run(&["status"])["listening"], json!([]));
    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(ana.home()), mode(ana.home().join("identity.key"))), (0o700, 0o600));

    ana.invite(&[]);
    let listening = ana.run(&["status"])["listening"].take();
    assert_eq!(items(&listening).len(), 1);
    ana.run(&["down"]);
    // A client that passes no environment on must not widen where the node listens.
    let restarted =
        ana.command(&["status", "--json"]).env_remove("PAIRTASK_LISTEN").output().unwrap();
    let restarted: Value = serde_json::from_slice(&restarted.stdout).unwrap();
    assert!(text(&restarted["listening"][0]).starts_with("127.0.0.1:"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_home_too_deep_for_a_socket_path_works() {
    let ana = Workspace::new("ana");
    let deep = ana.user_home.path().join("deep folder/".repeat(20));
    let at = |command| ana.run(&["--home", deep.to_str().unwrap(), command]);
    assert_eq!(at("status")["name"], "ana");
    assert_eq!(at("down")["stopped"], true);
}

#[test]
fn a_config_is_read_as_windows_saves_it_and_a_typo_is_named_with_its_line() {
    let ana = Workspace::new("ana");
    ana.configure("[limits]\r\n\r\ntext_byts = 5\r\n");
    let error = ana.refused(&["status"]);
    assert!(
        text(&error["message"]).contains("line 3") && text(&error["message"]).contains("text_byts")
    );

    let utf16 = "\u{feff}[limits]\r\ntext_bytes = 5\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    ana.configure(utf16.collect::<Vec<_>>());
    assert_eq!(ana.refused(&["send", "operator", "123456"])["code"], "too_large");
}

#[test]
fn a_wrong_key_or_value_in_any_section_of_the_config_is_named_with_its_line() {
    let ana = Workspace::new("ana");
    for (lines, key) in [
        ("\nnmae = 'acme'", "nmae"),
        ("\nname = ''", "name"),
        ("\nlisten = ['4567']", "listen"),
        ("\nrelay = 'nonsense'", "relay"),
        ("[notify]\ndestkop = true", "destkop"),
        ("[limits]\nopen_reviews = '5'", "open_reviews"),
    ] {
        ana.configure(format!("\u{feff}# Zoë's\r\n{lines}\n"));
        let error = ana.refused(&["status"]);
        let message = text(&error["message"]);
        assert!(message.contains("line 3") && message.contains(key), "{message}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_node_that_works_alone_has_no_network_socket() {
    let (ana, repo) = (Workspace::new("ana"), crate::support::Repo::with_change());
    ana.run(&["--as", "claude", "review", "request", "operator", "--repo", repo.folder()]);
    ana.run(&["send", "claude", "hello"]);
    let process = std::path::PathBuf::from(format!("/proc/{}", ana.pid().as_raw_nonzero()));
    let network_sockets = || {
        let tables = ["tcp", "tcp6", "udp", "udp6"]
            .map(|table| {
                std::fs::read_to_string(process.join("net").join(table)).unwrap_or_default()
            })
            .concat();
        let open: Vec<_> = std::fs::read_dir(process.join("fd"))
            .unwrap()
            .filter_map(|fd| std::fs::read_link(fd.ok()?.path()).ok())
            .collect();
        let inodes = tables.lines().filter_map(|row| row.split_whitespace().nth(9));
        inodes.filter(|inode| open.contains(&format!("socket:[{inode}]").into())).count()
    };
    assert_eq!(network_sockets(), 0);
    ana.invite(&[]);
    assert_ne!(network_sockets(), 0);
}

#[test]
fn a_lost_key_is_reported_and_never_replaced() {
    let ana = Workspace::new("ana");
    ana.run(&["up"]);
    ana.run(&["down"]);
    std::fs::remove_file(ana.home().join("identity.key")).unwrap();
    assert!(text(&ana.refused(&["status"])["message"]).contains("identity.key"));
    assert!(!ana.home().join("identity.key").exists());
}

#[test]
fn a_usage_error_exits_with_2() {
    let output = Workspace::new("ana").output(&["send", "--json"]);
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"]["code"],
        "invalid_argument"
    );
}
