//! `setup` gives a client what it needs, and leaves the rest of the user's files alone.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use jsonc_parser::cst::CstRootNode;
use serde_json::{Value, json};

use crate::support::{Adapter, Workspace, items, text};

const PROGRAM: &str = env!("CARGO_BIN_EXE_pairtask");

/// Each client, the file of its servers, and our entry's place there.
const CLIENTS: [(&str, &str, &str); 9] = [
    ("claude", ".claude.json", "mcpServers"),
    ("codex", ".codex/config.toml", "mcp_servers"),
    ("gemini", ".gemini/settings.json", "mcpServers"),
    ("copilot", ".copilot/mcp-config.json", "mcpServers"),
    ("opencode", ".config/opencode/opencode.json", "mcp"),
    ("cursor", ".cursor/mcp.json", "mcpServers"),
    ("vscode", VSCODE, "servers"),
    ("windsurf", ".codeium/windsurf/mcp_config.json", "mcpServers"),
    ("amazonq", ".aws/amazonq/mcp.json", "mcpServers"),
];
const VSCODE: &str = match cfg!(target_os = "macos") {
    true => "Library/Application Support/Code/User/mcp.json",
    false => ".config/Code/User/mcp.json",
};

/// A user whose PATH is `~/bin` alone, so that no client or service manager of this machine is seen.
pub struct User(pub Workspace);

