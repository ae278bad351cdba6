//! Chooses among the bundled rules and runs each only near its keywords.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use secrets_scanner::{RuleConfig, RulesetConfig};

use super::harmless::Harmless;
use super::rule::{Rule, Secret};

pub struct RuleSet {
    rules: Vec<Rule>,
    keywords: AhoCorasick,
    /// The index in `rules` for each pattern in `keywords`.
    owners: Vec<usize>,
    harmless: Harmless,
}

impl RuleSet {
    /// Reads rules in gitleaks' format. Their patterns are compiled on first use.
    pub fn load(toml: &str) -> Option<Self> {
        let config: RulesetConfig = toml::from_str(toml).ok()?;
        let chosen = config.rules.into_iter().filter_map(choose);
        let rules: Vec<Rule> = chosen.map(Rule::new).collect::<Option<_>>()?;
        let (owners, keywords): (Vec<usize>, Vec<&String>) = (rules.iter().enumerate())
            .flat_map(|(index, rule)| rule.keywords().iter().map(move |word| (index, word)))
            .unzip();
        let keywords = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .kind(Some(AhoCorasickKind::DFA))
            .build(keywords)
            .ok()?;
        Some(Self { rules, keywords, owners, harmless: Harmless::new(config.allowlist?)? })
    }

    /// The rule, if any, for which a file of this name is a credential whatever it holds.
    pub fn by_path_alone(&self, name: &str) -> Option<&str> {
        let mut by_path = self.rules.iter().filter(|rule| rule.keywords().is_empty());
        by_path.find(|rule| rule.applies_to(name)).map(Rule::id)
    }

    /// Returns `None` if a rule that was needed does not compile.
    pub fn search(&self, name: &str, text: &[u8]) -> Option<Vec<Secret<'_>>> {
        let mut secrets = Vec::new();
        let mut run = |rule, window: Range<usize>| {
            if window.is_empty() || !Rule::applies_to(rule, name) {
                return Some(());
            }
            Rule::search(rule, text, window, &self.harmless, &mut secrets)
        };
        // A rule's windows are merged before it runs, so it reads no byte twice.
        let mut windows = vec![0..0; self.rules.len()];
        for hit in self.keywords.try_find_overlapping_iter(text).ok()? {
            let index = self.owners[hit.pattern()];
            let (rule, window) = (&self.rules[index], &mut windows[index]);
            let wanted = rule.reach(hit.range(), text.len());
            if wanted.start > window.end {
                run(rule, std::mem::replace(window, wanted.start..wanted.start))?;
            }
            if wanted.end > window.end {
                // Whole lines, because a token cut short would get another fingerprint.
                let rest = &text[wanted.end..];
                window.end = wanted.end + memchr::memchr(b'\n', rest).map_or(rest.len(), |n| n + 1);
            }
        }
        self.rules.iter().zip(windows).try_for_each(|(rule, window)| run(rule, window))?;
        Some(secrets)
    }

    #[cfg(test)]
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }
}

/// Kingfisher's rules are on only where gitleaks has a gap. The bundle keys each by the name of
/// its vendor, which a pasted token does not contain, so the keywords are given here.
pub const FROM_KINGFISHER: &[(&str, &[&str])] = &[
    ("kingfisher.aws.2", &["aws", "amazon", "amzn", "akia", "asia"]),
    ("kingfisher.openai.1", &["sk-"]),
    ("kingfisher.openai.2", &["sk-proj-", "sk-svcacct-", "sk-none-"]),
    ("kingfisher.uri.1", &["://"]),
];

/// Additions by the bundle's author, not by gitleaks.
pub const OFF: &[&str] = &[
    // A sample.
    "my-internal-api-key",
    // These take any long name or UUID near a word, with no test of entropy.
    "brave-search-api-key",
    "clipdrop-api-key",
    "mistral-ai-api-key",
    "vapi-api-key",
    "xai-api-key",
    // The rule for URLs covers these.
    "mongodb-atlas-db-uri-with-credentials",
    "neon-connection-uri",
    "snowflake-postgres-connection-string",
];

/// Edits to a rule's pattern: its name, the old text and the new.
pub const EDITS: &[(&str, &str, &str)] = &[
    // Any scheme, and any user name or none, as in a Redis URL.
    ("kingfisher.uri.1", "(?:https?)://\n  [A-Za-z]", "://"),
    // Symbols that ought to be escaped there, and often are not.
    ("kingfisher.uri.1", r"(?:[A-Za-z0-9+\-._~!", r"(?:[A-Za-z0-9@+\-._~!"),
    ("kingfisher.uri.1", r"(?:[A-Za-z0-9\-._~!", r"(?:[A-Za-z0-9@\#^\-._~!"),
    // The key may end a sentence or the text.
    ("kingfisher.aws.2", "[^A-Za-z0-9_+!@\\#$%^&*()\\]./]\n|", "(?:[^\\w/+]|$)\n|"),
    // Otherwise a quoted header ends its match at the next key's header and hides that key.
    ("private-key", "{64,}?KEY", "{64,}?END[ A-Z0-9_-]{0,100}KEY"),
];

fn choose(mut rule: RuleConfig) -> Option<RuleConfig> {
    if OFF.contains(&rule.id.as_str()) {
        return None;
    }
    if rule.id.starts_with("kingfisher.") {
        let (_, keywords) = FROM_KINGFISHER.iter().find(|(id, _)| *id == rule.id)?;
        rule.keywords = keywords.iter().map(|&word| word.to_owned()).collect();
    }
    for (_, old, new) in EDITS.iter().filter(|(id, ..)| *id == rule.id) {
        rule.regex = rule.regex.map(|pattern| pattern.replace(old, new));
    }
    Some(rule)
}
