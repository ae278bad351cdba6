//! The little of a user's client settings that a headless process needs: how to reach the model.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::model::{Code, Error, Result};

/// The folder that `variable` names, or else `usual` in the user's home.
pub fn folder(variable: &str, usual: &str) -> PathBuf {
    let named = std::env::var_os(variable).filter(|path| !path.is_empty());
    named.map_or_else(|| std::env::home_dir().unwrap_or_default().join(usual), PathBuf::from)
}

/// Those of `keys` that a JSON or TOML file has; none if there is no such file.
pub fn pick(file: &Path, keys: &[&str]) -> Result<Map<String, Value>> {
    let refuse = |why: String| {
        let why = format!("{} cannot be read: {why}", file.display());
        Error::new(Code::InvalidConfig, why, "mend it; it says how the client reaches its model")
    };
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|e| refuse(e.to_string()))?,
    };
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let all: Option<Map<String, Value>> = if file.extension() == Some("toml".as_ref()) {
        // The whole error would quote the line, which may hold a key.
        Some(toml::from_str(&text).map_err(|e| refuse(e.message().to_owned()))?)
    } else {
        let root = jsonc_parser::cst::CstRootNode::parse(&text, &Default::default());
        let all = root.map_err(|e| refuse(e.to_string()))?.to_serde_value().unwrap_or_default();
        serde_json::from_value(all).map_err(|_| refuse("it is not an object".into()))?
    };
    Ok(all.into_iter().flatten().filter(|(key, _)| keys.contains(&key.as_str())).collect())
}
