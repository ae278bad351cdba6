//! The key exchange of pairing: SPAKE2 bound to both keys, with key confirmation both ways.
//!
//! The keys are those that the connection proved, so someone in the middle, who must use another
//! key towards each side, confirms with neither.

use hmac::{Hmac, KeyInit, Mac};
use serde_bytes::ByteBuf;
use sha2::Sha256;
use spake2::{Ed25519Group, Identity, Password, Spake2};

use crate::model::{WorkspaceKey, invitation::PairingCode};

pub struct Exchange(Spake2<Ed25519Group>);

/// The key that both sides have if, and only if, they used the same code.
pub struct Secret(Hmac<Sha256>);

#[derive(Clone, Copy)]
pub enum Part {
    Joiner,
    Inviter,
}

impl Exchange {
    /// Starts `part`'s half, and gives the message for the other side.
    pub fn start(
        part: Part,
        code: &PairingCode,
        joiner: &WorkspaceKey,
        inviter: &WorkspaceKey,
    ) -> (Self, ByteBuf) {
        let password = Password::new(format!("pairtask/1 {code}"));
        let (joiner, inviter) =
            (Identity::new(joiner.as_bytes()), Identity::new(inviter.as_bytes()));
        let (state, message) = match part {
            Part::Joiner => Spake2::start_a(&password, &joiner, &inviter),
            Part::Inviter => Spake2::start_b(&password, &joiner, &inviter),
        };
        (Self(state), ByteBuf::from(message))
    }

    /// None if the other side's message is malformed.
    pub fn finish(self, message: &[u8]) -> Option<Secret> {
        Hmac::new_from_slice(&self.0.finish(message).ok()?).ok().map(Secret)
    }
}

impl Secret {
    pub fn proof(&self, by: Part) -> ByteBuf {
        ByteBuf::from(self.mac(by).finalize().into_bytes().to_vec())
    }

    pub fn confirms(&self, by: Part, proof: &[u8]) -> bool {
        self.mac(by).verify_slice(proof).is_ok()
    }

    fn mac(&self, by: Part) -> Hmac<Sha256> {
        self.0.clone().chain_update(match by {
            Part::Joiner => "joiner",
            Part::Inviter => "inviter",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agree(joiner_code: &str, joiner_sees: u8) -> bool {
        let key = |seed| crate::model::Identity::from_seed([seed; 32]).key();
        let code = "blue-tiger-maple-42".parse().unwrap();
        let (joiner, first) = Exchange::start(
            Part::Joiner,
            &joiner_code.parse().unwrap(),
            &key(1),
            &key(joiner_sees),
        );
        let (inviter, second) = Exchange::start(Part::Inviter, &code, &key(1), &key(2));
        let (joiner, inviter) = (joiner.finish(&second).unwrap(), inviter.finish(&first).unwrap());
        assert!(
            !inviter.confirms(Part::Joiner, &inviter.proof(Part::Inviter)),
            "a reflected proof"
        );
        inviter.confirms(Part::Joiner, &joiner.proof(Part::Joiner))
    }

    #[test]
    fn only_the_same_code_between_the_same_two_keys_confirms() {
        assert!(agree("blue-tiger-maple-42", 2));
        assert!(!agree("blue-tiger-apple-42", 2));
        assert!(!agree("blue-tiger-maple-42", 3));
    }
}
