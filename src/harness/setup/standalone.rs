//! What `setup` would write, for a client that is to be given it without any file being changed.

use super::{Document, Entry, Layout, Part, document::Format, layout::format_of};
use crate::{
    harness::Wiring,
    model::{Code, Error, Result},
};

/// `base`, a JSON object, with all of the client's settings added, whichever file each belongs in.
/// What the user has changed in `entry` stands.
pub fn standalone(
    wiring: &Wiring,
    base: &str,
    entry: Option<&Entry>,
    with_hooks: bool,
) -> Result<Document> {
    let mut parts =
        Layout::of(wiring.client)?.parts(wiring, entry.map_or(&[], |entry| &entry.extra));
    for (_, part) in &mut parts {
        if let (Part::Server { defaults, .. }, Some(entry)) = (part, entry) {
            for (key, value) in defaults {
                entry.settings.get(*key).into_iter().for_each(|own| value.clone_from(own));
            }
        }
    }
    parts.retain(|(file, _)| !matches!(format_of(file), Format::Env));
    parts.retain(|(_, part)| with_hooks || !matches!(part, Part::Hooks));
    let filled = Document::parse(Format::Json, base).and_then(|mut document| {
        parts.iter().try_for_each(|(_, part)| part.put(&mut document, wiring))?;
        Ok(document)
    });
    filled.map_err(|flaw| {
        let why = format!("the settings of {} cannot be added to: {flaw}", wiring.client);
        Error::new(Code::InvalidConfig, why, "mend them, and try again")
    })
}
