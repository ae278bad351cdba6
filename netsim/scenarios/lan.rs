//! Hosts on one network, with no relay.

use std::time::Instant;

use crate::{
    Row,
    cast::seconds,
    lab::{Kind, Lab},
    support::text,
};

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("LAN: the bare code", bare_code),
        Row::new("LAN: UDP blocked on the host", udp_blocked),
    ]
}

fn bare_code() -> String {
    let site = Lab::new().site(Kind::Cone);
    let ana = site.host.workspace("ana");
    let (bob, eve) = (site.neighbour(20).workspace("bob"), site.neighbour(21).workspace("eve"));
    ana.run(&["up"]);
    assert_eq!(site.host.run("ss -Htuln"), "", "a port is open before pairing");

    let invited = ana.run(&["pair", "--no-wait"]);
    assert_eq!(invited["announced"], true);
    assert!(text(&invited["invitation"]).contains("@192.168.1.2:"), "{invited}");
    let code = text(&invited["code"]);
    let (words, slot) = code.rsplit_once('-').unwrap();
    let unoffered = format!("{words}-{}", if slot == "1" { 2 } else { 1 });
    let refusal = bob.refused(&["pair", &unoffered]);
    assert!(text(&refusal["message"]).contains("nobody on this network"), "{refusal}");

    let started = Instant::now();
    let paired = bob.run(&["pair", code])["paired"].take();
    let took = started.elapsed();
    assert!(paired["name"] == "ana" && text(&paired["path"]).starts_with("quic"), "{paired}");
    let refusal = eve.refused(&["pair", code]);
    assert!(text(&refusal["message"]).contains("already been used"), "{refusal}");
    format!("paired over quic in {}; an unknown and a used code are refused", seconds(took))
}

fn udp_blocked() -> String {
    let site = Lab::new().site(Kind::Cone);
    let strict = site.neighbour(20);
    strict.nft(
        "table inet host {
            counter dropped {}
            chain out {
                type filter hook output priority 0
                meta l4proto udp counter name dropped drop
            }
        }",
    );
    let (ana, bob) = (site.host.workspace("ana"), strict.workspace("bob"));
    let (invitation, started) = (ana.invite(&[]), Instant::now());
    let paired = bob.run(&["pair", &invitation])["paired"].take();
    let took = started.elapsed();
    assert!(text(&paired["path"]).starts_with("tcp"), "{paired}");
    let dropped = strict.counted("host", "dropped");
    assert!(dropped > 0);

    bob.run(&["down"]);
    ana.run(&["send", "operator@bob", "while you were out"]);
    assert_eq!(bob.run(&["inbox", "--wait", "30"])["messages"][0]["origin"], "remote");
    format!(
        "paired over tcp in {}, {dropped} datagrams dropped; mail after a restart",
        seconds(took)
    )
}
