//! IDs that name the same thing on both sides of a link.

use std::{fmt, str::FromStr};

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};

use super::{Code, Error, Result, WorkspaceKey};

/// A tag of the workspace that minted it, and a stamp that only ever grows there.
///
/// A node accepts from a peer only IDs with that peer's tag, and pairs with no two workspaces of
/// one tag, so one workspace's ID never shadows another's. Stamps follow the clock, so a node that
/// is restored from a copy does not mint them twice, and new records append to the store's trees.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    tag: [u8; 5],
    stamp: u64,
}

/// The ID of a review: `ask_id` to its requester and `review_id` to its reviewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReviewId(pub Id);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MessageId {
    Sent(Id),
    /// The notice that offers a review, written `review:<review_id>`.
    Offer(ReviewId),
    /// One recipient's copy of a message to everyone. It is shown under the message's own ID.
    Copy(Id, usize),
}

/// Names the folder that holds one side's copy of a review's code, or of a message's attachments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CodeId(pub u64);

const STAMP_MASK: u64 = (1 << 56) - 1;
/// Stamps are multiplied by this in text, so that neighbours differ from their first letter on.
const SPREAD: u64 = 0x9e_3779_b97f_4a7d;
const GATHER: u64 = inverse(SPREAD);

impl Id {
    pub fn new(minter: &WorkspaceKey, stamp: u64) -> Self {
        Self { tag: Self::tag_of(minter), stamp: stamp & STAMP_MASK }
    }

    pub fn minted_by(&self, workspace: &WorkspaceKey) -> bool {
        self.tag == Self::tag_of(workspace)
    }

    /// Bytes that sort as the IDs do.
    pub fn to_key(self) -> impl Iterator<Item = u8> {
        self.tag.into_iter().chain(self.stamp.to_be_bytes())
    }

    fn tag_of(workspace: &WorkspaceKey) -> [u8; 5] {
        std::array::from_fn(|index| workspace.as_bytes()[index])
    }
}

impl MessageId {
    pub fn public(self) -> Self {
        match self {
            Self::Copy(id, _) => Self::Sent(id),
            other => other,
        }
    }

    /// The ID inside, which for an offer is its review's.
    pub fn id(self) -> Id {
        let (Self::Sent(id) | Self::Copy(id, _) | Self::Offer(ReviewId(id))) = self;
        id
    }
}

/// The inverse of an odd number modulo 2^64, by Newton's method.
const fn inverse(odd: u64) -> u64 {
    let mut guess = odd;
    while odd.wrapping_mul(guess) != 1 {
        guess = guess.wrapping_mul(2_u64.wrapping_sub(odd.wrapping_mul(guess)));
    }
    guess
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spread = self.stamp.wrapping_mul(SPREAD).to_be_bytes();
        let mut bytes = [0; 12];
        bytes[..7].copy_from_slice(&spread[1..]);
        bytes[7..].copy_from_slice(&self.tag);
        f.pad(BASE32_DNSSEC.encode_mut_str(&bytes, &mut [0; 20]))
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bytes = BASE32_DNSSEC.decode(text.trim().as_bytes()).unwrap_or_default();
        let Ok([a, b, c, d, e, f, g, tag @ ..]) = <[u8; 12]>::try_from(bytes) else {
            return Err(Error::new(Code::NotFound, "not an ID", "copy the whole ID"));
        };
        let spread = u64::from_be_bytes([0, a, b, c, d, e, f, g]);
        Ok(Self { tag, stamp: spread.wrapping_mul(GATHER) & STAMP_MASK })
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for ReviewId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ReviewId {
    type Err = Error;

    /// Takes the ID of the review's notice too, which agents often pass instead.
    fn from_str(text: &str) -> Result<Self> {
        text.trim().trim_start_matches("review:").parse().map(Self)
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sent(id) => id.fmt(f),
            Self::Offer(review) => write!(f, "review:{review}"),
            Self::Copy(id, number) => write!(f, "{id}.{number}"),
        }
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let copy = text.split_once('.').and_then(|(id, number)| Some((id, number.parse().ok()?)));
        match (text.trim().strip_prefix("review:"), copy) {
            (Some(review), _) => review.parse().map(Self::Offer),
            (_, Some((id, number))) => id.parse().map(|id| Self::Copy(id, number)),
            _ => text.parse().map(Self::Sent),
        }
    }
}

impl fmt::Display for CodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

super::serde_as_text!(Id);
super::serde_as_text!(MessageId);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Identity;

    #[test]
    fn an_id_survives_its_text_and_knows_its_minter() {
        let [ours, theirs] = [1, 2].map(|seed| Identity::from_seed([seed; 32]).key());
        for stamp in [0, 1, 1_798_876_800_000_000, STAMP_MASK] {
            let id = Id::new(&ours, stamp);
            assert_eq!(id.to_string().parse::<Id>().unwrap(), id);
            assert_eq!(id.to_string().to_uppercase().parse::<Id>().unwrap(), id);
            assert!(id.minted_by(&ours) && !id.minted_by(&theirs));
        }
    }
}
