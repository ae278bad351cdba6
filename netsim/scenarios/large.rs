//! A review of 200 MB where only the relay leads, cut half-way, with messages beside it.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use regex::Regex;
use serde_json::json;

use super::hub::Usage;
use crate::{
    Row,
    cast::{Cast, PROMPTLY, random_bytes, seconds},
    lab::Kind,
    support::text,
    traffic::Traffic,
};

const FILES: u64 = 100;
const FILE_BYTES: usize = 2_000_000;
const BYTES: u64 = FILES * FILE_BYTES as u64;
/// A message that took longer has waited behind the transfer.
const BESIDE: Duration = Duration::from_secs(2);

pub fn row() -> Row {
    Row::new("load: 200 MB by the relay, cut half-way", run)
}

fn run() -> String {
    let cast = &mut Cast::new([Kind::Symmetric; 2]);
    cast.scene.repo.git(&["config", "core.compression", "0"]);
    (0..FILES)
        .for_each(|n| cast.scene.repo.write(&format!("{n}.bin"), random_bytes(n, FILE_BYTES)));
    cast.scene.repo.commit(&[]);
    cast.sites[1].line.cut_after(BYTES / 2);
    let id = text(&cast.scene.request(json!({}))["ask_id"]).to_owned();

    let (began, mut traffic) = (Instant::now(), Traffic::default());
    let relay_before = Usage::of(cast.relay.pid());
    let first_half = traffic.until(cast, "the cut", |cast| cast.sites[1].line.dropped() > 0);
    let relay_time = Usage::of(cast.relay.pid()).processor - relay_before.processor;
    let mut beside = traffic.latencies(began, Instant::now());
    traffic.until(cast, "the link is dead", |c| c.links().iter().all(|l| l["connected"] == false));
    let had = received(cast).unwrap();
    assert!((BYTES * 2 / 5..BYTES / 2).contains(&had), "it was cut at {had} bytes");

    cast.sites[1].line.mend();
    let mended = Instant::now();
    traffic.until(cast, "the transfer goes on", |cast| received(cast).is_none_or(|now| now > had));
    let (resumed, resumed_at) = (mended.elapsed(), Instant::now());
    assert!(resumed <= PROMPTLY, "it went on only after {}", seconds(resumed));
    traffic.until(cast, "the review is offered", |cast| {
        cast.scene.bob.run(&["review", "show", &id])["state"] == "offered"
    });
    let ended = Instant::now();
    traffic.flows_again(cast, ended);
    beside.extend(traffic.latencies(resumed_at, ended));
    let slowest = *beside.iter().max().unwrap();
    assert!(slowest < BESIDE, "a message took {} beside the transfer", seconds(slowest));
    traffic.finish(cast);

    let log = std::fs::read_to_string(cast.scene.bob.home().join("node.log")).unwrap();
    let resuming = Regex::new(r"resuming a transfer.*offset=(\d+)").unwrap();
    let offsets: Vec<u64> = resuming.captures_iter(&log).map(|c| c[1].parse().unwrap()).collect();
    assert!(offsets.iter().any(|offset| *offset >= had), "it resumed at {offsets:?}, not {had}");
    let carried = cast.sites[1].line.bytes_in();
    assert!(carried < BYTES * 5 / 4, "{carried} bytes were carried");
    assert_eq!(cast.path().as_deref(), Some("relay"));

    let accepted =
        cast.scene.codex.call("accept_review", json!({ "review_id": id, "checkout": true }));
    for n in 0..FILES {
        let copy = std::fs::read(Path::new(text(&accepted["checkout"])).join(format!("{n}.bin")));
        assert!(copy.unwrap() == random_bytes(n, FILE_BYTES), "{n}.bin has changed on its way");
    }
    assert_eq!(cast.scene.conclude(&id, "approved")["verdict"], "approved");
    let megabytes = had as f64 / 1e6;
    format!(
        "resumed at {megabytes:.0} MB after {}, {} MB on the line in all; {} messages beside it, \
         slowest {}; the relay carried {:.0} MB/s, {:.0} MB for each second of a core, in {:.0} MiB",
        seconds(resumed),
        carried / 1_000_000,
        beside.len(),
        seconds(slowest),
        megabytes / first_half.as_secs_f64(),
        megabytes / relay_time.as_secs_f64(),
        Usage::of(cast.relay.pid()).peak_mib,
    )
}

/// The bytes that Bob has, while the transfer lasts.
fn received(cast: &Cast) -> Option<u64> {
    cast.scene.bob.run(&["status"])["transfers"][0]["bytes"].as_u64()
}
