//! A search of a long history, which goes by filters, finds what reading all of it would.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::support::{Adapter, Repo, Workspace, items, text};

const AGENTS: [&str; 3] = ["claude", "codex", "gemini"];
const RARE: [&str; 4] = ["Rollback", "ÄRGER im Büro", "9be07d3", "日本語"];

/// Every page of `history`, as IDs and texts.
fn history(agent: &mut Adapter, query: Option<&str>) -> Vec<(String, String)> {
    let (mut found, mut cursor) = (Vec::new(), Value::Null);
    loop {
        let mut page = agent.call("history", json!({ "query": query, "cursor": cursor }));
        let view = |frame: &Value| (text(&frame["message_id"]).into(), text(&frame["text"]).into());
        found.extend(items(&page["messages"]).iter().map(view));
        cursor = page["next_cursor"].take();
        if cursor.is_null() {
            return found;
        }
    }
}

#[test]
fn a_search_finds_what_reading_everything_would_before_and_after_pruning() {
    let (ana, repo) =
        (Workspace::with_limits("ana", "messages_per_minute = 9999"), Repo::with_change());
    let mut agents = AGENTS.map(|id| ana.agent_in(id, repo.path()));
    let request = json!({ "to": "codex", "base": "main", "head": "feature" });
    let id = agents[0].call("request_review", request)["ask_id"].take();
    agents[1].call("decline_review", json!({ "review_id": id, "reason": "Rollback first" }));
    let mut dice = StdRng::seed_from_u64(1);
    for number in 0..720 {
        let word = if dice.random_ratio(1, 20) { RARE.choose(&mut dice).unwrap() } else { "" };
        let (to, text) =
            (["claude", "codex", "*"].choose(&mut dice), format!("Note {number} {word}"));
        let send = json!({ "to": to, "text": text, "ack_requested": number % 8 != 0 });
        agents[number % 3].call("send", send);
    }
    let mut lengths = Vec::new();
    for _ in 0..2 {
        for agent in &mut agents[..2] {
            let all = history(agent, None);
            for query in RARE.into_iter().chain(["review", "note 1", "absent"]) {
                let mut holding = all.clone();
                holding.retain(|(_, text)| text.to_lowercase().contains(&query.to_lowercase()));
                assert_eq!(holding.is_empty(), query == "absent", "{query}");
                assert_eq!(history(agent, Some(&query.to_uppercase())), holding, "{query}");
            }
            lengths.push(all.len());
        }
        // Handing out ends those that need no acknowledgement, and only they can be pruned.
        for id in AGENTS {
            ana.run(&["--as", id, "inbox"]);
        }
        ana.run(&["prune", "--older-than", "1ms"]);
    }
    assert!((400..lengths[0]).contains(&lengths[2]), "{lengths:?}");
}

#[test]
fn a_word_that_floods_the_histories_of_others_is_still_found_once_in_ones_own() {
    let ana = Workspace::with_limits("ana", "messages_per_minute = 9999");
    let (mut claude, mut codex) = (ana.agent("claude"), ana.agent("codex"));
    let crowd: Vec<_> = (0..500).map(|number| format!("agent{number}")).collect();
    let members = crowd.iter().map(String::as_str);
    ana.run(&["room", "crowd", "codex"].into_iter().chain(members).collect::<Vec<_>>());
    // Past 20,000 of these copies the search gives the filters up, and walks claude's chain again.
    for round in 0..44 {
        codex.call("send", json!({ "to": "claude", "text": format!("Rollback {round}") }));
        codex.call("send", json!({ "to": "*", "room": "crowd", "text": "Rollback" }));
    }
    for _ in 0..260 {
        codex.call("send", json!({ "to": "claude", "text": "Later" }));
    }
    let found = history(&mut claude, Some("rollback")).into_iter().map(|(_, text)| text);
    let wanted = (0..44).rev().map(|round| format!("Rollback {round}"));
    assert_eq!(found.collect::<Vec<_>>(), wanted.collect::<Vec<_>>());
}