impl User {
    pub fn new() -> Self {
        Self(Workspace::new("ana"))
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.user_home.path().join(file)
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        pairtask::files::make_folder_for(&self.path(file)).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn replace(&self, file: &str, from: &str, to: &str) {
        assert!(self.read(file).contains(from), "{}", self.read(file));
        self.write(file, self.read(file).replacen(from, to, 1));
    }

    pub fn install(&self, command: &str, script: &str) {
        let file = format!("bin/{command}");
        self.write(&file, format!("#!/bin/sh\n{script}\n"));
        self.chmod(&file, 0o755);
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.0.command(arguments);
        command.arg("--json").env("PATH", self.path("bin"));
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Value {
        finish(&mut self.command(arguments), 0)
    }

    fn chmod(&self, file: &str, mode: u32) {
        fs::set_permissions(self.path(file), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn settings(&self, file: &str) -> Value {
        let text = self.read(file);
        let text = text.trim_start_matches('\u{feff}');
        match file.ends_with(".toml") {
            true => toml::from_str(text).unwrap(),
            false => {
                CstRootNode::parse(text, &Default::default()).unwrap().to_serde_value().unwrap()
            }
        }
    }

    /// Every file, link and folder outside the workspace's home, with its mode and bytes.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let (mut tree, mut open) = (BTreeMap::new(), vec![self.path("")]);
        while let Some(folder) = open.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let metadata = path.symlink_metadata().unwrap();
                if path != self.0.home() {
                    open.extend(metadata.is_dir().then(|| path.clone()));
                    let bytes = fs::read(&path).unwrap_or_default().escape_ascii().to_string();
                    tree.insert(path, (metadata.permissions().mode(), bytes));
                }
            }
        }
        tree
    }
}

#[track_caller]
pub fn finish(command: &mut Command, status: i32) -> Value {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn each_clients_entry_starts_the_agent_that_was_written_to_before_it_ever_ran() {
    for (client, file, servers) in CLIENTS {
        let (user, nothing) = (User::new(), BTreeMap::new());
        let agent = user.run(&["setup", client])["clients"][0]["agent"].take();
        user.run(&["send", text(&agent), "early"]);

        let entry = user.settings(file)[servers]["pairtask"].take();
        let words = match &entry["command"] {
            Value::Array(words) => words.clone(),
            program => [std::slice::from_ref(program), items(&entry["args"])].concat(),
        };
        assert_eq!(words[0], PROGRAM);
        let mut server = user.0.command(&words[1..].iter().map(text).collect::<Vec<_>>());
        let variables = entry.get("env").or(entry.get("environment")).unwrap().as_object().unwrap();
        server.envs(variables.iter().map(|(name, value)| (name, text(value))));
        let mail = Adapter::start(&mut server, "some name").call("receive", json!({}));
        assert_eq!(mail["messages"][0]["text"], "early", "{client}");

        let set_up = user.tree();
        assert_eq!(user.run(&["setup", client])["changes"], json!([]), "{client}");
        assert_eq!(user.tree(), set_up);
        user.run(&["setup", client, "--remove"]);
        assert_eq!(user.tree(), nothing, "{client}");
    }
}

#[test]
fn files_keep_every_line_as_it_was_saved_and_get_their_bytes_back() {
    let user = User::new();
    let files = [
        (
            ".gemini/settings.json",
            "\u{feff}// mine\r\n{\r\n\t\"mcpServers\": {\r\n\t\t\"a\": { \"command\": \"a\" }, // a\r\n\t},\n\t/* é */ \"n\": 1.50,\r\n}",
        ),
        (
            ".codex/config.toml",
            "\u{feff}# mine\r\ntui.a = 1\r\nmodel   = 'x' # why\r\ntui.b = 2\r\n\r\n[mcp_servers.a]\r\ncommand = \"a\"\r\n\r\n# last\r\n[z]\r\nz = 1\r\n",
        ),
        (".gemini/.env", "# key\r\nGEMINI_API_KEY=\"k\"\r\n"),
        (
            "dotfiles/claude.json",
            "{\n    \"hooks\": {\n        \"Stop\": [\n            {\"hooks\": [{\"type\": \"command\", \"command\": \"mine\"}]},\n        ]\n    },\n    \"env\": {\n    },\n}\n",
        ),
    ];
    files.iter().for_each(|(file, text)| user.write(file, text));
    user.chmod("dotfiles/claude.json", 0o640);
    user.write(".claude/keep", "");
    symlink("../dotfiles/claude.json", user.path(".claude/settings.json")).unwrap();
    symlink("dotfiles/not-yet.json", user.path(".claude.json")).unwrap();
    let before = user.tree();

    user.run(&["setup"]);
    for (file, old) in files {
        let new = user.read(file);
        let mut lines = new.split_inclusive('\n');
        for line in old.split_inclusive('\n').filter(|line| line.trim() != "]") {
            assert!(lines.any(|kept| kept == line), "{line:?} in {new}");
        }
        let bare = |text: &str| text.matches('\n').count() - text.matches("\r\n").count();
        assert!(
            new.contains("PAIRTASK_CLIENT") && (!old.contains('\r') || bare(&new) == bare(old))
        );
    }
    for file in ["dotfiles/claude.json", ".claude/settings.json", ".claude.json"] {
        assert_eq!(user.tree()[&user.path(file)].0, before[&user.path(file)].0);
    }
    user.run(&["setup", "codex", "--agent", "other"]);
    user.run(&["setup", "--remove"]);
    assert_eq!(user.tree(), before);
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_nothing_is_written() {
    for (file, content, why) in [
        (".gemini/settings.json", &b"{\n\"a\": 1\n\"b\": 2}"[..], "settings.json: line 2"),
        (".codex/config.toml", b"a = 1\n\nb = \n", "config.toml: line 3"),
        (".codex/hooks.json", b"{\n\"a\": \"\xe9\"}", "hooks.json: line 2"),
        (".codex/hooks.json", b"[]", "should hold an object"),
        (".codex/hooks.json", b"{\"hooks\": {\"Stop\": {}}}", "`hooks.Stop` should be a list"),
        (".codex/config.toml", b"mcp_servers = 1", "`mcp_servers` should be a table"),
        (".gemini/.env", b"", "read-only"),
    ] {
        let user = User::new();
        user.write(file, content);
        user.chmod(file, if content.is_empty() { 0o444 } else { 0o644 });
        let before = user.tree();
        let error = user.0.refused(&["setup", "claude", "codex", "gemini"]);
        assert!(text(&error["message"]).contains(why), "{error}");
        assert_eq!(user.tree(), before);
    }
}

#[test]
fn a_dry_run_shows_the_diff_without_the_neighbours_and_touches_nothing() {
    let user = User::new();
    user.write(".codex/config.toml", "[mcp_servers.a.env]\nTOKEN = \"secret\"\n");
    let before = user.tree();
    let shown = String::from_utf8(user.0.output(&["setup", "codex", "--dry-run"]).stdout).unwrap();
    assert!(shown.contains("\n+[mcp_servers.pairtask]\n") && !shown.contains("secret"), "{shown}");
    assert!(user.tree() == before && !user.0.home().exists());
}

#[test]
fn a_moved_binary_and_a_new_id_replace_the_old_in_place() {
    let (user, settings) = (User::new(), ".claude/settings.json");
    user.run(&["setup", "claude", "--agent", "first"]);
    user.replace(".claude.json", "\"first\"", "\"first\", \"--about\", \"the API\", \"--channel\"");
    user.replace(".claude.json", "\"type\"", "\"timeout\": 5, \"type\"");
    user.replace(settings, "\"command\": ", "\"statusMessage\": \"hm\", \"command\": ");
    let before = user.read(settings);

    user.write("bin/keep", "");
    symlink(PROGRAM, user.path("bin/pairtask")).unwrap();
    let moved = user.path("bin/pairtask").display().to_string();
    user.run(&["setup", "claude", "--agent", "second"]);
    assert_eq!(user.read(settings), before.replace(PROGRAM, &moved).replace("first", "second"));
    let entry = user.settings(".claude.json")["mcpServers"]["pairtask"].take();
    assert_eq!(
        entry["args"],
        json!(["mcp", "--agent", "second", "--about", "the API", "--channel"])
    );
    assert_eq!((&entry["command"], &entry["timeout"]), (&json!(moved), &json!(5)));

    let again = user.run(&["setup", "claude"]);
    assert_eq!((&again["changes"], text(&again["clients"][0]["agent"])), (&json!([]), "second"));
}

#[test]
fn removal_keeps_what_the_user_has_added_since() {
    let (user, skill) = (User::new(), ".claude/skills/pairtask/SKILL.md");
    user.run(&["setup", "claude", "codex"]);
    user.replace(".claude/settings.json", "\"mcp__pairtask\"", "\"mcp__pairtask\", \"Read\"");
    user.replace(".claude/settings.json", "\"hooks\": [", "\"hooks\": [{\"command\": \"mine\"},");
    user.replace(
        ".codex/config.toml",
        "[mcp_servers.pairtask]",
        "model = 'x'\n# mine\n[mcp_servers.pairtask]",
    );
    user.write(skill, "my own");
    assert_eq!(items(&user.run(&["setup", "claude"])["kept"]).len(), 1);

    user.run(&["setup", "--remove"]);
    let rest = json!({
        "permissions": { "allow": ["Read"] },
        "hooks": { "SessionStart": [{ "hooks": [{ "command": "mine" }] }] },
    });
    assert_eq!(user.settings(".claude/settings.json"), rest);
    assert_eq!(user.read(".codex/config.toml"), "model = 'x'\n# mine\n");
    assert_eq!(user.read(skill), "my own");
}

#[test]
fn an_entry_written_by_hand_comes_back_and_ours_goes_even_without_its_record() {
    let user = User::new();
    user.write(
        ".cursor/mcp.json",
        r#"{"mcpServers":{"pairtask":{"command":"pairtask","args":["mcp"]}}}"#,
    );
    let before = user.tree();
    user.run(&["setup", "cursor"]);
    user.run(&["setup", "cursor", "--remove"]);
    user.run(&["setup", "cursor", "--remove"]);
    assert_eq!(user.tree(), before);

    user.run(&["setup", "gemini"]);
    fs::remove_dir_all(user.path(".local")).unwrap();
    user.run(&["setup", "gemini", "--remove"]);
    assert_eq!(user.settings(".gemini/settings.json"), json!({}));
    assert!(!user.path(".agents/skills/pairtask/SKILL.md").exists());
}

#[test]
fn shared_skills_stay_until_the_last_client_goes() {
    let user = User::new();
    user.run(&["setup", "codex", "gemini"]);
    user.run(&["setup", "codex", "--remove"]);
    assert!(user.path(".agents/skills/pairtask/SKILL.md").exists());
    user.run(&["setup", "gemini", "--remove"]);
    assert_eq!(user.tree(), BTreeMap::new());
}

#[test]
fn bare_setup_finds_clients_by_their_command_or_their_folder_wherever_that_is() {
    let user = User::new();
    assert_eq!(finish(&mut user.command(&["setup"]), 1)["error"]["code"], "not_found");
    user.install("claude", "");
    user.write("cx/config.toml", "");
    user.write("xdg/opencode/opencode.jsonc", "// mine\n");
    let folders = [("CLAUDE_CONFIG_DIR", "cl"), ("CODEX_HOME", "cx"), ("XDG_CONFIG_HOME", "xdg")];
    let report = finish(user.command(&["setup"]).envs(folders), 0);
    let found: Vec<_> = items(&report["clients"]).iter().map(|c| text(&c["client"])).collect();
    assert_eq!(found, ["claude", "codex", "opencode"]);
    for file in
        ["cl/.claude.json", "cl/settings.json", "cx/hooks.json", "xdg/opencode/opencode.jsonc"]
    {
        assert!(user.settings(file).to_string().contains(PROGRAM), "{file}");
    }
    finish(user.command(&["setup", "--agent", "one"]).envs(folders), 1);
}

#[test]
fn an_agents_shell_is_not_the_operator_and_a_users_own_variables_are_not_hidden() {
    let user = User::new();
    user.write(".env", "GEMINI_API_KEY=k\n");
    user.run(&["setup", "claude", "codex", "gemini"]);
    assert!(!Path::exists(&user.path(".gemini/.env")));
    for variables in [
        user.settings(".claude/settings.json")["env"].take(),
        user.settings(".codex/config.toml")["shell_environment_policy"]["set"].take(),
        json!({ "GEMINI_CLI": "1" }),
    ] {
        for arguments in [&["setup", "cursor"][..], &["service", "install"], &["approvals"]] {
            let variables = variables.as_object().unwrap().iter().map(|(k, v)| (k, text(v)));
            let refusal = finish(user.command(arguments).envs(variables), 1);
            assert_eq!(refusal["error"]["code"], "forbidden");
        }
    }
}

#[test]
fn run_keeps_the_restrictions_that_the_user_put_in_the_entry() {
    let ana = Workspace::new("ana");
    ana.furnish();
    ana.install("codex", r#"echo "$@""#);
    assert!(ana.furnished_command(&["setup", "codex"]).output().unwrap().status.success());
    let file = ana.user_home.path().join(".codex/config.toml");
    let settings = std::fs::read_to_string(&file).unwrap().replace("\"approve\"", "\"prompt\"");
    std::fs::write(file, settings.replace("[\"mcp\"", r#"["mcp", "--tools", "messages""#)).unwrap();
    let given = ana.furnished_command(&["run", "codex"]).output().unwrap().stdout;
    let given = String::from_utf8(given).unwrap();
    assert!(given.contains(r#""--tools", "messages""#) && !given.contains("approve"), "{given}");

    ana.install("opencode", r#"echo "$OPENCODE_CONFIG_CONTENT""#);
    let entry = json!({ "type": "local", "command": ["pairtask", "mcp", "--tools=messages"] });
    let folder = ana.user_home.path().join(".config/opencode");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(
        folder.join("opencode.json"),
        json!({ "mcp": { "pairtask": entry } }).to_string(),
    )
    .unwrap();
    let given = ana.furnished_command(&["run", "opencode"]).output().unwrap();
    assert!(String::from_utf8_lossy(&given.stdout).contains("--tools=messages"), "{given:?}");
}
