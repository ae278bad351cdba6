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

    /// The client whose shell this is, by the variable that it sets there. These have no setting
    /// that always brings `PAIRTASK_CLIENT` there.
    pub fn of_this_shell() -> Option<Self> {
        let signs = [
            ("GEMINI_CLI", Self::Gemini),
            ("COPILOT_CLI", Self::Copilot),
            ("CURSOR_AGENT", Self::Cursor),
        ];
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        signs.into_iter().find(|(name, _)| is_set(*name)).map(|(_, client)| client)
    }

    /// Whether, once it is set up, a command in its shell is known to be an agent's.
    pub fn marks_its_shell(self) -> bool {
        !matches!(self, Self::Vscode | Self::Windsurf | Self::Amazonq)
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
