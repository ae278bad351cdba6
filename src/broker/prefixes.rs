//! The start of an ID, where a person would otherwise have to type all of it.

use std::{fmt::Display, str::FromStr};

use crate::model::{Code, Error, Result};

/// Shorter than this, a slip of the keyboard could name something.
pub const MIN_PREFIX: usize = 4;
/// An ID's start says nothing of its place in the store, so only the newest are looked through.
pub const RECENT: usize = 5_000;

/// The ID that `typed` is, or the only one of `recent` that it is the start of.
pub fn complete<I: FromStr + Display + Ord>(
    typed: &str,
    recent: impl FnOnce() -> Result<Vec<I>>,
) -> Result<Option<I>> {
    if let Ok(whole) = typed.parse() {
        return Ok(Some(whole));
    }
    let start = typed.trim().trim_start_matches("review:").to_ascii_lowercase();
    if !(MIN_PREFIX..20).contains(&start.len()) || !start.bytes().all(|b| b.is_ascii_alphanumeric())
    {
        return Ok(None);
    }
    let mut found = recent()?;
    found.retain(|id| id.to_string().trim_start_matches("review:").starts_with(&start));
    found.sort();
    found.dedup();
    if let [one, other, ..] = &found[..] {
        let why = format!("`{start}` is the start of both {one} and {other}");
        return Err(Error::new(Code::InvalidArgument, why, "give more of the ID"));
    }
    Ok(found.pop())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Id;

    #[test]
    fn a_start_names_one_id_or_says_which_two() {
        let ids: Vec<Id> =
            ["abcde000000000000000", "abcdf000000000000000"].map(|id| id.parse().unwrap()).into();
        let complete = |typed| complete(typed, || Ok(ids.clone()));
        assert_eq!(complete(" ABCDF"), Ok(Some(ids[1])));
        assert_eq!(complete("abc"), Ok(None));
        assert!(complete("abcd").unwrap_err().message.contains("abcde000000000000000"));
    }
}
