//! Which agent IDs have a live adapter.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};

use super::{Access, Node, waking};
use crate::{
    broker::agents::{Attach, Detach, Everyone},
    model::{Name, Result, local::AgentClaim},
};

#[derive(Default)]
pub struct Presence {
    owners: Mutex<BTreeMap<Name, Owner>>,
    /// Keeps two adapters that connect at once from both being told that an ID is free.
    attaching: tokio::sync::Mutex<()>,
}

enum Owner {
    Connected,
    /// An adapter of the previous node, which should be back in a moment.
    Expected(u32),
}

/// Many times what an adapter takes to notice that the node is back.
const RECONNECT_GRACE: Duration = Duration::from_secs(5);

impl Presence {
    /// Keeps each ID for the adapter that had it, so that a restart makes no two windows swap mail.
    pub fn restore(node: &Arc<Node>) -> Result<()> {
        for agent in node.access.ask(Everyone)? {
            agent.window.iter().for_each(|window| waking::watch(node, window.pid));
            match agent.adapter_pid {
                Some(pid) if is_alive(pid) => {
                    node.presence.owners.lock().insert(agent.id, Owner::Expected(pid));
                }
                // Later, this could close a window that has opened meanwhile.
                Some(_) => drop(node.access.submit(Detach(agent.id))),
                None => {}
            }
        }
        node.spawn("giving up on adapters", async |node| {
            tokio::time::sleep(RECONNECT_GRACE).await;
            let _alone = node.presence.attaching.lock().await;
            let mut owners = node.presence.owners.lock();
            let gone = owners.extract_if(.., |_, owner| matches!(owner, Owner::Expected(_)));
            gone.for_each(|(id, _)| drop(node.access.submit(Detach(id))));
            Ok(())
        });
        Ok(())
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
        let (is_adapter, window) = (claim.adapter, claim.window.clone());
        let id = node.access.submit(Attach { claim, pid, owned }).await?;
        if is_adapter {
            self.owners.lock().insert(id.clone(), Owner::Connected);
        }
        window.iter().for_each(|window| waking::watch(node, window.pid));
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

/// Blocks until a process has ended.
pub fn await_exit(pid: u32) {
    waitpid_any::WaitHandle::open(pid.cast_signed()).and_then(|mut process| process.wait()).ok();
}

impl Owner {
    fn excludes(&self, newcomer: Option<u32>) -> bool {
        let Self::Expected(pid) = *self else { return true };
        Some(pid) != newcomer && is_alive(pid)
    }
}

fn is_alive(pid: u32) -> bool {
    let process = i32::try_from(pid).ok().and_then(Pid::from_raw);
    process.is_some_and(|process| test_kill_process(process).is_ok())
}
