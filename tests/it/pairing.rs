//! Pairing by code, and every way in which it can fail.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
};

use pairtask::{
    model::{
        invitation::Invitation,
        wire::{Closed, Opening, PairAnswer},
    },
    net::{
        Gate, Network, Role,
        spake::{Exchange, Part},
    },
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::support::{Background, Repo, Terminal, Workspace, eventually, items, text};

/// The invitation with another first word.
fn mistyped(invitation: &str) -> String {
    let (first, rest) = invitation.split_once('-').unwrap();
    format!("{}-{rest}", if first == "ZEBRA" { "APPLE" } else { "ZEBRA" })
}

#[track_caller]
fn why_not(joiner: &Workspace, invitation: &str) -> String {
    let error = joiner.refused(&["pair", invitation]);
    assert_eq!(error["code"], "pairing_failed");
    text(&error["message"]).to_owned()
}

/// A waiting `pair`, and its lines of JSON as they come.
fn waiting(inviter: &Workspace, flags: &[&str]) -> (Child, impl FnMut() -> Value + use<>) {
    let mut command = inviter.command(&[&["pair", "--json"], flags].concat());
    let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    (process, move || serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap())
}

#[test]
fn a_dictated_code_pairs_both_sides_once_and_shares_nothing() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let (mut inviter, mut next_line) = waiting(&ana, &["--name", "Acme Corp"]);
    let invitation = text(&next_line()["invitation"]).to_owned();
    let dictated = format!("\u{201c}{}.\u{201d}", invitation.to_lowercase().replace('-', " "));
    let joined = bob.run(&["pair"].into_iter().chain(dictated.split(' ')).collect::<Vec<_>>());

    assert_eq!(
        (&joined["paired"]["name"], &joined["paired"]["key"]),
        (&json!("acme-corp"), &json!(ana.key()))
    );
    let paired = next_line()["paired"].take();
    assert_eq!((&paired["local_name"], &paired["shared"]["agents"]), (&json!("bob"), &json!({})));
    assert!(inviter.wait().unwrap().success());
    assert!(why_not(&Workspace::new("eve"), &invitation).contains("already been used"));
    ana.run(&["down"]);
    assert_eq!(ana.run(&["status"])["name"], "acme-corp");
}

#[test]
fn three_wrong_guesses_void_a_code_and_a_misspelling_is_not_one() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let survivor = ana.invite(&[]);
    for _ in 0..2 {
        assert!(why_not(&bob, &mistyped(&survivor)).contains("wrong"));
        assert!(why_not(&bob, &format!("QQ{survivor}")).starts_with("QQ"));
    }
    assert_eq!(ana.run(&["workspaces"])["workspaces"], json!([]));

    let (mut inviter, mut next_line) = waiting(&ana, &[]);
    let doomed = text(&next_line()["invitation"]).to_owned();
    for _ in 0..3 {
        assert!(why_not(&bob, &mistyped(&doomed)).contains("wrong"));
    }
    assert!(why_not(&bob, &doomed).contains("void"));
    assert!(text(&next_line()["error"]["message"]).contains("void"));
    assert_eq!(inviter.wait().unwrap().code(), Some(1));
    bob.run(&["pair", &survivor]);
}

#[test]
fn expired_withdrawn_own_and_unreachable_each_have_their_own_message() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let (mut inviter, mut next_line) = waiting(&ana, &["--expires", "50ms"]);
    let invitation = text(&next_line()["invitation"]).to_owned();
    assert!(text(&next_line()["error"]["message"]).contains("expired"));
    inviter.wait().unwrap();
    assert_eq!(why_not(&bob, &invitation), "the code has expired");

    let (mut inviter, mut next_line) = waiting(&ana, &[]);
    let invitation = text(&next_line()["invitation"]).to_owned();
    assert!(why_not(&ana, &invitation).contains("this very workspace"));
    kill_process(Pid::from_child(&inviter), Signal::INT).unwrap();
    inviter.wait().unwrap();
    assert!(why_not(&bob, &invitation).contains("withdrew"));
    assert!(why_not(&bob, invitation.split('@').next().unwrap()).contains("loopback"));

    ana.run(&["down"]);
    assert!(why_not(&bob, &invitation).contains("cannot be reached"));
}

#[test]
fn an_invitation_and_its_grants_outlive_a_crash() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    let invitation = ana.invite(&["--share", "claude"]);
    ana.kill();
    let address = text(&ana.run(&["up"])["listening"][0]).to_owned();
    bob.run(&["pair", &format!("{}@{address}", invitation.split('@').next().unwrap())]);
    bob.run(&["send", "claude@ana", "before you ever connected"]);
    assert_eq!(ana.agent("claude").next()["text"], "before you ever connected");
}

#[test]
fn namesakes_get_local_names_of_their_own() {
    let (ana, first, second) =
        (Workspace::new("ana"), Workspace::new("acme"), Workspace::new("acme"));
    let (twin, spoof) = (Workspace::new("ana"), Workspace::new(&first.key()));
    [&first, &second, &twin, &spoof].into_iter().for_each(|joiner| ana.pair_with(joiner));
    let listed = ana.run(&["workspaces"]);
    let names: Vec<_> =
        items(&listed["workspaces"]).iter().map(|w| text(&w["local_name"])).collect();
    assert_eq!(names, ["acme", "acme-2", "ana-2", "unnamed"]);
    ana.run(&["send", &format!("operator@{}", second.key()), "by key"]);
    assert_eq!(second.run(&["inbox", "--wait", "30"])["messages"][0]["text"], "by key");
}

