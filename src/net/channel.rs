//! Length-prefixed frames on one stream.

use std::{io, time::Duration};

use bytes::{Bytes, BytesMut};
use futures::{SinkExt, StreamExt};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{ReadHalf, WriteHalf},
    sync::OwnedSemaphorePermit,
};
use tokio_util::{
    codec::{FramedRead, FramedWrite, LengthDelimitedCodec},
    compat::{Compat, FuturesAsyncReadCompatExt},
};

use super::pulse::Felt;
use crate::model::wire::{decode, encode};

/// The two directions of a stream, which can be used at the same time.
pub struct Channel {
    pub frames: Frames,
    pub sink: Sink,
    _slot: Option<OwnedSemaphorePermit>,
}

pub struct Frames(FramedRead<ReadHalf<Compat<Felt>>, LengthDelimitedCodec>);

pub struct Sink(FramedWrite<WriteHalf<Compat<Felt>>, LengthDelimitedCodec>);

/// All that a peer can make this node buffer before it has been shown to be paired.
const SMALL_FRAME_BYTES: usize = 4 << 10;
/// A full frame of entries, and one more entry of the largest size.
const LARGE_FRAME_BYTES: usize = 4 << 20;

impl Channel {
    pub(super) fn new(stream: Felt, slot: Option<OwnedSemaphorePermit>) -> Self {
        let codec = |bytes| LengthDelimitedCodec::builder().max_frame_length(bytes).new_codec();
        let (reader, writer) = tokio::io::split(stream.compat());
        Self {
            frames: Frames(FramedRead::new(reader, codec(SMALL_FRAME_BYTES))),
            sink: Sink(FramedWrite::new(writer, codec(LARGE_FRAME_BYTES))),
            _slot: slot,
        }
    }

    /// Gives back the room that a large frame took, for a stream that may now idle.
    pub fn shrink(&mut self) {
        let unread = self.frames.0.read_buffer_mut();
        *unread = BytesMut::from(&unread[..]);
        let unsent = self.sink.0.write_buffer_mut();
        *unsent = BytesMut::from(&unsent[..]);
    }

    /// Sends a last frame and ends the stream cleanly; dropping it could discard that frame.
    pub async fn finish(mut self, last: &impl Serialize) -> io::Result<()> {
        self.sink.send(last).await?;
        self.sink.close().await
    }
}

impl Frames {
    pub fn allow_large(&mut self) {
        self.0.decoder_mut().set_max_frame_length(LARGE_FRAME_BYTES);
    }

    pub fn allow_small(&mut self) {
        self.0.decoder_mut().set_max_frame_length(SMALL_FRAME_BYTES);
    }

    /// Safe to cancel: no frame is lost.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        decode(&self.next_bytes().await?).map_err(io::Error::other)
    }

    pub async fn next_bytes(&mut self) -> io::Result<BytesMut> {
        self.0.next().await.unwrap_or_else(|| Err(io::Error::other("the peer ended the stream")))
    }

    /// Fails once nothing has come for `patience`. On a slow line one frame may take far longer.
    pub async fn next_bytes_unless_stalled(&mut self, patience: Duration) -> io::Result<BytesMut> {
        loop {
            let buffered = self.0.read_buffer().len();
            match tokio::time::timeout(patience, self.next_bytes()).await {
                Err(_) if self.0.read_buffer().len() != buffered => {}
                outcome => return outcome?,
            }
        }
    }
}

impl Sink {
    pub async fn send(&mut self, frame: &impl Serialize) -> io::Result<()> {
        self.send_bytes(encode(frame).map_err(io::Error::other)?.into()).await
    }

    pub async fn send_bytes(&mut self, bytes: Bytes) -> io::Result<()> {
        self.0.send(bytes).await
    }

    pub async fn close(&mut self) -> io::Result<()> {
        SinkExt::<Bytes>::close(&mut self.0).await
    }
}

impl std::fmt::Debug for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Channel")
    }
}
