//! How another workspace stands with this one: pending, paired or unpaired, and under which name.

use std::time::Duration;

use super::{
    Cx, Effect, addresses, audit, grants, introductions, pairing::Terms, roster::Whereabouts,
    timers,
};
use crate::{
    model::{Code, Error, Id, Name, Result, WorkspaceKey, audit::AuditKind, ops::Grants},
    store::{
        records::{Introducing, Link, Standing, Timer, Workspace},
        tables::{CALLED, LINKS, LOCAL_NAMES, PROFILE, WORKSPACES},
    },
};

/// How long a confirmed code waits for its first link, should a node have crashed in between.
const PENDING_FOR: Duration = Duration::from_hours(24);
/// Far longer than the rest of the exchange takes.
const REPAIRING_FOR: Duration = Duration::from_secs(10);

/// Takes the key of a workspace that has proved that it knows the code.
pub fn pin(cx: &mut Cx, key: WorkspaceKey, found: Whereabouts, terms: Terms) -> Result<()> {
    let known = cx.all(WORKSPACES, &())?;
    let mut others = known.iter().map(|known| &known.key).filter(|other| **other != key);
    let sample = Id::new(&key, 0);
    if sample.minted_by(&cx.setting.key) || others.any(|other| sample.minted_by(other)) {
        return Err(Error::new(
            Code::PairingFailed,
            "the other workspace's key starts like one that is known here, so their IDs could clash",
            "it needs a new home, and with it a new key",
        ));
    }
    let mut workspace = known.into_iter().find(|known| known.key == key).unwrap_or(Workspace {
        key,
        standing: Standing::Unpaired { telling_until: None },
        names: None,
        addresses: Vec::new(),
        grants: Grants::default(),
        narrowed: 0,
        repairing_until: None,
        introduces: None,
        host: None,
        relay: None,
        sealing_key: None,
        last_contact: None,
    });
    Whereabouts { addresses: workspace.addresses, host: workspace.host, relay: workspace.relay } =
        found;
    let before = workspace.grants.clone();
    audit::note(cx, AuditKind::Pairing, key, "the code was confirmed")?;
    grants::extend(cx, &mut workspace, terms.grant)?;
    terms
        .asker
        .as_ref()
        .map_or(Ok(()), |asker| introductions::advance(cx, asker, Introducing::Pinned))?;
    workspace.introduces = terms.asker;
    if workspace.standing == Standing::Paired {
        workspace.repairing_until = Some(cx.after(REPAIRING_FOR));
        cx.effect(Effect::Roster);
        grants::enforce(cx, &workspace, &before)?;
        // The other side may have unpaired, and with that forgotten the agents and ended all that was open.
        super::restore::recap(cx, key)?;
        return grants::announce_agents(cx, &workspace);
    }
    change(cx, &mut workspace, Standing::Pending { until: cx.after(PENDING_FOR) })?;
    cx.put(WORKSPACES, &key, &workspace)
}

/// Completes a pending pairing. The caller stores the workspace.
pub fn complete(cx: &mut Cx, workspace: &mut Workspace, name: Name) -> Result<()> {
    // A name that reads as a key would send replies to whoever has that key.
    let is_key = name.as_str().parse::<WorkspaceKey>().is_ok();
    let wanted = if is_key { Name::unnamed() } else { name.clone() };
    set_local_name(cx, workspace, name, &wanted)?;
    change(cx, workspace, Standing::Paired)?;
    cx.put(WORKSPACES, &workspace.key, workspace)?;
    audit::note(
        cx,
        AuditKind::Pairing,
        workspace.key,
        format!("paired as {}", addresses::local_name(workspace)),
    )?;
    grants::announce_agents(cx, workspace)
}

/// Gives the workspace the first free name from `wanted` on. The caller stores it.
pub fn set_local_name(
    cx: &mut Cx,
    workspace: &mut Workspace,
    own: Name,
    wanted: &Name,
) -> Result<()> {
    if let Some((_, old)) = &workspace.names {
        cx.delete(LOCAL_NAMES, old);
    }
    let ours = cx.expect(PROFILE, &())?.name;
    for local in wanted.and_numbered() {
        if local != ours && cx.get(LOCAL_NAMES, &local)?.is_none() {
            cx.put(LOCAL_NAMES, &local, &workspace.key)?;
            cx.put(CALLED, &workspace.key, &local)?;
            workspace.names = Some((own, local));
            break;
        }
    }
    Ok(())
}

/// Changes the standing together with its timer and its link. The caller stores the workspace.
pub fn change(cx: &mut Cx, workspace: &mut Workspace, new: Standing) -> Result<()> {
    let deadline = |standing| match standing {
        Standing::Pending { until } => Some(until),
        Standing::Paired => None,
        Standing::Unpaired { telling_until } => telling_until,
    };
    let old = std::mem::replace(&mut workspace.standing, new);
    let link = cx.get(LINKS, &workspace.key)?.unwrap_or_default();
    let is_paired = new == Standing::Paired;
    cx.put(LINKS, &workspace.key, &Link { is_paired, paused: link.paused && is_paired, ..link })?;
    cx.effect(Effect::Roster);
    timers::set(cx, Timer::Workspace(workspace.key), deadline(old), deadline(new))
}
