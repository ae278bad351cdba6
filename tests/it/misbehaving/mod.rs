//! A peer that breaks the protocol is refused in bounded memory, and everyone else is still served.

mod peer;

use futures::{StreamExt, stream::FuturesUnordered};
use pairtask::model::{
    Code, Id, Identity, ReviewId,
    attachment::Attachment,
    code::{Content, Part},
    frame::Stage,
    review::ReviewState,
    task::TaskStatus,
    wire::{Entry, Letter, LogFrame, Op, Opening, Position, Report, ReviewOp, TaskOp, TaskStep},
};
use peer::{Cast, Peer, cbor, framed, hello, letter, quickly, raw};
use serde_json::{Value, json};

use crate::support::{PATIENCE, items, text};

/// CBOR that claims more than it holds, or nests without end, where each frame skips unknown fields.
fn malformed(variant: &str) -> Vec<Vec<u8>> {
    let start = [&[0xa1][..], &cbor(&variant), &[0xa1], &cbor(&"unknown")].concat();
    let huge = |major: u8| [&[major | 27, 0x7f][..], &[0xff; 7]].concat();
    let (bytes, text, list, map, tag) = (0x40, 0x60, 0x80, 0xa0, 0xc0);
    let nested = [list | 1, list | 31, map | 1, tag | 6].map(|opener| vec![opener; 4_000]);
    let values = [bytes, text, list, map].map(huge).into_iter().chain(nested);
    values.map(|value| [&start[..], &value].concat()).chain([Vec::new(), start.clone()]).collect()
}

fn id(value: &Value) -> Id {
    text(value).parse().unwrap()
}

/// Has the operator send `content` as a file.
fn attach(cast: &Cast, to: &str, content: &[u8]) -> Id {
    let file = cast.ana.user_home.path().join("file.bin");
    std::fs::write(&file, content).unwrap();
    let sent = cast.ana.run(&["send", to, "here", "--attach", file.to_str().unwrap()]);
    if sent["stage"] == "held" {
        cast.ana.approve();
    }
    id(&sent["message_id"])
}

#[tokio::test]
async fn a_malformed_frame_ends_its_stream_at_once_and_a_stranger_is_told_nothing() {
    let mut cast = Cast::new("");
    let (stranger, address) = (Identity::from_seed([7; 32]), cast.address);
    let welcomed = async { Peer::dial(&stranger, address).await?.log().await };
    assert!(welcomed.await.is_err());

    // Strangers may connect only while an invitation is open.
    cast.ana.invite(&[]);
    let greeting = framed(&cbor(&hello()));
    assert!(raw(&stranger, address, &greeting, false).await.is_empty());
    for who in [&stranger, &cast.bob] {
        for length in [u32::MAX, 4_097] {
            assert!(raw(who, address, &length.to_be_bytes(), false).await.is_empty());
        }
        assert!(raw(who, address, &greeting[..greeting.len() - 1], true).await.is_empty());
        let peer = Peer::dial(who, address).await.unwrap();
        for bytes in malformed("log") {
            let mut channel = peer.connection.open().await.unwrap();
            channel.sink.send_bytes(bytes.into()).await.unwrap();
            assert!(quickly(channel.frames.next_bytes()).await.is_err());
        }
    }
    let too_long = [&greeting[..], &((4_u32 << 20) + 1).to_be_bytes()].concat();
    raw(&cast.bob, address, &too_long, false).await;

    let mut peer = Peer::dial(&cast.bob, address).await.unwrap();
    for bytes in malformed("restart") {
        let mut log = peer.log().await.unwrap();
        log.channel.sink.send_bytes(bytes.into()).await.unwrap();
        assert!(quickly(log.channel.frames.next_bytes()).await.is_err());
    }
    // A bad operation in a good entry is refused alone, and the log goes on.
    let mut log = peer.log().await.unwrap();
    let entries = peer.entries(&mut log, malformed("message"));
    let last = entries.last().unwrap().id;
    assert_eq!(log.offer(entries).await, Some(log.number));
    assert_eq!(peer.refusal_of(last).await.0, Code::Unsupported);
    cast.assert_served();
}

