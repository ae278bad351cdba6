//! Keeps the network, the links and the announcements in line with what the store says.

use std::{
    collections::BTreeMap,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    Node, attachments,
    link::{self, Link},
    pairing,
    relays::{self, Relays},
    reviews,
};
use crate::{
    broker::{
        directory::{Bound, OwnProfile},
        roster::{Contacts, Roster},
    },
    model::{Code, Error, Result, WorkspaceKey, invitation::Slot, wire::Opening},
    net::{Channel, Connection, Gate, Network, Role, interfaces, lan::Announcer},
};

pub struct Peers {
    pub relays: Relays,
    listen: Vec<SocketAddr>,
    /// Whether nobody has said where to listen, so that IPv6 is added where the machine has it.
    is_default: bool,
    /// Empty until pairing is first used: before that the node has no port.
    network: OnceLock<Network>,
    /// One for each of `listen` that has been bound, in its order.
    bound: Mutex<Vec<SocketAddr>>,
    problem: Mutex<Option<String>>,
    links: Mutex<BTreeMap<WorkspaceKey, Arc<Link>>>,
    announcer: Mutex<Option<Announcer>>,
    reconciling: tokio::sync::Mutex<()>,
}

/// How long a peer may take to say what a stream is for.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);

impl Peers {
    pub fn new(listen: Option<Vec<SocketAddr>>) -> Self {
        Self {
            relays: Relays::default(),
            is_default: listen.is_none(),
            listen: listen.unwrap_or(vec![(Ipv4Addr::UNSPECIFIED, 0).into()]),
            network: OnceLock::new(),
            bound: Mutex::default(),
            problem: Mutex::default(),
            links: Mutex::default(),
            announcer: Mutex::default(),
            reconciling: tokio::sync::Mutex::default(),
        }
    }

    pub fn link(&self, key: &WorkspaceKey) -> Option<Arc<Link>> {
        self.links.lock().get(key).cloned()
    }

    pub fn wake(&self, key: &WorkspaceKey) {
        self.link(key).iter().for_each(|link| link.wake());
    }

    /// How this node's log reaches `key`, while it does.
    pub fn path(&self, key: &WorkspaceKey) -> Option<Connection> {
        self.link(key)?.connection()
    }

    pub fn bound(&self) -> Vec<SocketAddr> {
        self.bound.lock().clone()
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        interfaces::reachable_at(&self.bound())
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.lock().clone()
    }

    /// A node that listens on loopback alone uses no mDNS.
    pub fn uses_lan(&self) -> bool {
        self.listen.iter().any(|address| !address.ip().is_loopback())
    }

    pub fn is_announcing(&self) -> bool {
        self.announcer.lock().is_some()
    }

    pub async fn close(&self) {
        std::mem::take(&mut *self.links.lock()).values().for_each(|link| link.stop());
        self.relays.close();
        self.announcer.lock().take();
        if let Some(network) = self.network.get() {
            network.close().await;
        }
    }

    fn announce(&self, slots: &[Slot]) -> io::Result<()> {
        let mut addresses = self.addresses();
        addresses.retain(|address| !address.ip().is_loopback());
        let mut announcer = self.announcer.lock();
        let running = announcer.take();
        if !slots.is_empty() && !addresses.is_empty() {
            let mut running = running.map_or_else(Announcer::start, Ok)?;
            running.announce(slots, &addresses)?;
            *announcer = Some(running);
        }
        Ok(())
    }
}

/// The network, started and listening if it was not.
pub async fn network(node: &Arc<Node>) -> Result<Network> {
    let _alone = node.peers.reconciling.lock().await;
    let network = start(node)?;
    listen(node, &network).await.map(|()| network)
}

pub async fn reconcile(node: &Arc<Node>) -> Result<()> {
    let peers = &node.peers;
    let _alone = peers.reconciling.lock().await;
    let contacts = node.access.ask(Roster)?;
    let Contacts { linked, parted, slots, .. } = &contacts;
    let has_nobody = linked.is_empty()
        && slots.is_empty()
        && contacts.withheld.is_empty()
        && contacts.former_relays.is_empty();
    if node.stopping.is_cancelled() || (has_nobody && peers.network.get().is_none()) {
        return Ok(());
    }
    let network = start(node)?;
    let (known, parted) = (linked.keys().copied().collect(), parted.iter().copied().collect());
    network.set_gate(Gate { known, parted, open_to_strangers: !slots.is_empty() });
    // A node that cannot listen can still dial.
    let listening = listen(node, &network).await;

    peers
        .links
        .lock()
        .extract_if(.., |key, _| !linked.contains_key(key))
        .for_each(|(_, l)| l.stop());
    for (&key, found) in linked {
        match peers.link(&key) {
            Some(link) => link.locate(found.clone()),
            None => {
                let paths = network.paths(key).await.map_err(|e| Error::io("linking", e))?;
                let link = Link::start(node, network.clone(), key, found.clone(), paths);
                peers.links.lock().insert(key, link);
            }
        }
    }
    if relays::reconcile(node, &network, &contacts).await? {
        peers.links.lock().values().for_each(|link| link.greet_again());
    }
    if let Err(error) = peers.announce(slots) {
        tracing::warn!(%error, "announcing on the LAN failed");
    }
    node.changes.send_replace(());
    listening
}

