//! The errands of one workspace at the mailbox that it shares with another.

use std::{io, sync::Arc};

use tokio::time::timeout;

use super::{Server, boxes::Boxes, visits::refuse};
use crate::{
    model::{
        WorkspaceKey,
        relay::{Errand, PARCEL_TIMEOUT, Refusal, Survey},
    },
    net::Channel,
};

pub(super) async fn serve(
    server: &Arc<Server>,
    own: WorkspaceKey,
    other: WorkspaceKey,
    mut channel: Channel,
) -> io::Result<()> {
    loop {
        let errand = timeout(PARCEL_TIMEOUT, channel.frames.next()).await??;
        let attendee = {
            let members = server.members.lock();
            members.attendee(&own).filter(|_| members.are_paired(own, other))
        };
        let Some(attendee) = attendee else {
            return refuse(server, channel, Refusal::NotVouched).await;
        };
        let _turn = (attendee.parcels.acquire().await, server.parcels.acquire().await);
        timeout(PARCEL_TIMEOUT, run(server, own, other, &mut channel, errand)).await??;
        channel.shrink();
    }
}

async fn run(
    server: &Arc<Server>,
    own: WorkspaceKey,
    other: WorkspaceKey,
    channel: &mut Channel,
    errand: Errand,
) -> io::Result<()> {
    let (outbound, inbound) = ((own, other), (other, own));
    let done = match errand {
        Errand::Survey => {
            let survey = Survey {
                inbound: server.boxes.list(inbound),
                outbound: server.boxes.list(outbound),
            };
            return channel.sink.send(&Ok::<_, Refusal>(survey)).await;
        }
        Errand::Get(name) => match on_disk(server, move |boxes| boxes.get(inbound, name)).await {
            Ok(parcel) => {
                channel.sink.send(&Ok::<_, Refusal>(())).await?;
                return channel.sink.send_bytes(parcel.into()).await;
            }
            Err(refusal) => Err(refusal),
        },
        Errand::Put(name) => {
            channel.frames.allow_large();
            let parcel = channel.frames.next_bytes().await?;
            channel.frames.allow_small();
            let put = on_disk(server, move |boxes| boxes.put(outbound, name, &parcel)).await;
            if let Some(recipient) = server.members.lock().attendee(&other).filter(|_| put.is_ok())
            {
                recipient.bell.try_send(own).ok();
            }
            put
        }
        Errand::Withdraw(names) => {
            on_disk(server, move |boxes| {
                names.into_iter().try_for_each(|name| boxes.remove(outbound, name))
            })
            .await
        }
        Errand::Discard(name) => on_disk(server, move |boxes| boxes.remove(inbound, name)).await,
    };
    if done.is_err_and(|refusal| refusal != Refusal::Missing) {
        server.counters.refusals.inc();
    }
    channel.sink.send(&done).await
}

async fn on_disk<T: Send + 'static>(
    server: &Arc<Server>,
    work: impl FnOnce(&Boxes) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let server = Arc::clone(server);
    tokio::task::spawn_blocking(move || work(&server.boxes)).await.unwrap_or(Err(Refusal::Failed))
}