#[tokio::test]
async fn replays_gaps_and_states_out_of_order_change_nothing_and_nor_do_the_ids_of_others() {
    let mut cast = Cast::new("");
    cast.cat.run(&["pause", "ana"]);
    let for_cat = attach(&cast, "operator@cat", b"for cat alone");
    let [task, cats_task] = ["codex@bob", "operator@cat"].map(|assignee| {
        let task = json!({ "assignee": assignee, "title": "Look", "description": "Closely" });
        id(&cast.claude.call("create_task", task)["task_id"])
    });
    let request = json!({ "to": "codex@bob", "base": "main", "head": "feature" });
    let review = ReviewId(id(&cast.claude.call("request_review", request)["ask_id"]));

    let mut peer = Peer::dial(&cast.bob, cast.address).await.unwrap();
    let mut log = peer.log().await.unwrap();
    let once = peer.entries(&mut log, [cbor(&Op::Message(letter("claude", "once")))]);
    let (taken, first) = (log.number, once[0].clone());
    assert_eq!(log.offer(once.clone()).await, Some(taken));
    assert_eq!(log.offer(once.clone()).await, Some(taken));
    log.channel.sink.send(&LogFrame::Restart(Position { number: taken - 1, id: None })).await.ok();
    assert_eq!(log.offer(once).await, Some(taken));
    assert_eq!(cast.claude.next()["text"], "once");
    let cats_id = Id::new(&cast.cat.key().parse().unwrap(), 1);
    for (ahead, id) in [(2, peer.mint()), (1, cats_id), (1, for_cat)] {
        let entry = Entry { number: taken + ahead, id, op: first.op.clone() };
        assert_eq!(peer.log().await.unwrap().offer(vec![entry]).await, None);
    }

    let step = |task, status| {
        let step = TaskStep { task, status, version: 1, note: None, follows_answer: false };
        Op::Task(TaskOp::Step(step))
    };
    let report = |report| Op::Review(ReviewOp::Report { review, report });
    let ops = [
        Op::Receipts { ids: vec![for_cat], stage: Stage::AgentAcknowledged },
        step(cats_task, TaskStatus::Completed),
        step(task, TaskStatus::Failed),
        step(task, TaskStatus::Working),
        report(Report::Accepted),
        report(Report::Offered),
        // Only a requester ends a review.
        Op::Review(ReviewOp::End { review, state: ReviewState::Completed, reason: None }),
    ];
    let mut log = peer.log().await.unwrap();
    assert_eq!(log.number, taken);
    let entries = peer.entries(&mut log, ops.iter().map(cbor));
    assert_eq!(log.offer(entries).await, Some(log.number));
    assert_eq!(cast.claude.next()["task"]["status"], "failed");
    for (task, status) in [(task, "failed"), (cats_task, "submitted")] {
        assert_eq!(cast.claude.call("get_task", json!({ "task_id": task }))["status"], status);
    }
    assert_eq!(cast.ana.run(&["review", "show", &review.to_string()])["state"], "accepted");
    let history = cast.ana.run(&["history"]);
    let sent = items(&history["messages"]).iter().find(|sent| sent["message_id"] == json!(for_cat));
    assert_eq!(sent.unwrap()["stage"], "accepted");

    let stranger = Identity::from_seed([7; 32]);
    cast.ana.invite(&[]);
    let stranger = Peer::dial(&stranger, cast.address).await.unwrap();
    let part = Part { content: Content::Change, whole: true };
    let pack = Opening::Fetch { review, part, offset: 0 };
    let attachment = Opening::Attachment { message: for_cat, index: 0, offset: 0 };
    for (who, opening, is_theirs) in
        [(&peer, &pack, true), (&peer, &attachment, false), (&stranger, &pack, false)]
    {
        let mut channel = who.open(opening).await.unwrap();
        let size = quickly(channel.frames.next::<Option<u64>>()).await.ok().flatten();
        assert_eq!(size.is_some(), is_theirs, "{opening:?}");
    }
    cast.cat.run(&["resume", "ana"]);
    cast.assert_served();
}

#[tokio::test]
async fn what_a_peer_can_make_a_node_keep_of_refused_entries_is_bounded() {
    let mut cast = Cast::new("workspace_bytes = 1000000");
    let mut peer = Peer::dial(&cast.bob, cast.address).await.unwrap();
    let mut log = peer.log().await.unwrap();
    let crowd = peer.entries(&mut log, vec![cbor(&Op::Tombstone); 257]);
    assert_eq!(log.offer(crowd).await, None);

    let name = "a".to_owned().try_into().unwrap();
    let file = Attachment { name, bytes: 1, sha256: "0".repeat(1_000), path: None };
    let laden = Letter { attachments: vec![file; 100], ..letter("claude", "laden") };
    let mut log = peer.log().await.unwrap();
    let entries = peer.entries(&mut log, [cbor(&Op::Message(laden))]);
    assert_eq!(log.offer(entries).await, Some(log.number));
    let audit = cast.ana.output(&["audit", "--json"]);
    assert!(audit.status.success() && audit.stdout.len() < 20_000, "{}", audit.stdout.len());

    let (start, mut last) = (log.number, peer.mint());
    loop {
        let entries = peer.entries(&mut log, vec![Vec::new(); 256]);
        let id = entries[255].id;
        if log.offer(entries).await.is_none() {
            break;
        }
        last = id;
        assert!(log.number - start < 3_000, "refusals that nobody confirms pile up");
    }
    cast.assert_served();

    // Once it confirms them, its log is taken again.
    let (_, _confirming) = peer.refusal_of(last).await;
    let taken_again = async {
        loop {
            let mut log = peer.log().await.unwrap();
            let entries = peer.entries(&mut log, [cbor(&Op::Message(letter("claude", "sorry")))]);
            if log.offer(entries).await.is_some() {
                break;
            }
        }
    };
    tokio::time::timeout(PATIENCE, taken_again).await.unwrap();
    assert_eq!(cast.claude.next()["text"], "sorry");
}

