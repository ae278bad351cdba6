//! Runs the commands of a page under `docs/guides` as they are written.
//!
//! `name$` says who types one. The lines below it must be among its output, in that order. In them
//! `…` stands for anything, and `ADDRESS`, `INVITATION`, `ID` and `KEY` for a word that later commands
//! use. A command with a comment goes on running while the next ones are typed.

use std::{collections::BTreeMap, path::Path};

use regex::Regex;

use super::{Background, Repo, Workspace, eventually};

const PLACEHOLDERS: [&str; 4] = ["ADDRESS", "INVITATION", "ID", "KEY"];

/// Each of `people` is furnished, and named as in the guide. All of them type in `repo`.
pub fn follow_guide(guide: &str, people: &[&Workspace], repo: &Repo) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("docs/guides/{guide}.md"));
    let page = std::fs::read_to_string(file).unwrap();
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut steps: Vec<(&str, &str, Vec<&str>)> = Vec::new();
    for line in blocks.flat_map(str::lines).filter(|line| !line.is_empty()) {
        match line.split_once("$ ").filter(|(name, _)| !name.contains(' ')) {
            Some((name, typed)) => steps.push((name, typed, Vec::new())),
            None => steps.last_mut().unwrap().2.push(line),
        }
    }
    assert!(!steps.is_empty());
    let (mut known, mut running) = (BTreeMap::<&str, String>::new(), Vec::new());
    for (name, typed, shown) in steps {
        let words = shell_words::split(typed).unwrap();
        let words: Vec<_> =
            words.iter().map(|word| known.get(&**word).unwrap_or(word).as_str()).collect();
        let person = people.iter().find(|person| person.name == name).unwrap();
        assert_eq!(words[0], "pairtask");
        let mut command =
            Background::start(person.furnished_command(&words[1..]).current_dir(repo.path()));
        for line in shown {
            known.extend(await_line(&command, line, typed));
        }
        if typed.contains(" # ") {
            running.push(command);
        } else {
            let status = eventually(typed, || command.process.try_wait().unwrap());
            assert!(status.success(), "{typed}");
        }
    }
}

/// Gives what the placeholders in `shown` stood for.
fn await_line(command: &Background, shown: &str, typed: &str) -> Vec<(&'static str, String)> {
    let spaced = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut pattern = regex::escape(&spaced(shown)).replace('…', ".*");
    for name in PLACEHOLDERS {
        let word = Regex::new(&format!(r"\b{name}\b")).unwrap();
        pattern = word.replace(&pattern, format!(r"(?<{name}>\S+)")).into_owned();
    }
    let (pattern, mut passed) = (Regex::new(&format!("^{pattern}$")).unwrap(), String::new());
    while let Some(line) = command.text() {
        if let Some(found) = pattern.captures(&spaced(&line)) {
            let value = |name| Some((name, found.name(name)?.as_str().to_owned()));
            return PLACEHOLDERS.into_iter().filter_map(value).collect();
        }
        passed.extend([&line, "\n"]);
    }
    panic!("`{typed}` never printed\n{shown}\nbut\n{passed}");
}
