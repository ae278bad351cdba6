//! From the addresses that people type to endpoints, and back.

use super::{Cx, grants};
use crate::{
    model::{Address, Code, Endpoint, Error, Name, Place, Result, WorkspaceKey, wire::SharedAgent},
    store::{
        records::{Standing, Workspace},
        tables::{AGENTS, CALLED, LOCAL_NAMES, PROFILE, ROOMS, THEIR_AGENTS, WORKSPACES},
    },
};

/// Resolves `to`. A bare name is read in `workspace` if that is given, and else in `default`.
pub fn resolve(cx: &Cx, to: &str, workspace: Option<&str>, default: Place) -> Result<Endpoint> {
    let address: Address = to.parse()?;
    let named = address.workspace.map(|name| place(cx, &name)).transpose()?;
    let given = workspace.filter(|text| !text.is_empty());
    let given = given.map(|text| place(cx, &Name::from_display(text)?)).transpose()?;
    if named.zip(given).is_some_and(|(named, given)| named != given) {
        return Err(Error::new(
            Code::InvalidArgument,
            "`to` and `workspace` name different workspaces",
            "give the workspace once",
        ));
    }
    Ok(Endpoint { name: address.name, place: named.or(given).unwrap_or(default) })
}

/// Checks that `sender` may write to `to`, and spells a local name as its owner does.
pub fn authorise(cx: &Cx, sender: &Name, to: Endpoint) -> Result<Endpoint> {
    match to.place {
        Place::Here => member(cx, &to.name)?.map(Endpoint::here).ok_or_else(|| no_agent(cx, &to)),
        Place::There(key) => {
            let workspace = cx.expect_shared(WORKSPACES, &key)?;
            if workspace.standing != Standing::Paired {
                return Err(no_workspace(&local_name(&workspace)));
            }
            grants::check_shared(&workspace, sender).map(|()| to)
        }
    }
}

/// The local recipient of something that `workspace` sent. An agent that is not shared gives the
/// same answer as one that does not exist.
pub fn admit(cx: &Cx, workspace: &Workspace, to: &Name) -> Result<Name> {
    member(cx, to)?.filter(|_| grants::is_shared(workspace, to)).ok_or_else(|| unshared(to))
}

pub fn unshared(agent: &Name) -> Error {
    Error::new(
        Code::UnknownRecipient,
        format!("no agent `{agent}` is shared with your workspace"),
        "`workspaces` lists the shared agents; their operator can share more",
    )
}

/// A paired workspace by its key, its local name, or its own name where only one has it.
pub fn workspace(cx: &Cx, name: &Name) -> Result<Workspace> {
    let key = match name.as_str().parse() {
        Ok(key) => Some(key),
        Err(_) => cx.get(LOCAL_NAMES, name)?,
    };
    if let Some(key) = key {
        return paired(cx, &key)?.ok_or_else(|| no_workspace(name));
    }
    let mut namesakes = all_paired(cx)?;
    namesakes.retain(|workspace| workspace.names.as_ref().is_some_and(|(own, _)| own == name));
    match (namesakes.pop(), namesakes.pop()) {
        (Some(only), None) => Ok(only),
        (Some(one), Some(other)) => Err(Error::new(
            Code::InvalidArgument,
            format!("more than one workspace calls itself `{name}`"),
            format!("use a local name, such as `{}` or `{}`", local_name(&one), local_name(&other)),
        )),
        _ => Err(no_workspace(name)),
    }
}

pub fn paired(cx: &Cx, key: &WorkspaceKey) -> Result<Option<Workspace>> {
    Ok(cx.get(WORKSPACES, key)?.filter(|workspace| workspace.standing == Standing::Paired))
}

pub fn all_paired(cx: &Cx) -> Result<Vec<Workspace>> {
    let mut workspaces = cx.all(WORKSPACES, &())?;
    workspaces.retain(|workspace| workspace.standing == Standing::Paired);
    Ok(workspaces)
}

/// An endpoint as an address that works as `to`.
pub fn display(cx: &Cx, endpoint: &Endpoint) -> Result<String> {
    Ok(match endpoint.place {
        Place::Here => endpoint.name.to_string(),
        Place::There(key) => format!("{}@{}", endpoint.name, local_name_of(cx, &key)?),
    })
}

pub fn local_name_of(cx: &Cx, key: &WorkspaceKey) -> Result<Name> {
    Ok(cx.get(CALLED, key)?.unwrap_or_else(Name::unnamed))
}

/// The agents that the workspace with `key` shares with this one.
pub fn their_agents(cx: &Cx, key: &WorkspaceKey) -> Result<Vec<SharedAgent>> {
    Ok(cx.get(THEIR_AGENTS, key)?.unwrap_or_default())
}

pub fn local_name(workspace: &Workspace) -> Name {
    workspace.names.as_ref().map_or_else(Name::unnamed, |(_, local)| local.clone())
}

fn place(cx: &Cx, name: &Name) -> Result<Place> {
    // No local name reads as a key, so this order is the same as in `workspace`.
    if let Some(key) = cx.get(LOCAL_NAMES, name)? {
        return Ok(Place::There(key));
    }
    let is_ours =
        name.as_str().parse() == Ok(cx.setting.key) || cx.expect(PROFILE, &())?.name == *name;
    if is_ours { Ok(Place::Here) } else { Ok(Place::There(workspace(cx, name)?.key)) }
}

fn member(cx: &Cx, name: &Name) -> Result<Option<Name>> {
    if name.is_operator() {
        return Ok(Some(Name::operator()));
    }
    Ok(cx.get(AGENTS, name)?.map(|agent| agent.id))
}

fn no_agent(cx: &Cx, to: &Endpoint) -> Error {
    if let Ok(agents) = workspace(cx, &to.name).and_then(|named| their_agents(cx, &named.key)) {
        let name = &to.name;
        let theirs: String = agents.iter().take(20).map(|a| format!(", {}@{name}", a.id)).collect();
        let why = format!("`{name}` is a workspace, not an agent");
        return Error::new(
            Code::UnknownRecipient,
            why,
            format!("write to operator@{name}{theirs}"),
        );
    }
    if cx.get(ROOMS, &to.name).is_ok_and(|room| room.is_some()) {
        let hint = format!("send to `*` with the room `{}`", to.name);
        return Error::new(Code::UnknownRecipient, format!("`{}` is a room", to.name), hint);
    }
    let known = cx.list(AGENTS, &(), &(), 20).unwrap_or_default();
    let known: String = known.iter().map(|agent| format!(", {}", agent.id)).collect();
    Error::new(
        Code::UnknownRecipient,
        format!("this workspace has no agent `{}`", to.name),
        format!("known here: operator{known}. `workspaces` lists those elsewhere"),
    )
}

fn no_workspace(name: &Name) -> Error {
    Error::new(
        Code::UnknownRecipient,
        format!("no paired workspace is called `{name}`"),
        "`pairtask workspaces` lists them, and `pairtask pair` adds one",
    )
}
