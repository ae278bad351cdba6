//! What a stream to the relay is for: attending, being put through to an inviter, or the mailbox.

use std::{io, sync::Arc, time::Duration};

use subtle::ConstantTimeEq;
use tokio::{
    sync::{Semaphore, mpsc},
    time::timeout,
};

use super::{Server, mailbox, members::Attendee};
use crate::{
    model::{
        WorkspaceKey,
        relay::{News, Refusal, Ticket, Token, Visit},
        wire::Opening,
    },
    net::{Channel, Connection, Frames, Sink},
};

const OPENING_TIMEOUT: Duration = Duration::from_secs(10);
/// Pairing takes two small frames each way, and a pass is good for nothing more.
const PASS_FRAMES: usize = 2;
const PASS_TIMEOUT: Duration = Duration::from_secs(20);
/// More news than this is dropped; the attendee is not reading, and looks again when it reconnects.
const MAX_UNREAD_NEWS: usize = 1_024;

pub(super) async fn serve(
    server: Arc<Server>,
    connection: Connection,
    mut channel: Channel,
) -> io::Result<()> {
    match timeout(OPENING_TIMEOUT, channel.frames.next()).await?? {
        Visit::Attend { token } => match admit(&server, connection.key, token) {
            Ok(()) => attend(&server, connection, channel, token.is_some()).await,
            Err(refusal) => refuse(&server, channel, refusal).await,
        },
        Visit::Pass { ticket } => {
            timeout(PASS_TIMEOUT, pass(&server, connection.key, channel, ticket)).await?
        }
        Visit::Mailbox { with } => mailbox::serve(&server, connection.key, with, channel).await,
    }
}

pub(super) async fn refuse(server: &Server, channel: Channel, refusal: Refusal) -> io::Result<()> {
    server.counters.refusals.inc();
    channel.finish(&Err::<(), _>(refusal)).await
}

fn admit(server: &Server, key: WorkspaceKey, token: Option<Token>) -> Result<(), Refusal> {
    let Some(token) = token else {
        return server.members.lock().is_member(&key).ok_or(Refusal::NotVouched);
    };
    if !bool::from(token.0.ct_eq(&server.token.0)) {
        return Err(Refusal::WrongToken);
    }
    server.members.lock().admit_holder(key)?;
    server.enforce_membership();
    Ok(())
}

async fn attend(
    server: &Arc<Server>,
    connection: Connection,
    mut channel: Channel,
    is_holder: bool,
) -> io::Result<()> {
    if let Some(network) = server.network.get() {
        network.supersede(&connection).await?;
    }
    if is_holder {
        channel.frames.allow_large();
    }
    let (key, (bell, mut rung)) = (connection.key, mpsc::channel(MAX_UNREAD_NEWS));
    let attendee = Attendee { connection, bell, parcels: Arc::new(Semaphore::new(2)) };
    server.members.lock().arrive(attendee.clone());
    let _leaving = scopeguard::guard(attendee, |attendee| server.members.lock().leave(&attendee));
    channel.sink.send(&Ok::<_, Refusal>(())).await?;
    loop {
        let news = tokio::select! {
            Some(from) = rung.recv() => News::ParcelFrom(from),
            vouch = channel.frames.next() => {
                let vouch = is_holder.then_some(vouch?).ok_or(Refusal::WrongToken)?;
                let has_lost = server.members.lock().vouch(key, vouch)?;
                server.enforce_membership();
                if has_lost {
                    server.clear_boxes();
                }
                News::Vouched
            }
        };
        channel.sink.send(&news).await?;
    }
}

/// The relay only names the two keys. The exchange binds both, so a lie about either fails it.
async fn pass(
    server: &Server,
    joiner: WorkspaceKey,
    mut near: Channel,
    ticket: Ticket,
) -> io::Result<()> {
    let Some(Attendee { connection: inviter, .. }) = server.members.lock().inviter(ticket) else {
        return refuse(server, near, Refusal::UnknownTicket).await;
    };
    server.counters.passes.inc();
    let mut far = inviter.open().await?;
    far.sink.send(&Opening::Passed { joiner }).await?;
    near.sink.send(&Ok::<_, Refusal>(inviter.key)).await?;
    let (there, back) = tokio::join!(
        forward(&mut near.frames, &mut far.sink),
        forward(&mut far.frames, &mut near.sink)
    );
    there.and(back)
}

async fn forward(from: &mut Frames, to: &mut Sink) -> io::Result<()> {
    for _ in 0..PASS_FRAMES {
        let Ok(frame) = from.next_bytes().await else { break };
        to.send_bytes(frame.freeze()).await?;
    }
    to.close().await
}
