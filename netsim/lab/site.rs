//! A host, and whatever stands between it and the internet.

use std::{
    collections::BTreeSet,
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use super::{CORE, Line, Namespace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Public,
    /// One public port for all destinations, open only to those that were written to.
    Cone,
    /// A random public port for each destination.
    Symmetric,
    /// A cone NAT that lets no UDP through.
    UdpBlocked,
    /// A public host with IPv6 as well.
    DualStack,
    /// No IPv4 and no NAT, behind a firewall that admits only replies.
    Ipv6Only,
}

pub struct Site {
    pub host: Namespace,
    pub line: Line,
    pub kind: Kind,
    /// The router, or a public host itself.
    edge: Namespace,
    core: Namespace,
    number: u8,
}

/// As in real homes, every site has the same private network.
const PRIVATE: &str = "192.168.1";

impl Site {
    pub(super) fn new(core: &Namespace, number: u8, kind: Kind, round_trip_ms: u32) -> Self {
        let host = Namespace::host();
        let is_public = matches!(kind, Kind::Public | Kind::DualStack);
        let edge = if is_public { host.clone() } else { Namespace::router() };
        let line = Line::new(core, &edge, number, round_trip_ms);
        let site = Self { host, line, kind, edge, core: core.clone(), number };
        if kind != Kind::Ipv6Only {
            core.ip(&format!("address add {CORE}/32 dev {}", site.line.port));
            site.take_public_address(ipv4(number));
        }
        if !is_public {
            site.edge.ip("link add lan up type bridge mcast_snooping 0");
            site.edge.ip(&format!("address add {PRIVATE}.1/24 dev lan"));
            site.edge.nft(&firewall(kind));
            site.plug_in(&site.host, number);
        }
        if matches!(kind, Kind::DualStack | Kind::Ipv6Only) {
            site.route_ipv6();
        }
        site
    }

    /// The address that the internet sees.
    pub fn address(&self) -> IpAddr {
        match self.kind {
            Kind::DualStack | Kind::Ipv6Only => {
                Ipv6Addr::new(0x2001, 0xdb8, self.number.into(), 0, 0, 0, 0, 2).into()
            }
            _ => ipv4(self.number).into(),
        }
    }

    /// Another host behind the same router.
    pub fn neighbour(&self, number: u8) -> Namespace {
        let host = Namespace::host();
        self.plug_in(&host, number);
        host
    }

    /// The provider gives the router another address. The host sees no change.
    pub fn renumber_router(&self) -> IpAddr {
        let address = Ipv4Addr::new(203, 0, 113, self.number);
        self.core.ip(&format!("route delete {}", ipv4(self.number)));
        self.edge.ip("address flush dev wan");
        self.take_public_address(address);
        self.forget_mappings();
        address.into()
    }

    /// The host leaves for the network of `other`, where it gets another address.
    pub fn move_host_to(&self, other: &Self) {
        self.host.ip("link delete eth0");
        other.plug_in(&self.host, 100 + self.number);
    }

    /// What a router does about a host that is silent for long. Gives how many there were.
    pub fn forget_mappings(&self) -> u64 {
        let count = self.edge.run("conntrack --count").trim().parse().unwrap();
        self.edge.run("conntrack --flush");
        count
    }

    /// The addresses on the internet that hosts behind this site's NAT have lately written to.
    pub fn contacted(&self) -> BTreeSet<Ipv4Addr> {
        let flows = self.edge.run("conntrack --dump --src-nat");
        let destination = |flow: &str| flow.split_once(" dst=")?.1.split(' ').next()?.parse().ok();
        flows.lines().map(|flow| destination(flow).unwrap()).collect()
    }

    /// Packets that the router dropped: `unsolicited` or `udp`.
    pub fn refused(&self, why: &str) -> u64 {
        self.edge.counted("router", &format!("refused_{why}"))
    }

    fn take_public_address(&self, address: Ipv4Addr) {
        self.core.ip(&format!("route add {address} dev {}", self.line.port));
        self.edge.ip(&format!(
            "address add {address}/32 dev wan
             route add default via {CORE} dev wan onlink"
        ));
    }

    fn plug_in(&self, host: &Namespace, number: u8) {
        let peer = format!("peer name eth0 netns {}", host.name);
        self.edge.ip(&format!("link add host{number} up master lan type veth {peer}"));
        host.ip("link set eth0 up");
        if self.kind != Kind::Ipv6Only {
            host.ip(&format!(
                "address add {PRIVATE}.{number}/24 dev eth0
                 route add default via {PRIVATE}.1"
            ));
        }
    }

    fn route_ipv6(&self) {
        let (address, port) = (self.address(), &self.line.port);
        self.core.ip(&format!(
            "address add fe80::1/64 dev {port}
             route add {address}/128 via fe80::2 dev {port}"
        ));
        self.edge.ip("address add fe80::2/64 dev wan\nroute add ::/0 via fe80::1 dev wan");
        if self.kind == Kind::DualStack {
            return self.host.ip(&format!("address add {address}/128 dev wan"));
        }
        self.edge.ip(&format!("address add fe80::1/64 dev lan\nroute add {address}/128 dev lan"));
        self.host.ip(&format!(
            "address add {address}/64 dev eth0
             route add ::/0 via fe80::1 dev eth0"
        ));
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Public => "public",
            Self::Cone => "cone",
            Self::Symmetric => "symmetric",
            Self::UdpBlocked => "UDP-blocked",
            Self::DualStack => "dual-stack",
            Self::Ipv6Only => "IPv6-only",
        })
    }
}

pub(super) fn ipv4(site: u8) -> Ipv4Addr {
    Ipv4Addr::new(198, 51, 100, site)
}

/// The router drops what is addressed to itself too. Otherwise Linux would answer a peer's early
/// packet with a reset, and keep an entry for it that takes the port which the host is about to use.
fn firewall(kind: Kind) -> String {
    let ports = if kind == Kind::Symmetric { "fully-random" } else { "" };
    let udp = match kind {
        Kind::UdpBlocked => "oifname wan meta l4proto udp counter name refused_udp drop",
        _ => "",
    };
    let only_replies = "iifname wan meta l4proto { tcp, udp } ct state != { established, related } \
                        counter name refused_unsolicited drop";
    format!(
        "table inet router {{
            counter refused_unsolicited {{}}
            counter refused_udp {{}}
            chain to_router {{
                type filter hook input priority 0
                {only_replies}
            }}
            chain through {{
                type filter hook forward priority 0
                {udp}
                {only_replies}
                oifname wan ct state invalid drop
            }}
            chain translate {{
                type nat hook postrouting priority srcnat
                meta nfproto ipv4 oifname wan masquerade {ports}
            }}
        }}"
    )
}
