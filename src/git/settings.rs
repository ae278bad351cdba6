//! The user's own git configuration. It may hold tokens, so a sandbox is lent only a part.

use std::{
    fs,
    path::{Path, PathBuf},
};

use git2::Config;

use super::failure::Doing;
use crate::model::Result;

/// These decide what a commit holds and whose it is. One that ends in a dot is a whole section.
const LENT: &[&str] =
    &["user.name", "user.email", "core.autocrlf", "core.eol", "init.defaultbranch", "filter."];
/// Settings that name a file, each with the name that git looks for by default.
const LENT_FILES: [(&str, &str); 2] =
    [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")];
const LENDING: &str = "copying your git settings";

/// Writes the harmless part of the user's configuration into `folder`, and gives its file.
pub fn lend_settings(folder: &Path) -> Result<PathBuf> {
    let path = folder.join("gitconfig");
    let lend = || {
        let (own, mut lent) = (Config::open_default()?, Config::open(&path)?);
        for (name, value) in entries(&own) {
            let is_lent = |key: &&str| name == *key || key.ends_with('.') && name.starts_with(key);
            if LENT.iter().any(is_lent) {
                lent.set_str(&name, &value)?;
            }
        }
        let defaults = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
        let defaults = defaults.map_or_else(|| from_home(".config"), PathBuf::from).join("git");
        for (key, name) in LENT_FILES {
            let (file, copy) =
                (own.get_path(key).unwrap_or(defaults.join(name)), folder.join(name));
            if fs::copy(file, &copy).is_ok() {
                lent.set_str(key, &copy.to_string_lossy())?;
            }
        }
        Ok::<_, git2::Error>(())
    };
    lend().doing(LENDING).map(|()| path)
}

/// The user's and the system's configuration files, with all that they may include.
pub fn files() -> Vec<PathBuf> {
    let found = [Config::find_system(), Config::find_xdg(), Config::find_global()];
    let (mut waiting, mut files) = (Vec::from_iter(found.into_iter().flatten()), Vec::new());
    while let Some(file) = waiting.pop() {
        let Some(real) = file.canonicalize().ok().filter(|real| !files.contains(real)) else {
            continue;
        };
        for (name, value) in Config::open(&file).iter().flat_map(entries) {
            if name.starts_with("include") && name.ends_with(".path") {
                let beside = || file.parent().unwrap_or(&file).join(&value);
                waiting.push(value.strip_prefix("~/").map_or_else(beside, from_home));
            }
        }
        files.push(real);
    }
    files
}

fn entries(config: &Config) -> Vec<(String, String)> {
    let (mut all, text) = (Vec::new(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
    let listed = config.entries(None).and_then(|entries| {
        entries.for_each(|entry| {
            let value = if entry.has_value() { entry.value_bytes() } else { b"true" };
            all.push((text(entry.name_bytes()), text(value)));
        })
    });
    listed.map(|()| all).unwrap_or_default()
}

fn from_home(path: &str) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path)
}
