//! A workspace's identity, and the public key by which others know it.

use std::{fmt, str::FromStr};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};

use super::{Code, Error, Result, excerpt};

/// The secret key of this workspace.
#[derive(Clone)]
pub struct Identity(SigningKey);

/// An ed25519 public key, written as the libp2p peer ID that embeds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkspaceKey([u8; 32]);

impl Identity {
    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn seed(&self) -> [u8; 32] {
        self.0.to_bytes()
    }

    pub fn key(&self) -> WorkspaceKey {
        WorkspaceKey(self.0.verifying_key().to_bytes())
    }

    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

impl WorkspaceKey {
    /// The identity multihash of libp2p's protobuf encoding of an ed25519 key.
    const PEER_ID_PREFIX: [u8; 6] = [0x00, 0x24, 0x08, 0x01, 0x12, 0x20];

    pub fn from_peer_id(bytes: &[u8]) -> Option<Self> {
        bytes.strip_prefix(&Self::PEER_ID_PREFIX)?.try_into().ok().map(Self)
    }

    pub fn to_peer_id(self) -> Vec<u8> {
        [&Self::PEER_ID_PREFIX[..], &self.0].concat()
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(message, &Signature::from_slice(signature)?))
            .is_ok()
    }
}

impl FromStr for WorkspaceKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut bytes = [0; 38];
        let decoded = bs58::decode(text.trim()).onto(&mut bytes).ok();
        decoded.and_then(|length| Self::from_peer_id(&bytes[..length])).ok_or_else(|| {
            Error::new(
                Code::InvalidArgument,
                format!("`{}` is not a workspace key", excerpt(text)),
                "a key starts with 12D3Koo; `pairtask workspaces` shows them",
            )
        })
    }
}

impl fmt::Display for WorkspaceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&bs58::encode(self.to_peer_id()).into_string())
    }
}

impl fmt::Debug for WorkspaceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Bytes in CBOR, since base58 is slow and every stored message names a key.
impl serde::Serialize for WorkspaceKey {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() { out.collect_str(self) } else { out.serialize_bytes(&self.0) }
    }
}

impl<'de> serde::Deserialize<'de> for WorkspaceKey {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            return String::deserialize(from)?.parse().map_err(serde::de::Error::custom);
        }
        serde_bytes::deserialize(from).map(Self)
    }
}
