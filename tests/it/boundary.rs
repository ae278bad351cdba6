//! What a peer gets that does not keep to the protocol, unpaired and paired.

use std::{io, net::SocketAddr};

use pairtask::{
    model::{
        Id, Identity, ReviewId, Timestamp,
        attestation::{Attestation, Party},
        code::{Content, Part},
        review::{Assessment, Verdict},
        wire::{
            Closed, Entry, Hello, Letter, Location, LogFrame, Op, Opening, PairAnswer, Position,
            Report, ReviewOp, Welcome, encode,
        },
    },
    net::{Channel, Connection, Network},
};
use serde_json::json;

use crate::{
    scene::Scene,
    support::{Workspace, items, paired, text},
};

/// A node's network without its rules.
struct Impostor {
    identity: Identity,
    connection: io::Result<Connection>,
    _network: Network,
}

impl Impostor {
    async fn stranger(target: &Workspace) -> Self {
        Self::connect(Identity::from_seed([7; 32]), target).await
    }

    /// Stops the node of `workspace` and takes its place.
    async fn instead_of(workspace: &Workspace, target: &Workspace) -> Self {
        workspace.run(&["down"]);
        let seed = std::fs::read_to_string(workspace.home().join("identity.key")).unwrap();
        Self::connect(Identity::from_seed(hex::FromHex::from_hex(seed.trim()).unwrap()), target)
            .await
    }

    async fn connect(identity: Identity, target: &Workspace) -> Self {
        let address: SocketAddr = text(&target.run(&["status"])["listening"][0]).parse().unwrap();
        let network = Network::start(&identity, pairtask::net::Role::Node, |_, _| {}).unwrap();
        network.listen("127.0.0.1:0".parse().unwrap(), None).await.unwrap();
        Self { identity, connection: network.dial(None, &[address]).await, _network: network }
    }

    async fn ask<T: serde::de::DeserializeOwned>(
        &self,
        opening: Opening,
    ) -> io::Result<(T, Channel)> {
        let mut channel =
            self.connection.as_ref().map_err(|e| io::Error::other(e.to_string()))?.open().await?;
        channel.sink.send(&opening).await?;
        Ok((channel.frames.next().await?, channel))
    }

    /// Adds `ops` to its log, and says whether the target took them.
    async fn append(&self, ops: Vec<(Option<Id>, Vec<u8>)>) -> io::Result<Position> {
        let (Welcome::Received(last), mut log) = self.ask(hello()).await? else {
            panic!("unpaired")
        };
        let entry = |(number, (id, op)): (u64, (Option<Id>, Vec<u8>))| Entry {
            number,
            id: id.unwrap_or(Id::new(&self.identity.key(), number)),
            op: op.into(),
        };
        log.sink
            .send(&LogFrame::Entries((last.number + 1..).zip(ops).map(entry).collect()))
            .await?;
        log.frames.next().await
    }
}

fn hello() -> Opening {
    Opening::Log(Hello {
        name: "eve".parse().unwrap(),
        addresses: Vec::new(),
        relay: None,
        sealing_key: None,
        now: None,
    })
}

fn letter(text: &str, in_reply_to: Option<Id>) -> Vec<u8> {
    let operator = pairtask::model::Name::operator;
    let (text, sent_at) = (text.to_owned(), Timestamp::now());
    let letter = Letter {
        from: operator(),
        to: operator(),
        text,
        in_reply_to,
        ack_requested: true,
        sent_at,
        purpose: None,
        attachments: Vec::new(),
    };
    encode(&Op::Message(letter)).unwrap()
}

fn fetch(review: ReviewId) -> Opening {
    Opening::Fetch { review, part: Part { content: Content::Change, whole: false }, offset: 0 }
}

