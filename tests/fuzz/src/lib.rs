//! The model floor alone, which holds every parser of what peers send, and what the targets share.

#[path = "../../../src/model/mod.rs"]
pub mod model;

use std::{fs, path::Path};

use model::{Id, Identity, attestation::Attestation};
use serde_json::{Value, json};

/// Writes `seeds` where `cargo fuzz run` looks for the corpus of `target`.
pub fn sow(target: &str, seeds: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

pub fn identity() -> Identity {
    Identity::from_seed([1; 32])
}

pub fn id() -> Id {
    Id::new(&identity().key(), 1)
}

pub fn pins() -> Value {
    let (sha1, sha256) = ("a".repeat(40), "b".repeat(64));
    json!({ "base": sha1, "head": sha1, "base_tree": sha256, "head_tree": sha256 })
}

/// A verdict with every field set, whose reviewer is [`identity`].
pub fn attestation() -> Attestation {
    let party = json!({ "workspace": identity().key(), "agent": "codex" });
    let mut fields = json!({
        "review_id": id(), "requester": party, "reviewer": party, "scope": "all", "withheld": [".env"],
        "verdict": "blocked", "summary": "No", "reviewed_at": "2026-01-02T03:04:05.678Z",
        "comments": [{ "file": "a", "line": 1, "severity": "info", "comment": "b", "suggestion": "c" }],
    });
    fields.as_object_mut().unwrap().extend(pins().as_object().unwrap().clone());
    serde_json::from_value(fields).unwrap()
}
