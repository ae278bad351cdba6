//! Anthropic's Messages API, as far as Claude Code uses it.

use serde_json::{Value, json};

use super::model::{Api, Entry, INPUT_TOKENS, OUTPUT_TOKENS, PAIRTASK, each, flattened, fresh_id};

pub const API: Api = Api {
    path: "/v1/messages",
    tools,
    entries: |body| each(&body["messages"]).flat_map(entries).collect(),
    shell: |command| ("Bash", json!({ "command": command })),
    say: |text| {
        let delta = json!({ "type": "text_delta", "text": text });
        events(json!({ "type": "text", "text": "" }), delta, "end_turn")
    },
    call: |tool, arguments| {
        let block =
            json!({ "type": "tool_use", "id": fresh_id("toolu"), "name": tool, "input": {} });
        let delta = json!({ "type": "input_json_delta", "partial_json": arguments.to_string() });
        events(block, delta, "tool_use")
    },
};

/// Claude Code may hold back an MCP tool's definition, and give its name on a line of a message.
fn tools(body: &Value) -> Vec<String> {
    let mut tools: Vec<_> = each(&body["tools"]).map(|tool| flattened(&tool["name"])).collect();
    if tools.iter().any(|tool| tool == "ToolSearch") {
        for told in each(&body["messages"]).map(|message| flattened(&message["content"])) {
            tools.extend(told.lines().filter(|line| line.starts_with(PAIRTASK)).map(str::to_owned));
        }
    }
    tools
}

fn entries(message: &Value) -> Vec<Entry> {
    let words = if message["role"] == "assistant" { Entry::Said } else { Entry::Told };
    let blocks = each(&message["content"]).map(|block| match block["type"].as_str() {
        Some("tool_use") => Entry::Called(flattened(&block["name"])),
        Some("tool_result") => Entry::Returned(flattened(&block["content"])),
        _ => words(flattened(&block["text"])),
    });
    message["content"].as_str().map(str::to_owned).map(words).into_iter().chain(blocks).collect()
}

fn events(block: Value, delta: Value, stop_reason: &str) -> Vec<Value> {
    let usage = json!({ "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS });
    let message = json!({
        "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": "scripted",
        "content": [], "usage": usage,
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}
