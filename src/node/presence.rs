//! Which agent IDs have a live adapter.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};

use super::{Access, Node};
use crate::{
    broker::agents::{Attach, Detach, LastAdapters},
    model::{Name, Result, local::AgentClaim},
};

pub struct Presence {
    owners: Mutex<BTreeMap<Name, Owner>>,
    /// Keeps two adapters that connect at once from both being told that an ID is free.
    attaching: tokio::sync::Mutex<()>,
}

enum Owner {
    Connected,
    /// An adapter of the previous node, which should be back in a moment.
    Expected {
        pid: u32,
        until: Instant,
    },
}

/// Many times what an adapter takes to notice that the node is back.
const RECONNECT_GRACE: Duration = Duration::from_secs(5);

impl Presence {
    /// Keeps each ID for the adapter that had it, so that a restart makes no two windows swap mail.
    pub fn after_restart(access: &Access) -> Result<Self> {
        let until = Instant::now() + RECONNECT_GRACE;
        let last = access.ask(LastAdapters)?.into_iter();
        let owners = last.map(|(id, pid)| (id, Owner::Expected { pid, until })).collect();
        Ok(Self { owners: Mutex::new(owners), attaching: tokio::sync::Mutex::default() })
    }

    pub async fn attach(
        &self,
        node: &Arc<Node>,
        claim: AgentClaim,
        pid: Option<u32>,
    ) -> Result<Name> {
        let _alone = self.attaching.lock().await;
        let owned = {
            let owners = self.owners.lock();
            owners
                .iter()
                .filter(|(_, owner)| owner.excludes(pid))
                .map(|(id, _)| id.clone())
                .collect()
        };
        let is_adapter = claim.adapter;
        let id = node.access.submit(Attach { claim, pid, owned }).await?;
        if is_adapter {
            self.owners.lock().insert(id.clone(), Owner::Connected);
        }
        Ok(id)
    }

    pub fn detach(&self, access: &Access, id: Name) {
        self.owners.lock().remove(&id);
        drop(access.submit(Detach(id)));
    }

    pub fn is_connected(&self, id: &Name) -> bool {
        matches!(self.owners.lock().get(id), Some(Owner::Connected))
    }
}

impl Owner {
    fn excludes(&self, newcomer: Option<u32>) -> bool {
        let Self::Expected { pid, until } = *self else { return true };
        let process = i32::try_from(pid).ok().and_then(Pid::from_raw);
        let is_alive = process.is_some_and(|process| test_kill_process(process).is_ok());
        Some(pid) != newcomer && Instant::now() < until && is_alive
    }
}
