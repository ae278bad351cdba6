//! Runs one rule, which is compiled when it is first needed.

use std::ops::Range;
use std::sync::OnceLock;

use regex::bytes::{Captures, Regex, RegexBuilder};
use secrets_scanner::RuleConfig;
use secrets_scanner::entropy::shannon_entropy_bytes;
use secrets_scanner::rules::validation::escape_literal_braces;

use super::harmless::{AllowList, Harmless};

pub struct Rule {
    config: RuleConfig,
    path: Option<Regex>,
    /// How many bytes before and after a keyword a match can lie.
    reach: (usize, usize),
    pattern: OnceLock<Option<Regex>>,
    /// Apart from the pattern, since most patterns that run never match.
    allowed: OnceLock<Option<AllowList>>,
}

pub struct Secret<'r> {
    pub span: Range<usize>,
    pub rule: &'r str,
    /// Found by what it is called, with no known format or vendor.
    pub is_guess: bool,
}

impl Rule {
    pub fn new(config: RuleConfig) -> Option<Self> {
        let path = match &config.path {
            Some(path) => Some(compile(path)?),
            None => None,
        };
        let reach = match config.id.as_str() {
            GENERIC => (0, GENERIC_REACH),
            URL => (0, 0),
            PRIVATE_KEY => (0, usize::MAX),
            _ => (REACH, REACH),
        };
        Some(Self { config, path, reach, pattern: OnceLock::new(), allowed: OnceLock::new() })
    }

    pub fn id(&self) -> &str {
        &self.config.id
    }

    pub fn keywords(&self) -> &[String] {
        &self.config.keywords
    }

    pub fn applies_to(&self, name: &str) -> bool {
        self.path.as_ref().is_none_or(|path| path.is_match(name.as_bytes()))
    }

    pub fn reach(&self, keyword: Range<usize>, len: usize) -> Range<usize> {
        let (before, after) = self.reach;
        keyword.start.saturating_sub(before)..keyword.end.saturating_add(after).min(len)
    }

    /// Adds the secrets in `window`. Returns `None` if the rule does not compile.
    pub fn search<'r>(
        &'r self,
        text: &[u8],
        window: Range<usize>,
        harmless: &Harmless,
        secrets: &mut Vec<Secret<'r>>,
    ) -> Option<()> {
        let (pattern, text) = (self.pattern()?, &text[..window.end]);
        let mut from = window.start;
        // Unlike `captures_at`, `find_at` allocates nothing when there is no match.
        while let Some(whole) = pattern.find_at(text, from).filter(|whole| !whole.is_empty()) {
            let span = self.secret_in(&pattern.captures_at(text, whole.start())?);
            // What is taken for a value may be the name of the real one, as in nested YAML.
            from = if self.id() == GENERIC { span.start } else { whole.end() };
            if !self.is_random_enough(&text[span.clone()]) {
                continue;
            }
            let span = self.trim(text, span);
            let name = text[..whole.start()].iter().rev().take(MAX_NAME_PREFIX);
            let name = name.take_while(|&&c| c.is_ascii_alphanumeric() || b"_.-".contains(&c));
            let context = &text[whole.start() - name.count()..whole.end()];
            if !self.is_harmless(harmless, context, &text[span.clone()])? {
                secrets.push(Secret { span, rule: self.id(), is_guess: self.id() == GENERIC });
                from = whole.end();
            }
        }
        Some(())
    }

    pub fn pattern(&self) -> Option<&Regex> {
        let build = || {
            let pattern = self.config.regex.as_ref()?;
            compile(&pattern.replace(NAME_PREFIX, "").replace(END_IN_CODE, END_IN_PROSE))
        };
        self.pattern.get_or_init(build).as_ref()
    }

    pub fn allowed(&self) -> Option<&AllowList> {
        self.allowed.get_or_init(|| AllowList::new(&self.config.allowlists)).as_ref()
    }

    /// The group that the rule names, else the first that could be a secret, else everything.
    fn secret_in(&self, captures: &Captures) -> Range<usize> {
        let named = self.config.secret_group.and_then(|group| captures.get(group));
        let first = || captures.iter().skip(1).flatten().find(|it| it.len() >= MIN_GROUP_LEN);
        named.or_else(first).unwrap_or(captures.get_match()).range()
    }

    fn is_random_enough(&self, secret: &[u8]) -> bool {
        let least = self.config.entropy.unwrap_or(0.0);
        let is_hex = secret.len() >= MIN_HEX_KEY_LEN && secret.iter().all(u8::is_ascii_hexdigit);
        let least = if is_hex && self.id() == GENERIC { MIN_HEX_ENTROPY } else { least };
        shannon_entropy_bytes(secret) >= least
    }

    /// Moves the ends to those of the secret itself, on which alone its fingerprint depends.
    fn trim(&self, text: &[u8], Range { start, end }: Range<usize>) -> Range<usize> {
        let secret = &text[start..end];
        if self.id() == URL {
            // After `://`. People leave an `@` in the user or the password unescaped.
            let (start, rest) = (start + 3, &secret[3..]);
            let authority = &rest[..memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len())];
            let at = memchr::memrchr(b'@', authority).unwrap_or(authority.len());
            let colon = memchr::memchr(b':', &authority[..at]).map_or(0, |colon| colon + 1);
            return start + colon..start + at;
        }
        if self.id() == PRIVATE_KEY {
            return start..end;
        }
        // Some rules stop at a fixed prefix, and releasing that would release every such token.
        let rest = text[end..].iter().take(MAX_TOKEN_TAIL);
        match rest.take_while(|byte| byte.is_ascii_alphanumeric()).count() {
            0 if secret.len() > 1 && secret.ends_with(b".") => start..end - 1,
            tail => start..end + tail,
        }
    }

    fn is_harmless(&self, harmless: &Harmless, context: &[u8], secret: &[u8]) -> Option<bool> {
        let by_shape = match self.id() {
            // A key block has room for comments, and no word in one may excuse the key.
            PRIVATE_KEY => return Some(false),
            URL => harmless.is_sample_password(secret),
            // Sourcegraph's rule takes any 40 hex digits.
            GENERIC | "sourcegraph-access-token" => harmless.is_identifier(context, secret),
            _ => false,
        };
        Some(by_shape || harmless.is_placeholder(secret) || self.allowed()?.covers(context, secret))
    }
}

