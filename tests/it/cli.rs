//! The comforts of the command line.

use clap::{Command, CommandFactory, Parser, error::ErrorKind};
use pairtask::cli::Arguments;
use serde_json::json;

use crate::{
    scene::Scene,
    support::{Terminal, Workspace, text},
};

#[test]
fn every_help_has_an_example_that_parses() {
    fn check(command: &Command) {
        for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default()
                .replace("\\\n", "");
            let lines = help.lines().map(|line| line.trim_start_matches("Example:").trim());
            let examples: Vec<_> = lines.filter(|line| line.starts_with("pairtask ")).collect();
            assert!(!examples.is_empty(), "{} has no example", command.get_name());
            for example in examples {
                let words = shell_words::split(example.split(" > ").next().unwrap()).unwrap();
                // A key is cut short, and whether a path or a variable exists depends on the machine.
                let fault = Arguments::try_parse_from(words)
                    .err()
                    .filter(|why| why.kind() != ErrorKind::ValueValidation);
                assert!(fault.is_none(), "{example}: {fault:?}");
            }
            check(command);
        }
    }
    check(&Arguments::command());
}

#[test]
fn the_start_of_an_id_names_it_for_those_who_may_see_it() {
    let mut scene = Scene::granted();
    let review = scene.offer(json!({}));
    assert_eq!(scene.ana.run(&["review", "show", &review[..6]])["ask_id"], review);
    assert_eq!(
        scene.bob.run(&["review", "accept", &review[..6], "--as", "codex"])["accepted"],
        true
    );
    assert_eq!(
        scene.bob.refused(&["review", "show", &review[..6], "--as", "other"])["code"],
        "not_found"
    );

    let message = scene.claude.send("operator", "hello");
    assert_eq!(scene.ana.refused(&["ack", &message[..3]])["code"], "not_found");
    scene.ana.run(&["send", "claude", "hi", "--reply-to", &message[..6].to_uppercase()]);
    assert_eq!(scene.claude.next()["in_reply_to"], message);
    let task = scene.ana.run(&["task", "create", "claude", "Do it"])["task_id"].take();
    assert_eq!(scene.ana.run(&["task", "show", &text(&task)[..6]])["task_id"], task);
    let start =
        ["pair-program", "start", "--writer", "claude", "--reviewer", "codex@bob", "--repo"];
    let run =
        scene.ana.run(&[&start[..], &[scene.repo.folder(), "Cache it"]].concat())["run_id"].take();
    assert_eq!(scene.ana.run(&["pair-program", "stop", &text(&run)[..6]])["run_id"], run);
}

#[test]
fn colour_is_for_terminals_and_tables_align_wide_characters() {
    let ana = Workspace::new("ana");
    for (agent, what) in [("a", "日本語"), ("b", "abcdef")] {
        ana.run(&["claim", what, "--as", agent]);
    }
    ana.run(&["send", "operator", "hello", "--as", "a"]);
    let piped = |command| String::from_utf8(ana.output(&[command]).stdout).unwrap();
    assert!(piped("status").contains("  日本語  a's") && piped("status").contains("  abcdef  b's"));
    assert!(!piped("inbox").contains('\x1b'));
    for (no_color, has_colour) in [("", true), ("1", false)] {
        let mut terminal = Terminal::start(ana.command(&["inbox"]).env("NO_COLOR", no_color));
        assert!(terminal.ends());
        assert_eq!(terminal.has_colour(), has_colour);
    }
}

#[test]
fn bash_completes_commands_with_the_printed_script() {
    let ana = Workspace::new("ana");
    let script = String::from_utf8(ana.output(&["completions", "bash"]).stdout).unwrap();
    let ask = "COMP_WORDS=(pairtask review su); COMP_CWORD=2; _pairtask pairtask su review; echo $COMPREPLY";
    std::fs::write(ana.user_home.path().join("ask.bash"), format!("{script}\n{ask}")).unwrap();
    let answer =
        crate::support::isolated("bash", ana.user_home.path()).arg("ask.bash").output().unwrap();
    assert_eq!(answer.stdout, b"submit\n");
}
