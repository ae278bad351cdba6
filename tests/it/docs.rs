//! The docs and the skill name only what exists, and the code keeps to its floors.

use std::{collections::BTreeSet, path::Path};

use clap::CommandFactory;
use regex::Regex;
use serde_json::json;

use crate::{
    scene::files_under,
    support::{Adapter, Workspace, items, text},
};

fn read_all(places: &[&str], extension: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let under = |place: &&str| {
        Some(root.join(place))
            .filter(|p| p.is_file())
            .map_or_else(|| files_under(&root.join(place)), |file| vec![file])
    };
    let files =
        places.iter().flat_map(under).filter(|file| file.extension() == Some(extension.as_ref()));
    let read = |file: std::path::PathBuf| {
        (file.display().to_string(), std::fs::read_to_string(file).unwrap())
    };
    let all: Vec<_> = files.map(read).collect();
    assert!(!all.is_empty(), "{places:?}");
    all
}

#[test]
fn every_command_and_flag_in_the_docs_and_hints_exists() {
    let mut root = pairtask::cli::Arguments::command();
    root.build();
    let usage = Regex::new(r"(?m)(?:`|^\w*\$ )pairtask ([a-z][^`#\n|]*)").unwrap();
    let mut pages = read_all(&["README.md", "docs", "skills"], "md");
    pages.extend(read_all(&["src"], "rs"));
    for (file, page) in pages {
        for found in usage.captures_iter(&page) {
            let (mut words, mut command) = (found[1].split_whitespace(), &root);
            while command.has_subcommands()
                && let Some(word) = words.next()
            {
                command = command
                    .find_subcommand(word)
                    .unwrap_or_else(|| panic!("{file}: {}", &found[0]));
            }
            // What follows a bare `--` is another program's.
            let words = words.take_while(|word| *word != "--");
            for flag in
                words.filter_map(|word| word.trim_matches(['[', ']', '…']).strip_prefix("--"))
            {
                assert!(
                    command.get_arguments().any(|known| known.get_long() == Some(flag)),
                    "{file}: {}",
                    &found[0]
                );
            }
        }
    }
}

#[test]
fn the_reference_lists_each_tool_with_exactly_its_arguments_and_the_skill_invents_none() {
    let ana = Workspace::new("ana");
    let list = Adapter::start(&mut ana.command(&["mcp"]), "test").request("tools/list", json!({}));
    let arguments = |name: &str| -> BTreeSet<String> {
        let tool = items(&list["tools"])
            .iter()
            .find(|tool| tool["name"] == name)
            .unwrap_or_else(|| panic!("no tool {name}"));
        tool["inputSchema"]["properties"].as_object().unwrap().keys().cloned().collect()
    };
    let call = Regex::new(r"`([a-z_]+)\(([^`]*)\)`").unwrap();
    let named = |inside: &str| -> BTreeSet<String> {
        inside
            .split(',')
            .filter_map(|part| part.split([':', '?']).next())
            .map(|name| name.trim().to_owned())
            .filter(|name| !name.is_empty())
            .collect()
    };
    for (file, page) in read_all(&["README.md", "docs/tools.md", "skills"], "md") {
        call.captures_iter(&page).for_each(|found| {
            assert!(named(&found[2]).is_subset(&arguments(&found[1])), "{file}: {}", &found[0])
        });
    }
    let reference = &read_all(&["docs/tools.md"], "md")[0].1;
    for tool in items(&list["tools"]) {
        let name = text(&tool["name"]);
        assert!(
            call.captures_iter(reference)
                .any(|found| &found[1] == name && named(&found[2]) == arguments(name)),
            "{name}"
        );
    }
}

/// Of `crate::{a::{b, c}, d::e}`, `a` and `d`.
fn first_segments(import: &str) -> Vec<String> {
    let mut depth = 0;
    let outer = import.trim_start_matches("crate::").chars().filter(|c| {
        depth += i32::from(*c == '{') - i32::from(*c == '}');
        depth <= 1 && !matches!(c, '{' | '}')
    });
    let outer: String = outer.collect();
    outer.split(',').filter_map(|path| path.trim().split("::").next()).map(str::to_owned).collect()
}

#[test]
fn each_floor_imports_only_from_below_and_each_library_stays_on_its_floor() {
    const FLOORS: [&str; 14] = [
        "model", "store", "broker", "files", "git", "net", "node", "client", "relay", "harness",
        "render", "mcp", "chat", "cli",
    ];
    const OWNERS: [(&str, &str); 4] =
        [("redb", "store"), ("git2", "git"), ("libp2p", "net"), ("rmcp", "mcp")];
    let (comment, import) =
        (Regex::new("//.*").unwrap(), Regex::new(r"crate::(\w+|\{[^;]*)").unwrap());

    for (height, floor) in FLOORS.iter().enumerate() {
        for (file, code) in read_all(&[&format!("src/{floor}")], "rs") {
            let code = comment.replace_all(&code, "");
            for name in import.find_iter(&code).flat_map(|path| first_segments(path.as_str())) {
                assert!(
                    !FLOORS[height + 1..].contains(&name.as_str()),
                    "{file} imports {}",
                    name.as_str()
                );
            }
            for (library, owner) in OWNERS {
                assert!(
                    owner == *floor || !code.contains(&format!("{library}::")),
                    "{file} uses {library}"
                );
            }
            let is_impure =
                ["::now()", "rand::", "tokio::", "std::fs"].iter().any(|sign| code.contains(sign));
            assert!(*floor != "broker" || !is_impure, "{file} has a clock, dice or I/O");
        }
    }
}

