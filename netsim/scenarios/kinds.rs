//! Shows that each kind of site behaves as its name says, without pairtask.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    time::{Duration, Instant},
};

use crate::{
    Row,
    lab::{Kind, Lab, Namespace, Site},
};

/// A packet that has not come by then was dropped, which a counter must confirm.
const SILENCE: Duration = Duration::from_millis(500);

pub fn rows() -> Vec<Row> {
    let kinds = [Kind::Public, Kind::Cone, Kind::Symmetric, Kind::UdpBlocked, Kind::Ipv6Only];
    let sites = kinds.map(|kind| Row::new(format!("lab: {kind}"), move || probe(kind)));
    sites.into_iter().chain([Row::new("lab: a slow line, cut and renumbered", slow_line)]).collect()
}

/// The address from which `server` sees a new TCP connection of `host` come, and the time it took.
pub fn connect(host: &Namespace, server: &Site) -> (SocketAddr, Duration) {
    let listener = server.host.inside(|| TcpListener::bind((server.address(), 0)).unwrap());
    let (address, started) = (listener.local_addr().unwrap(), Instant::now());
    let _stream = host.inside(|| TcpStream::connect_timeout(&address, 20 * SILENCE).unwrap());
    let took = started.elapsed();
    (listener.accept().unwrap().1, took)
}

fn probe(kind: Kind) -> String {
    let (lab, is_ipv6) = (Lab::new(), kind == Kind::Ipv6Only);
    let site = lab.site(kind);
    let servers = [(); 3].map(|()| lab.site(if is_ipv6 { Kind::DualStack } else { Kind::Public }));
    let outside = connect(&site.host, &servers[0]).0;
    assert_eq!(outside.ip(), site.address());
    let knock = servers[1].host.inside(|| TcpStream::connect_timeout(&outside, SILENCE));
    let is_silent = knock.unwrap_err().kind() == std::io::ErrorKind::TimedOut;
    assert_eq!(is_silent, kind != Kind::Public, "only a public host answers a stranger's SYN");

    let any = if is_ipv6 { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    let socket = udp(&site, any);
    let reflectors = servers.each_ref().map(|server| udp(server, server.address()));
    let seen: Vec<_> = reflectors.iter().filter_map(|to| carries(&socket, to, None)).collect();
    if kind == Kind::UdpBlocked {
        assert_eq!((seen.len(), site.refused("udp")), (0, 3));
        return "TCP gets out; 3 of 3 datagrams dropped".into();
    }
    assert_eq!(seen.len(), 3);
    assert!(seen.iter().all(|from| from.ip() == site.address()));
    assert!(carries(&reflectors[0], &socket, Some(seen[0])).is_some(), "a reply was dropped");
    let ports: Vec<_> = seen.iter().map(SocketAddr::port).collect();
    assert_eq!(ports.iter().any(|port| *port != ports[0]), kind == Kind::Symmetric, "{ports:?}");

    let stranger = udp(&servers[0], servers[0].address());
    if kind == Kind::Public {
        assert!(carries(&stranger, &socket, Some(seen[0])).is_some());
        return format!("3 servers see ports {ports:?}; strangers get in");
    }
    let before = site.refused("unsolicited");
    assert!(carries(&stranger, &socket, Some(seen[0])).is_none());
    assert_eq!(site.refused("unsolicited"), before + 1);
    format!("3 servers see ports {ports:?}; {} unsolicited packets dropped", before + 1)
}

fn slow_line() -> String {
    let lab = Lab::new();
    let (server, site) = (lab.site(Kind::Public), lab.distant_site(Kind::Cone, 200));
    // The first packets also wait for ARP, and any may wait for a processor.
    let round_trip = (0..5).map(|_| connect(&site.host, &server).1).min().unwrap().as_millis();
    assert!((200..300).contains(&round_trip), "{round_trip} ms");
    let (socket, reflector) =
        (udp(&site, Ipv4Addr::UNSPECIFIED.into()), udp(&server, server.address()));
    site.line.cut();
    assert!(carries(&socket, &reflector, None).is_none());
    site.line.mend();
    assert!(carries(&socket, &reflector, None).is_some());
    let address = site.renumber_router();
    assert_eq!(carries(&socket, &reflector, None).unwrap().ip(), address);
    format!("round trip {round_trip} ms; then the same socket is seen at {address}")
}

fn udp(site: &Site, address: IpAddr) -> UdpSocket {
    let socket = site.host.inside(|| UdpSocket::bind((address, 0)).unwrap());
    socket.set_read_timeout(Some(SILENCE)).unwrap();
    socket
}

/// Where `to` sees a datagram come from, if it comes. It is sent to `via`, else to `to` itself.
fn carries(from: &UdpSocket, to: &UdpSocket, via: Option<SocketAddr>) -> Option<SocketAddr> {
    from.send_to(b"probe", via.unwrap_or(to.local_addr().unwrap())).unwrap();
    to.recv_from(&mut [0; 8]).ok().map(|(_, source)| source)
}
