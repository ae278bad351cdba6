//! A socket that the node has bound to one agent, held open across the node's restarts.

use std::path::{Path, PathBuf};

use tokio_util::task::AbortOnDropHandle;

use crate::{
    client::Client,
    model::{
        Name, Result,
        local::AgentChoice,
        ops::{Bind, Scope},
    },
};

/// The socket closes, and its clients are cut off, when this is dropped.
pub struct Tether {
    pub agent: Name,
    pub socket: PathBuf,
    _keeping: AbortOnDropHandle<()>,
}

impl Tether {
    pub const SOCKET: &str = "agent.sock";

    /// Binds `agent.sock` in `folder`. A sandbox mounts the folder, since a restart of the node
    /// makes a new socket.
    pub async fn open(
        operator: &Client,
        id: AgentChoice,
        scope: Scope,
        folder: &Path,
    ) -> Result<Self> {
        let (client, socket) =
            (operator.sibling(operator.greeting().await), folder.join(Self::SOCKET));
        let mut bind = Bind { id, socket: socket.clone(), scope };
        let agent = client.call(bind.clone()).await?.agent;
        bind.id = AgentChoice::Named(agent.clone());
        let keeping = tokio::spawn(async move {
            loop {
                client.outlast_connection().await;
                client.call(bind.clone()).await.ok();
            }
        });
        Ok(Self { agent, socket, _keeping: AbortOnDropHandle::new(keeping) })
    }
}