#[test]
fn the_binary_carries_every_skill_and_each_is_well_formed() {
    let (ana, skills) = (Workspace::new("ana"), read_all(&["skills"], "md"));
    ana.run(&["skills", "installed"]);
    let front_matter =
        Regex::new(r"\A---\nname: ([a-z0-9-]{1,64})\ndescription: ([^:\n]+)\nlicense: MIT\n---\n")
            .unwrap();
    let link = Regex::new(r"\]\(([^)]+)\)").unwrap();
    for (file, page) in skills {
        let copy =
            ana.user_home.path().join("installed").join(file.rsplit_once("/skills/").unwrap().1);
        assert_eq!(std::fs::read_to_string(&copy).unwrap(), page);
        link.captures_iter(&page)
            .for_each(|found| assert!(copy.with_file_name(&found[1]).exists(), "{file}"));
        if file.ends_with("SKILL.md") {
            let found = front_matter.captures(&page).unwrap_or_else(|| panic!("{file}"));
            assert!(
                copy.parent().unwrap().ends_with(&found[1]) && found[2].len() <= 1024,
                "{file}"
            );
        }
    }
}

#[test]
fn each_promise_names_tests_that_exist() {
    let (test, quoted) = (
        Regex::new(r"#\[(?:tokio::)?test\]\n(?:\s*#\[cfg.*\n)*\s*(?:async )?fn (\w+)").unwrap(),
        Regex::new("`([^`]+)`").unwrap(),
    );
    let sources = read_all(&["src", "tests/it", "tests/clients"], "rs");
    let tests: BTreeSet<_> = sources
        .iter()
        .flat_map(|(_, code)| test.captures_iter(code).map(|found| found[1].to_owned()))
        .collect();
    let page = &read_all(&["docs/promises.md"], "md")[0].1;
    let rows: Vec<_> = page
        .lines()
        .filter(|line| line.starts_with("| ") && !line.starts_with("| Promise"))
        .collect();
    assert!(!rows.is_empty());
    for row in rows {
        let last = row.trim_end_matches('|').rsplit('|').next().unwrap();
        assert!(quoted.is_match(last), "no test is named: {row}");
        for (_, [name]) in quoted.captures_iter(last).map(|found| found.extract()) {
            let is_file = Path::new(env!("CARGO_MANIFEST_DIR")).join(name).is_file();
            assert!(tests.contains(name) || is_file, "there is no test {name}");
        }
    }
}

#[test]
fn the_docs_name_every_command_flag_and_setting() {
    fn check(command: &clap::Command, path: &str, reference: &str, manual: &str) {
        for flag in
            command.get_arguments().filter(|it| !it.is_hide_set()).filter_map(|it| it.get_long())
        {
            assert!(manual.contains(&format!("--{flag}")), "{path} --{flag}");
        }
        for part in command.get_subcommands().filter(|it| !it.is_hide_set()) {
            let path = format!("{path} {}", part.get_name());
            assert!(reference.contains(&path), "{path}");
            check(part, &path, reference, manual);
        }
    }
    let reference = read_all(&["docs/commands.md"], "md").remove(0).1;
    let manual: String = read_all(&["docs"], "md").into_iter().map(|(_, page)| page).collect();
    check(&pairtask::cli::Arguments::command(), "pairtask", &reference, &manual);

    // The refusal of a wrong key lists the right ones.
    let (ana, quoted) = (Workspace::new("ana"), Regex::new("`([a-z_]+)`").unwrap());
    for table in ["", "[limits]", "[notify]"] {
        ana.configure(format!("{table}\nwrong = 1"));
        let refusal = ana.refused(&["up"]);
        let keys = text(&refusal["message"]).split_once("expected one of").unwrap().1;
        for (_, [key]) in quoted.captures_iter(keys).map(|found| found.extract()) {
            let forms = [format!("\n{key} = "), format!("\n[{key}]"), format!("\n| `{key}`")];
            assert!(forms.iter().any(|form| manual.contains(form)), "{table} {key}");
        }
    }
}

#[test]
fn the_protocol_names_every_field_and_variant_on_the_wire() {
    let page = read_all(&["docs/protocol.md"], "md").remove(0).1;
    let words: BTreeSet<_> = page
        .split_once("```cddl")
        .unwrap()
        .1
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .map(|word| word.replace('_', ""))
        .collect();
    let [item, comment, name] = [
        r"(?s)Deserialize\)\]\n(?:#[^\n]*\n)*pub \w+ \w+ \{(.*?)\n\}",
        r"//.*|#\[.*",
        r"(?m)^    ([A-Z]\w+)|(\w+): ",
    ]
    .map(|pattern| Regex::new(pattern).unwrap());
    for (file, code) in read_all(&["src/model/wire.rs", "src/model/relay.rs"], "rs") {
        assert!(item.is_match(&code), "{file}");
        for body in item.captures_iter(&code) {
            for (_, [name]) in
                name.captures_iter(&comment.replace_all(&body[1], "")).map(|found| found.extract())
            {
                assert!(words.contains(&name.to_lowercase().replace('_', "")), "{file}: {name}");
            }
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let pages = read_all(&["README.md", "docs", "CHANGELOG.md", "netsim/README.md"], "md");
    for (file, page) in &pages {
        for found in link.captures_iter(page) {
            let target = if found[1].is_empty() {
                file.into()
            } else {
                Path::new(file).with_file_name(&found[1])
            };
            let target =
                std::fs::read_to_string(target).unwrap_or_else(|_| panic!("{file}: {}", &found[0]));
            let mut headings = target.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(
                found.get(2).is_none_or(|wanted| headings.any(|it| it == wanted.as_str())),
                "{file}: {}",
                &found[0]
            );
        }
        let listed = file.rsplit_once("/docs/").map(|(_, name)| format!("](docs/{name})"));
        assert!(listed.is_none_or(|listed| pages[0].1.contains(&listed)), "{file}");
    }
}
