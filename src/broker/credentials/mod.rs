//! Finds what looks like a credential.
//!
//! `rule_set` chooses the rules and says where each is worth running, `rule` runs one, and
//! `harmless` recognises the matches that are no secret. See `docs/credentials.md`.

mod harmless;
mod rule;
mod rule_set;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use memchr::{memchr_iter, memmem};
use sha2::{Digest, Sha256};

use self::rule::Secret;
use self::rule_set::RuleSet;
use crate::model::code::Finding;

/// Returns one finding for each distinct secret, at the line where it first appears.
///
/// `name` is a path in a repository or a label such as "message"; `first_line` is the 1-based
/// line at which `bytes` start.
pub fn scan(name: &str, first_line: usize, bytes: &[u8]) -> Vec<Finding> {
    scan_with(RULES.as_ref(), name, first_line, bytes)
}

/// The same for texts, each with its label.
pub fn scan_texts<'a>(texts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Finding> {
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    texts.flat_map(|(label, text)| scan(label, 1, text.as_bytes())).collect()
}

/// Whether a scan has loaded the rules, which takes milliseconds.
pub fn are_loaded() -> bool {
    LazyLock::get(&RULES).is_some()
}

static RULES: LazyLock<Option<RuleSet>> =
    LazyLock::new(|| RuleSet::load(secrets_scanner::rules::BUNDLED_RULES));

/// Reported in place of a rule's name, so that a broken rule set holds instead of passing.
const RULES_UNAVAILABLE: &str = "credential-rules-unavailable";

fn scan_with(rules: Option<&RuleSet>, name: &str, first_line: usize, bytes: &[u8]) -> Vec<Finding> {
    let finding = |line, rule: &str, fingerprint| Finding {
        file: name.to_owned(),
        line,
        rule: rule.to_owned(),
        fingerprint,
    };
    let whole = |rule| vec![finding(first_line, rule, hex::encode(Sha256::digest(bytes)))];
    let Some(rules) = rules else { return whole(RULES_UNAVAILABLE) };
    if let Some(rule) = rules.by_path_alone(name) {
        return whole(rule);
    }

    let mut findings = Vec::new();
    let mut seen = BTreeSet::new();
    // The raw bytes are always read too, or two leading bytes would hide a file's plain text.
    for text in from_utf16(bytes).as_deref().into_iter().chain([bytes]) {
        let text = with_unix_newlines(text);
        let Some(secrets) = rules.search(name, &text) else { return whole(RULES_UNAVAILABLE) };
        let (mut line, mut counted) = (first_line, 0);
        for Secret { span, rule, .. } in without_overlaps(secrets) {
            line = line.saturating_add(memchr_iter(b'\n', &text[counted..span.start]).count());
            counted = span.start;
            let fingerprint = fingerprint(&text[span]);
            if seen.insert(fingerprint.clone()) {
                findings.push(finding(line, rule, fingerprint));
            }
        }
    }
    findings
}

fn from_utf16(bytes: &[u8]) -> Option<Vec<u8>> {
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => return None,
    };
    let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
    Some(String::from_utf16_lossy(&units).into_bytes())
}

/// Rules count the characters between a name and its value, so a `\r` could change the result.
fn with_unix_newlines(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'\r', text).is_none() {
        return Cow::Borrowed(text);
    }
    let mut unix = Vec::with_capacity(text.len());
    let mut from = 0;
    for at in memmem::find_iter(text, b"\r\n") {
        unix.extend_from_slice(&text[from..at]);
        from = at + 1;
    }
    unix.extend_from_slice(&text[from..]);
    Cow::Owned(unix)
}

/// Sorts by position. Of overlapping matches the specific rule's wins, then the longer.
fn without_overlaps(mut secrets: Vec<Secret<'_>>) -> impl Iterator<Item = Secret<'_>> {
    secrets.sort_by_key(|secret| (secret.is_guess, Reverse(secret.span.len()), secret.rule));
    let mut kept: BTreeMap<usize, Secret> = BTreeMap::new();
    for secret in secrets {
        let before = kept.range(..secret.span.end).next_back();
        if before.is_none_or(|(_, before)| before.span.end <= secret.span.start) {
            kept.insert(secret.span.start, secret);
        }
    }
    kept.into_values()
}

/// Ignores layout, so that a private key is the same one in a file, in YAML and in a JSON string.
fn fingerprint(secret: &[u8]) -> String {
    let mut hash = Sha256::new();
    let mut rest = secret;
    loop {
        rest = match rest {
            [] => return hex::encode(hash.finalize()),
            [b'\\', b'n' | b'r', rest @ ..] | [b' ' | b'\t' | b'\n', rest @ ..] => rest,
            [byte, rest @ ..] => {
                hash.update([*byte]);
                rest
            }
        };
    }
}
