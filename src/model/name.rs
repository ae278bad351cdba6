//! Names of agents and workspaces, and the addresses made of them.

use std::{cmp::Ordering, fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Code, Error, Result, WorkspaceKey, excerpt};

/// Letters, digits, `-`, `_` and `.`. It keeps its case for display and compares without it.
#[derive(Clone, Debug)]
pub struct Name(Arc<str>);

/// An address as someone typed it: `agent` or `agent@workspace`.
#[derive(Clone, Debug)]
pub struct Address {
    pub name: Name,
    /// A key, a local name or a workspace's own name.
    pub workspace: Option<Name>,
}

/// Where the other party of a message or a review is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Here,
    There(WorkspaceKey),
}

/// An address once it is resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub name: Name,
    pub place: Place,
}

impl Name {
    const MAX_BYTES: usize = 64;
    const OPERATOR: &str = "operator";

    pub fn operator() -> Self {
        Self(Self::OPERATOR.into())
    }

    /// For a workspace or a client that has no usable name of its own.
    pub fn unnamed() -> Self {
        Self("unnamed".into())
    }

    /// Turns a display name into a name: "Alice's Assistant" is `alices-assistant`.
    pub fn from_display(text: &str) -> Result<Self> {
        text.trim().parse().or_else(|refusal| {
            let plain = deunicode::deunicode(text).replace('\'', "").to_ascii_lowercase();
            let words: Vec<_> = plain.split(|c| !allowed(c)).filter(|w| !w.is_empty()).collect();
            let mut name = words.join("-");
            name.truncate(Self::MAX_BYTES);
            name.parse().map_err(|_| refusal)
        })
    }

    /// This name, then `name-2`, `name-3` and so on, for finding one that is free.
    pub fn and_numbered(&self) -> impl Iterator<Item = Self> {
        let numbered = (2_u32..).map(|number| self.with_suffix(&number.to_string()));
        std::iter::once(self.clone()).chain(numbered)
    }

    /// The name under which an unpaired workspace's messages stay in the history.
    pub fn retired(&self) -> Self {
        self.with_suffix("unpaired")
    }

    pub fn is_operator(&self) -> bool {
        self.0.eq_ignore_ascii_case(Self::OPERATOR)
    }

    /// Whether a slip of the hand would make this of `meant`.
    pub fn is_typo_of(&self, meant: &Self) -> bool {
        !self.is_operator() && strsim::osa_distance(&self.0, &meant.0) == 1
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The bytes by which names are compared.
    pub fn folded(&self) -> impl Iterator<Item = u8> {
        self.0.bytes().map(|byte| byte.to_ascii_lowercase())
    }

    fn with_suffix(&self, suffix: &str) -> Self {
        let stem = &self.0[..self.0.len().min(Self::MAX_BYTES - 1 - suffix.len())];
        Self(format!("{stem}-{suffix}").into())
    }
}

impl Place {
    /// Of two parties' places, the one that is elsewhere, if either is.
    pub fn or(self, other: Self) -> Self {
        if self == Self::Here { other } else { self }
    }

    pub fn workspace(self) -> Option<WorkspaceKey> {
        match self {
            Self::Here => None,
            Self::There(key) => Some(key),
        }
    }
}

impl Endpoint {
    pub fn here(name: Name) -> Self {
        Self { name, place: Place::Here }
    }

    pub fn operator(place: Place) -> Self {
        Self { name: Name::operator(), place }
    }

    /// Whether this is the local agent or operator `name`.
    pub fn is(&self, name: &Name) -> bool {
        self.place == Place::Here && self.name == *name
    }
}

fn allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // A leading dash would read as a flag in the commands that hints tell people to run.
        let starts_well = text.starts_with(|c: char| c != '-') && text.contains(|c| c != '.');
        if starts_well && text.len() <= Self::MAX_BYTES && text.chars().all(allowed) {
            return Ok(Self(text.into()));
        }
        Err(Error::new(
            Code::InvalidArgument,
            format!("`{}` is not a name", excerpt(text)),
            "use at most 64 letters, digits, `-`, `_` and `.`, not starting with `-`",
        ))
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, workspace) = match text.trim().trim_start_matches('@').split_once('@') {
            Some((name, workspace)) => (name, Some(Name::from_display(workspace)?)),
            None => (text, None),
        };
        Ok(Self { name: Name::from_display(name)?, workspace })
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Name {}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

super::serde_as_text!(Name);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_display_name_becomes_a_name() {
        for (display, name) in [
            ("Alice's Assistant", "alices-assistant"),
            ("Alice\u{2019}s Assistant", "alices-assistant"),
            ("Müller GmbH", "muller-gmbh"),
            (" Acme ", "Acme"),
        ] {
            assert_eq!(Name::from_display(display).unwrap().as_str(), name);
        }
        for hopeless in ["", "*", "..", "--force"] {
            assert!(Name::from_display(hopeless).is_err(), "{hopeless}");
        }
    }

    #[test]
    fn numbering_a_long_name_keeps_it_valid() {
        let long: Name = "x".repeat(64).parse().unwrap();
        let second = long.and_numbered().nth(1).unwrap();
        assert!(second.as_str().ends_with("x-2"));
        assert_eq!(second.as_str().parse::<Name>().unwrap(), second);
    }
}
