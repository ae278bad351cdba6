//! This machine's own addresses and ports.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use socket2::{Domain, Socket, Type};

/// The addresses at which listeners on `bound` can be reached, the most promising first.
pub fn reachable_at(bound: &[SocketAddr]) -> Vec<SocketAddr> {
    let mut interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces.retain(|interface| !interface.is_link_local());
    interfaces.sort_by_key(|interface| {
        // Bridges to containers and virtual machines lead nowhere that another person is.
        const INWARD: [&str; 7] = ["docker", "br-", "virbr", "veth", "incus", "lxc", "bridge"];
        let is_inward = INWARD.iter().any(|prefix| interface.name.starts_with(prefix));
        (interface.is_loopback(), !interface.is_oper_up(), is_inward, interface.ip().is_ipv6())
    });
    let expand = |bound: &SocketAddr| -> Vec<SocketAddr> {
        if !bound.ip().is_unspecified() {
            return vec![*bound];
        }
        let ips = interfaces.iter().map(if_addrs::Interface::ip);
        let ips = ips.filter(|ip| ip.is_ipv4() == bound.is_ipv4());
        ips.map(|ip| SocketAddr::new(ip, bound.port())).collect()
    };
    let mut addresses: Vec<_> = bound.iter().flat_map(expand).collect();
    addresses.sort_by_key(|address| address.ip().is_loopback());
    addresses
}

/// Who can reach `ip`, in words that follow "from".
pub fn reach(ip: IpAddr) -> &'static str {
    match (ip.is_loopback(), is_private(ip)) {
        (true, _) => "this machine only",
        (_, true) => "this network, or a VPN into it",
        _ => "anywhere that your firewall lets in",
    }
}

pub(super) fn is_private(ip: IpAddr) -> bool {
    match ip {
        // 100.64.0.0/10 is where carrier NATs and overlay networks put their hosts.
        IpAddr::V4(ip) => ip.is_private() || (ip.octets()[0] == 100 && ip.octets()[1] >> 6 == 1),
        IpAddr::V6(ip) => ip.is_unique_local(),
    }
}

/// `address`, if its port is free for both UDP and TCP; port 0 picks one.
pub(super) fn free_port(address: SocketAddr) -> io::Result<SocketAddr> {
    let bind = |kind, address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        // As libp2p binds them, so that both families can have one port.
        if address.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        socket.set_reuse_address(kind == Type::STREAM)?;
        socket.bind(&address.into())?;
        let bound = socket.local_addr()?.as_socket();
        bound.ok_or_else(|| io::Error::from(io::ErrorKind::AddrNotAvailable))
    };
    bind(Type::STREAM, bind(Type::DGRAM, address)?)
}
