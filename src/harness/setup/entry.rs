//! Reading back the MCP entry that a client has for pairtask.

use std::path::PathBuf;

use serde_json::Value;

use super::{Layout, part::list};
use crate::{harness::Wiring, model::Name};

pub struct Entry {
    /// What it runs.
    pub wiring: Wiring,
    /// The server's other arguments, such as `--about`.
    pub extra: Vec<String>,
    /// Whether `setup` wrote it, and not a person.
    pub is_ours: bool,
    pub settings: Value,
}

impl Entry {
    pub(super) fn read(layout: &Layout, settings: &Value) -> Option<Self> {
        settings.as_object()?;
        let command = &settings["command"];
        let words = [command].into_iter().chain(list(command)).chain(list(&settings["args"]));
        let mut words = words.filter_map(Value::as_str);
        let program = PathBuf::from(words.next().unwrap_or_default());
        let mut wiring =
            Wiring { client: layout.client, program, home: None, socket: None, agent: None };
        let mut extra = Vec::new();
        while let Some(word) = words.next() {
            let (flag, attached) = word.split_once('=').map_or((word, None), |(f, v)| (f, Some(v)));
            let mut value = || attached.or_else(|| words.next()).unwrap_or_default();
            match flag {
                "--agent" => wiring.agent = Name::from_display(value()).ok(),
                "--home" => wiring.home = Some(value().into()),
                "--channel" => extra.push(word.to_owned()),
                "--about" | "--tools" if attached.is_some() => extra.push(word.to_owned()),
                "--about" | "--tools" => extra.extend([flag, value()].map(str::to_owned)),
                _ => {}
            }
        }
        let is_ours = settings[layout.variables_key()]["PAIRTASK_CLIENT"].is_string();
        Some(Self { wiring, extra, is_ours, settings: settings.clone() })
    }
}
