//! The pairing exchange on the wire, from the inviter's side and from the joiner's.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use serde_bytes::ByteBuf;
use tokio::time::timeout;

use super::{Access, Node, dispatch, peers, reviews};
use crate::{
    broker::pairing::{Admit, Completed, Guess, Introduce, Missed, Open, Pin, Terms},
    model::{
        Code, Error, Result, WorkspaceKey,
        invitation::{HostPort, Invitation, PairingCode, Slot, Words},
        ops::{AwaitPairing, Invite, Invited, Join, Paired, WorkspaceView},
        wire::{Closed, Opening, PairAnswer},
    },
    net::{
        Channel, Connection, Network, interfaces,
        lan::Search,
        spake::{Exchange, Part},
    },
};

/// How long either side waits for the other's next frame, and the joiner for the first link.
const STEP_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn invite(node: &Arc<Node>, access: &Access, invite: Invite) -> Result<Invited> {
    let terms = Terms { grant: reviews::resolve_grant(access, invite.grant).await?, asker: None };
    access.submit(Introduce(invite.name)).await?;
    open_invitation(node, access, invite.expires_in, invite.address, terms).await
}

pub async fn open_invitation(
    node: &Arc<Node>,
    access: &Access,
    lasts: Duration,
    address: Option<HostPort>,
    terms: Terms,
) -> Result<Invited> {
    peers::network(node).await?;
    let own = node.peers.addresses();
    let (address, usable_from) = match (address, own.first()) {
        (Some(given), _) => (given.clone(), format!("wherever {given} leads to this machine")),
        (None, Some(own)) => ((*own).into(), interfaces::reach(own.ip()).to_owned()),
        (None, None) => {
            let hint = "set `listen` in config.toml, or join the other side's invitation instead";
            return Err(failed("this node listens nowhere", hint));
        }
    };
    let words = Words::draw(|count| rand::random_range(..count));
    let code = PairingCode { words, slot: Slot(rand::random_range(Slot::ALL)) };
    let (code, expires_at) = access.submit(Open { code, lasts, terms }).await?;
    // The invitation must work by the time that anyone can read it.
    peers::reconcile(node).await?;
    let others = own.into_iter().filter(|own| !own.ip().is_loopback()).map(HostPort::from);
    Ok(Invited {
        code: code.to_string(),
        other_addresses: others.filter(|other| *other != address).collect(),
        invitation: Invitation { code, address: Some(address) },
        expires_at,
        usable_from,
        announced: node.peers.is_announcing(),
    })
}

pub async fn await_joiner(node: &Node, access: &Access, wait: AwaitPairing) -> Result<Paired> {
    node.until(|| Ok(once_linked(node, access.ask(wait.clone())?))).await
}

/// Answers a joiner.
pub async fn answer(
    access: &Access,
    connection: &Connection,
    mut channel: Channel,
    slot: Slot,
    spake: &[u8],
) -> io::Result<()> {
    let code = match access.submit(Guess(slot)).await? {
        Ok(code) => code,
        Err(closed) => return channel.finish(&Err::<PairAnswer, _>(closed)).await,
    };
    let exchange = async {
        let (exchange, ours) =
            Exchange::start(Part::Inviter, &code, &connection.key, &access.setting.key);
        let secret = exchange.finish(spake)?;
        let answer = PairAnswer { spake: ours, proof: secret.proof(Part::Inviter) };
        channel.sink.send(&Ok::<_, Closed>(answer)).await.ok()?;
        let proof: ByteBuf = channel.frames.next().await.ok()?;
        secret.confirms(Part::Joiner, &proof).then_some(())
    };
    if timeout(STEP_TIMEOUT, exchange).await.ok().flatten().is_none() {
        tracing::info!(from = %connection, slot = slot.0, "a pairing attempt failed");
        return Ok(access.submit(Missed(slot)).await?);
    }
    channel.finish(&access.submit(Admit { slot, seen_at: Some(connection.address) }).await?).await
}

pub async fn join(node: &Arc<Node>, access: &Access, join: Join) -> Result<Paired> {
    let terms = Terms { grant: reviews::resolve_grant(access, join.grant).await?, asker: None };
    access.submit(Introduce(join.name)).await?;
    let inviter = confirm_code(node, access, join.invitation, terms).await?;
    let linked = node.until(|| Ok(once_linked(node, access.ask(Completed(inviter))?)));
    timeout(STEP_TIMEOUT, linked).await.unwrap_or_else(|_| {
        Err(failed(
            "the code was right, but the inviter went away before the first link",
            "the pairing completes by itself when it is back; `pairtask workspaces` then lists it",
        ))
    })
}

