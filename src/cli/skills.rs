//! `skills`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output::Output;
use crate::{harness::skills, model::Result};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  pairtask skills ~/.claude/skills\n  pairtask skills ~/.agents/skills"
)]
pub struct Skills {
    /// Where to write them, replacing earlier copies
    folder: Option<PathBuf>,
}

impl Skills {
    pub fn run(self, out: Output) -> Result<()> {
        self.folder.as_deref().map(skills::write).transpose()?;
        let names = skills::names();
        out.show(&json!({ "skills": names, "folder": self.folder }), |_| match &self.folder {
            Some(folder) => format!("Wrote {} to {}.", names.join(", "), folder.display()),
            None => format!("{}\n`pairtask skills FOLDER` writes them there.", names.join("\n")),
        });
        Ok(())
    }
}
