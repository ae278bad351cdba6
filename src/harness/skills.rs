//! The skills travel inside the binary, so that they always match it.

use std::path::Path;

use include_dir::{Dir, include_dir};

use crate::model::{Error, Result};

static SKILLS: Dir = include_dir!("$CARGO_MANIFEST_DIR/skills");

pub fn names() -> Vec<String> {
    SKILLS.dirs().map(|skill| skill.path().display().to_string()).collect()
}

/// Each file's path below a folder of skills, and its text.
pub fn files() -> Vec<(&'static Path, &'static str)> {
    let (mut files, mut folders) = (Vec::new(), vec![&SKILLS]);
    while let Some(folder) = folders.pop() {
        files.extend(folder.files().filter_map(|file| Some((file.path(), file.contents_utf8()?))));
        folders.extend(folder.dirs());
    }
    files
}

/// Writes them into `folder`, replacing earlier copies.
pub fn write(folder: &Path) -> Result<()> {
    files().into_iter().try_for_each(|(path, text)| {
        let path = folder.join(path);
        crate::files::make_folder_for(&path)
            .and_then(|()| std::fs::write(&path, text))
            .map_err(|e| Error::io(format_args!("writing {}", path.display()), e))
    })
}