/// Leaves in the mailboxes what the peers have not confirmed, before the node stops.
pub async fn flush(node: &Node) {
    let links: Vec<_> = node.peers.links.lock().values().cloned().collect();
    let leaving =
        futures::future::join_all(links.iter().map(|link| link::mailbox::flush(node, link)));
    tokio::join!(leaving, node.peers.relays.settle());
}

fn start(node: &Arc<Node>) -> Result<Network> {
    if let Some(network) = node.peers.network.get() {
        return Ok(network.clone());
    }
    let served = Arc::clone(node);
    let on_stream = move |connection: Connection, channel| {
        let node = Arc::clone(&served);
        tokio::spawn(async move {
            let peer = connection.key;
            let outcome = serve(node, connection, channel).await;
            outcome.inspect_err(|error| tracing::debug!(%peer, %error, "a stream ended"))
        });
    };
    let network = Network::start(&node.access.setting.identity, Role::Node, on_stream);
    let network = network.map_err(|e| Error::io("starting the network", e))?;
    Ok(node.peers.network.get_or_init(|| network).clone())
}

async fn listen(node: &Node, network: &Network) -> Result<()> {
    let peers = &node.peers;
    let done = peers.bound.lock().len();
    if done >= peers.listen.len() {
        return Ok(());
    }
    let last = node.access.ask(OwnProfile)?.bound;
    for address in &peers.listen[done..] {
        let preferred = last.iter().find(|last| last.ip() == address.ip()).map(SocketAddr::port);
        let bound = network.listen(*address, preferred).await.map_err(|error| {
            let why = format!("the node cannot listen on {address}: {error}");
            *peers.problem.lock() = Some(why.clone());
            let hint = "free that port, or change `listen` in config.toml and run `pairtask down`";
            Error::new(Code::InvalidConfig, why, hint)
        })?;
        tracing::info!(%bound, "listening");
        peers.bound.lock().push(bound);
    }
    let port = peers.bound().first().map(SocketAddr::port).filter(|_| peers.is_default);
    if port.is_some()
        && let Ok(bound) = network.listen((Ipv6Addr::UNSPECIFIED, 0).into(), port).await
    {
        peers.bound.lock().push(bound);
    }
    *peers.problem.lock() = None;
    if peers.bound() == last { Ok(()) } else { node.access.submit(Bound(peers.bound())).await }
}

/// Serves a stream that a peer opened. What the peer may do there is the broker's to say.
async fn serve(node: Arc<Node>, connection: Connection, mut channel: Channel) -> io::Result<()> {
    let access = node.access.as_caller(crate::broker::Caller::Remote(connection.key));
    let opening = tokio::time::timeout(OPENING_TIMEOUT, channel.frames.next()).await??;
    let is_upload = matches!(opening, Opening::Fetch { .. } | Opening::Attachment { .. });
    let link = node.peers.link(&connection.key).filter(|_| is_upload);
    // Ending the stream without an answer makes the peer try again later.
    let turn = link.as_ref().map(|link| link.uploads.try_acquire());
    let _turn = turn.transpose().map_err(io::Error::other)?;
    match opening {
        Opening::Pair { slot, spake } => {
            pairing::answer(
                &node,
                connection.key,
                connection.direct_address(),
                channel,
                slot,
                &spake,
            )
            .await
        }
        Opening::Passed { joiner }
            if node.peers.relays.own().is_some_and(|own| own.key == connection.key) =>
        {
            match tokio::time::timeout(OPENING_TIMEOUT, channel.frames.next()).await?? {
                Opening::Pair { slot, spake } => {
                    pairing::answer(&node, joiner, None, channel, slot, &spake).await
                }
                _ => Ok(()),
            }
        }
        Opening::Passed { .. } => Ok(()),
        Opening::Log(hello) => link::receive(&node, &access, &connection, channel, hello).await,
        Opening::Fetch { review, part, offset } => {
            reviews::serve_pack(&node, &access, channel, review, part, offset).await
        }
        Opening::Attachment { message, index, offset } => {
            attachments::serve(&node, &access, channel, message, index, offset).await
        }
        Opening::Locate { review } => channel.finish(&reviews::locate(&access, review).await).await,
    }
}
