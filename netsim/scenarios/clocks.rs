//! Ana's wall clock is a day off. Her monotonic clock is left alone, as on a real machine.

use std::time::Instant;

use jiff::Timestamp;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::mailbox;
use crate::{
    Row,
    cast::{Cast, PROMPTLY, Relay, seconds, until},
    lab::{Kind, Lab},
    support::text,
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
    [("ahead", DAY), ("behind", -DAY)].into_iter().flat_map(both).collect()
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