/// Runs the exchange with the inviter, and gives its key once it is stored as pending.
pub async fn confirm_code(
    node: &Arc<Node>,
    access: &Access,
    invitation: Invitation,
    terms: Terms,
) -> Result<WorkspaceKey> {
    let joiner =
        Joiner { access, network: peers::network(node).await?, code: invitation.code, terms };
    let inviter = match invitation.address {
        Some(address) => joiner.at(&address).await?,
        None if node.peers.uses_lan() => joiner.on_lan().await?,
        None => {
            let why = "this node listens on loopback only, so it does not search the LAN";
            return Err(failed(why, "use the whole invitation, with its @HOST:PORT"));
        }
    };
    Ok(inviter.key)
}

struct Joiner<'a> {
    access: &'a Access,
    network: Network,
    code: PairingCode,
    terms: Terms,
}

/// How an attempt ended without a pairing.
enum Miss {
    /// No guess was spent, so another inviter with the same slot may be tried.
    Elsewhere(Error),
    Final(Error),
}

impl Joiner<'_> {
    async fn at(&self, address: &HostPort) -> Result<Connection> {
        let found = tokio::net::lookup_host(address.as_str()).await;
        let found: Vec<_> = found.map_err(|error| unreachable(address, &error))?.collect();
        self.attempt(address, &found).await.map_err(|(Miss::Elsewhere(e) | Miss::Final(e))| e)
    }

    async fn on_lan(&self) -> Result<Connection> {
        let mut search =
            Search::start(self.code.slot).map_err(|e| Error::io("searching the LAN", e))?;
        let mut miss = failed(
            format!("nobody on this network offers a code that ends in {}", self.code.slot.0),
            "check the number, or use the whole invitation, with its @HOST:PORT",
        );
        while let Some(addresses) = search.next().await {
            let Some(first) = addresses.first() else { continue };
            match self.attempt(&(*first).into(), &addresses).await {
                Ok(inviter) => return Ok(inviter),
                Err(Miss::Final(error)) => return Err(error),
                Err(Miss::Elsewhere(error)) => miss = error,
            }
        }
        Err(miss)
    }

    async fn attempt(&self, name: &HostPort, addresses: &[SocketAddr]) -> Result<Connection, Miss> {
        let own_key = self.access.setting.key;
        let inviter = self.network.dial(None, addresses).await;
        let inviter = inviter.map_err(|error| Miss::Elsewhere(unreachable(name, &error)))?;
        let (exchange, spake) = Exchange::start(Part::Joiner, &self.code, &own_key, &inviter.key);
        let begin = async {
            let mut channel = inviter.open().await?;
            channel.sink.send(&Opening::Pair { slot: self.code.slot, spake }).await?;
            let answer: Result<PairAnswer, Closed> = channel.frames.next().await?;
            io::Result::Ok((channel, answer))
        };
        let Ok(Ok((mut channel, answer))) = timeout(STEP_TIMEOUT, begin).await else {
            let why =
                format!("the node at {name} has no open invitation: the code is used or expired");
            return Err(Miss::Final(failed(
                why,
                "the inviter gets a new code from `pairtask pair`",
            )));
        };
        let answer = answer.map_err(|closed| Miss::Elsewhere(closed.into()))?;
        let secret =
            exchange.finish(&answer.spake).filter(|s| s.confirms(Part::Inviter, &answer.proof));
        let secret = secret.ok_or_else(|| {
            Miss::Final(failed(
                "the code is wrong: a word was mistyped, or someone else answered in the inviter's place",
                "check the words with the inviter and try again; three wrong guesses void a code",
            ))
        })?;

        // Stored before the proof goes out, so that the inviter never pins a side that has not.
        let pin = Pin { inviter: inviter.key, address: inviter.address, terms: self.terms.clone() };
        self.access.submit(pin).await.map_err(Miss::Final)?;
        let conclude = async {
            channel.sink.send(&secret.proof(Part::Joiner)).await?;
            channel.frames.next::<Result<(), Closed>>().await
        };
        match timeout(STEP_TIMEOUT, conclude).await {
            Ok(Ok(Err(closed))) => Err(Miss::Final(closed.into())),
            // Whether the proof arrived, the first link will show.
            _ => Ok(inviter),
        }
    }
}

/// A pairing counts as done once both logs flow, so that either side can use it at once.
fn once_linked(node: &Node, workspace: Option<WorkspaceView>) -> Option<Paired> {
    let paired = dispatch::connected(node, workspace?);
    paired.connected.then_some(Paired { paired })
}

fn unreachable(address: &HostPort, cause: &io::Error) -> Error {
    if cause.kind() == io::ErrorKind::InvalidInput {
        let hint = "the other person runs that command; to play both sides, give one a `--home`";
        return failed("the invitation is from this very workspace", hint);
    }
    failed(
        format!("the inviter cannot be reached at {address}: {cause}"),
        "check that its node is running and that the port is open to you, or invite from this \
         side instead. No guess was spent",
    )
}

fn failed(why: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::PairingFailed, why, hint)
}
