//! No changed envelope opens as another verdict, and no signed payload upsets the reader.

#![no_main]

use data_encoding::BASE64;
use libfuzzer_sys::fuzz_target;
use pairtask_fuzz::{attestation, identity, model::attestation::Envelope, sow};
use serde_json::{Value, json};

fuzz_target!(init: sow("attestation", seeds()), |bytes: &[u8]| {
    if let Ok(envelope) = serde_json::from_slice::<Envelope>(bytes) {
        if let Ok(opened) = envelope.open() {
            assert_eq!(opened, attestation());
        }
    } else if serde_json::from_slice::<Value>(bytes).is_ok()
        && let Ok(opened) = signed(bytes).open()
    {
        assert_eq!(opened.clone().sign(&identity()).unwrap().open(), Ok(opened));
    }
});

/// A reviewer can sign any payload, and mutation alone would never get past the signature.
fn signed(payload: &[u8]) -> Envelope {
    let (reviewer, kind) = (identity(), "application/vnd.in-toto+json");
    let header = format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len());
    let signature = BASE64.encode(&reviewer.sign(&[header.as_bytes(), payload].concat()));
    let signatures = json!([{ "keyid": reviewer.key(), "sig": signature }]);
    let payload = BASE64.encode(payload);
    let envelope = json!({ "payloadType": kind, "payload": payload, "signatures": signatures });
    serde_json::from_value(envelope).unwrap()
}

fn seeds() -> [Vec<u8>; 2] {
    let envelope = json!(attestation().sign(&identity()).unwrap());
    let payload = BASE64.decode(envelope["payload"].as_str().unwrap().as_bytes()).unwrap();
    assert_eq!(signed(&payload).open(), Ok(attestation()));
    [envelope.to_string().into_bytes(), payload]
}
