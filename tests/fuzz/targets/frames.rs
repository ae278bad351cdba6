//! Any bytes, read as each kind of frame. What is taken is written so that it is taken again.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pairtask_fuzz::{
    attestation, id, identity,
    model::{
        WorkspaceKey,
        local::{ClientLine, Greeted, Greeting, NodeLine},
        relay::{Errand, News, Parcel, Refusal, Survey, Visit, Vouch},
        wire::{
            Closed, Location, LogFrame, Op, Opening, PairAnswer, Position, Welcome, decode, encode,
        },
    },
    pins, sow,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};

/// Between nodes, and with a relay.
const FRAMES: &[fn(&[u8])] = &[
    frame::<Opening>,
    frame::<Welcome>,
    frame::<Position>,
    frame::<LogFrame>,
    frame::<Op>,
    frame::<Location>,
    frame::<Result<PairAnswer, Closed>>,
    frame::<ByteBuf>,
    frame::<Result<(), Closed>>,
    frame::<Option<u64>>,
    frame::<Visit>,
    frame::<Vouch>,
    frame::<News>,
    frame::<Errand>,
    frame::<Result<Survey, Refusal>>,
    frame::<Result<(), Refusal>>,
    frame::<Result<WorkspaceKey, Refusal>>,
    frame::<Parcel>,
];
/// On the local socket.
const LINES: &[fn(&[u8])] =
    &[line::<Greeting>, line::<Greeted>, line::<ClientLine>, line::<NodeLine>];

fuzz_target!(init: sow("frames", seeds()), |bytes: &[u8]| {
    FRAMES.iter().chain(LINES).for_each(|check| check(bytes));
});

fn frame<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    let Ok(read) = decode::<T>(bytes) else { return };
    let written = encode(&read).unwrap();
    assert_eq!(encode(&decode::<T>(&written).unwrap()).unwrap(), written);
}

/// The text may differ the second time, since serde_json rounds the last digit of a float.
fn line<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
    let Ok(read) = serde_json::from_slice::<T>(bytes) else { return };
    serde_json::from_slice::<T>(&serde_json::to_vec(&read).unwrap()).unwrap();
}

fn cbor<T: Serialize + DeserializeOwned>(values: Value) -> Vec<Vec<u8>> {
    let values: Vec<T> = serde_json::from_value(values).unwrap();
    values.iter().map(|value| encode(value).unwrap()).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let (id, key, now, bytes) = (id(), identity().key(), "2026-01-02T03:04:05.678Z", [7; 32]);
    let position = json!({ "number": 1, "id": id });
    let entries = json!([{ "number": 2, "id": id, "op": bytes }]);
    let error = json!({ "code": "not_shared", "message": "a", "hint": "b" });
    let names = json!([
        { "ack": { "number": 1 } },
        { "log": { "first": 1, "last": 2, "mark": 3 } },
        { "chunk": { "cargo": 1, "index": 2 } },
    ]);
    let report = |report| json!({ "review": { "report": { "review": id, "report": report } } });
    let call = |request| json!({ "call": { "id": 1, "request": request } });
    let lines = [
        json!({ "agent": { "id": { "named": "a" }, "project": "/a", "adapter": true, "window": { "pid": 1 } } }),
        call(
            json!({ "send_message": { "to": "a@b", "text": "c", "in_reply_to": id, "key": "d" } }),
        ),
        call(json!({ "receive": { "timeout_seconds": 1.5 } })),
        call(json!({ "request_review": { "to": "a@b", "base": "main", "head": "HEAD" } })),
        call(
            json!({ "submit_review": { "review_id": id, "verdict": "approved", "summary": "a" } }),
        ),
        json!({ "cancel": { "id": 1 } }),
        json!({ "reply": { "id": 1, "result": { "Ok": { "a": [1] } } } }),
        json!({ "Err": error }),
    ];
    [
        cbor::<Opening>(json!([
            { "pair": { "slot": 42, "spake": bytes } },
            { "log": { "name": "ana", "addresses": ["192.0.2.7:1", "[2001:db8::1]:2"], "now": now,
                "relay": { "address": "relay.example:1", "key": key }, "sealing_key": bytes } },
            { "fetch": { "review": id, "part": { "content": "change", "whole": true }, "offset": 1 } },
            { "locate": { "review": id } },
            { "passed": { "joiner": key } },
            { "attachment": { "message": id, "index": 0, "offset": 1 } },
        ])),
        cbor::<Op>(json!([
            { "message": { "from": "a", "to": "b", "text": "c", "in_reply_to": id, "sent_at": now,
                "ack_requested": true, "purpose": { "opens_task": { "title": "d" } },
                "attachments": [{ "name": "e", "bytes": 1, "sha256": "f" }] } },
            { "receipts": { "ids": [id], "stage": "delivered" } },
            { "refused": { "id": id, "error": error } },
            { "agents": [{ "id": "a", "about": "b", "wake": "hook" }] },
            { "review": { "request": { "from": "a", "to": "b", "branch": "c", "supersedes": id,
                "manifest": { "pins": pins(), "withheld": ["d"] }, "context": "full", "sent_at": now } } },
            { "review": { "context": { "review": id, "ready": true } } },
            { "review": { "end": { "review": id, "state": "cancelled", "reason": "a" } } },
            report(json!({ "completed": attestation().sign(&identity()).unwrap() })),
            report(json!({ "declined": { "reason": "a", "moved_to": pins() } })),
            { "task": { "admission": { "task": id, "waiting": true } } },
            { "task": { "step": { "task": id, "status": "working", "version": 1, "follows_answer": false } } },
            { "run": { "state": { "run": id, "phase": "writing", "iteration": 1, "is_news": true } } },
            { "stalled": { "request": id, "why": "idle" } },
        ])),
        cbor::<Welcome>(json!([{ "received": position }, "unpaired"])),
        cbor::<LogFrame>(json!([{ "restart": position }, { "entries": entries }])),
        cbor::<Location>(json!([{ "moved": pins() }])),
        cbor::<Result<PairAnswer, Closed>>(json!([{ "Ok": { "spake": bytes, "proof": bytes } }])),
        cbor::<Result<WorkspaceKey, Refusal>>(json!([{ "Ok": key }, { "Err": "full" }])),
        cbor::<Visit>(json!([{ "attend": { "token": bytes[..16] } }, { "mailbox": { "with": key } }])),
        cbor::<Vouch>(json!([{ "guests": [key], "tickets": [1] }])),
        cbor::<News>(json!([{ "parcel_from": key }])),
        cbor::<Errand>(json!([{ "withdraw": names }, { "put": names[1] }])),
        cbor::<Result<Survey, Refusal>>(json!([{ "Ok": { "inbound": names, "outbound": [] } }])),
        cbor::<Parcel>(json!([
            { "log": { "after": position, "entries": entries } },
            { "chunk": { "total": 1, "bytes": bytes } },
        ])),
        lines.map(|line| line.to_string().into_bytes()).to_vec(),
    ]
    .concat()
}
