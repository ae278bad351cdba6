use super::rule_set::{EDITS, FROM_KINGFISHER, OFF};
use super::*;

const BASE62: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const BASE58: &str = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const BASE32: &str = "abcdefghijklmnopqrstuvwxyz234567";
const HEX: &str = "0123456789abcdef";

/// Secrets are made at run time, so that no scanner trips on this file.
fn random(seed: u32, alphabet: &str, len: usize) -> String {
    let bytes = (0..).flat_map(|block| Sha256::digest(format!("{seed} {len} {block}")));
    let letter = |byte| char::from(alphabet.as_bytes()[usize::from(byte) % alphabet.len()]);
    bytes.map(letter).take(len).collect()
}

fn base62(len: usize) -> String {
    random(0, BASE62, len)
}

fn uuid(seed: u32) -> String {
    let hex = random(seed, HEX, 32);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

fn github_token() -> String {
    format!("ghp_{}", base62(36))
}

fn private_key(kind: &str, seed: u32) -> String {
    let body: Vec<_> = (0..50).map(|line| random(seed * 100 + line, BASE62, 64)).collect();
    let edge = |edge| format!("-----{edge} {kind}PRIVATE KEY-----");
    format!("{}\n{}\n{}", edge("BEGIN"), body.join("\n"), edge("END"))
}

fn message(text: &str) -> Vec<Finding> {
    scan("message", 1, text.as_bytes())
}

fn fingerprints(text: &str) -> Vec<String> {
    message(text).into_iter().map(|finding| finding.fingerprint).collect()
}

fn sha256(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

#[test]
fn a_token_is_held_once_with_one_fingerprint_in_files_and_prose() {
    let digits = |len| random(0, "0123456789", len);
    let tokens = [
        format!("AKIA{}", random(0, BASE32, 16).to_uppercase()),
        github_token(),
        format!("github_pat_{}_{}", base62(22), base62(59)),
        format!("glpat-{}", base62(20)),
        format!("xoxb-{}-{}-{}", digits(12), digits(13), base62(24)),
        format!("sk_live_{}", base62(24)),
        format!("sk-{}", base62(48)),
        format!("sk-proj-{}T3BlbkFJ{}", base62(74), base62(74)),
        format!("sk-ant-api03-{}AA", base62(93)),
        format!("npm_{}", base62(36)),
        format!("AIza{}", base62(35)),
        format!("eyJ{}.eyJ{}.{}", base62(33), base62(900), base62(43)),
    ];
    let settings = [
        "@",
        "API_TOKEN=@\n",
        "{\"token\": \"@\"}",
        "Try it with @.",
        "Use @, then tell me",
        "the old one (@) works",
        "is it **@**?",
        "“@”",
        "<value>@</value>",
        "https://example.com/?key=@&page=2",
    ];
    for token in &tokens {
        for setting in settings {
            let text = setting.replace('@', token);
            assert_eq!(fingerprints(&text), [sha256(token)], "{text}");
        }
    }
}

#[test]
fn an_aws_secret_is_held_but_the_documented_example_is_not() {
    let secret = format!("{}/{}+{}", base62(13), base62(7), base62(18));
    for setting in ["aws_secret_access_key = @\n", "the AWS secret is @", "For AWS use @."] {
        assert_eq!(fingerprints(&setting.replace('@', &secret)), [sha256(&secret)], "{setting}");
    }
    let id = ["AKIA", "IOSFODNN7", "EXAMPLE"].concat();
    let secret = ["wJalrXUtnFEMI", "K7MDENG", "bPxRfiCYEXAMPLEKEY"].join("/");
    assert_eq!(message(&format!("aws_access_key_id={id}\naws_secret_access_key={secret}\n")), []);
}

#[test]
fn a_private_key_has_one_fingerprint_however_it_is_laid_out() {
    for kind in ["", "RSA ", "EC ", "OPENSSH "] {
        let key = private_key(kind, 0);
        let plain = fingerprints(&key);
        assert_eq!(plain.len(), 1);
        assert_eq!(fingerprints(&format!("key: |\n  {}", key.replace('\n', "\n  "))), plain);
        assert_eq!(fingerprints(&format!("{{\"private_key\": {key:?}}}")), plain);
    }
}

#[test]
fn releasing_one_secret_does_not_release_another_of_its_kind() {
    let header = private_key("", 0).lines().next().unwrap().to_owned();
    let kinds: [&dyn Fn(u32) -> String; 2] = [
        &|seed| format!("{header} {}\n{}", "starts a key. ".repeat(9), private_key("", seed)),
        &|seed| format!("ZXlK{}{}", "aGJHY2lPaU", random(seed, BASE62, 80)),
    ];
    for kind in kinds {
        assert_eq!(fingerprints(&kind(1)).len(), 1);
        assert_ne!(fingerprints(&kind(1)), fingerprints(&kind(2)));
    }
}

#[test]
fn a_password_in_a_url_is_held_but_a_sample_is_not() {
    let password = base62(14);
    for start in
        ["https://ana", "postgres://app", "mongodb+srv://app", "redis://", "smtp://ana@acme.io"]
    {
        let url = |password: &str| format!("see {start}:{password}@db.acme.io/main");
        assert_eq!(fingerprints(&url(&password)), [sha256(&password)], "{start}");
        for sample in ["password", "guest", "YOUR_API_TOKEN", "$DB_PASS", "${PASS}", "****"] {
            assert_eq!(message(&url(sample)), [], "{start} {sample}");
        }
    }
}

#[test]
fn a_password_in_a_url_is_held_whole_with_symbols_that_are_not_escaped() {
    for password in ["@", "#", "^"].map(|symbol| format!("P{symbol}{}", base62(12))) {
        let url = ["postgres://app:", &password, "@db.acme.io/main?owner=ana@acme.io"].concat();
        assert_eq!(fingerprints(&url), [sha256(&password)], "{url}");
    }
    assert_eq!(message(&format!("https://acme.io:8443?{}=ana@acme.io", base62(12))), []);
}

#[test]
fn a_random_value_assigned_to_a_credential_name_is_held() {
    let names = [
        "DB_PASSWORD=",
        "export SESSION_SECRET=",
        "ACME_API_KEY=",
        "auth_token: ",
        "SECRET_KEY_BASE=",
        "JWT_SECRET_PROD=",
        "ENCRYPTION_KEY = ",
        "auth:\n  client_secret: ",
        "secrets:\n    db_password: ",
        "Here are the credentials: DB_PASSWORD=",
    ];
    for name in names {
        for value in [base62(32), random(0, HEX, 32), random(0, HEX, 40), uuid(0)] {
            assert_eq!(fingerprints(&format!("{name}{value}\n")), [sha256(&value)], "{name}");
        }
    }
}

#[test]
fn review_talk_is_not_held() {
    for seed in 0..50 {
        let ids = [
            random(seed, HEX, 12),
            random(seed, HEX, 40),
            random(seed, HEX, 64),
            uuid(seed),
            random(seed, BASE32, 20),
            format!("12D3KooW{}", random(seed, BASE58, 44)),
        ];
        let talk = ["key: @", "Fixed auth, @.", "the API: @", "the AWS change is in @", "\"@\""];
        for (id, talk) in ids.iter().flat_map(|id| talk.map(|talk| (id, talk))) {
            assert_eq!(message(&talk.replace('@', id)), [], "{talk} {id}");
        }
        assert_eq!(message(&random(seed, "abcdefghijklmnopqrstuvwxyz    ", 4096)), []);
        assert_eq!(message(&random(seed, BASE62, 4096)), []);
    }
}

#[test]
fn ordinary_code_is_not_held() {
    let checksum = format!("golang.org/x/oauth2 v0.36.0 h1:{}=\n", base62(43));
    let code = [
        "memcpy(out, privkey, X25519_PRIVATE_KEY_LEN);",
        "let token = self.next_token()?;",
        "password = os.environ[\"DB_PASSWORD\"]",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        &checksum,
    ];
    for line in code {
        assert_eq!(message(line), [], "{line}");
    }
}

#[test]
fn a_hex_key_is_held_though_it_has_few_distinct_digits() {
    let key = random(0, &HEX[..11], 32);
    assert_eq!(fingerprints(&format!("ACME_API_KEY={key}")), [sha256(&key)]);
}

#[test]
fn the_detectors_own_source_is_not_held() {
    let sources = [
        include_str!("mod.rs"),
        include_str!("harmless.rs"),
        include_str!("rule.rs"),
        include_str!("rule_set.rs"),
        include_str!("tests.rs"),
    ];
    assert_eq!(message(&sources.concat()), []);
}

#[test]
fn a_finding_gives_the_place_and_not_the_secret() {
    let token = github_token();
    let text = format!("one\ntwo\nTOKEN={token}\nagain {token}\n");
    let expected = Finding {
        file: "deploy.sh".into(),
        line: 12,
        rule: "github-pat".into(),
        fingerprint: sha256(&token),
    };
    assert_eq!(scan("deploy.sh", 10, text.as_bytes()), [expected]);
}

#[test]
fn neither_the_text_nor_its_name_switches_detection_off() {
    let line = format!("SECRET={}", base62(32));
    for remark in ["gitleaks:allow", "secrets-scanner:allow", "--mount=type=secret,"] {
        assert_eq!(message(&format!("{line} # {remark}")).len(), 1, "{remark}");
    }
    for name in ["gitleaks.toml", "node_modules/a.js", "logo.png", "package-lock.json"] {
        assert_eq!(scan(name, 1, line.as_bytes()).len(), 1, "{name}");
    }
    assert_eq!(scan("a", 1, &[b"\xff\xfe", line.as_bytes()].concat()).len(), 1);
    let comment = "\nComment: false abcdefghijklmnopqrstuvwxyz\n";
    assert_eq!(message(&private_key("", 0).replacen('\n', comment, 1)).len(), 1);
}

#[test]
fn files_saved_on_windows_give_the_same_findings() {
    let text = format!("{}\n上\n{}\nSECRET={}\n", github_token(), private_key("", 0), base62(32));
    let expected = message(&text);
    assert_eq!(expected.iter().map(|finding| finding.line).collect::<Vec<_>>(), [1, 3, 55]);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(message(&windows), expected);
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = windows.encode_utf16().flat_map(order).collect();
        assert_eq!(scan("message", 1, &bytes), expected);
    }
}

#[test]
fn a_key_store_is_held_by_its_name_and_known_by_its_content() {
    let found = scan("certs/site.p12", 1, b"content");
    assert_eq!(found.len(), 1);
    assert_eq!(found[0].fingerprint, sha256("content"));
}

#[test]
fn a_token_is_found_among_arbitrary_bytes() {
    let token = github_token();
    for seed in 0..100_u32 {
        let noise = |part| Sha256::digest(format!("{seed} {part}")).repeat(seed as usize);
        let bytes = [noise(0), format!(" {token} ").into_bytes(), noise(1)].concat();
        assert_eq!(scan("blob", usize::MAX, &bytes)[0].fingerprint, sha256(&token));
    }
    assert_eq!(scan("", 0, b""), []);
    assert_eq!(scan("", 0, b"\xff\xfe\x00\xd8\x00"), []);
}

#[test]
fn broken_rules_hold_instead_of_passing() {
    let bad_pattern = "[allowlist]\n[[rules]]\nid = 'a'\nregex = '('\nkeywords = ['hello']";
    for toml in ["not rules", "", bad_pattern] {
        let found = scan_with(RuleSet::load(toml).as_ref(), "message", 1, b"hello");
        assert_eq!(found[0].rule, RULES_UNAVAILABLE);
    }
}

#[test]
fn every_rule_compiles() {
    let set = RuleSet::load(secrets_scanner::rules::BUNDLED_RULES).unwrap();
    for rule in set.rules().iter().filter(|rule| !rule.keywords().is_empty()) {
        assert!(rule.pattern().is_some() && rule.allowed().is_some(), "{}", rule.id());
    }
}

#[test]
fn our_choices_and_edits_still_fit_the_bundled_rules() {
    let bundle: secrets_scanner::RulesetConfig =
        toml::from_str(secrets_scanner::rules::BUNDLED_RULES).unwrap();
    let pattern = |id| bundle.rules.iter().find(|rule| rule.id == id)?.regex.as_deref();
    for id in FROM_KINGFISHER.iter().map(|(id, _)| id).chain(OFF) {
        assert!(pattern(*id).is_some(), "{id}");
    }
    for (id, old, _) in EDITS {
        assert_eq!(pattern(id).unwrap().matches(old).count(), 1, "{id}");
    }
}
