//! The user's data: backup, restore, prune, export, older stores and an upgrade.

use std::{io::Write, os::unix::fs::PermissionsExt, path::Path};

use pairtask::store::FORMAT;
use serde_json::{Value, json};

use crate::{
    scene::{Scene, await_state, home_has, noise},
    support::{Terminal, Workspace, eventually, items, text},
};

fn texts(workspace: &Workspace, arguments: &[&str]) -> Vec<String> {
    items(&workspace.run(arguments)["messages"])
        .iter()
        .map(|frame| text(&frame["text"]).to_owned())
        .collect()
}

fn export(workspace: &Workspace) -> Vec<Value> {
    let output = workspace.output(&["export"]);
    assert!(output.status.success(), "{output:?}");
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

#[test]
fn a_restored_workspace_is_paused_and_then_catches_up_with_what_it_forgot() {
    let mut scene = Scene::granted();
    let (answered, still_open) = (scene.offer(json!({})), scene.offer(json!({})));
    scene.ana.run(&["pause"]);
    scene.claude.send("codex@bob", "queued in the backup");
    let file = scene.ana.run(&["backup", "ana.tgz"])["file"].take();
    scene.bob.run(&["backup", "bob.tgz"]);
    assert_eq!(Path::new(text(&file)).metadata().unwrap().permissions().mode() & 0o077, 0);
    assert!(text(&scene.ana.refused(&["backup", "ana.tgz"])["message"]).contains("exists"));
    scene.ana.run(&["resume"]);
    scene.accept(&answered);
    scene.conclude(&answered, "approved");
    let forgotten = scene.offer(json!({}));

    let replaced = scene.ana.run(&["restore", "ana.tgz"])["replaced"].take();
    assert!(Path::new(text(&replaced)).join("store.redb").exists());
    assert_eq!(scene.ana.run(&["status"])["workspaces"][0]["paused"], true);
    assert_eq!(scene.ana.run(&["review", "show", &answered])["state"], "offered");
    scene.claude.send("codex@bob", "after the restore");
    scene.ana.run(&["resume"]);
    assert_eq!(await_state(&scene.ana, &answered, "completed")["verdict"], "approved");
    assert!(text(&await_state(&scene.bob, &forgotten, "failed")["reason"]).contains("restored"));
    let heard = texts(&scene.bob, &["history", "--as", "codex"]);
    for once in ["queued in the backup", "after the restore"] {
        assert_eq!(heard.iter().filter(|text| *text == once).count(), 1, "{heard:?}");
    }

    let elsewhere = Workspace::new("bob");
    elsewhere.run(&["restore", scene.bob.user_home.path().join("bob.tgz").to_str().unwrap()]);
    assert_eq!(elsewhere.key(), scene.bob.key());
    assert!(
        text(&elsewhere.run(&["review", "show", &still_open, "--diff"])["text"])
            .contains("+fn two")
    );
}

#[test]
fn a_backup_that_is_made_while_an_attachment_grows_can_be_restored() {
    let (ana, elsewhere) = (Workspace::new("ana"), Workspace::new("ana"));
    let (key, folder) = (ana.key(), ana.home().join("files/1"));
    std::fs::create_dir_all(&folder).unwrap();
    let mut growing = std::fs::File::create(folder.join("download")).unwrap();
    growing.write_all(noise(1, 1 << 20).as_bytes()).unwrap();
    let file = std::thread::scope(|scope| {
        let backup = scope.spawn(|| ana.run(&["backup", "ana.tgz"])["file"].take());
        while !backup.is_finished() {
            growing.write_all(b"x").unwrap();
        }
        backup.join().unwrap()
    });
    elsewhere.run(&["restore", text(&file)]);
    assert_eq!(elsewhere.key(), key);
}

#[test]
fn a_copy_that_runs_beside_its_original_is_reported_and_a_peer_that_unpaired_still_refuses_it() {
    let ((ana, bob), copy) = (crate::support::paired(), Workspace::new("ana"));
    let file = ana.run(&["backup", "ana.tgz"])["file"].take();
    ana.run(&["send", "operator@bob", "from the original"]);
    bob.run(&["inbox", "--wait", "30"]);
    copy.run(&["restore", text(&file)]);
    copy.run(&["resume"]);
    for side in [&bob, &copy] {
        eventually("it is reported", || {
            texts(side, &["inbox"]).iter().any(|text| text.contains("runs twice")).then_some(())
        });
    }
    bob.run(&["unpair", "ana"]);
    copy.run(&["restore", text(&file)]);
    copy.run(&["send", "operator@bob", "let me back in"]);
    copy.run(&["resume"]);
    eventually("it hears so", || {
        items(&copy.run(&["status"])["workspaces"]).is_empty().then_some(())
    });
    assert!(!home_has(&bob, "let me back in"));
}

#[test]
fn a_damaged_store_is_reported_and_kept_and_a_damaged_backup_changes_nothing() {
    let ana = Workspace::new("ana");
    ana.run(&["send", "operator", "keep this text", "--as", "claude"]);
    let file = text(&ana.run(&["backup", "ana.tgz"])["file"]).to_owned();
    ana.run(&["down"]);
    let (store, backup) = (ana.home().join("store.redb"), std::fs::read(&file).unwrap());
    let whole = std::fs::read(&store).unwrap();
    let mut altered = whole.clone();
    memchr::memmem::find_iter(&whole, "keep this").for_each(|at| altered[at] = b'K');
    for damaged in [&altered[..], &whole[..whole.len() / 2], b""] {
        std::fs::write(&store, damaged).unwrap();
        assert!(text(&ana.refused(&["status"])["hint"]).contains("pairtask restore"));
        assert!(std::fs::read(&store).unwrap() == damaged);
    }
    std::fs::remove_file(&store).unwrap();
    assert!(text(&ana.refused(&["status"])["message"]).contains("is missing"));

    let mut flipped = backup.clone();
    flipped[backup.len() - 6] ^= 1;
    for damaged in [&flipped[..], &backup[..backup.len() - 20], b"hello"] {
        std::fs::write(ana.user_home.path().join("bad.tgz"), damaged).unwrap();
        assert!(text(&ana.refused(&["restore", "bad.tgz"])["message"]).contains("no whole backup"));
        assert!(!store.exists());
    }
    ana.run(&["restore", &file]);
    assert_eq!(texts(&ana, &["inbox"]), ["keep this text"]);
}

#[test]
fn pruning_deletes_what_is_done_with_and_every_listing_goes_on_working() {
    let mut scene = Scene::granted();
    let ana = &scene.ana;
    ana.configure("[limits]\nmessages_per_minute = 100000");
    ana.run(&["down"]);
    let acknowledge = |id: &str| ana.run(&["ack", id]);
    acknowledge(&scene.claude.send("operator", "old, and read"));
    scene.claude.send("operator", "old, and unread");
    acknowledge(&scene.claude.send("*", "old, to all"));
    let ids: Vec<_> = (0..1100).map(|_| scene.claude.send("operator", "filler")).collect();
    ana.run(&[&["ack"][..], &ids.iter().map(String::as_str).collect::<Vec<_>>()].concat());
    let remote = scene.codex.send("claude@ana", "old, from bob");
    scene.claude.next();
    scene.claude.call("acknowledge", json!({ "message_id": remote }));
    let task = ana.run(&["task", "create", "claude", "old, and open"])["task_id"].take();
    ana.run(&["pause"]);
    scene.claude.send("codex@bob", "old, and queued");

    assert_eq!(ana.run(&["prune", "--older-than", "1d"])["messages"], 0);
    assert_eq!(ana.output(&["prune", "--older-than", "90"]).status.code(), Some(2));
    assert_eq!(ana.run(&["prune", "--older-than", "0s"])["messages"], 1103);
    let kept = ["old, and queued", "old, and open", "old, and unread"];
    assert_eq!(texts(ana, &["history", "--as", "claude"]), kept);
    assert_eq!(texts(ana, &["history"]), kept[1..]);
    assert_eq!(export(ana).iter().filter(|line| line["message"].is_object()).count(), 3);
    assert_eq!(ana.run(&["task", "show", text(&task)])["description"], "old, and open");
    let mut chat = Terminal::start(&mut ana.command(&["chat"]));
    chat.sees("No messages yet");
    chat.press("jj");
    assert!(!chat.sees("old, and queued").contains("from bob"));
    ana.run(&["resume"]);
    assert_eq!(scene.codex.next()["text"], "old, and queued");
}

#[test]
fn pruning_keeps_a_message_for_as_long_as_an_inbox_refers_to_it() {
    let ana = Workspace::new("ana");
    let mut claude = ana.agent("claude");
    let id = claude.send("operator", "May I?");
    ana.run(&["ack", &id]);
    ana.run(&["send", "claude", "Yes", "--reply-to", &id]);
    assert_eq!(ana.run(&["prune", "--older-than", "0s"])["messages"], 0);
    let answer = claude.reply_to(&id)["message_id"].take();
    claude.call("acknowledge", json!({ "message_id": answer }));
    assert_eq!(ana.run(&["prune", "--older-than", "0s"])["messages"], 2);
}

#[test]
fn a_home_of_each_format_opens_whole() {
    (1..=FORMAT).for_each(opens_whole);
}

/// Each format's home has what the one before has, and so must give those answers too.
fn opens_whole(format: u64) {
    let ana = Workspace::new("ana");
    let fixture =
        |format, file| format!("{}/tests/format-{format}/{file}", env!("CARGO_MANIFEST_DIR"));
    let archive =
        flate2::read::GzDecoder::new(std::fs::File::open(fixture(format, "home.tgz")).unwrap());
    tar::Archive::new(archive).unpack(ana.home()).unwrap();
    /// Later versions may add fields, but keep each that the first gave.
    fn holds(now: &Value, then: &Value) -> bool {
        match then {
            Value::Object(fields) => fields.iter().all(|(name, then)| holds(&now[name], then)),
            Value::Array(list) => now
                .as_array()
                .is_some_and(|now| list.iter().all(|then| now.iter().any(|now| holds(now, then)))),
            _ => now == then,
        }
    }
    let answers = |format| std::fs::read_to_string(fixture(format, "answers.jsonl")).unwrap();
    let answers: String = (1..=format).map(answers).collect();
    assert!(answers.lines().count() > 10);
    for line in answers.lines() {
        let [command, then]: [Value; 2] = serde_json::from_str(line).unwrap();
        let output = ana.output(
            &[&["--json"][..], &items(&command).iter().map(text).collect::<Vec<_>>()].concat(),
        );
        let now: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
            .into_iter()
            .map(Result::unwrap)
            .collect();
        assert!(holds(&json!(now), &then), "{command}\nthen {then}\nnow {}", json!(now));
    }
    let exported = export(&ana);
    for kind in ["workspace", "message", "review", "task", "pair_program", "audit"] {
        assert!(exported.iter().any(|line| line[kind].is_object()), "{kind}");
    }
    assert!(exported.iter().any(|line| line["review"]["attestation"].is_object()));
    assert!(ana.output(&["audit", "--kind", "pairing"]).stdout.len() > 20);
    let receipts = ana.agent("claude").call("receive", json!({}))["receipts"].take();
    assert!(!items(&receipts).is_empty());
    let mut chat = Terminal::start(&mut ana.command(&["chat"]));
    chat.sees("To all here");
    chat.press("j");
    chat.sees("In the room");
}

#[test]
fn replacing_the_binary_under_a_node_and_an_adapter_ends_in_the_new_one_with_nothing_lost() {
    let mut ana = Workspace::new("ana");
    let installed = ana.user_home.path().join("pairtask");
    // By another process, as a child of this one could inherit a file that is open for writing.
    let install = |ana: &Workspace| {
        let mut copy = crate::support::isolated("sh", ana.user_home.path());
        copy.args(["-c", r#"cp "$0" new && mv new pairtask"#, env!("CARGO_BIN_EXE_pairtask")]);
        assert!(copy.status().unwrap().success());
    };
    install(&ana);
    ana.program = vec![installed.display().to_string()];
    let (mut claude, old) = (ana.agent("claude"), ana.pid());
    claude.send("operator", "before");
    let wait = claude.begin("receive", json!({ "timeout_seconds": 30 }));
    install(&ana);
    ana.run(&["send", "claude", "after"]);
    assert_eq!(claude.finish(wait)["messages"][0]["text"], "after");
    assert_ne!(ana.pid(), old);
    assert_eq!(texts(&ana, &["inbox"]), ["before"]);

    drop(claude);
    install(&ana);
    assert_eq!(ana.run(&["down"])["stopped"], true);
}
