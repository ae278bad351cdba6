//! The relay on loopback: who gets in, pairing through it, and its mailbox. `netsim` has the NATs.

use std::{
    io::{BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::{Child, Stdio},
};

use pairtask::{
    model::{
        Identity,
        relay::{Errand, ParcelName, Refusal, RelayAddress, Survey, Ticket, Visit},
    },
    net::{Network, Role},
};
use serde_json::{Value, json};

use crate::{
    scene::{await_state, files_under, noise},
    support::{Repo, Workspace, eventually, items, text},
};

struct Relay {
    process: Child,
    started: Value,
    host: Workspace,
}

impl Relay {
    fn start(flags: &[&str]) -> Self {
        let host = Workspace::new("relay");
        let (process, started) = Self::spawn(&host, flags);
        Self { process, started, host }
    }

    fn spawn(host: &Workspace, flags: &[&str]) -> (Child, Value) {
        let mut command = host.command(&["relay", "--json", "--listen", "127.0.0.1:0"]);
        let mut process = command.args(flags).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (process, serde_json::from_str(&line).unwrap())
    }

    fn address(&self) -> &str {
        text(&self.started["address"])
    }

    fn kill(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }

    /// `kill -9`, then `meddle` with its disk, then a new process.
    fn restart(&mut self, meddle: impl FnOnce(Vec<PathBuf>)) {
        self.kill();
        meddle(self.parcels());
        let (process, started) = Self::spawn(&self.host, &[]);
        assert_eq!(started["address"], self.started["address"]);
        self.process = process;
    }

    fn parcels(&self) -> Vec<PathBuf> {
        files_under(&self.host.home().join("relay/boxes"))
    }

    /// `ana`, who has the token, and `bob`, with `claude` and `codex` shared.
    fn pair(&self) -> (Workspace, Workspace) {
        let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
        let invitation = ana.invite(&["--relay", self.address(), "--share", "claude"]);
        bob.run(&["pair", &invitation, "--share", "codex", "--requests", "auto"]);
        eventually("ana has it too", || {
            (ana.run(&["status"])["workspaces"][0]["connected"] == true).then_some(())
        });
        (ana, bob)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.kill();
    }
}

#[track_caller]
fn await_refusal(guest: &Workspace) {
    eventually("the relay refuses", || {
        guest.run(&["status"])["relays"][0]["last_failure"]
            .as_str()?
            .contains("does not vouch")
            .then_some(())
    });
}

#[track_caller]
fn await_mailbox(workspace: &Workspace) -> Value {
    eventually("the mailbox has it all", || {
        Some(workspace.run(&["status"])["workspaces"][0].take())
            .filter(|link| link["mailbox"] == "stored")
    })
}

fn texts(workspace: &Workspace, agent: &str) -> Vec<String> {
    let inbox = workspace.run(&["inbox", "--as", agent]);
    items(&inbox["messages"])
        .iter()
        .filter_map(|frame| Some(frame["text"].as_str()?.to_owned()))
        .collect()
}

#[test]
fn an_invitation_carries_the_relay_but_not_its_token_and_each_way_of_failing_has_its_message() {
    let mut relay = Relay::start(&[]);
    let (ana, bob, eve) = (Workspace::new("ana"), Workspace::new("bob"), Workspace::new("eve"));
    let (place, token) = relay.address().rsplit_once('/').unwrap();
    let why =
        |who: &Workspace, arguments: &[&str]| text(&who.refused(arguments)["message"]).to_owned();
    let wrong = format!("{place}/{}", "0".repeat(32));
    assert!(
        why(&ana, &["pair", "--no-wait", "--relay", &wrong]).contains("does not take this token")
    );
    assert!(!ana.invite(&[]).contains('/'), "a relay that refused is not remembered");

    ana.invite(&["--relay", &format!("'{}'.\n", relay.address())]);
    let invitation = ana.invite(&[]);
    assert!(!invitation.contains(token) && !ana.run(&["status"]).to_string().contains(token));
    let (start, _ticket) = invitation.rsplit_once('/').unwrap();
    assert!(
        why(&bob, &["pair", &format!("{start}/{}", "0".repeat(16))]).contains("no such invitation")
    );
    let (first_word, rest) = invitation.split_once('-').unwrap();
    let typo = format!("{}-{rest}", if first_word == "APPLE" { "TIGER" } else { "APPLE" });
    assert!(why(&bob, &["pair", &typo]).contains("the code is wrong"));
    assert!(why(&ana, &["pair", &invitation]).contains("this very workspace"));
    assert_eq!(bob.run(&["pair", &invitation])["paired"]["name"], "ana");
    assert!(why(&eve, &["pair", &invitation]).contains("already been used"));
    eventually("it goes direct", || {
        // On a busy machine, TCP can win in spite of QUIC's head start.
        let path = bob.run(&["status"])["workspaces"][0]["path"].take();
        (!path.as_str()?.starts_with("relay")).then_some(())
    });

    let invitation = ana.invite(&[]);
    relay.kill();
    assert!(why(&eve, &["pair", &invitation]).contains("relay cannot be reached"));
    assert!(!ana.invite(&["--relay", "off"]).contains('/'));
}

#[tokio::test]
async fn a_stranger_can_neither_attend_nor_reserve_nor_relay_nor_store() {
    let relay = Relay::start(&["--metrics", "127.0.0.1:0"]);
    let (ana, _bob) = relay.pair();
    let (address, ana_key) =
        (relay.address().parse::<RelayAddress>().unwrap(), ana.key().parse().unwrap());
    let network = Network::start(&Identity::from_seed([7; 32]), Role::Node, |_, _| {}).unwrap();
    let connection =
        network.dial_host(Some(address.point.key), &address.point.address).await.unwrap();
    for (visit, refusal) in [
        (Visit::Attend { token: None }, Refusal::NotVouched),
        (Visit::Pass { ticket: Ticket(1) }, Refusal::UnknownTicket),
        (Visit::Mailbox { with: ana_key }, Refusal::NotVouched),
    ] {
        let mut channel = connection.open().await.unwrap();
        channel.sink.send(&visit).await.unwrap();
        channel.sink.send(&Errand::Put(ParcelName::Ack { number: 1 })).await.ok();
        assert_eq!(
            channel.frames.next::<Result<Survey, Refusal>>().await.unwrap().err(),
            Some(refusal)
        );
    }
    assert!(network.reserve(&connection).await.is_err());
    let refused = network.dial_through(&connection, ana_key).await.unwrap_err();
    assert!(refused.to_string().contains("limit"), "{refused}");

    let (mut http, mut metrics) =
        (std::net::TcpStream::connect(text(&relay.started["metrics"])).unwrap(), String::new());
    http.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    http.read_to_string(&mut metrics).unwrap();
    for line in [
        "pairtask_relay_members 2\n",
        "pairtask_relay_passes_total 1\n",
        "pairtask_relay_holders 1\n",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
}

#[test]
fn messages_tasks_files_and_two_rounds_of_review_pass_between_nodes_that_are_never_up_together() {
    let (mut relay, repo) = (Relay::start(&[]), Repo::with_change());
    let (ana, bob) = relay.pair();
    ana.run(&["share", "bob", "--repo", repo.folder(), "--context", "full"]);
    bob.run(&["down"]);
    let large = noise(1, 1_500_000);
    repo.commit(&[("large.txt", &large), ("empty", "")]);
    let as_claude = |arguments: &[&str]| ana.run(&[&["--as", "claude"], arguments].concat());
    let as_codex = |arguments: &[&str]| bob.run(&[&["--as", "codex"], arguments].concat());
    let ask = |more: &[&str]| {
        text(
            &as_claude(
                &[&["review", "request", "codex@bob", "--repo", repo.folder()], more].concat(),
            )["ask_id"],
        )
        .to_owned()
    };
    let first = ask(&[]);
    as_claude(&[
        "send",
        "codex@bob",
        "planted words",
        "--attach",
        &format!("{}/large.txt", repo.folder()),
        "--attach",
        &format!("{}/empty", repo.folder()),
    ]);
    let task = as_claude(&["task", "create", "codex@bob", "planted title"])["task_id"].take();
    // Stopping is enough: it first leaves what is pending.
    ana.run(&["down"]);
    relay.restart(|parcels| {
        let disk: Vec<u8> = parcels.iter().flat_map(|file| std::fs::read(file).unwrap()).collect();
        assert!(disk.len() > 2_000_000);
        for plain in ["planted", "codex", "PACK\0", &large[..20]] {
            assert!(memchr::memmem::find(&disk, plain.as_bytes()).is_none(), "{plain}");
        }
    });

    let judge = |id: &str, verdict| {
        await_state(&bob, id, "offered");
        as_codex(&["review", "accept", id]);
        as_codex(&["review", "submit", id, "--verdict", verdict, "--summary", "Read it"]);
    };
    judge(&first, "changes_requested");
    let file = eventually("the file comes", || {
        items(&as_codex(&["inbox"])["messages"])
            .iter()
            .find_map(|frame| frame["attachments"][0]["path"].as_str().map(str::to_owned))
    });
    assert_eq!(std::fs::read_to_string(file).unwrap(), large);
    as_codex(&["task", "update", text(&task), "completed"]);
    bob.run(&["down"]);

    assert_eq!(await_state(&ana, &first, "completed")["verdict"], "changes_requested");
    assert_eq!(as_claude(&["task", "show", text(&task)])["status"], "completed");
    repo.commit(&[("src/lib.rs", "fn three() {}\n")]);
    let second = ask(&["--supersedes", &first]);
    ana.run(&["down"]);
    judge(&second, "approved");
    bob.run(&["down"]);
    assert_eq!(await_state(&ana, &second, "completed")["verdict"], "approved");

    bob.run(&["up"]);
    eventually("the link empties the mailbox", || relay.parcels().is_empty().then_some(()));
}

#[test]
fn a_relay_that_drops_spoils_swaps_or_replays_parcels_loses_and_doubles_nothing() {
    let mut relay = Relay::start(&[]);
    let (ana, bob) = relay.pair();
    bob.run(&["down"]);
    let mut sent = Vec::new();
    let mut copies: Vec<(PathBuf, Vec<u8>)> = Vec::new();
    for round in 0..4 {
        sent.push(format!("message {round}"));
        ana.run(&["send", "codex@bob", &sent[round]]);
        ana.run(&["down"]);
        relay.restart(|parcels| {
            let now: Vec<_> =
                parcels.iter().map(|file| (file.clone(), std::fs::read(file).unwrap())).collect();
            for (file, bytes) in &now {
                match round {
                    0 => std::fs::remove_file(file).unwrap(),
                    1 => std::fs::write(file, &bytes[1..]).unwrap(),
                    2 => std::fs::write(file, &copies[0].1).unwrap(),
                    _ => {}
                }
            }
            copies.extend(now);
        });
        await_mailbox(&bob);
        assert_eq!(texts(&bob, "codex"), if round < 3 { &[][..] } else { &sent });
        bob.run(&["down"]);
    }
    assert!(await_mailbox(&ana)["queued"].is_null());
    ana.run(&["down"]);
    relay.restart(|_| copies.iter().for_each(|(file, bytes)| std::fs::write(file, bytes).unwrap()));
    await_mailbox(&bob);
    assert_eq!(texts(&bob, "codex"), sent);
}

#[test]
fn revoking_takes_parcels_back_and_unpairing_takes_the_relay_away() {
    let relay = Relay::start(&[]);
    let (ana, bob) = relay.pair();
    bob.run(&["down"]);
    ana.run(&["send", "codex@bob", "taken back", "--as", "claude"]);
    ana.run(&["send", "codex@bob", "kept"]);
    await_mailbox(&ana);
    ana.run(&["unshare", "bob", "claude"]);
    ana.run(&["down"]);
    await_mailbox(&bob);
    assert_eq!(texts(&bob, "codex"), ["kept"]);

    bob.run(&["down"]);
    ana.run(&["unpair", "bob"]);
    eventually("its parcels go", || relay.parcels().is_empty().then_some(()));
    ana.run(&["down"]);
    await_refusal(&bob);
}

#[test]
fn taking_a_repository_back_takes_its_files_out_of_the_mailbox_at_once() {
    let (relay, repo) = (Relay::start(&[]), Repo::with_change());
    let (ana, bob) = relay.pair();
    ana.run(&["share", "bob", "--repo", repo.folder()]);
    bob.run(&["down"]);
    repo.commit(&[("large.txt", &noise(1, 100_000))]);
    ana.run(&["send", "codex@bob", "See", "--attach", &format!("{}/large.txt", repo.folder())]);
    await_mailbox(&ana);
    let is_large = |file: &PathBuf| file.metadata().is_ok_and(|file| file.len() > 100_000);
    let has_file = || relay.parcels().iter().any(is_large);
    eventually("it is there", || has_file().then_some(()));
    ana.run(&["unshare", "bob", "--repo", repo.folder()]);
    eventually("it goes", || (!has_file()).then_some(()));
}

#[test]
fn a_guest_that_pauses_or_unpairs_takes_its_parcels_back() {
    let relay = Relay::start(&[]);
    let (ana, bob) = relay.pair();
    for verb in ["pause", "unpair"] {
        ana.run(&["down"]);
        bob.run(&["send", "claude@ana", verb]);
        await_mailbox(&bob);
        bob.run(&[verb, "ana"]);
        bob.run(&["down"]);
        await_mailbox(&ana);
        assert!(!texts(&ana, "claude").contains(&verb.to_owned()));
        if verb == "pause" {
            bob.run(&["resume", "ana"]);
            eventually("it comes after all", || {
                (texts(&ana, "claude").contains(&verb.to_owned())).then_some(())
            });
        }
    }
    eventually("bob leaves the relay", || {
        bob.run(&["status"])["relays"][0].is_null().then_some(())
    });
}

#[test]
fn giving_a_relay_up_takes_the_guests_place_there_away() {
    let relay = Relay::start(&[]);
    let (ana, bob) = relay.pair();
    bob.run(&["down"]);
    ana.invite(&["--relay", "off"]);
    ana.run(&["down"]);
    await_refusal(&bob);
}

#[test]
fn a_relay_that_the_peer_has_not_heard_of_is_no_mailbox_yet() {
    let (relay, (ana, bob)) = (Relay::start(&[]), crate::support::paired());
    bob.run(&["down"]);
    ana.invite(&["--relay", relay.address()]);
    ana.run(&["send", "operator@bob", "hello"]);
    eventually("it says so", || {
        (ana.run(&["status"])["workspaces"][0]["mailbox"] == "untold").then_some(())
    });
}

#[test]
fn a_full_mailbox_says_so_and_still_takes_messages() {
    let (relay, repo) = (Relay::start(&["--disk", "8 MiB"]), Repo::with_change());
    let (ana, bob) = relay.pair();
    ana.run(&["share", "bob", "--repo", repo.folder()]);
    bob.run(&["down"]);
    repo.commit(&[("large.txt", &noise(2, 3_000_000))]);
    ana.run(&["send", "codex@bob", "heavy", "--attach", &format!("{}/large.txt", repo.folder())]);
    eventually("it is refused", || {
        let link = ana.run(&["status"])["workspaces"][0].take();
        (link["mailbox"] == "pending" && link["last_failure"].as_str()?.contains("is full"))
            .then_some(())
    });
    ana.run(&["send", "codex@bob", "light"]);
    ana.run(&["down"]);
    eventually("the message passes", || (texts(&bob, "codex") == ["light"]).then_some(()));
    ana.run(&["up"]);
    eventually("the link brings the rest", || {
        (texts(&bob, "codex") == ["light", "heavy"]).then_some(())
    });
}

#[test]
fn parcels_past_a_workspaces_allowance_wait_at_the_relay_and_are_not_lost() {
    let relay = Relay::start(&[]);
    let (ana, bob) = relay.pair();
    bob.configure("[limits]\nlink_entries_per_hour = 256");
    bob.run(&["down"]);
    let (mut claude, sent) = (ana.agent("claude"), (0..300).map(|number| number.to_string()));
    let sent: Vec<_> = sent.collect();
    sent.iter().for_each(|text| drop(claude.send("codex@bob", text)));
    drop(claude);
    await_mailbox(&ana);
    ana.run(&["down"]);
    eventually("it is slowed", || {
        let link = bob.run(&["status"])["workspaces"][0].take();
        link["last_failure"].as_str()?.contains("`link_entries_per_hour`").then_some(())
    });
    assert!(texts(&bob, "codex").len() <= 256);
    bob.configure("");
    bob.run(&["down"]);
    eventually("all have come", || (texts(&bob, "codex") == sent).then_some(()));
}

#[test]
fn a_relay_in_the_settings_serves_those_who_are_paired_already() {
    let (relay, (ana, bob)) = (Relay::start(&[]), crate::support::paired());
    ana.configure(format!("relay = {}", json!(relay.address())));
    ana.run(&["down"]);
    ana.run(&["up"]);
    eventually("bob attends", || {
        (bob.run(&["status"])["relays"][0]["connected"] == true).then_some(())
    });
    ana.run(&["down"]);
    bob.run(&["send", "operator@ana", "later"]);
    bob.run(&["down"]);
    assert_eq!(ana.run(&["inbox", "--wait", "30"])["messages"][0]["text"], "later");
}
