//! Whom the network side of the node should be in touch with, worked out from the store.

use std::{collections::BTreeMap, net::SocketAddr};

use super::{Cx, Node, Query};
use crate::{
    model::{
        Result, WorkspaceKey,
        invitation::{HostPort, Slot},
        relay::{RelayAddress, RelayPoint, Vouch},
    },
    store::{
        records::{Profile, Standing, Workspace},
        tables::{INVITATIONS, LINKS, PROFILE, WORKSPACES},
    },
};

/// The workspaces that this node should talk to, and the invitations that it should answer for.
pub struct Roster;

#[derive(Debug, Default)]
pub struct Contacts {
    pub linked: BTreeMap<WorkspaceKey, Whereabouts>,
    /// Workspaces that may connect only to hear that they are unpaired.
    pub parted: Vec<WorkspaceKey>,
    pub slots: Vec<Slot>,
    /// This workspace's own relay, and whom it lets in there.
    pub relay: Option<RelayAddress>,
    pub vouch: Vouch,
    /// Relays that it had before, where its vouch must be taken back.
    pub former_relays: Vec<RelayAddress>,
    /// Paused and unpaired workspaces, for which nothing may lie at a relay, each with its own.
    pub withheld: BTreeMap<WorkspaceKey, Option<RelayPoint>>,
}

/// Where a workspace may be found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whereabouts {
    pub addresses: Vec<SocketAddr>,
    pub host: Option<HostPort>,
    pub relay: Option<RelayPoint>,
}

impl Query for Roster {
    type By = Node;
    type Reply = Contacts;

    fn answer(self, cx: &Cx, _: Node) -> Result<Contacts> {
        let Profile { relay, vouches_at: mut former_relays, .. } = cx.expect(PROFILE, &())?;
        former_relays
            .retain(|former| relay.as_ref().is_none_or(|own| own.point.key != former.point.key));
        let mut contacts = Contacts { relay, former_relays, ..Contacts::default() };
        for invitation in cx.all(INVITATIONS, &())? {
            contacts.slots.push(invitation.code.slot);
            contacts.vouch.tickets.extend(invitation.ticket);
        }
        for workspace in cx.all(WORKSPACES, &())? {
            match workspace.standing {
                Standing::Unpaired { telling_until: None } => {}
                Standing::Unpaired { .. } => {
                    contacts.parted.push(workspace.key);
                    contacts.withheld.insert(workspace.key, workspace.relay);
                }
                _ => {
                    let Workspace { key, addresses, host, relay, .. } = workspace;
                    contacts.vouch.guests.insert(key);
                    if cx.expect(LINKS, &key)?.paused {
                        contacts.withheld.insert(key, relay);
                    } else {
                        contacts.linked.insert(key, Whereabouts { addresses, host, relay });
                    }
                }
            }
        }
        Ok(contacts)
    }
}
