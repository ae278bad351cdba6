//! Relays: how one is named, what a node says to it, and the parcels that it keeps.

use std::{collections::BTreeSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{
    Code, Error, Result, WorkspaceKey,
    invitation::{HostPort, is_invisible},
    wire::{Entry, Position},
};

/// What `pairtask relay` prints: `HOST:PORT/KEY/TOKEN`. The token makes it a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RelayAddress {
    pub point: RelayPoint,
    pub token: Token,
}

/// Where a relay is and which key it must prove, which paired workspaces are told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelayPoint {
    pub address: HostPort,
    pub key: WorkspaceKey,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(#[serde(with = "serde_bytes")] pub [u8; 16]);

/// Names one invitation at a relay. It is random, and says nothing of the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket(pub u64);

/// The first frame of a stream to a relay.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Visit {
    /// The node's standing stream. Without a token, a holder must have vouched for it.
    Attend {
        token: Option<Token>,
    },
    /// A joiner asks to be put through to an inviter.
    Pass {
        ticket: Ticket,
    },
    Mailbox {
        with: WorkspaceKey,
    },
}

/// All that a holder of the token stands for, replacing what it said before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vouch {
    pub guests: BTreeSet<WorkspaceKey>,
    pub tickets: BTreeSet<Ticket>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Vouched,
    ParcelFrom(WorkspaceKey),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Survey,
    /// The parcel follows as a frame of its own.
    Put(ParcelName),
    /// The parcel follows the answer as a frame of its own.
    Get(ParcelName),
    Withdraw(Vec<ParcelName>),
    /// The recipient cannot open it, and its sender should leave it again.
    Discard(ParcelName),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub inbound: BTreeSet<ParcelName>,
    pub outbound: BTreeSet<ParcelName>,
}

/// All that the relay knows of a parcel, besides its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParcelName {
    Ack {
        number: u64,
    },
    /// `mark` changes when an entry is revoked, so that the parcel is replaced.
    Log {
        first: u64,
        last: u64,
        mark: u64,
    },
    Chunk {
        cargo: u64,
        index: u64,
    },
}

/// What is inside.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parcel {
    Ack(Position),
    Log { after: Position, entries: Vec<Entry> },
    Chunk { total: u64, bytes: ByteBuf },
}

/// The node words it, so that no relay's text is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    WrongToken,
    NotVouched,
    UnknownTicket,
    Missing,
    Full,
    #[serde(other)]
    Failed,
}

/// Of a pack or an attachment in one parcel.
pub const CHUNK_BYTES: u64 = 1 << 20;

/// For one errand, which moves at most 4 MiB.
pub const PARCEL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(120);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::WrongToken => "the relay does not take this token",
            Self::NotVouched => "the relay's owner does not vouch for this workspace, and may have unpaired",
            Self::UnknownTicket => "the relay has no such invitation: it is mistyped or old, or the inviter's node is not connected",
            Self::Missing => "the relay no longer has a parcel",
            Self::Full => "the relay is full: it has reached its `--disk`, or its limit of members or parcels",
            Self::Failed => "the relay failed",
        })
    }
}

impl std::error::Error for Refusal {}

impl From<Refusal> for std::io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal)
    }
}

impl Refusal {
    /// Whether `error` is a relay's word that this node has no place there.
    pub fn shuts_out(error: &std::io::Error) -> bool {
        let refusal = error.get_ref().and_then(|cause| cause.downcast_ref());
        matches!(refusal, Some(Self::WrongToken | Self::NotVouched))
    }
}

impl FromStr for RelayAddress {
    type Err = Error;

    /// The error never quotes the text, which may hold a token.
    fn from_str(text: &str) -> Result<Self> {
        let text: String =
            text.chars().filter(|&c| !is_invisible(c) && !c.is_whitespace()).collect();
        let text = text.trim_matches(|c: char| !c.is_ascii_alphanumeric() && c != '[');
        let parse = || {
            let [address, key, token] = text.split('/').collect::<Vec<_>>()[..] else {
                return None;
            };
            let point = RelayPoint { address: address.parse().ok()?, key: key.parse().ok()? };
            Some(Self { point, token: Token(hex::FromHex::from_hex(token).ok()?) })
        };
        parse().ok_or_else(|| {
            let hint = "copy the whole address that `pairtask relay` prints: HOST:PORT/KEY/TOKEN";
            Error::new(Code::InvalidArgument, "that is not a relay's address", hint)
        })
    }
}

impl fmt::Display for RelayAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.point.address, self.point.key, hex::encode(self.token.0))
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        hex::FromHex::from_hex(text).map(|bytes| Self(u64::from_be_bytes(bytes))).map_err(|_| {
            let why = "the invitation's ticket, after the `/`, is not 16 letters and digits";
            Error::new(Code::PairingFailed, why, "copy the whole invitation. No guess was spent")
        })
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Keeps it out of logs.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

super::serde_as_text!(RelayAddress);
