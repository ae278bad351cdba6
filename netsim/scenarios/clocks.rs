//! Ana's wall clock is wrong. Her monotonic clock is left alone, as on a real machine.

use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::mailbox;
use crate::{
    Row,
    cast::{Cast, PROMPTLY, Relay, seconds, start, until},
    lab::{Kind, Lab},
    support::{Adapter, isolated, text},
    traffic::Traffic,
};

const DAY: i64 = 86_400;
/// Allows for the time that a measurement takes.
const TOLERANCE_SECONDS: i64 = 5;

pub fn rows() -> Vec<Row> {
    let both = |(way, offset): (&str, i64)| {
        [
            Row::new(format!("clock: a day {way}, then put right"), move || linked(offset)),
            Row::new(format!("clock: a day {way}, by the mailbox"), move || {
                let (cast, _clock) = cast(offset);
                mailbox::in_turns(cast, offset)
            }),
        ]
    };
    let slightly = [("ahead", 600), ("behind", -600)].map(|(way, offset)| {
        Row::new(format!("clock: ten minutes {way}, then put right"), move || linked(offset))
    });
    let days = [("ahead", DAY), ("behind", -DAY)].into_iter().flat_map(both);
    days.chain(slightly)
        .chain([Row::new("clock: a year passes over unread mail", a_year)])
        .collect()
}

#[track_caller]
pub fn assert_skew(link: &Value, seconds: i64) {
    let shown = link["clock_skew_seconds"].as_i64().unwrap();
    assert!(
        (shown - seconds).abs() < TOLERANCE_SECONDS,
        "a skew of {seconds} s is shown as {shown}"
    );
}

fn linked(offset: i64) -> String {
    let (mut cast, clock) = cast(offset);
    let review = cast.review(1000);
    let [ours, theirs] = cast.links();
    assert_skew(&ours, -offset);
    assert_skew(&theirs, offset);
    // With no PATH, so that it finds no client to check.
    let mut doctor = isolated(env!("CARGO_BIN_EXE_pairtask"), cast.scene.bob.user_home.path());
    let report = doctor.env("PATH", "").arg("doctor").output().unwrap().stdout;
    let way = if offset > 0 { "ahead of" } else { "behind" };
    let warning = format!("has a clock {} min {way} this one", offset.abs() / 60);
    assert!(
        String::from_utf8_lossy(&report).contains(&warning),
        "doctor does not say that it {warning}"
    );

    let mut traffic = Traffic::start(&mut cast);
    set(&clock, 0);
    until("the clock has jumped", || is_off_by(&cast, 0));
    let healed = traffic.flows_again(&mut cast, Instant::now());
    assert!(healed <= PROMPTLY, "mail flowed again only after {}", seconds(healed));
    let count = traffic.finish(&mut cast);
    format!(
        "skew shown as {} s; review in {}; flows {} after the jump; {count} messages once each",
        theirs["clock_skew_seconds"],
        seconds(review),
        seconds(healed)
    )
}

/// Every timer runs out while the adapter that was handed three messages is dead.
fn a_year() -> String {
    let (mut cast, clock) = cast(0);
    let sent = ["one", "two", "three"].map(|word| cast.scene.codex.send("claude@ana", word));
    let ids = |adapter: &mut Adapter| -> Vec<_> {
        adapter.take(3).iter().map(|frame| text(&frame["message_id"]).to_owned()).collect()
    };
    assert_eq!(ids(&mut cast.scene.claude), sent);
    let review = cast.scene.request(json!({ "to": "operator" }))["ask_id"].take();
    cast.scene.claude.process.kill().unwrap();
    cast.scene.claude.process.wait().unwrap();

    let ana = &cast.scene.ana;
    ana.run(&["down"]);
    set(&clock, 365 * DAY);
    start(ana);
    until("the timers have run", || {
        ana.run(&["review", "show", text(&review)])["state"] == "expired"
    });
    assert_eq!(ids(&mut ana.agent("claude")), sent);
    "a review expired; all three messages came again, in order".to_owned()
}

fn cast(offset: i64) -> (Cast, NamedTempFile) {
    let (lab, clock) = (Lab::new(), NamedTempFile::new().unwrap());
    set(&clock, offset);
    let relay = Relay::start(lab.site(Kind::Public), &[]);
    let sites = [Kind::Cone, Kind::Symmetric].map(|kind| lab.site(kind));
    let library = sites[0].host.run("faketime -m now printenv LD_PRELOAD");
    let variables = [
        format!("LD_PRELOAD={}", library.trim()),
        format!("FAKETIME_TIMESTAMP_FILE={}", clock.path().display()),
        "FAKETIME_CACHE_DURATION=1".into(),
        "FAKETIME_DONT_FAKE_MONOTONIC=1".into(),
    ];
    let ana = sites[0].host.workspace_with("ana", &variables);
    let cast = Cast::invited_by(ana, lab, relay, sites);
    assert!(is_off_by(&cast, offset), "the clock is not wrong");
    (cast, clock)
}

fn set(clock: &NamedTempFile, offset: i64) {
    std::fs::write(clock, format!("{offset:+}\n")).unwrap();
}

/// By the time that Ana's node stamps on a new invitation.
fn is_off_by(cast: &Cast, offset: i64) -> bool {
    let invited = cast.scene.ana.run(&["pair", "--no-wait", "--expires", "60s"]);
    let expiry: Timestamp = text(&invited["expires_at"]).parse().unwrap();
    (expiry.as_second() - 60 - Timestamp::now().as_second() - offset).abs() < TOLERANCE_SECONDS
}
