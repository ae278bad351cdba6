//! Signals that a command outlives, so that it can clear up.

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::model::{Error, Result};

pub struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    pub fn catch(kinds: &[SignalKind]) -> Result<Self> {
        let caught = kinds.iter().map(|&kind| Ok((kind, signal(kind)?)));
        let caught = caught.collect::<std::io::Result<_>>();
        caught.map(Self).map_err(|e| Error::io("listening for signals", e))
    }

    pub async fn next(&mut self) -> SignalKind {
        let (_, index, _) = select_all(self.0.iter_mut().map(|(_, s)| Box::pin(s.recv()))).await;
        self.0[index].0
    }
}
