//! File names that git, agents or editors would act on, in any spelling that a file system accepts.

use super::path::is_invisible;

/// Files and folders that are loaded as settings or instructions wherever they are.
const ACTIVE: &[&str] = &[
    ".agent",
    ".agents",
    ".amazonq",
    ".augment",
    ".codeium",
    ".codex",
    ".continue",
    ".copilot",
    ".devcontainer",
    ".devcontainer.json",
    ".devin",
    ".env",
    ".envrc",
    ".factory",
    ".goose",
    ".goosehints",
    ".idea",
    ".ignore",
    ".junie",
    ".kilocode",
    ".kiro",
    ".mcp.json",
    ".opencode",
    ".openhands",
    ".qwen",
    ".rgignore",
    ".rules",
    ".trae",
    ".vscode",
    ".zed",
    "agent.md",
    "agents.md",
    "agents.override.md",
    "amazonq.md",
    "claude.local.md",
    "claude.md",
    "crush.md",
    "gemini.md",
    "opencode.json",
    "opencode.jsonc",
    "qwen.md",
    "warp.md",
];

/// Each starts a family, such as `.cursor`, `.cursorrules` and `.cursorignore`.
const ACTIVE_PREFIXES: &[&str] =
    &[".aider", ".claude", ".cline", ".cursor", ".gemini", ".roo", ".windsurf"];

const ACTIVE_IN_GITHUB: &[&str] = &[
    "agents",
    "chatmodes",
    "copilot",
    "copilot-instructions.md",
    "hooks",
    "instructions",
    "mcp.json",
    "prompts",
    "skills",
];

/// Whether some file system would take `name` for `.git`, or for a way out of its folder.
pub fn is_unsafe(name: &[u8]) -> bool {
    // Asked of every name in a tree, so the usual ones are settled without allocating.
    let is_usual = |byte: &u8| byte.is_ascii() && !matches!(byte, b'/' | b'\\' | b'~');
    if name.first().is_some_and(|&first| first != b'.') && name.iter().all(is_usual) {
        return false;
    }
    let is_git = |part: &[u8]| matches!(fold(part).as_str(), ".git" | "git~1");
    matches!(name, b"" | b".")
        || name.contains(&b'/')
        || name.split(|&byte| byte == b'\\').any(|part| part == b".." || is_git(part))
}

/// Whether a tool that is started in or above `folder` would obey its entry `name`.
pub fn is_active(folder: &[u8], name: &[u8]) -> bool {
    let name = fold(name);
    ACTIVE.contains(&name.as_str())
        || ACTIVE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || (ACTIVE_IN_GITHUB.contains(&name.as_str()) && fold(folder) == ".github")
}

/// Whether `name`, beside a file called `HEAD`, makes git take their folder for a repository and
/// obey its configuration.
pub fn marks_repository(name: &[u8]) -> bool {
    matches!(fold(name).as_str(), "objects" | "commondir")
}

pub fn is_head(name: &[u8]) -> bool {
    fold(name) == "head"
}

/// Drops the differences that macOS or Windows ignore: case, invisible characters, a stream's
/// name, and trailing dots and spaces.
fn fold(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).replace(is_invisible, "");
    let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
    // By way of upper case, so that the long s becomes an s.
    name.to_uppercase().to_lowercase()
}