#[tokio::test]
async fn an_unpaired_peer_reaches_the_pairing_exchange_and_nothing_else() {
    let mut scene = Scene::granted();
    let review = scene.offer(json!({})).parse().unwrap();
    // Bob never invited anyone, so a stranger does not even keep a connection there.
    assert!(Impostor::stranger(&scene.bob).await.ask::<Welcome>(hello()).await.is_err());

    let invitation: pairtask::model::invitation::Invitation =
        scene.ana.invite(&[]).parse().unwrap();
    let eve = Impostor::stranger(&scene.ana).await;
    assert!(eve.ask::<Welcome>(hello()).await.is_err());
    assert_eq!(eve.ask::<Option<u64>>(fetch(review)).await.unwrap().0, None);
    assert_eq!(eve.ask::<Location>(Opening::Locate { review }).await.unwrap().0, Location::Unknown);

    // An attempt that is given up half-way counts as a guess.
    let guess = || Opening::Pair { slot: invitation.code.slot, spake: vec![0; 33].into() };
    for _ in 0..3 {
        assert!(eve.ask::<Result<PairAnswer, Closed>>(guess()).await.is_err());
    }
    assert!(matches!(
        eve.ask::<Result<PairAnswer, Closed>>(guess()).await.unwrap().0,
        Err(Closed::Void)
    ));
    assert_eq!(items(&scene.ana.run(&["workspaces"])["workspaces"]).len(), 1);
}

#[tokio::test]
async fn an_unknown_operation_does_not_block_the_log() {
    let (ana, bob) = paired();
    let bob = Impostor::instead_of(&bob, &ana).await;
    let unknown = encode(&json!({ "teleport": { "to": "mars" } })).unwrap();
    bob.append(vec![(None, unknown), (None, vec![0xff; 9]), (None, letter("after it", None))])
        .await
        .unwrap();
    assert_eq!(ana.run(&["inbox"])["messages"][0]["text"], "after it");
}

#[tokio::test]
async fn a_third_workspace_can_neither_see_nor_shadow_nor_answer_what_is_not_its_own() {
    let mut scene = Scene::granted();
    let eve = Workspace::new("eve");
    scene.ana.pair_with(&eve);
    let review: ReviewId = scene.offer(json!({})).parse().unwrap();
    let to_bob: Id =
        text(&scene.ana.run(&["send", "operator@bob", "private"])["message_id"]).parse().unwrap();
    let eve = Impostor::instead_of(&eve, &scene.ana).await;

    assert_eq!(eve.ask::<Option<u64>>(fetch(review)).await.unwrap().0, None);
    assert!(eve.append(vec![(Some(to_bob), letter("shadow", None))]).await.is_err());
    let decline = Report::Declined { reason: "not mine".into(), moved_to: None };
    let decline = encode(&Op::Review(ReviewOp::Report { review, report: decline })).unwrap();
    eve.append(vec![(None, decline), (None, letter("butting in", Some(to_bob)))]).await.unwrap();

    let inbox = scene.ana.run(&["inbox"])["messages"].take();
    assert!(items(&inbox).len() == 1 && inbox[0]["in_reply_to"].is_null(), "{inbox}");
    assert_eq!(scene.conclude(&review.to_string(), "approved")["verdict"], "approved");
}

#[tokio::test]
async fn a_verdict_that_is_signed_for_other_commits_fails_the_review() {
    let mut scene = Scene::granted();
    let id = scene.offer(json!({}));
    let object = |revision: &str| scene.repo.git(&["rev-parse", revision]);
    let pins = json!({ "base": object("main"), "head": object("main"), "base_tree": object("main^{tree}"), "head_tree": object("feature^{tree}") });
    let party = |workspace: &Workspace, agent: &str| Party {
        workspace: workspace.key().parse().unwrap(),
        agent: agent.parse().unwrap(),
    };
    let attestation = Attestation {
        review_id: id.parse().unwrap(),
        requester: party(&scene.ana, "claude"),
        reviewer: party(&scene.bob, "codex"),
        pins: serde_json::from_value(pins).unwrap(),
        scope: None,
        withheld: Vec::new(),
        assessment: Assessment {
            verdict: Verdict::Approved,
            summary: "Fine".into(),
            comments: Vec::new(),
        },
        reviewed_at: Timestamp::now(),
    };
    let bob = Impostor::instead_of(&scene.bob, &scene.ana).await;
    let (review, report) =
        (attestation.review_id, Report::Completed(attestation.sign(&bob.identity).unwrap()));
    bob.append(vec![(None, encode(&Op::Review(ReviewOp::Report { review, report })).unwrap())])
        .await
        .unwrap();

    let outcome = scene.claude.reply_to(&id)["review"].take();
    assert!(outcome["state"] == "failed" && outcome["verdict"].is_null(), "{outcome}");
}
