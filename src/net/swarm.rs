//! Putting a swarm together, for a node or for a relay.

#![expect(unreachable_code, reason = "libp2p's derive passes on events whose type is `!`")]

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use libp2p::{
    Multiaddr, PeerId, Swarm, Transport as _, connection_limits,
    core::{
        muxing::{StreamMuxer, StreamMuxerBox, StreamMuxerEvent, SubstreamBox},
        transport::timeout::TransportTimeout,
        upgrade::Version,
    },
    dcutr, identify,
    identity::Keypair,
    noise, ping, quic, relay,
    swarm::{self, NetworkBehaviour, behaviour::toggle::Toggle},
    tcp, yamux,
};
use parking_lot::Mutex;

use super::{Gate, Role, pulse::PING_INTERVAL, streams::Streams};
use crate::model::{Identity, WorkspaceKey};

/// Those that can refuse a connection come first, so that the others never hear of it.
#[derive(NetworkBehaviour)]
pub struct Behaviour {
    limits: connection_limits::Behaviour,
    pub streams: Streams,
    ping: ping::Behaviour,
    /// Tells each side where it is seen from, which is where a hole is punched.
    identify: identify::Behaviour,
    circuits: Toggle<relay::client::Behaviour>,
    pub punching: Toggle<dcutr::Behaviour>,
    relay: Toggle<relay::Behaviour>,
}

/// Gives up on a clean close. Yamux would wait for ever on a dead peer's full socket, and the
/// connection would keep its reservation meanwhile.
struct Hasty(StreamMuxerBox, Option<Pin<Box<tokio::time::Sleep>>>);

/// Long enough for a slow path, and short enough for "unreachable" to come quickly.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(4);
/// A circuit takes several round trips over two paths.
const CIRCUIT_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);
/// One connection with a relay carries a circuit or two for each paired workspace.
const MAX_STREAMS: u32 = 1_024;
const MAX_CONNECTIONS: u32 = 4_096;
const MAX_CIRCUITS: usize = 16_384;
/// What a relay buffers for one QUIC connection; a circuit gets half. That is 10 MB/s at 100 ms.
const RELAY_WINDOW_BYTES: u32 = 2 << 20;
/// Reservations and circuits end with their connection. A client works out when to renew from its
/// own clock, so a short life would fail under a wrong one.
const FOR_GOOD: Duration = Duration::from_hours(5 * 365 * 24);

pub fn build(
    identity: &Identity,
    role: Role,
    gate: &Arc<Mutex<Gate>>,
) -> io::Result<Swarm<Behaviour>> {
    let keypair = Keypair::ed25519_from_bytes(identity.seed()).map_err(io::Error::other)?;
    let (own, is_node) = (keypair.public().to_peer_id(), role == Role::Node);
    let (over_circuits, circuits) = relay::client::new(own);

    let mut quic = quic::Config::new(&keypair);
    (quic.handshake_timeout, quic.max_concurrent_stream_limit) = (HANDSHAKE_TIMEOUT, MAX_STREAMS);
    if !is_node {
        (quic.max_connection_data, quic.max_stream_data) =
            (RELAY_WINDOW_BYTES, RELAY_WINDOW_BYTES / 2);
    }
    let quic = quic::tokio::Transport::new(quic)
        .map(|(peer, muxer), _| (peer, StreamMuxerBox::new(muxer)));
    let mut yamux = yamux::Config::default();
    yamux.set_max_num_streams(MAX_STREAMS as usize);
    let noise = noise::Config::new(&keypair).map_err(io::Error::other)?;
    macro_rules! secured {
        ($bytes:expr, $timeout:expr) => {{
            let secured = $bytes
                .upgrade(Version::V1Lazy)
                .authenticate(noise.clone())
                .multiplex(yamux.clone());
            TransportTimeout::new(secured, $timeout).map(|(peer, muxer), _| {
                (peer, StreamMuxerBox::new(Hasty(StreamMuxerBox::new(muxer), None)))
            })
        }};
    }
    let transport = secured!(over_circuits, CIRCUIT_TIMEOUT)
        .or_transport(secured!(tcp::tokio::Transport::default(), HANDSHAKE_TIMEOUT))
        .map(|either, _| either.into_inner())
        .or_transport(quic)
        .map(|either, _| either.into_inner());

    let limits = connection_limits::ConnectionLimits::default()
        .with_max_pending_incoming(Some(256))
        .with_max_established(Some(MAX_CONNECTIONS))
        .with_max_established_per_peer(Some(if is_node { 32 } else { 8 }));
    let identify = identify::Config::new("/pairtask/1".into(), keypair.public());
    let behaviour = Behaviour {
        limits: connection_limits::Behaviour::new(limits),
        streams: Streams::new(Arc::clone(gate)),
        ping: ping::Behaviour::new(ping::Config::new().with_interval(PING_INTERVAL)),
        identify: identify::Behaviour::new(
            identify.with_hide_listen_addrs(true).with_cache_size(0),
        ),
        circuits: is_node.then_some(circuits).into(),
        punching: is_node.then(|| dcutr::Behaviour::new(own)).into(),
        relay: (!is_node).then(|| relay::Behaviour::new(own, relay_terms(gate))).into(),
    };
    // Hole punching dials every address that a side has had lately, and the last must not wait.
    let config = swarm::Config::with_tokio_executor()
        .with_dial_concurrency_factor(const { std::num::NonZeroU8::new(24).unwrap() });
    Ok(Swarm::new(transport.boxed(), behaviour, own, config))
}

fn relay_terms(gate: &Arc<Mutex<Gate>>) -> relay::Config {
    let members_only = || -> Vec<Box<dyn relay::RateLimiter>> {
        let gate = Arc::clone(gate);
        vec![Box::new(move |peer: PeerId, _: &Multiaddr, _| {
            WorkspaceKey::from_peer_id(&peer.to_bytes())
                .is_some_and(|key| gate.lock().known.contains(&key))
        })]
    };
    relay::Config {
        max_reservations: MAX_CONNECTIONS as usize,
        max_reservations_per_peer: 4,
        reservation_duration: FOR_GOOD,
        reservation_rate_limiters: members_only(),
        max_circuits: MAX_CIRCUITS,
        max_circuits_per_peer: MAX_STREAMS as usize - 64,
        max_circuit_duration: FOR_GOOD,
        max_circuit_bytes: 0,
        circuit_src_rate_limiters: members_only(),
    }
}

impl StreamMuxer for Hasty {
    type Substream = SubstreamBox;
    type Error = io::Error;

    fn poll_inbound(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<SubstreamBox>> {
        Pin::new(&mut self.0).poll_inbound(cx)
    }

    fn poll_outbound(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<SubstreamBox>> {
        Pin::new(&mut self.0).poll_outbound(cx)
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<StreamMuxerEvent>> {
        Pin::new(&mut self.0).poll(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let patience = self.1.get_or_insert_with(|| Box::pin(tokio::time::sleep(CLOSE_TIMEOUT)));
        if patience.as_mut().poll(cx).is_ready() {
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.0).poll_close(cx)
    }
}
