//! The coding clients that pairtask knows.

use clap::ValueEnum;

use crate::model::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientKind {
    Claude,
    Codex,
    Gemini,
    Copilot,
    Opencode,
    Cursor,
    Vscode,
    Windsurf,
    Amazonq,
}

impl ClientKind {
    /// The client that calls itself `name` over MCP.
    pub fn recognise(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        let sign = |client: &Self| match client {
            Self::Vscode => "visual studio code".to_owned(),
            Self::Amazonq => "q dev cli".to_owned(),
            other => other.to_string(),
        };
        Self::value_variants().iter().copied().find(|client| name.contains(&sign(client)))
    }

    /// What its agents' IDs start with.
    pub fn name(self) -> Name {
        self.to_string().parse().unwrap_or_else(|_| Name::unnamed())
    }
}

impl std::fmt::Display for ClientKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&crate::model::label(self))
    }
}
