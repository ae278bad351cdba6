//! What this node remembers of relays, so that it leaves nothing behind at one.

use super::{Cx, Effect, Node, Peer, Rule};
use crate::{
    model::{Result, WorkspaceKey, relay::RelayAddress},
    store::{
        records::Standing,
        tables::{LINKS, PROFILE, WORKSPACES},
    },
};

/// A vouch of this workspace's stands at its present relay.
pub struct Vouched(pub WorkspaceKey);

/// A former relay has taken this workspace's vouch back, or no longer takes its token.
pub struct Left(pub WorkspaceKey);

/// Nothing for the workspace lies at the relay.
pub struct Withdrawn {
    pub workspace: WorkspaceKey,
    pub relay: WorkspaceKey,
}

/// The peer has had a hello that named this relay.
pub struct Told(pub Option<WorkspaceKey>);

impl Rule for Vouched {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let mut profile = cx.expect(PROFILE, &())?;
        let is_it = |relay: &RelayAddress| relay.point.key == self.0;
        let Some(relay) = profile.relay.clone().filter(is_it) else { return Ok(()) };
        if profile.vouches_at.contains(&relay) {
            return Ok(());
        }
        profile.vouches_at.retain(|known| !is_it(known));
        profile.vouches_at.push(relay);
        cx.put(PROFILE, &(), &profile)
    }
}

impl Rule for Left {
    type By = Node;
    type Reply = ();

    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let mut profile = cx.expect(PROFILE, &())?;
        profile.vouches_at.retain(|relay| relay.point.key != self.0);
        cx.effect(Effect::Roster);
        cx.put(PROFILE, &(), &profile)
    }
}

impl Rule for Withdrawn {
    type By = Node;
    type Reply = ();

    /// An unpaired workspace's relay would otherwise go on seeing where this node is.
    fn apply(self, cx: &mut Cx, _: Node) -> Result<()> {
        let Some(mut workspace) = cx.get(WORKSPACES, &self.workspace)? else { return Ok(()) };
        let is_parted = matches!(workspace.standing, Standing::Unpaired { .. });
        if workspace.relay.take_if(|relay| is_parted && relay.key == self.relay).is_none() {
            return Ok(());
        }
        cx.effect(Effect::Roster);
        cx.put(WORKSPACES, &self.workspace, &workspace)
    }
}

impl Rule for Told {
    type By = Peer;
    type Reply = ();

    fn apply(self, cx: &mut Cx, Peer(key): Peer) -> Result<()> {
        let mut link = cx.expect(LINKS, &key)?;
        if std::mem::replace(&mut link.knows_relay, self.0) == self.0 {
            return Ok(());
        }
        cx.put(LINKS, &key, &link)
    }
}
