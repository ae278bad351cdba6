//! Each fault on each kind of path: nothing is lost or doubled, `status` tells the truth, and mail
//! flows again promptly.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::kinds::connect;
use crate::{
    Row,
    cast::{Cast, PROMPTLY, Relay, link, seconds, until},
    lab::{Kind, Lab},
    support::Workspace,
    traffic::Traffic,
};

/// The four seconds that `status` may take to call a link dead, and the time that looking takes.
const NOTICED_WITHIN: Duration = Duration::from_millis(4500);
/// Longer than any time-out of a connection or a transfer, and than retries take to slow down.
const LONG_SLEEP: Duration = Duration::from_secs(40);
const OUTAGE: Duration = Duration::from_secs(15);
const ROUND_TRIP_MS: u32 = 200;

/// Does its harm to Bob's side and undoes it. Gives the proof, and the moment when all was well.
type Fault = fn(&mut Cast, &mut Traffic) -> (String, Instant);

pub fn rows() -> Vec<Row> {
    let faults: [(&str, u32, Fault); 7] = [
        ("SIGSTOP", 0, sleep),
        ("partition", 0, partition),
        ("200 ms round trip", ROUND_TRIP_MS, distance),
        ("10% loss", 0, loss),
        ("relay restart", 0, relay_restart),
        ("host changes network", 0, host_moves),
        ("NAT changes address", 0, router_renumbers),
    ];
    let paths = [
        ("direct", [Kind::Cone, Kind::Cone]),
        ("relayed", [Kind::Symmetric, Kind::Symmetric]),
        ("relayed by TCP", [Kind::Symmetric, Kind::UdpBlocked]),
    ];
    let on_each_path = |(name, round_trip_ms, fault)| {
        paths.map(|(path, kinds)| {
            Row::new(format!("fault: {name}, {path}"), move || suffer(kinds, round_trip_ms, fault))
        })
    };
    faults.into_iter().flat_map(on_each_path).collect()
}

fn suffer(kinds: [Kind; 2], round_trip_ms: u32, fault: Fault) -> String {
    let lab = Lab::new();
    let relay = Relay::start(lab.site(Kind::Public), &[]);
    let sites = [lab.site(kinds[0]), lab.distant_site(kinds[1], round_trip_ms)];
    let cast = &mut Cast::at(lab, relay, sites);
    // Holes are punched for QUIC and for TCP at once, and either may win.
    let is_usual = |cast: &Cast| {
        cast.path().is_some_and(|path| (path == "relay") == (kinds[0] == Kind::Symmetric))
    };
    until("the link takes its usual path", || is_usual(cast));
    let path = cast.path().unwrap_or_default();

    let mut traffic = Traffic::start(cast);
    let (proof, mended) = fault(cast, &mut traffic);
    let healed = traffic.flows_again(cast, mended);
    assert!(healed <= PROMPTLY, "mail flowed again only after {}; {proof}", seconds(healed));
    // The mailbox alone could have carried that mail.
    traffic.until(cast, "the link is back", |cast| cast.path().is_some());
    let linked = mended.elapsed();
    assert!(linked <= PROMPTLY, "the link was back only after {}; {proof}", seconds(linked));
    traffic.until(cast, "the link is on its usual path", is_usual);
    let restored = mended.elapsed();
    assert!(restored <= linked + PROMPTLY, "direct again only after {}", seconds(restored));
    let count = traffic.finish(cast);
    format!("{path:<5} flows after {}; {count} messages once each; {proof}", seconds(healed))
}

fn partition(cast: &mut Cast, traffic: &mut Traffic) -> (String, Instant) {
    cut_for(OUTAGE, cast, traffic)
}

fn cut_for(outage: Duration, cast: &mut Cast, traffic: &mut Traffic) -> (String, Instant) {
    let outage = off_beat(outage);
    cast.sites[1].line.cut();
    let noticed = noticed(cast, traffic, |cast| vec![&cast.scene.ana, &cast.scene.bob], outage);
    let (dropped, _) = cast.sites[1].line.mend();
    (format!("{dropped} packets dropped in {outage:.1?}, {noticed}"), Instant::now())
}

fn distance(cast: &mut Cast, traffic: &mut Traffic) -> (String, Instant) {
    let probed = connect(&cast.sites[1].host, &cast.relay.site).1.as_millis();
    assert!(probed >= ROUND_TRIP_MS.into(), "the line's round trip is {probed} ms");
    traffic.keep_up(cast, Duration::from_secs(3));
    let shown = link(&cast.scene.ana)["round_trip_ms"].as_f64().unwrap();
    let plausible = f64::from(ROUND_TRIP_MS) * 0.95..f64::from(ROUND_TRIP_MS) * 2.0;
    assert!(plausible.contains(&shown), "status shows a round trip of {shown} ms");
    let (proof, mended) = cut_for(OUTAGE / 2, cast, traffic);
    (format!("probed {probed} ms, shown {shown:.0} ms; then {proof}"), mended)
}

