//! `verify`: the merge gate, which needs neither a node nor a home.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    input::{self, TypedRange},
    output::Output,
};
use crate::render::quoted;
use crate::{
    broker::verify::Gate,
    git,
    model::{Code, Error, Result, WorkspaceKey, attestation::Envelope},
};

#[derive(Args)]
#[command(after_help = "Example: pairtask verify origin/main..HEAD --trust 12D3Koo...")]
pub struct Verify {
    #[arg(value_name = "BASE..HEAD")]
    range: Option<TypedRange>,
    /// The key of a workspace whose approval counts
    #[arg(long, value_name = "KEY", required = true, num_args = 1.., value_delimiter = ',')]
    trust: Vec<String>,
    /// The exported verdict [default: refs/notes/pairtask on the head]
    #[arg(long, value_name = "FILE")]
    attestation: Option<PathBuf>,
    /// Count a workspace's verdict on its own request
    #[arg(long)]
    allow_local: bool,
    #[arg(long, value_name = "PATH", default_value = ".")]
    repo: PathBuf,
}

impl Verify {
    pub fn run(self, out: Output) -> Result<()> {
        // A range that is typed after the keys ends up among them.
        let (ranges, keys): (Vec<_>, Vec<_>) =
            self.trust.iter().partition(|word| word.contains(".."));
        let trusted =
            keys.into_iter().map(|key| key.parse()).collect::<Result<Vec<WorkspaceKey>>>()?;
        let ranges =
            self.range.into_iter().chain(ranges.into_iter().filter_map(|word| word.parse().ok()));
        let Ok([range]) = <[TypedRange; 1]>::try_from(ranges.collect::<Vec<_>>()) else {
            return Err(Error::new(
                Code::InvalidArgument,
                "verify takes one range",
                "write BASE..HEAD",
            ));
        };
        let (base, head) = range.complete(&self.repo)?;
        let pins = git::resolve(&self.repo, &base, &head)?;
        let text = match &self.attestation {
            Some(path) => input::read_text(path)?,
            None => git::read_note(&self.repo, &pins.head)?.ok_or_else(|| {
                Error::new(
                    Code::NotVerified,
                    format!("commit {} has no verdict in refs/notes/pairtask", pins.head.short()),
                    "fetch that ref, add one with `pairtask review export ID --notes`, or pass `--attestation`",
                )
            })?,
        };
        let envelopes = serde_json::Deserializer::from_str(&text).into_iter();
        let envelopes: Vec<Envelope> = envelopes.collect::<Result<_, _>>().map_err(|error| {
            let why = format!("the verdict is not a DSSE envelope: {error}");
            Error::new(Code::NotVerified, why, "export it again with `pairtask review export`")
        })?;
        let gate = Gate { pins: &pins, trusted: &trusted, allow_local: self.allow_local };
        let approval = gate.judge(&envelopes)?;
        out.show(&json!({ "verified": true, "attestation": approval }), |_| {
            let (reviewer, at) = (&approval.reviewer, approval.reviewed_at);
            let scope = approval.scope.as_ref().map(|scope| format!("  Scope:\n{}", quoted(scope)));
            format!(
                "Verified: {} of {} approved {} at {at}.\n{}",
                reviewer.agent,
                reviewer.workspace,
                pins.range(),
                scope.unwrap_or_default(),
            )
        });
        Ok(())
    }
}
