//! Recognises matches that are no secret.
//!
//! Only the value and its name count. The rule set's exceptions by path and by the rest of the
//! line are ignored, because whoever writes the text could use them to switch detection off.

use aho_corasick::AhoCorasick;
use regex::bytes::Regex;
use secrets_scanner::rules::validation::RegexTarget;
use secrets_scanner::{AllowlistConfig, GlobalAllowlist};

use super::rule::compile;

/// The exceptions that rules share.
pub struct Harmless {
    placeholder: Regex,
    placeholder_words: AhoCorasick,
    sample_password: Regex,
    identifier: Regex,
    credential_name: Regex,
    code: Regex,
}

/// One rule's own exceptions.
pub struct AllowList {
    secrets: Vec<Regex>,
    contexts: Vec<Regex>,
    words: AhoCorasick,
}

impl Harmless {
    pub fn new(global: GlobalAllowlist) -> Option<Self> {
        // Anchored, or a token that happens to contain "false" would pass.
        let placeholder = format!("^(?:(?:{})|{ALWAYS_PUBLIC})$", global.regexes.join(")|(?:"));
        Some(Self {
            placeholder: compile(&placeholder)?,
            placeholder_words: any_word(&global.stopwords)?,
            sample_password: compile(SAMPLE_PASSWORD)?,
            identifier: compile(IDENTIFIER)?,
            credential_name: compile(CREDENTIAL_NAME)?,
            code: compile(CODE)?,
        })
    }

    pub fn is_placeholder(&self, secret: &[u8]) -> bool {
        self.placeholder.is_match(secret) || self.placeholder_words.is_match(secret)
    }

    pub fn is_sample_password(&self, password: &[u8]) -> bool {
        self.sample_password.is_match(password)
    }

    /// Many API keys are hex or UUIDs too, so the name decides.
    pub fn is_identifier(&self, context: &[u8], secret: &[u8]) -> bool {
        (self.identifier.is_match(secret) && !self.credential_name.is_match(context))
            || self.code.is_match(context)
    }
}

impl AllowList {
    pub fn new(lists: &[AllowlistConfig]) -> Option<Self> {
        let patterns = |target| {
            let lists = lists.iter().filter(|list| list.regex_target.unwrap_or_default() == target);
            lists.flat_map(|list| &list.regexes).map(|it| compile(it)).collect::<Option<_>>()
        };
        Some(Self {
            secrets: patterns(RegexTarget::Secret)?,
            contexts: patterns(RegexTarget::Match)?,
            words: any_word(lists.iter().flat_map(|list| &list.stopwords))?,
        })
    }

    /// `context` is the whole match, with the name. As in gitleaks, words count in the secret only.
    pub fn covers(&self, context: &[u8], secret: &[u8]) -> bool {
        self.secrets.iter().any(|pattern| pattern.is_match(secret))
            || self.words.is_match(secret)
            || self.contexts.iter().any(|pattern| pattern.is_match(context))
    }
}

/// A libp2p peer ID, and the secret keys in AWS's documentation.
const ALWAYS_PUBLIC: &str = r"12D3Koo[1-9A-HJ-NP-Za-km-z]{45}|[\w/+]{30}EXAMPLEKEY";

/// A short word such as `guest`, a description such as `YOUR_TOKEN`, or a variable.
const SAMPLE_PASSWORD: &str = r"(?x)^(?:
    [a-z]{1,10} | [A-Z]{1,10} | (?i:[a-z_-]*(?:pass|pwd|secret|token|key)[a-z_-]*) | \$\(?\w+\)
)$";

/// A commit ID, short or whole, a UUID, or a message ID.
const IDENTIFIER: &str = r"(?x)^(?:
    [0-9a-f]{7,16} | [0-9a-f]{40} | [0-9a-f]{64}
    | (?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})
    | [a-z2-7]{20} | [A-Z2-7]{20}
)$";

/// `api_key:`, `GITHUB_TOKEN=`, `JWT_SECRET_PROD=` or `password:`, but not `key:`, `the token:` or `auth,`.
const CREDENTIAL_NAME: &str = r#"(?xi)
    (?: (?:api|access|secret|private|auth)[\ _-]?key | [\w-]token | secret | passw(?:or)?d )
        (?:[_-]\w{1,20})? ["']?\s*[:=]
    | token["']?\s*= | (?-i:_KEY["']?\s*[:=])
"#;

/// A bare name after `,`, `::`, `->` or `||`, or a line of `go.sum`, which gitleaks skips by path.
const CODE: &str = r"(?x)
    (?:,|::|->|\|\|) \s* [A-Za-z_][\w.]* \W{0,2} $ | \ h1:[A-Za-z0-9+/]{43}=\s? $
";

fn any_word<'w>(words: impl IntoIterator<Item = &'w String>) -> Option<AhoCorasick> {
    AhoCorasick::builder().ascii_case_insensitive(true).build(words).ok()
}
