//! The pairing exchange on the wire, from the inviter's side and from the joiner's.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use serde_bytes::ByteBuf;
use tokio::time::timeout;

use super::{Access, Node, dispatch, peers, reviews};
use crate::{
    broker::{Caller, directory::OwnProfile},
    broker::{
        pairing::{Admit, Completed, Guess, Missed, Open, Pin, Terms},
        roster::Whereabouts,
    },
    model::{
        Code, Error, Result, WorkspaceKey,
        invitation::{HostPort, Invitation, PairingCode, Slot, Words},
        ops::{
            AwaitPairing, Introduction, Invite, Invited, Join, Paired, RelayChoice, Withdraw,
            WorkspaceView,
        },
        relay::{Refusal, RelayPoint, Ticket, Visit},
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
    introduce(node, access, invite.introduction).await?;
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
    let relay =
        node.access.ask(OwnProfile)?.relay.filter(|_| address.is_none()).map(|it| it.point.address);
    let ticket = relay.as_ref().map(|_| Ticket(rand::random()));
    let (address, usable_from) = match (address.or(relay), own.first()) {
        (Some(relay), _) if ticket.is_some() => {
            (relay, "wherever that relay can be reached".to_owned())
        }
        (Some(given), _) => (given.clone(), format!("wherever {given} leads to this machine")),
        (None, Some(own)) => ((*own).into(), interfaces::reach(own.ip()).to_owned()),
        (None, None) => {
            let hint = "set `listen` in config.toml, or join the other side's invitation instead";
            return Err(failed("this node listens nowhere", hint));
        }
    };
    let words = Words::draw(|count| rand::random_range(..count));
    let code = PairingCode { words, slot: Slot(rand::random_range(Slot::ALL)) };
    let (code, expires_at) = access.submit(Open { code, ticket, lasts, terms }).await?;
    // The invitation must work by the time that anyone can read it.
    peers::reconcile(node).await?;
    if ticket.is_some()
        && let Err(error) = await_relay(node, ticket).await
    {
        return access.submit(Withdraw { slot: code.slot }).await.and(Err(error));
    }
    let others = own
        .into_iter()
        .filter(|own| ticket.is_none() && !own.ip().is_loopback())
        .map(HostPort::from);
    Ok(Invited {
        code: code.to_string(),
        other_addresses: others.filter(|other| *other != address).collect(),
        invitation: Invitation { code, address: Some(address), ticket },
        expires_at,
        usable_from,
        announced: node.peers.is_announcing(),
    })
}

pub async fn await_joiner(node: &Node, access: &Access, wait: AwaitPairing) -> Result<Paired> {
    node.until(|| Ok(once_linked(node, access.ask(wait.clone())?))).await
}

/// Answers a joiner. A relay may be lying about its key, and then the exchange fails.
pub async fn answer(
    node: &Node,
    joiner: WorkspaceKey,
    seen_at: Option<SocketAddr>,
    mut channel: Channel,
    slot: Slot,
    spake: &[u8],
) -> io::Result<()> {
    let access = node.access.as_caller(Caller::Remote(joiner));
    let code = match access.submit(Guess(slot)).await? {
        Ok(code) => code,
        Err(closed) => return channel.finish(&Err::<PairAnswer, _>(closed)).await,
    };
    let exchange = async {
        let (exchange, ours) = Exchange::start(Part::Inviter, &code, &joiner, &access.setting.key);
        let secret = exchange.finish(spake)?;
        let answer = PairAnswer { spake: ours, proof: secret.proof(Part::Inviter) };
        channel.sink.send(&Ok::<_, Closed>(answer)).await.ok()?;
        let proof: ByteBuf = channel.frames.next().await.ok()?;
        secret.confirms(Part::Joiner, &proof).then_some(())
    };
    if timeout(STEP_TIMEOUT, exchange).await.ok().flatten().is_none() {
        tracing::info!(?seen_at, slot = slot.0, "a pairing attempt failed");
        return Ok(access.submit(Missed(slot)).await?);
    }
    channel.finish(&access.submit(Admit { slot, seen_at }).await?).await
}

pub async fn join(node: &Arc<Node>, access: &Access, join: Join) -> Result<Paired> {
    let terms = Terms { grant: reviews::resolve_grant(access, join.grant).await?, asker: None };
    introduce(node, access, join.introduction).await?;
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
    match (invitation.address, invitation.ticket) {
        (Some(relay), Some(ticket)) => {
            let attended = node.peers.relays.at(&relay);
            joiner.through(relay, ticket, attended).await
        }
        (Some(address), None) => joiner.at(address).await,
        _ if node.peers.uses_lan() => joiner.on_lan().await,
        _ => {
            let why = "this node listens on loopback only, so it does not search the LAN";
            Err(failed(why, "use the whole invitation, with its @HOST:PORT"))
        }
    }
}

/// Remembers a name and a relay, the relay only if it lets this node in.
async fn introduce(node: &Arc<Node>, access: &Access, introduction: Introduction) -> Result<()> {
    let names_relay = matches!(introduction.relay, Some(RelayChoice::Use(_)));
    let before = access.submit(introduction).await?;
    if !names_relay {
        return Ok(());
    }
    peers::network(node).await?;
    peers::reconcile(node).await?;
    let Err(error) = await_relay(node, None).await else { return Ok(()) };
    access.submit(Introduction { name: None, relay: Some(before) }).await.and(Err(error))
}

async fn await_relay(node: &Node, ticket: Option<Ticket>) -> Result<()> {
    let Some(relay) = node.peers.relays.own() else { return Ok(()) };
    relay.await_ready(ticket).await.map_err(|why| {
        let hint = "check that it runs and that this is the address that it prints; `--relay off` pairs without it";
        failed(format!("the relay at {} cannot be used: {why}", relay.address()), hint)
    })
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

impl From<Miss> for Error {
    fn from((Miss::Elsewhere(error) | Miss::Final(error)): Miss) -> Self {
        error
    }
}

impl Joiner<'_> {
    async fn at(&self, address: HostPort) -> Result<WorkspaceKey> {
        let dialled = self.network.dial_host(None, &address).await;
        Ok(self.directly(&address, dialled).await?)
    }

    async fn through(
        &self,
        address: HostPort,
        ticket: Ticket,
        attended: Option<Connection>,
    ) -> Result<WorkspaceKey> {
        let pass = async {
            let relay = match attended {
                Some(relay) => relay,
                None => self.network.dial_host(None, &address).await?,
            };
            let mut channel = relay.open().await?;
            channel.sink.send(&Visit::Pass { ticket }).await?;
            let inviter: Result<WorkspaceKey, Refusal> =
                timeout(STEP_TIMEOUT, channel.frames.next()).await??;
            io::Result::Ok((relay.key, channel, inviter))
        };
        let (key, channel, inviter) = pass.await.map_err(|cause| {
            let hint = "have the inviter check it with `pairtask doctor`. No guess was spent";
            failed(format!("the inviter's relay cannot be reached at {address}: {cause}"), hint)
        })?;
        let hint =
            "check the invitation, and have the inviter run `pairtask status`. No guess was spent";
        let inviter = inviter.map_err(|refusal| failed(refusal.to_string(), hint))?;
        let found = Whereabouts {
            relay: Some(RelayPoint { address: address.clone(), key }),
            ..Whereabouts::default()
        };
        Ok(self.exchange(&address, inviter, Ok(channel), found).await?)
    }

    async fn on_lan(&self) -> Result<WorkspaceKey> {
        let mut search =
            Search::start(self.code.slot).map_err(|e| Error::io("searching the LAN", e))?;
        let mut miss = failed(
            format!("nobody on this network offers a code that ends in {}", self.code.slot.0),
            "check the number, or use the whole invitation, with its @HOST:PORT",
        );
        while let Some(addresses) = search.next().await {
            let Some(first) = addresses.first() else { continue };
            match self.directly(&(*first).into(), self.network.dial(None, &addresses).await).await {
                Ok(inviter) => return Ok(inviter),
                Err(Miss::Final(error)) => return Err(error),
                Err(Miss::Elsewhere(error)) => miss = error,
            }
        }
        Err(miss)
    }

    async fn directly(
        &self,
        name: &HostPort,
        dialled: io::Result<Connection>,
    ) -> Result<WorkspaceKey, Miss> {
        let inviter = dialled.map_err(|error| Miss::Elsewhere(unreachable(name, &error)))?;
        let host = Some(name.clone()).filter(HostPort::is_name);
        let found = Whereabouts { addresses: vec![inviter.address], host, relay: None };
        self.exchange(name, inviter.key, inviter.open().await, found).await
    }

    async fn exchange(
        &self,
        name: &HostPort,
        inviter: WorkspaceKey,
        channel: io::Result<Channel>,
        found: Whereabouts,
    ) -> Result<WorkspaceKey, Miss> {
        let own_key = self.access.setting.key;
        if inviter == own_key {
            return Err(Miss::Final(unreachable(name, &io::ErrorKind::InvalidInput.into())));
        }
        let (exchange, spake) = Exchange::start(Part::Joiner, &self.code, &own_key, &inviter);
        let begin = async {
            let mut channel = channel?;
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
        let pin = Pin { inviter, found, terms: self.terms.clone() };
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
/// Those of a paused workspace will not, and its view says why.
fn once_linked(node: &Node, workspace: Option<WorkspaceView>) -> Option<Paired> {
    let paired = dispatch::connected(node, workspace?);
    (paired.connected || paired.paused).then_some(Paired { paired })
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
