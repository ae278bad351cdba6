//! Parcels that a relay can neither read nor forge: signed by the sender, then sealed to the
//! recipient with HPKE (RFC 9180; X25519, HKDF-SHA256, ChaCha20-Poly1305).

use std::io;

use hpke::{
    Deserializable, Kem as _, OpModeR, OpModeS, Serializable, aead::ChaCha20Poly1305,
    kdf::HkdfSha256, kem::X25519HkdfSha256 as Kem,
};

use crate::model::{
    Identity, WorkspaceKey,
    relay::{Parcel, ParcelName},
    wire::{SealingKey, decode, encode},
};

const ENCAPPED_BYTES: usize = 32;
const SIGNATURE_BYTES: usize = 64;

/// HPKE derives it from the identity's seed under labels of its own, so it is a separate key.
pub fn sealing_key(identity: &Identity) -> SealingKey {
    SealingKey(Kem::derive_keypair(&identity.seed()).1.to_bytes().into())
}

pub fn seal(
    from: &Identity,
    to: (WorkspaceKey, SealingKey),
    name: ParcelName,
    parcel: &Parcel,
) -> io::Result<Vec<u8>> {
    let (label, body) = (label(from.key(), to.0, name)?, encode(parcel)?);
    let signed = [&from.sign(&[&label[..], &body].concat())[..], &body].concat();
    let recipient = Deserializable::from_bytes(&to.1.0).map_err(failed)?;
    let (encapped, sealed) = hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, Kem>(
        &OpModeS::Base,
        &recipient,
        &label,
        &signed,
        &[],
    )
    .map_err(failed)?;
    Ok([&encapped.to_bytes()[..], &sealed].concat())
}

/// None unless `from` made it for `to`, under this very name.
pub fn open(from: WorkspaceKey, to: &Identity, name: ParcelName, bytes: &[u8]) -> Option<Parcel> {
    let (label, secret) = (label(from, to.key(), name).ok()?, Kem::derive_keypair(&to.seed()).0);
    let (encapped, sealed) = bytes.split_at_checked(ENCAPPED_BYTES)?;
    let encapped = Deserializable::from_bytes(encapped).ok()?;
    let signed = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, Kem>(
        &OpModeR::Base,
        &secret,
        &encapped,
        &label,
        sealed,
        &[],
    )
    .ok()?;
    let (signature, body) = signed.split_at_checked(SIGNATURE_BYTES)?;
    from.signed(&[&label[..], body].concat(), signature).then(|| decode(body).ok())?
}

fn label(from: WorkspaceKey, to: WorkspaceKey, name: ParcelName) -> io::Result<Vec<u8>> {
    Ok(encode(&("pairtask/1 parcel", from, to, name))?)
}

fn failed(error: hpke::HpkeError) -> io::Error {
    io::Error::other(format!("sealing a parcel failed: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parcel_opens_only_for_its_recipient_from_its_sender_under_its_name_and_untouched() {
        let [ana, bob, relay] = [1, 2, 3].map(|seed| Identity::from_seed([seed; 32]));
        let (name, parcel) = (ParcelName::Ack { number: 1 }, Parcel::Ack(Default::default()));
        let to_bob = |from| seal(from, (bob.key(), sealing_key(&bob)), name, &parcel).unwrap();
        let sealed = to_bob(&ana);
        assert!(open(ana.key(), &bob, name, &sealed).is_some());
        assert!(open(ana.key(), &relay, name, &sealed).is_none());
        assert!(open(ana.key(), &bob, name, &to_bob(&relay)).is_none());
        assert!(open(ana.key(), &bob, ParcelName::Ack { number: 2 }, &sealed).is_none());
        for at in (0..sealed.len()).step_by(16) {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert!(open(ana.key(), &bob, name, &changed).is_none());
            assert!(open(ana.key(), &bob, name, &sealed[..at]).is_none());
        }
    }
}
