//! One file's difference, in git's format.
//!
//! libgit2 is handed two buffers and no repository, so no attribute or setting can hide a line.

use std::io::Read;

use git2::{DiffOptions, Patch};

use super::{delta::Delta, failure::Doing, path::TreePath, tree::Node};
use crate::model::Result;

/// git calls a file binary if there is a NUL in this much of it.
const OPENING_BYTES: u64 = 8000;
const COMPARING: &str = "comparing a file";

pub fn opening(content: &mut dyn Read) -> Result<Vec<u8>> {
    let mut opening = Vec::new();
    content.take(OPENING_BYTES).read_to_end(&mut opening).doing("reading a file")?;
    Ok(opening)
}

pub fn is_binary(start: &[u8]) -> bool {
    start[..start.len().min(OPENING_BYTES as usize)].contains(&0)
}

/// The lines from `diff --git` to `index`.
pub fn header(delta: &Delta) -> String {
    let new = delta.latest();
    let old = delta.before().unwrap_or(new);
    let (old_mode, new_mode) = (old.mode as u32, new.mode as u32);
    let mut lines = vec![format!("diff --git {} {}", label("a", old), label("b", new))];
    match delta {
        Delta::Added(_) => lines.push(format!("new file mode {new_mode:o}")),
        Delta::Deleted(_) => lines.push(format!("deleted file mode {old_mode:o}")),
        _ if old_mode != new_mode => {
            lines.push(format!("old mode {old_mode:o}\nnew mode {new_mode:o}"))
        }
        _ => {}
    }
    if let Delta::Renamed { percent, .. } = delta {
        lines.push(format!("similarity index {percent}%"));
        lines.push(format!("rename from {}\nrename to {}", old.path, new.path));
    }
    if changes_content(delta) {
        let short =
            |side: Option<&Node>| side.map_or("0".repeat(7), |side| format!("{:.7}", side.id));
        let kept_mode = delta.sides().count() == 2 && old_mode == new_mode;
        let mode = if kept_mode { format!(" {new_mode:o}") } else { String::new() };
        lines.push(format!("index {}..{}{mode}", short(delta.before()), short(delta.after())));
    }
    lines.join("\n") + "\n"
}

pub fn changes_content(delta: &Delta) -> bool {
    delta.before().map(|old| old.id) != delta.after().map(|new| new.id)
}

/// The lines from `---` on, or nothing if the texts are equal.
pub fn hunks(delta: &Delta, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let name = |prefix, side: Option<&Node>| {
        let name = side.map_or("/dev/null".into(), |side| label(prefix, side));
        // The tab tells `patch` where a name with spaces ends.
        if name.contains(' ') { name + "\t" } else { name }
    };
    let mut text = Vec::new();
    let mut names =
        Some(format!("--- {}\n+++ {}\n", name("a", delta.before()), name("b", delta.after())));
    let printed = compare(old, new)?.print(&mut |_, _, line| {
        match line.origin() {
            'F' => return true,
            'H' => text.extend(names.take().unwrap_or_default().bytes()),
            origin @ (' ' | '+' | '-') => text.push(origin as u8),
            _ => {}
        }
        text.extend(line.content());
        true
    });
    printed.doing(COMPARING)?;
    Ok(text)
}

/// Added and deleted lines.
pub fn count(old: &[u8], new: &[u8]) -> Result<(usize, usize)> {
    let (_, added, deleted) = compare(old, new)?.line_stats().doing(COMPARING)?;
    Ok((added, deleted))
}

fn compare<'a>(old: &'a [u8], new: &'a [u8]) -> Result<Patch<'a>> {
    let mut options = DiffOptions::new();
    options.force_text(true).indent_heuristic(true);
    Patch::from_buffers(old, None, new, None, Some(&mut options)).doing(COMPARING)
}

fn label(prefix: &str, node: &Node) -> String {
    TreePath::new(prefix).join(node.path.as_bytes()).to_string()
}
