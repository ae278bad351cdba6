//! Reading what people type, paste and save.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use crate::model::{Code, Error, Result, local::MAX_LINE_BYTES};

/// `BASE..HEAD` as typed, where either end may be left out.
#[derive(Clone, Default)]
pub struct TypedRange {
    pub base: Option<String>,
    pub head: Option<String>,
}

/// The text of a file, or of standard input for `-`.
pub fn read_text(path: &Path) -> Result<String> {
    let (source, name): (io::Result<Box<dyn Read>>, _) = if path == "-" {
        (Ok(Box::new(io::stdin())), "standard input".to_owned())
    } else {
        (std::fs::File::open(path).map(|file| Box::new(file) as _), path.display().to_string())
    };
    let refuse = |why: &dyn std::fmt::Display, hint| {
        Error::new(Code::InvalidArgument, format!("{name}: {why}"), hint)
    };
    let mut bytes = Vec::new();
    let read =
        source.and_then(|source| source.take(MAX_LINE_BYTES as u64 + 1).read_to_end(&mut bytes));
    crate::model::limits::check_size(
        &name,
        read.map_err(|e| refuse(&e, "check the path"))?,
        MAX_LINE_BYTES,
    )?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(refuse(&"this is not UTF-8 text", "save it as UTF-8")),
    }
}

/// `text` itself, or standard input if it is `-`.
pub fn text_or_stdin(text: String) -> Result<String> {
    if text == "-" { read_text(Path::new("-")) } else { Ok(text) }
}

/// The node has another working folder, so paths go to it whole.
pub fn absolute(path: &str) -> io::Result<PathBuf> {
    std::path::absolute(path)
}

/// A length of time such as `90s`, `10m` or `2 hours`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let spelt = || {
        let days = jiff::SpanRelativeTo::days_are_24_hours();
        text.parse::<jiff::Span>().ok()?.to_duration(days).ok()?.try_into().ok()
    };
    seconds.or_else(spelt).ok_or_else(|| "write a length of time like 90s, 10m or 2h".to_owned())
}

/// For what deletes: "90" might mean days, and "6m" months.
pub fn age(text: &str) -> Result<Duration, String> {
    let is_unclear = text.trim_end().trim_end_matches(['m', 'M']).trim_end().parse::<f64>().is_ok();
    if is_unclear {
        Err("give a clear unit, as in 90d or 30min".to_owned())
    } else {
        duration(text)
    }
}

/// A value by the name that it has in JSON, with `-` for `_` and in any case.
pub fn by_label<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.trim().to_lowercase().replace('-', "_").into())
}

impl FromStr for TypedRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let ends = text.split_once("...").or_else(|| text.split_once(".."));
        let (base, head) = ends
            .or((text == "WORKTREE").then_some(("", text)))
            .ok_or("write BASE..HEAD; either may be left out, as in `main..`")?;
        let end = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        Ok(Self { base: end(base), head: end(head) })
    }
}

impl TypedRange {
    /// Both ends; by default, this branch against the default branch of `repo`.
    pub fn complete(self, repo: &Path) -> Result<(String, String)> {
        match self {
            Self { base: Some(base), head } => {
                Ok((base, head.unwrap_or_else(|| "HEAD".to_owned())))
            }
            Self { base: None, head } => {
                crate::git::default_range(repo).map(|(base, this)| (base, head.unwrap_or(this)))
            }
        }
    }
}