/// Compiles a pattern that was written for Go, where classes are ASCII and braces may be bare.
pub fn compile(pattern: &str) -> Option<Regex> {
    let build = |pattern: &str| {
        RegexBuilder::new(pattern).unicode(false).dfa_size_limit(MAX_CACHE_BYTES).build().ok()
    };
    build(pattern).or_else(|| build(&escape_literal_braces(pattern)))
}

const GENERIC: &str = "generic-api-key";
const PRIVATE_KEY: &str = "private-key";
const URL: &str = "kingfisher.uri.1";

/// Covers a Kubernetes secret's `data` and `kind`, and a `curl` command of a few lines.
const REACH: usize = 512;
/// The generic rule starts at its keyword and allows this much before the value starts.
const GENERIC_REACH: usize = 32;
/// The generic rule asks for 3.5 bits a character, which one in five 128-bit hex keys lacks.
const MIN_HEX_ENTROPY: f64 = 3.0;
const MIN_HEX_KEY_LEN: usize = 32;
/// Shorter groups are parts of a pattern, such as one block of a UUID.
const MIN_GROUP_LEN: usize = 6;
/// Keeps the work linear when one endless word holds many tokens.
const MAX_TOKEN_TAIL: usize = 1024;
/// Bounds what one pattern keeps for one thread, however much it has read.
const MAX_CACHE_BYTES: usize = 1 << 20;

/// Many rules start with this. It changes no secret but defeats the search for literals, so it
/// is cut, and the start of the name is found after a match.
const NAME_PREFIX: &str = r"[\w.-]{0,50}?";
const MAX_NAME_PREFIX: usize = 50;

/// gitleaks expects a quote or a space after a token. In a message, punctuation follows too.
const END_IN_CODE: &str = r#"(?:[\x60'"\s;]|\\[nr]|$)"#;
const END_IN_PROSE: &str = r#"(?:[\x60'"\s;,)\]}>&*|\x80-\xff]|[.:!?](?:\W|$)|</|\\[nr"]|$)"#;
