//! `skills`: the skills travel inside the binary, so that they always match it.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output::Output;
use crate::model::{Error, Result};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  pairtask skills ~/.claude/skills\n  pairtask skills ~/.agents/skills"
)]
pub struct Skills {
    /// Where to write them, replacing earlier copies
    folder: Option<PathBuf>,
}

macro_rules! embedded {
    ($($path:literal,)*) => {
        [$(($path, include_str!(concat!("../../skills/", $path))),)*]
    };
}

const FILES: [(&str, &str); 7] = embedded![
    "pairtask/SKILL.md",
    "pairtask/references/manual.md",
    "pairtask/references/operator.md",
    "pairtask/references/tasks.md",
    "pairtask-pair-protocol/SKILL.md",
    "pairtask-pair-reviewer/SKILL.md",
    "pairtask-pair-writer/SKILL.md",
];

impl Skills {
    pub fn run(self, out: Output) -> Result<()> {
        for (folder, (path, text)) in self.folder.iter().cycle().zip(FILES) {
            let path = folder.join(path);
            let written =
                crate::files::make_folder_for(&path).and_then(|()| std::fs::write(&path, text));
            written.map_err(|e| Error::io(format_args!("writing {}", path.display()), e))?;
        }
        let names: Vec<_> =
            FILES.iter().filter_map(|(path, _)| path.strip_suffix("/SKILL.md")).collect();
        out.show(&json!({ "skills": names, "folder": self.folder }), |_| match &self.folder {
            Some(folder) => format!("Wrote {} to {}.", names.join(", "), folder.display()),
            None => format!("{}\n`pairtask skills FOLDER` writes them there.", names.join("\n")),
        });
        Ok(())
    }
}
