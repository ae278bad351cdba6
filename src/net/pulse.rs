//! Whether a connection is alive. Neither QUIC nor TCP says so within seconds.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use futures::{AsyncRead, AsyncWrite};
use parking_lot::Mutex;

#[derive(Debug)]
pub struct Pulse {
    heard: Mutex<Instant>,
    round_trip: Mutex<Option<Duration>>,
    /// A circuit's traffic is also a sign of life of the connection that carries it.
    carrier: Option<Arc<Pulse>>,
}

/// A stream whose progress counts as life, since a ping may be stuck behind its data.
pub struct Felt {
    stream: libp2p::Stream,
    pulse: Arc<Pulse>,
    was_blocked: bool,
}

/// With the grace below, a dead path is noticed in three seconds, and replaced within five.
pub const PING_INTERVAL: Duration = Duration::from_millis(1500);
const GRACE: Duration = Duration::from_millis(1500);

impl Pulse {
    pub fn new(carrier: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self { heard: Mutex::new(Instant::now()), round_trip: Mutex::default(), carrier })
    }

    pub fn beat(&self) {
        *self.heard.lock() = Instant::now();
        self.carrier.iter().for_each(|carrier| carrier.beat());
    }

    pub fn pong(&self, round_trip: Duration) {
        *self.round_trip.lock() = Some(round_trip);
        self.beat();
    }

    pub fn round_trip(&self) -> Option<Duration> {
        *self.round_trip.lock()
    }

    pub fn silence(&self) -> Duration {
        self.heard.lock().elapsed()
    }

    /// How much longer it counts as alive with no further sign. A slow path gets more time.
    pub fn time_left(&self) -> Duration {
        let slack = (self.round_trip().unwrap_or_default() * 3).clamp(GRACE, GRACE * 4);
        (PING_INTERVAL + slack).saturating_sub(self.silence())
    }

    pub fn feel(self: &Arc<Self>, stream: libp2p::Stream) -> Felt {
        Felt { stream, pulse: Arc::clone(self), was_blocked: false }
    }
}

impl AsyncRead for Felt {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        if let Poll::Ready(Ok(1..)) = read {
            self.pulse.beat();
        }
        read
    }
}

impl AsyncWrite for Felt {
    /// Any write can end in a buffer, but only the peer frees a full one.
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        if std::mem::replace(&mut self.was_blocked, written.is_pending())
            && matches!(written, Poll::Ready(Ok(_)))
        {
            self.pulse.beat();
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
