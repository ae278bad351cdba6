//! Shell scripts in the place of coding clients.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Command,
};

use super::Workspace;

/// What a stand-in client starts with: `call TOOL ARGUMENTS` uses the MCP server that it was given.
const CLIENT: &str = r#"#!/bin/sh
given="$* $([ -z "$CODEX_HOME" ] || cat "$CODEX_HOME/config.toml")"
id=$(printf %s "$*" | sed -n 's/.*Your [a-z]*_id is \([0-9a-zA-Z_-]*\).*/\1/p')
socket=$(printf %s "$given" | sed -n 's/.*"--socket", *"\([^"]*\)".*/\1/p')
worktree=$(printf %s "$*" | sed -n 's/.*"files","\([^"]*\)".*/\1/p')
call() {
  printf '%s\n' '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}' \
    "{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"tools/call\",\"params\":{\"name\":\"$1\",\"arguments\":$2}}" |
    pairtask mcp --socket "$socket" | tail -n 1
}
submit() { pairtask review submit "$id" --socket "$socket" --verdict "$1" --summary "$2" > /dev/null; }
"#;

pub const APPROVES: &str = "submit approved Fine";

impl Workspace {
    /// Gives the user a `bin` and a `tmp`, so that no client that happens to be on this machine is found.
    pub fn furnish(&self) {
        let [bin, tmp] = ["bin", "tmp"].map(|name| self.user_home.path().join(name));
        [&bin, &tmp].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        symlink(env!("CARGO_BIN_EXE_pairtask"), bin.join("pairtask")).unwrap();
        let tools = ["sh", "git", "cat", "sed", "tail", "sleep", "mv", "ls", "yes", "head", "env"];
        let to_enter = self.program.iter().take(self.program.len() - 1).take(2).map(String::as_str);
        for tool in tools.into_iter().chain(to_enter) {
            symlink(which::which(tool).unwrap(), bin.join(tool)).unwrap();
        }
    }

    pub fn furnished_command(&self, arguments: &[&str]) -> Command {
        let (mut command, home) = (self.command(arguments), self.user_home.path());
        command.env("PATH", home.join("bin")).env("TMPDIR", home.join("tmp"));
        command
    }

    pub fn install(&self, client: &str, script: &str) {
        let file = self.user_home.path().join("bin").join(client);
        fs::write(&file, format!("{CLIENT}{script}\n")).unwrap();
        fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
    }
}