fn loss(cast: &mut Cast, traffic: &mut Traffic) -> (String, Instant) {
    let started = Instant::now();
    cast.sites[1].line.lose(10);
    traffic.keep_up(cast, OUTAGE);
    let latencies = traffic.latencies(started, Instant::now());
    let (dropped, seen) = cast.sites[1].line.mend();
    assert!((3..20).contains(&(100 * dropped / seen)), "{dropped} of {seen} packets were dropped");
    assert!(!latencies.is_empty(), "nothing got through");
    let (count, slowest) = (latencies.len(), seconds(*latencies.last().unwrap()));
    let proof =
        format!("{dropped} of {seen} packets dropped while {count} came, slowest {slowest}");
    (proof, Instant::now())
}

fn sleep(cast: &mut Cast, traffic: &mut Traffic) -> (String, Instant) {
    let stopped = Stopped::new(cast.scene.bob.pid());
    traffic.bob_sleeps = true;
    let noticed = noticed(cast, traffic, |cast| vec![&cast.scene.ana], LONG_SLEEP);
    let forgotten = cast.sites[1].forget_mappings();
    assert!(stopped.is_stopped() && forgotten > 0);
    drop(stopped);
    traffic.bob_sleeps = false;
    (format!("stopped for {LONG_SLEEP:?}, NAT mappings flushed, {noticed}"), Instant::now())
}

fn relay_restart(cast: &mut Cast, traffic: &mut Traffic) -> (String, Instant) {
    let (was_direct, killed) = (cast.is_direct(), Instant::now());
    cast.relay.kill();
    let meanwhile = if was_direct {
        traffic.keep_up(cast, OUTAGE / 2);
        assert!(traffic.flows_again(cast, Instant::now()) < PROMPTLY && cast.is_direct());
        format!("{} came meanwhile", traffic.latencies(killed, Instant::now()).len())
    } else {
        noticed(cast, traffic, |cast| vec![&cast.scene.ana, &cast.scene.bob], off_beat(OUTAGE / 2))
    };
    let at_relay = |node: &Workspace| node.run(&["status"])["relays"][0]["connected"] == true;
    traffic.until(cast, "status shows the relay gone", |cast| !at_relay(&cast.scene.ana));
    let away = killed.elapsed();
    cast.relay.start_again();
    let back = Instant::now();
    traffic.until(cast, "status shows the relay back", |cast| at_relay(&cast.scene.ana));
    (format!("killed for {away:.1?}, {meanwhile}"), back)
}

fn host_moves(cast: &mut Cast, _: &mut Traffic) -> (String, Instant) {
    let elsewhere = cast.lab.site(cast.sites[1].kind);
    cast.sites[1].move_host_to(&elsewhere);
    let moved = Instant::now();
    assert_eq!(connect(&cast.sites[1].host, &cast.relay.site).0.ip(), elsewhere.address());
    (format!("moved from {} to {}", cast.sites[1].address(), elsewhere.address()), moved)
}

fn router_renumbers(cast: &mut Cast, _: &mut Traffic) -> (String, Instant) {
    let address = cast.sites[1].renumber_router();
    let changed = Instant::now();
    assert_eq!(connect(&cast.sites[1].host, &cast.relay.site).0.ip(), address);
    (format!("{} became {address}", cast.sites[1].address()), changed)
}

/// An outage of a fixed length would always end at the same point between two retries.
fn off_beat(outage: Duration) -> Duration {
    outage + PROMPTLY.mul_f64(rand::random())
}

/// Waits out an `outage` that has just begun. The `watchers` must soon call the link dead, with a
/// reason, and keep to that.
fn noticed(
    cast: &mut Cast,
    traffic: &mut Traffic,
    watchers: fn(&Cast) -> Vec<&Workspace>,
    outage: Duration,
) -> String {
    let began = Instant::now();
    let links = |cast: &Cast| watchers(cast).into_iter().map(link).collect::<Vec<_>>();
    let is_dead = |cast: &Cast| links(cast).iter().all(|link| link["connected"] == false);
    let took = traffic.until(cast, "status calls the link dead", is_dead);
    assert!(took <= NOTICED_WITHIN, "status called a dead link connected for {}", seconds(took));
    while began.elapsed() < outage {
        traffic.keep_up(cast, Duration::from_millis(500));
        assert!(is_dead(cast), "status calls a dead link connected: {:?}", links(cast));
    }
    assert!(links(cast).iter().all(|link| !link["last_failure"].is_null()), "{:?}", links(cast));
    format!("shown dead after {}", seconds(took))
}

/// A process that goes on when this is dropped, also after a failure.
struct Stopped(Pid);

impl Stopped {
    fn new(pid: Pid) -> Self {
        kill_process(pid, Signal::STOP).unwrap();
        Self(pid)
    }

    fn is_stopped(&self) -> bool {
        let status = format!("/proc/{}/status", self.0.as_raw_nonzero());
        std::fs::read_to_string(status).unwrap().contains("(stopped)")
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        kill_process(self.0, Signal::CONT).ok();
    }
}
