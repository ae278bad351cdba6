//! The merge gate: whether a trusted workspace approved exactly this change. It needs no store.

use std::collections::BTreeMap;

use crate::model::{
    Code, Error, Result, WorkspaceKey,
    attestation::{Attestation, Envelope},
    code::Pins,
    label,
    review::Verdict,
};

pub struct Gate<'a> {
    /// The change, as the verifier worked it out from its own repository.
    pub pins: &'a Pins,
    pub trusted: &'a [WorkspaceKey],
    /// Whether a workspace's verdict on its own request counts.
    pub allow_local: bool,
}

impl Gate<'_> {
    /// The approval that lets the change through. Of each reviewer only the last word counts, and
    /// one trusted reviewer who objects outweighs any who approve.
    pub fn judge(&self, envelopes: &[Envelope]) -> Result<Attestation> {
        let mut refusal = refuse("no verdict was found", "add one with `pairtask review export`");
        let mut relevant = Vec::new();
        for envelope in envelopes {
            match envelope.open().and_then(|signed| self.check_relevant(signed)) {
                Ok(signed) => relevant.push(signed),
                Err(error) => refusal = error,
            }
        }
        relevant.sort_by_key(|signed| signed.reviewed_at);
        let by_reviewer = |signed: Attestation| {
            ((signed.reviewer.workspace, signed.reviewer.agent.clone()), signed)
        };
        let last_words: BTreeMap<_, _> = relevant.into_iter().map(by_reviewer).collect();
        if let Some(objection) =
            last_words.values().find(|s| s.assessment.verdict != Verdict::Approved)
        {
            let (agent, verdict) =
                (&objection.reviewer.agent, label(&objection.assessment.verdict));
            return Err(refuse(
                format!("the verdict of {agent} is {verdict}"),
                "ask for another round",
            ));
        }
        for approval in last_words.into_values() {
            let Some(first) = approval.withheld.first() else { return Ok(approval) };
            refusal = refuse(
                format!(
                    "{} changed files were withheld from the reviewer, {first} among them",
                    approval.withheld.len()
                ),
                "have the whole change reviewed, without `--exclude` for those paths",
            );
        }
        Err(refusal)
    }

    fn check_relevant(&self, signed: Attestation) -> Result<Attestation> {
        let reviewer = signed.reviewer.workspace;
        if !self.trusted.contains(&reviewer) {
            let why = format!("the verdict is signed by {reviewer}, which is not trusted");
            return Err(refuse(why, "pass the reviewing workspace's key with `--trust`"));
        }
        if signed.pins != *self.pins {
            let why = format!(
                "the verdict is on {}, but the change is {}",
                signed.pins.range(),
                self.pins.range()
            );
            return Err(refuse(why, "ask for a review of this very range"));
        }
        if signed.requester.workspace == reviewer && !self.allow_local {
            let why = "the workspace reviewed its own request";
            return Err(refuse(why, "ask another workspace, or accept that with `--allow-local`"));
        }
        Ok(signed)
    }
}

fn refuse(why: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::NotVerified, why, hint)
}
