//! A stream to the mailbox that this node shares with one workspace.

use std::{io, time::Duration};

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use crate::{
    model::{
        WorkspaceKey,
        relay::{Errand, PARCEL_TIMEOUT, ParcelName, Refusal, Survey, Visit},
    },
    net::{Channel, Connection},
};

pub struct Counter {
    channel: Channel,
    _turn: OwnedSemaphorePermit,
}

/// So many names fit the small frame that a relay reads.
const NAMES_AT_ONCE: usize = 50;
/// The relay gives up first.
const PATIENCE: Duration = PARCEL_TIMEOUT.saturating_mul(2);

impl Counter {
    pub(super) async fn open(
        relay: &Connection,
        with: WorkspaceKey,
        turn: OwnedSemaphorePermit,
    ) -> io::Result<Self> {
        let mut channel = relay.open().await?;
        channel.sink.send(&Visit::Mailbox { with }).await?;
        channel.frames.allow_large();
        Ok(Self { channel, _turn: turn })
    }

    pub async fn survey(&mut self) -> io::Result<Survey> {
        Ok(self.run(&Errand::Survey, None).await??)
    }

    pub async fn put(&mut self, name: ParcelName, sealed: Vec<u8>) -> io::Result<()> {
        Ok(self.run(&Errand::Put(name), Some(sealed)).await??)
    }

    pub async fn get(&mut self, name: ParcelName) -> io::Result<Option<BytesMut>> {
        match self.run(&Errand::Get(name), None).await? {
            Ok(()) => timeout(PATIENCE, self.channel.frames.next_bytes()).await?.map(Some),
            Err(Refusal::Missing) => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub async fn withdraw(&mut self, names: Vec<ParcelName>) -> io::Result<()> {
        for names in names.chunks(NAMES_AT_ONCE) {
            self.run::<()>(&Errand::Withdraw(names.to_vec()), None).await??;
        }
        Ok(())
    }

    pub async fn discard(&mut self, name: ParcelName) -> io::Result<()> {
        Ok(self.run(&Errand::Discard(name), None).await??)
    }

    async fn run<T: DeserializeOwned>(
        &mut self,
        errand: &Errand,
        parcel: Option<Vec<u8>>,
    ) -> io::Result<Result<T, Refusal>> {
        let Channel { sink, frames, .. } = &mut self.channel;
        let exchange = async {
            sink.send(errand).await?;
            if let Some(parcel) = parcel {
                sink.send_bytes(parcel.into()).await?;
            }
            frames.next().await
        };
        timeout(PATIENCE, exchange).await?
    }
}