#[test]
fn on_a_terminal_pairing_ends_by_asking_what_to_share() {
    let (ana, bob, repo) = (Workspace::new("ana"), Workspace::new("bob"), Repo::with_change());
    let mut joiner =
        Terminal::start(bob.command(&["pair", &ana.invite(&[])]).current_dir(repo.path()));
    for (question, answer) in
        [("Which agents", "codex, gemini\r"), ("reviews and tasks", "y\r"), ("May code from", "\r")]
    {
        joiner.sees(question);
        joiner.press(answer);
    }
    assert!(joiner.ends());
    let shared = bob.run(&["workspaces"])["workspaces"][0]["shared"].take();
    assert_eq!(
        (&shared["agents"], &shared["repos"]),
        (&json!({ "codex": "auto", "gemini": "auto" }), &json!({}))
    );
    eventually("ana hears of them", || {
        ana.run(&["workspaces"])["workspaces"][0]["agents"].get(1).cloned()
    });
}

#[test]
fn pairing_again_keeps_the_pairing_and_adds_its_grants() {
    let (ana, bob) = crate::support::paired();
    bob.run(&["pair", &ana.invite(&["--share", "claude"])]);
    bob.run(&["send", "claude@ana", "still paired"]);
    assert_eq!(ana.agent("claude").next()["text"], "still paired");

    // Bob does not hear of this until he is already pairing again.
    bob.run(&["down"]);
    ana.run(&["unpair", "bob"]);
    ana.pair_with(&bob);
    bob.run(&["send", "operator@ana", "paired afresh"]);
    assert_eq!(ana.run(&["inbox", "--wait", "30"])["messages"][0]["text"], "paired afresh");
}

/// Does the exchange in the name of `joiner`, whose node is down, and leaves before or after its proof.
#[tokio::main(flavor = "current_thread")]
async fn join_and_leave(joiner: &Workspace, invitation: &str, proves: bool) {
    let identity = joiner.identity();
    let Invitation { code, address, .. } = invitation.parse().unwrap();
    let network = Network::start(&identity, Role::Node, |_, _| {}).unwrap();
    network.listen("127.0.0.1:0".parse().unwrap(), None).await.unwrap();
    let inviter = network.dial_host(None, &address.unwrap()).await.unwrap();
    let (exchange, spake) = Exchange::start(Part::Joiner, &code, &identity.key(), &inviter.key);
    let mut channel = inviter.open().await.unwrap();
    channel.sink.send(&Opening::Pair { slot: code.slot, spake }).await.unwrap();
    let answer: Result<PairAnswer, Closed> = channel.frames.next().await.unwrap();
    let secret = exchange.finish(&answer.unwrap().spake).unwrap();
    if proves {
        channel.sink.send(&secret.proof(Part::Joiner)).await.unwrap();
        channel.frames.next::<Result<(), Closed>>().await.unwrap().unwrap();
    }
}

#[test]
fn a_joiner_that_leaves_half_way_is_not_paired_and_blocks_nobody() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    bob.run(&["up"]);
    bob.run(&["down"]);
    let confirmed = ana.invite(&[]);
    let abandoned = ana.invite(&[]);
    join_and_leave(&bob, &abandoned, false);
    join_and_leave(&bob, &confirmed, true);
    assert_eq!(ana.run(&["workspaces"])["workspaces"], json!([]));

    assert!(why_not(&Workspace::new("eve"), &confirmed).contains("already been used"));
    assert_eq!(bob.run(&["pair", &abandoned])["paired"]["name"], "ana");
}

/// Does the exchange with `joiner` in the name of `inviter`, whose node is down, and opens no log.
#[tokio::main(flavor = "current_thread")]
async fn invite_and_kill(inviter: &Workspace, joiner: &Workspace, invitation: &str) {
    let Invitation { code, address, .. } = invitation.parse().unwrap();
    let (identity, (opened, mut streams)) = (inviter.identity(), mpsc::unbounded_channel());
    let network =
        Network::start(&identity, Role::Node, move |_, new| drop(opened.send(new))).unwrap();
    network.set_gate(Gate { open_to_strangers: true, ..Gate::default() });
    network.listen(address.unwrap().as_str().parse().unwrap(), None).await.unwrap();
    let mut joining = Background::start(&mut joiner.command(&["pair", invitation]));
    let mut channel = streams.recv().await.unwrap();
    let Opening::Pair { spake, .. } = channel.frames.next().await.unwrap() else { panic!() };
    let (exchange, ours) =
        Exchange::start(Part::Inviter, &code, &joiner.identity().key(), &identity.key());
    let proof = exchange.finish(&spake).unwrap().proof(Part::Inviter);
    channel.sink.send(&Ok::<_, Closed>(PairAnswer { spake: ours, proof })).await.unwrap();
    channel.frames.next_bytes().await.unwrap();
    joining.end(Signal::KILL);
    joiner.kill();
}

#[test]
fn a_pairing_completes_after_both_nodes_crash_between_the_code_and_the_first_link() {
    let (ana, bob) = (Workspace::new("ana"), Workspace::new("bob"));
    bob.run(&["up"]);
    bob.run(&["down"]);
    let invitation = ana.invite(&[]);
    join_and_leave(&bob, &invitation, true);
    ana.kill();
    invite_and_kill(&ana, &bob, &invitation);

    assert_eq!(ana.run(&["workspaces"])["workspaces"], json!([]));
    eventually("they are paired", || bob.run(&["workspaces"])["workspaces"].get(0).cloned());
    bob.run(&["send", "operator@ana", "healed"]);
    assert_eq!(ana.run(&["inbox", "--wait", "30"])["messages"][0]["text"], "healed");
}
