//! Between socket addresses and libp2p's, and the options that each kind of dial needs.

use std::net::SocketAddr;

use libp2p::{
    Multiaddr, PeerId,
    multiaddr::Protocol,
    swarm::dial_opts::{DialOpts, PeerCondition},
};

use super::{Connection, Transport};
use crate::model::WorkspaceKey;

pub fn direct(address: SocketAddr, transport: Transport) -> Multiaddr {
    let host = Multiaddr::from(address.ip());
    match transport {
        Transport::Quic => host.with(Protocol::Udp(address.port())).with(Protocol::QuicV1),
        _ => host.with(Protocol::Tcp(address.port())),
    }
}

pub fn circuit(relay: &Connection) -> Multiaddr {
    let peer = peer_id(relay.key).map(Protocol::P2p);
    direct(relay.address, relay.transport)
        .iter()
        .chain(peer)
        .chain([Protocol::P2pCircuit])
        .collect()
}

/// For a circuit, the socket address is its relay's.
pub fn parse(address: &Multiaddr) -> Option<(Transport, SocketAddr)> {
    let mut parts = address.iter();
    let ip = match parts.next()? {
        Protocol::Ip4(ip) => ip.into(),
        Protocol::Ip6(ip) => ip.into(),
        _ => return None,
    };
    let (transport, port) = match parts.next()? {
        Protocol::Udp(port) => (Transport::Quic, port),
        Protocol::Tcp(port) => (Transport::Tcp, port),
        _ => return None,
    };
    let is_relayed = parts.any(|part| part == Protocol::P2pCircuit);
    Some((if is_relayed { Transport::Relay } else { transport }, SocketAddr::new(ip, port)))
}

/// The relay of a circuit.
pub fn relay_of(circuit: &Multiaddr) -> Option<WorkspaceKey> {
    circuit.iter().find_map(|part| match part {
        Protocol::P2p(peer) => WorkspaceKey::from_peer_id(&peer.to_bytes()),
        _ => None,
    })
}

/// QUIC dials from the listening port, which tells the peer where to dial back. TCP takes a new
/// port, or two nodes that dial at once would meet as one connection with no listener.
pub fn dial_options(
    key: Option<WorkspaceKey>,
    address: Multiaddr,
    transport: Transport,
) -> DialOpts {
    let known = |peer| DialOpts::peer_id(peer).condition(PeerCondition::Always);
    match (key.and_then(peer_id), transport) {
        (Some(peer), Transport::Tcp) => {
            known(peer).addresses(vec![address]).allocate_new_port().build()
        }
        (Some(peer), _) => known(peer).addresses(vec![address]).build(),
        (None, Transport::Tcp) => {
            DialOpts::unknown_peer_id().address(address).allocate_new_port().build()
        }
        (None, _) => address.into(),
    }
}

pub fn peer_id(key: WorkspaceKey) -> Option<PeerId> {
    PeerId::from_bytes(&key.to_peer_id()).ok()
}
