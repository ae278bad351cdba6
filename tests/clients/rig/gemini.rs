//! Google's Gemini API, as far as the Gemini CLI uses it.

use serde_json::{Value, json};

use super::model::{Api, Entry, INPUT_TOKENS, OUTPUT_TOKENS, PAIRTASK, each, flattened};

pub const API: Api = Api {
    path: ":streamGenerateContent",
    tools: |body| {
        each(&body["tools"]).flat_map(|set| each(&set["functionDeclarations"])).map(name).collect()
    },
    entries: |body| each(&body["contents"]).flat_map(entries).collect(),
    shell: |command| ("run_shell_command", json!({ "command": command })),
    say: |text| events(json!({ "text": text })),
    call: |tool, arguments| {
        let name = tool.replace(PAIRTASK, PREFIX);
        events(json!({ "functionCall": { "name": name, "args": arguments } }))
    },
};

/// What this client's names for pairtask's tools start with.
const PREFIX: &str = "mcp_pairtask_";

fn name(function: &Value) -> String {
    flattened(&function["name"]).replace(PREFIX, PAIRTASK)
}

fn entries(content: &Value) -> impl Iterator<Item = Entry> {
    let words = if content["role"] == "model" { Entry::Said } else { Entry::Told };
    each(&content["parts"]).map(move |part| {
        if let Some(call) = part.get("functionCall") {
            Entry::Called(name(call))
        } else if let Some(result) = part.pointer("/functionResponse/response") {
            Entry::Returned(flattened(result.get("output").unwrap_or(&result["error"])))
        } else {
            words(flattened(&part["text"]))
        }
    })
}

fn events(part: Value) -> Vec<Value> {
    vec![json!({
        "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    })]
}
