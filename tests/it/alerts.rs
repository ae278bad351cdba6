//! Telling an operator who is away, with programs and a web server of the test's own.

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use serde_json::{Value, json};

use crate::{
    scene::fake_token,
    support::{PATIENCE, Workspace, eventually, paired, text},
};

const HOSTILE: &str = "<!channel> <a href='x'>&\\074 $(touch owned) `id` \x1b[2J";

fn configure(workspace: &Workspace, routes: &str) {
    workspace.configure(format!("[notify]\n{routes}"));
    workspace.run(&["down"]);
}

fn program(workspace: &Workspace, name: &str, script: &str) -> PathBuf {
    let path = workspace.user_home.path().join(name);
    std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn take(server: &tiny_http::Server, status: u16) -> Value {
    let mut request = server.recv_timeout(PATIENCE).unwrap().unwrap();
    let body = serde_json::from_reader(request.as_reader()).unwrap();
    request.respond(tiny_http::Response::empty(status)).unwrap();
    body
}

#[test]
fn a_decision_says_whether_it_really_went_out_and_goes_out_once() {
    let (ana, server) = (Workspace::new("ana"), tiny_http::Server::http("127.0.0.1:0").unwrap());
    let (mut claude, ask) =
        (ana.agent("claude"), json!({ "summary": "Merge it?", "key": "merge" }));
    assert_eq!(claude.call("request_decision", ask.clone())["delivery"], "not_configured");
    assert_eq!(ana.refused(&["notify"])["message"], "no route is turned on");

    configure(&ana, &format!("webhook = 'http://{}/secret-path'", server.server_addr()));
    for (status, delivery) in [(500, "failed"), (302, "failed"), (204, "notified")] {
        let call = claude.begin("request_decision", ask.clone());
        let alert = take(&server, status);
        assert_eq!(
            json!([alert["event"], alert["text"], alert["origin"]]),
            json!(["decision", "Merge it?", "agent"])
        );
        assert_eq!(claude.finish(call)["delivery"], delivery);
    }
    ana.kill();
    assert_eq!(claude.call("request_decision", ask)["delivery"], "notified");
    assert!(server.try_recv().unwrap().is_none());
    drop(server);
    assert!(
        !crate::scene::files_under(&ana.home())
            .iter()
            .filter(|file| file.extension() == Some("log".as_ref()))
            .any(|log| std::fs::read_to_string(log).unwrap().contains("secret-path"))
    );
}

#[test]
fn remote_text_stays_text_on_every_route() {
    let ((ana, bob), server) = (paired(), tiny_http::Server::http("127.0.0.1:0").unwrap());
    let home = ana.user_home.path();
    let desktop = if cfg!(target_os = "macos") { "osascript" } else { "notify-send" };
    program(&ana, desktop, r#"printf '%s\n' "$@" > "$HOME/part" && mv "$HOME/part" "$HOME/shown""#);
    let command = program(&ana, "hook", r#"cat > "$HOME/half" && mv "$HOME/half" "$HOME/heard""#);
    configure(
        &ana,
        &format!(
            "desktop = true\ncommand = [{}]\nslack = 'http://{}/'",
            json!(command),
            server.server_addr()
        ),
    );
    let path = format!("{}:{}", home.display(), std::env::var("PATH").unwrap());
    assert!(ana.command(&["up"]).env("PATH", path).output().unwrap().status.success());
    bob.run(&["send", "operator@ana", HOSTILE]);

    let escaped = "&lt;!channel&gt; &lt;a href='x'&gt;&amp;\\074 $(touch owned) `id` \\u{1b}[2J";
    let slack = take(&server, 200);
    assert_eq!(slack["text"], format!("pairtask ana: operator@bob [remote] writes\n{escaped}"));
    assert_eq!(slack["mrkdwn"], false);
    let read = |name: &str| eventually(name, || std::fs::read_to_string(home.join(name)).ok());
    let (heard, words) = (
        serde_json::from_str::<Value>(&read("heard")).unwrap(),
        HOSTILE.replace('\x1b', "\\u{1b}"),
    );
    assert_eq!(json!([heard["origin"], heard["text"]]), json!(["remote", words]));
    let body = if cfg!(target_os = "macos") { words } else { escaped.replace('\\', "\\\\") };
    assert_eq!(read("shown").lines().last(), Some(&*body));
}

#[test]
fn a_burst_is_one_alert_and_no_credential_is_in_any() {
    let ((ana, _bob), server) = (paired(), tiny_http::Server::http("127.0.0.1:0").unwrap());
    configure(&ana, &format!("webhook = 'http://{}/'", server.server_addr()));
    let (mut claude, secret) = (ana.agent("claude"), fake_token(1));
    claude.send("operator", &secret);
    // Nothing more goes out while the first is unanswered.
    let mut first = server.recv_timeout(PATIENCE).unwrap().unwrap();
    (0..20).for_each(|_| drop(claude.send("operator", "more")));
    ana.run(&["send", "operator@bob", &secret]);
    let alert: Value = serde_json::from_reader(first.as_reader()).unwrap();
    first.respond(tiny_http::Response::empty(200)).unwrap();
    assert!(text(&alert["text"]).starts_with("(left out"));
    let burst = take(&server, 200);
    assert_eq!(json!([burst["event"], burst["more"]]), json!(["approval", 20]));
    assert!(!burst.to_string().contains(&secret));
}
