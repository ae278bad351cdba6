//! pairtask's parts of a client's settings: how each is put in, and how it is taken out.

use serde_json::Value;

use super::document::{Document, Flaw};
use crate::harness::Wiring;

#[derive(Clone, Debug)]
pub enum Part {
    /// The MCP entry at this place. `fixed` is kept up to date; `defaults` are the user's to change.
    Server {
        place: String,
        fixed: Vec<(String, Value)>,
        defaults: Vec<(&'static str, Value)>,
    },
    /// The shell's variables, in the table at this place.
    Variables(&'static str),
    /// A member of the list at this place.
    Member(&'static str, &'static str),
    Hooks,
}

/// One of our hooks in a client's file.
pub struct OwnHook {
    pub event: String,
    pub group: usize,
    pub handler: usize,
    pub command: String,
}

const VARIABLES: [&str; 3] = ["PAIRTASK_CLIENT", "PAIRTASK_AGENT", "PAIRTASK_HOME"];

impl Part {
    pub fn put(&self, document: &mut Document, wiring: &Wiring) -> Result<(), Flaw> {
        match self {
            Self::Server { place, fixed, defaults } => {
                for (key, value) in fixed {
                    document.set(&format!("{place}/{key}"), value)?;
                }
                for (key, value) in defaults {
                    if document.get(place).get(key).is_none() {
                        document.set(&format!("{place}/{key}"), value)?;
                    }
                }
                Ok(())
            }
            Self::Variables(place) => VARIABLES.iter().try_for_each(|name| {
                let place = format!("{place}/{name}");
                match wiring.shell_variables().into_iter().find(|(given, _)| given == name) {
                    Some((_, value)) => return document.set(&place, &value.into()),
                    None => document.remove(&place),
                }
                Ok(())
            }),
            Self::Member(place, member) => match position(document, place, member) {
                Some(_) => Ok(()),
                None => append(document, place, &(*member).into()),
            },
            Self::Hooks => put_hooks(document, wiring),
        }
    }

    pub fn take(&self, document: &mut Document, wiring: &Wiring) {
        match self {
            Self::Server { place, .. } => document.remove(place),
            Self::Variables(place) => {
                VARIABLES.iter().for_each(|name| document.remove(&format!("{place}/{name}")));
            }
            Self::Member(place, member) => {
                if let Some(index) = position(document, place, member) {
                    document.remove(&format!("{place}/{index}"));
                }
            }
            Self::Hooks => remove_hooks(document, own_hooks(document, wiring)),
        }
    }
}

/// In the order of the file.
pub fn own_hooks(document: &Document, wiring: &Wiring) -> Vec<OwnHook> {
    let (mut found, wanted) = (Vec::new(), wiring.hooks());
    // A binary that was given another name is known only by its present command.
    let is_wanted = |command: &str| {
        wanted.iter().flat_map(|entry| list(&entry.group["hooks"])).any(|h| h["command"] == command)
    };
    for (event, groups) in document.get("/hooks").as_object().into_iter().flatten() {
        for (group, handlers) in list(groups).iter().enumerate() {
            for (handler, fields) in list(&handlers["hooks"]).iter().enumerate() {
                let command = fields["command"].as_str().unwrap_or_default().to_owned();
                if wiring.is_own_hook(&command) || is_wanted(&command) {
                    found.push(OwnHook { event: event.clone(), group, handler, command });
                }
            }
        }
    }
    found
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Hooks stay where they are, because Codex trusts each by its position.
fn put_hooks(document: &mut Document, wiring: &Wiring) -> Result<(), Flaw> {
    let mut unmatched = own_hooks(document, wiring);
    for entry in wiring.hooks() {
        let (groups, mut group) = (format!("/hooks/{}", entry.event), None);
        for handler in list(&entry.group["hooks"]) {
            match (unmatched.iter().position(|own| own.event == entry.event), &group) {
                (Some(index), _) => {
                    let own = unmatched.remove(index);
                    let handlers = format!("{groups}/{}/hooks", own.group);
                    for (key, value) in handler.as_object().into_iter().flatten() {
                        document.set(&format!("{handlers}/{}/{key}", own.handler), value)?;
                    }
                    group = Some(handlers);
                }
                (None, Some(handlers)) => append(document, handlers, handler)?,
                (None, None) => {
                    append(document, &groups, &entry.group)?;
                    break;
                }
            }
        }
    }
    remove_hooks(document, unmatched);
    Ok(())
}

fn remove_hooks(document: &mut Document, hooks: Vec<OwnHook>) {
    for OwnHook { event, group, handler, .. } in hooks.into_iter().rev() {
        let group = format!("/hooks/{event}/{group}");
        match list(&document.get(&group)["hooks"]).len() {
            1 => document.remove(&group),
            _ => document.remove(&format!("{group}/hooks/{handler}")),
        }
    }
}

fn position(document: &Document, place: &str, member: &str) -> Option<usize> {
    list(&document.get(place)).iter().position(|found| found == member)
}

fn append(document: &mut Document, place: &str, value: &Value) -> Result<(), Flaw> {
    document.set(&format!("{place}/{}", list(&document.get(place)).len()), value)
}
