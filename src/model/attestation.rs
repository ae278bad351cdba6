//! A verdict that outlives the link: an in-toto statement in a DSSE envelope.

use data_encoding::{BASE64, BASE64URL};
use serde::{Deserialize, Serialize};

use super::{
    Code, Error, Identity, Name, Result, ReviewId, Timestamp, WorkspaceKey,
    code::{FilePath, ObjectId, Pins},
    review::Assessment,
};

/// What the reviewer's workspace signs. It speaks for the difference between two trees only.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attestation {
    pub review_id: ReviewId,
    pub requester: Party,
    pub reviewer: Party,
    #[serde(flatten)]
    pub pins: Pins,
    pub scope: Option<String>,
    pub withheld: Vec<FilePath>,
    #[serde(flatten)]
    pub assessment: Assessment,
    pub reviewed_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Party {
    pub workspace: WorkspaceKey,
    pub agent: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Signature {
    #[serde(default)]
    keyid: String,
    sig: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: Attestation,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: Digest,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Digest {
    git_commit: ObjectId,
    git_tree: ObjectId,
}

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:pairtask:review:v1";

impl Attestation {
    pub fn sign(self, reviewer: &Identity) -> Result<Envelope> {
        let statement = Statement {
            kind: STATEMENT_TYPE.to_owned(),
            subject: subject(&self.pins),
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate: self,
        };
        let payload = serde_json::to_vec(&statement).map_err(|e| Error::io("signing", e))?;
        let signature = Signature {
            keyid: reviewer.key().to_string(),
            sig: BASE64.encode(&reviewer.sign(&signed_bytes(&payload))),
        };
        Ok(Envelope {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: BASE64.encode(&payload),
            signatures: vec![signature],
        })
    }
}

impl Envelope {
    /// The attestation inside, if the workspace that it names as reviewer signed exactly this.
    /// Whether to trust that workspace is the caller's decision.
    pub fn open(&self) -> Result<Attestation> {
        let payload = decode(&self.payload).ok_or_else(|| damaged("its payload is not base64"))?;
        let statement: Statement = serde_json::from_slice(&payload)
            .map_err(|_| damaged("its payload is not a pairtask review statement"))?;
        let reviewer = statement.predicate.reviewer.workspace;
        let (signed, keyid) = (signed_bytes(&payload), reviewer.to_string());
        let by_reviewer = |signature: &Signature| {
            signature.keyid == keyid
                && decode(&signature.sig).is_some_and(|sig| reviewer.signed(&signed, &sig))
        };
        if self.payload_type != PAYLOAD_TYPE || !self.signatures.iter().any(by_reviewer) {
            return Err(damaged("its signature does not match its contents"));
        }
        let well_formed = statement.kind == STATEMENT_TYPE
            && statement.predicate_type == PREDICATE_TYPE
            && statement.subject == subject(&statement.predicate.pins);
        if !well_formed {
            return Err(damaged("it is another kind of statement"));
        }
        Ok(statement.predicate)
    }
}

fn subject(pins: &Pins) -> Vec<Subject> {
    let digest = Digest { git_commit: pins.head.clone(), git_tree: pins.head_tree.clone() };
    vec![Subject { name: "head".to_owned(), digest }]
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    [header.as_bytes(), payload].concat()
}

/// DSSE requires readers to take both alphabets.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.as_bytes()).or_else(|_| BASE64URL.decode(text.as_bytes())).ok()
}

fn damaged(why: &str) -> Error {
    Error::new(
        Code::NotVerified,
        format!("the verdict is not valid: {why}"),
        "export it again with `pairtask review export`",
    )
}
