//! Every kind of host pairs with every other, and finishes a review on the best path there is.

use crate::{
    Row,
    cast::{Cast, PROMPTLY, Relay, seconds, until},
    lab::{
        CORE, FIRST_SITE_NAME,
        Kind::{self, Cone, DualStack, Ipv6Only, Public, Symmetric, UdpBlocked},
        Lab,
    },
    support::text,
};

/// Far more than everything else that a relay carries meanwhile, so its line shows the code's path.
const REVIEW_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Expected {
    Direct,
    Relayed,
    /// Punching a hole for TCP takes luck with timing.
    Either,
}

pub fn rows() -> Vec<Row> {
    const KINDS: [Kind; 4] = [Public, Cone, Symmetric, UdpBlocked];
    let pairs = KINDS.into_iter().flat_map(|inviter| KINDS.map(|joiner| [inviter, joiner]));
    let row = |kinds: [Kind; 2]| {
        Row::new(format!("pair: {} to {}", kinds[0], kinds[1]), move || check(Cast::new(kinds)))
    };
    let more = [
        Row::new("pair: IPv6-only to IPv6-only", || by_ipv6([Ipv6Only, Ipv6Only])),
        Row::new("pair: cone to cone, relay by DNS name", || by_name([Cone, Cone])),
        Row::new("pair: UDP-blocked to symmetric, by DNS name", || {
            by_name([UdpBlocked, Symmetric])
        }),
    ];
    pairs.map(row).chain(more).collect()
}

fn by_ipv6(kinds: [Kind; 2]) -> String {
    let lab = Lab::new();
    let site = lab.site(DualStack);
    let public = site.address().to_string();
    let relay = Relay::start(site, &["--listen", "[::]:4567", "--public", &public]);
    let sites = kinds.map(|kind| lab.site(kind));
    check(Cast::at(lab, relay, sites))
}

fn by_name(kinds: [Kind; 2]) -> String {
    let lab = Lab::new();
    let relay = Relay::start(lab.site(Public), &["--public", FIRST_SITE_NAME]);
    assert!(relay.address.contains(FIRST_SITE_NAME) && !relay.address.contains("198.51."));
    let sites = kinds.map(|kind| lab.site(kind));
    check(Cast::at(lab, relay, sites))
}

fn check(mut cast: Cast) -> String {
    let expected = match cast.sites.each_ref().map(|site| site.kind) {
        [Public, _] | [_, Public] | [Cone, Cone] | [Ipv6Only, Ipv6Only] => Expected::Direct,
        [Symmetric, _] | [_, Symmetric] => Expected::Relayed,
        _ => Expected::Either,
    };
    until("the path is settled", || match expected {
        Expected::Relayed => cast.path().is_some(),
        _ => cast.is_direct() || cast.joined_at.elapsed() > PROMPTLY,
    });
    let (settled, was_direct) = (cast.joined_at.elapsed(), cast.is_direct());
    match expected {
        Expected::Direct => assert!(was_direct && settled <= PROMPTLY, "{:?}", cast.links()),
        Expected::Relayed => assert!(!was_direct, "{:?}", cast.links()),
        Expected::Either => {}
    }

    let before = cast.relay.site.line.bytes_in();
    let review = cast.review(REVIEW_BYTES);
    let relayed = (cast.relay.site.line.bytes_in() - before) as usize;
    if was_direct {
        assert!(
            relayed < REVIEW_BYTES / 10,
            "the link is direct, but {relayed} bytes were relayed"
        );
    } else if expected == Expected::Relayed {
        assert!(relayed > REVIEW_BYTES, "only {relayed} bytes were relayed");
    }
    for site in cast.sites.iter().filter(|site| site.kind == UdpBlocked) {
        assert!(site.refused("udp") > 0, "no UDP was dropped");
    }
    let [ours, theirs] = &cast.sites;
    if matches!(ours.kind, Cone | Symmetric) {
        let (contacted, relay) = (ours.contacted(), cast.relay.site.address());
        let given = [relay, ours.address(), theirs.address(), CORE.into()];
        assert!(contacted.iter().any(|address| *address == relay), "{contacted:?}");
        assert!(
            contacted.iter().all(|address| given.contains(&(*address).into())),
            "{contacted:?}"
        );
    }
    let [link, _] = cast.links();
    assert!(link["last_contact"].is_string(), "{link}");
    let path = text(&link["path"]).split(' ').next().unwrap();
    let since = if was_direct { format!(" after {}", seconds(settled)) } else { String::new() };
    format!(
        "paired in {}; {:<18} review in {}, {} kB by the relay",
        seconds(cast.pairing_took),
        format!("{path}{since};"),
        seconds(review),
        relayed / 1000
    )
}
