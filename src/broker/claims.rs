//! Claims: one local owner for an answer, a job or a set of paths. They advise, and lock nothing.

use std::{path::Path, time::Duration};

use globset::Glob;

use super::{Cx, Member, Rule};
use crate::{
    model::{
        Code, Error, Name, Result,
        limits::{MAX_TITLE_BYTES, check_size},
        ops::{Claim, Claimed, Holding},
    },
    store::tables::{AGENTS, CLAIMS},
};

const DEFAULT_TTL_SECONDS: u32 = 30 * 60;
/// A claim whose owner has died must not stand for longer than a day.
const MAX_TTL_SECONDS: u32 = 24 * 3600;
/// Each new claim is compared with all the others.
const MAX_CLAIMS: usize = 1_000;

impl Rule for Claim {
    type By = Member;
    type Reply = Claimed;

    fn apply(self, cx: &mut Cx, Member(owner): Member) -> Result<Claimed> {
        // Models often give whole paths, which must meet the patterns that others gave.
        let project = cx.get(AGENTS, &owner)?.and_then(|agent| agent.project);
        let inside = project
            .and_then(|project| Path::new(self.what.trim()).strip_prefix(project).ok()?.to_str());
        let what =
            inside.map_or(self.what.trim(), |path| if path.is_empty() { "**" } else { path });
        let what = what.trim_start_matches("./").trim_end_matches('/').to_owned();
        check_size("`what`", what.len(), MAX_TITLE_BYTES)?;
        let ttl = self.ttl_seconds.unwrap_or(DEFAULT_TTL_SECONDS);
        if what.is_empty() || !(1..=MAX_TTL_SECONDS).contains(&ttl) {
            let why = format!("a claim needs `what`, and lasts 1 to {MAX_TTL_SECONDS} seconds");
            return Err(Error::new(
                Code::InvalidArgument,
                why,
                "claim it again before it runs out",
            ));
        }
        let (standing, expired): (Vec<_>, Vec<_>) =
            cx.all(CLAIMS, &())?.into_iter().partition(|c| c.expires_at > cx.now);
        expired.iter().for_each(|claim| cx.delete(CLAIMS, &claim.what));
        if self.release == Some(true) {
            return release(cx, &owner, &what);
        }
        let pattern = Pattern::new(&what);
        let in_the_way = standing
            .iter()
            .find(|other| other.owner != owner && pattern.overlaps(&Pattern::new(&other.what)));
        if let Some(other) = in_the_way {
            return Ok(Claimed { claimed: false, holding: Some(other.clone()) });
        }
        if standing.iter().filter(|other| other.what != what).count() >= MAX_CLAIMS {
            return Err(Error::new(
                Code::TooLarge,
                format!("{MAX_CLAIMS} claims stand, which is the limit"),
                "release some, or claim a pattern",
            ));
        }
        let holding =
            Holding { what, owner, expires_at: cx.after(Duration::from_secs(ttl.into())) };
        cx.put(CLAIMS, &holding.what, &holding)?;
        Ok(Claimed { claimed: true, holding: Some(holding) })
    }
}

/// The claims of an agent that stand; for the operator, everyone's.
pub fn held_by(cx: &Cx, member: &Name) -> Result<Vec<Holding>> {
    let mut claims = cx.all(CLAIMS, &())?;
    claims.retain(|claim| {
        claim.expires_at > cx.now && (member.is_operator() || claim.owner == *member)
    });
    Ok(claims)
}

fn release(cx: &mut Cx, member: &Name, what: &String) -> Result<Claimed> {
    if let Some(other) =
        cx.get(CLAIMS, what)?.filter(|claim| claim.owner != *member && !member.is_operator())
    {
        let why = format!("`{what}` is claimed by {} until {}", other.owner, other.expires_at);
        return Err(Error::new(
            Code::Forbidden,
            why,
            "ask its owner, or your operator, to release it",
        ));
    }
    cx.delete(CLAIMS, what);
    Ok(Claimed { claimed: false, holding: None })
}

/// A claim, read as a path that may have wildcards. A job's name is a path of one part.
struct Pattern<'a> {
    text: &'a str,
    /// What stands before the first wildcard and after the last, if there is one.
    ends: Option<(&'a str, &'a str)>,
}

impl<'a> Pattern<'a> {
    fn new(text: &'a str) -> Self {
        let first = text.find(['*', '?', '[', '{']);
        let last = text.rfind(['*', '?', '[', '{', ']', '}']);
        Self {
            text,
            ends: first.zip(last).map(|(first, last)| (&text[..first], &text[last + 1..])),
        }
    }

    /// Whether some path could be under both. Where that is hard to say, it is taken to be so.
    fn overlaps(&self, other: &Self) -> bool {
        let is_under = |inner: &str, outer: &str| Path::new(inner).starts_with(outer);
        match (self.ends, other.ends) {
            (None, None) => is_under(self.text, other.text) || is_under(other.text, self.text),
            (None, Some(_)) => other.overlaps(self),
            (Some((start, _)), None) => {
                let may_be_folder = Path::new(other.text).extension().is_none();
                is_under(start, other.text)
                    || (may_be_folder && !start.is_empty() && other.text.starts_with(start))
                    || Glob::new(self.text)
                        .is_ok_and(|glob| glob.compile_matcher().is_match(other.text))
            }
            (Some((start, end)), Some((other_start, other_end))) => {
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn claims_overlap_where_they_could_name_the_same_file() {
        for (one, other, overlap) in [
            ("release", "release", true),
            ("release", "release-notes", false),
            ("src", "src/lib.rs", true),
            ("src/**", "src/net/mod.rs", true),
            ("src/**", "src", true),
            ("src/**/*.rs", "src/net", true),
            ("*.rs", "release", false),
            ("src/**", "docs/**", false),
            ("src/**", "*.rs", true),
            ("src/*.rs", "src/*.md", false),
            ("src/*.rs", "src/notes.md", false),
            ("app/[id]/page.ts", "app/[id]/page.ts", true),
        ] {
            let (one, other) = (Pattern::new(one), Pattern::new(other));
            assert_eq!(
                [one.overlaps(&other), other.overlaps(&one)],
                [overlap; 2],
                "{} {}",
                one.text,
                other.text
            );
        }
    }
}