#[tokio::test]
async fn a_peer_that_has_used_its_allowance_must_wait_and_the_operator_is_told() {
    let mut cast = Cast::new("link_entries_per_hour = 300");
    let mut peer = Peer::dial(&cast.bob, cast.address).await.unwrap();
    let mut log = peer.log().await.unwrap();
    let mut taken = log.number;
    loop {
        let entries = peer.entries(&mut log, vec![cbor(&Op::Agents(Vec::new())); 20]);
        let Some(number) = log.offer(entries).await else { break };
        taken = number;
        assert!(taken < 600, "it is never slowed");
    }
    assert!(taken > 270 && peer.log().await.unwrap().number == taken, "{taken}");
    let inbox = cast.ana.run(&["inbox"]);
    assert!(text(&inbox["messages"][0]["text"]).contains("`link_entries_per_hour`"), "{inbox}");
    cast.assert_served();
}

#[tokio::test]
async fn floods_and_stalled_streams_take_bounded_memory_while_others_are_served() {
    let mut cast = Cast::new("");
    cast.ana.invite(&[]);
    #[cfg(target_os = "linux")]
    let before = cast.peak_mebibytes();

    // Of more silent streams than a connection may have, some end at once.
    let stranger = Peer::dial(&Identity::from_seed([7; 32]), cast.address).await.unwrap();
    let mut stalled = Vec::new();
    for _ in 0..40 {
        stalled.push(stranger.connection.open().await.unwrap());
    }
    let ends = stalled.iter_mut().map(|channel| Box::pin(channel.frames.next_bytes()));
    assert!(quickly(futures::future::select_all(ends)).await.0.is_err());

    let (mut peer, mut flooded) = (Peer::dial(&cast.bob, cast.address).await.unwrap(), 0);
    let mut log = peer.log().await.unwrap();
    let serving = tokio::task::spawn_blocking(move || {
        (0..3).for_each(|_| cast.assert_served());
        cast
    });
    // No acknowledgement is read, and the frames are nearly as large as any can be.
    while flooded < 6 || !serving.is_finished() {
        let entries = peer.entries(&mut log, [vec![0xff; 4_000_000]]);
        log.channel.sink.send(&LogFrame::Entries(entries)).await.unwrap();
        flooded += 1;
    }
    while log.channel.frames.next::<Position>().await.unwrap().number < log.number {}
    let mut cast = serving.await.unwrap();
    cast.assert_served();
    #[cfg(target_os = "linux")]
    assert!(cast.peak_mebibytes() < before + 64, "{before} to {}", cast.peak_mebibytes());
}

#[tokio::test]
async fn a_peer_that_reads_no_files_holds_few_of_them_over_all_its_connections() {
    let mut cast = Cast::new("");
    let message = attach(&cast, "codex@bob", &vec![0; 4 << 20]);
    let mut peers = Vec::new();
    for _ in 0..2 {
        peers.push(Peer::dial(&cast.bob, cast.address).await.unwrap());
    }
    // QUIC's window lets a connection finish three of these unread, which leaves 34 for 32 turns.
    let mut stalled = Vec::new();
    for peer in peers.iter().cycle().take(40) {
        stalled.push(peer.connection.open().await.unwrap());
    }
    for channel in &mut stalled {
        channel.sink.send(&Opening::Attachment { message, index: 0, offset: 0 }).await.unwrap();
    }
    let mut sizes: FuturesUnordered<_> =
        stalled.iter_mut().map(|channel| channel.frames.next::<Option<u64>>()).collect();
    while let Ok(size) = quickly(sizes.next()).await.unwrap() {
        assert_eq!(size, Some(4 << 20));
    }
    cast.assert_served();
}
