//! OpenAI's Responses API, as far as Codex uses it.

use serde_json::{Value, json};

use super::model::{Api, Entry, INPUT_TOKENS, OUTPUT_TOKENS, each, flattened, fresh_id};

pub const API: Api = Api {
    path: "/v1/responses",
    tools: |body| each(&body["tools"]).flat_map(names).collect(),
    entries: |body| each(&body["input"]).filter_map(entry).collect(),
    shell: |command| ("exec_command", json!({ "cmd": command, "login": false })),
    say: |text| {
        events(json!({
            "type": "message", "role": "assistant", "id": fresh_id("msg"),
            "content": [{ "type": "output_text", "text": text }],
        }))
    },
    call: |tool, arguments| {
        let (namespace, name) = tool.rsplit_once("__").unzip();
        events(json!({
            "type": "function_call", "call_id": fresh_id("call"), "namespace": namespace,
            "name": name.unwrap_or(tool), "arguments": arguments.to_string(),
        }))
    },
};

fn names(tool: &Value) -> Vec<String> {
    let name = flattened(tool.get("name").unwrap_or(&tool["type"]));
    if tool["type"] != "namespace" {
        return vec![name];
    }
    each(&tool["tools"]).flat_map(names).map(|inner| format!("{name}__{inner}")).collect()
}

fn entry(item: &Value) -> Option<Entry> {
    Some(match item["type"].as_str()? {
        "message" if item["role"] == "assistant" => Entry::Said(flattened(&item["content"])),
        "message" => Entry::Told(flattened(&item["content"])),
        "function_call" => {
            let name = [&item["namespace"], &item["name"]].into_iter().filter_map(Value::as_str);
            Entry::Called(name.collect::<Vec<_>>().join("__"))
        }
        "function_call_output" => Entry::Returned(flattened(&item["output"])),
        _ => return None,
    })
}

fn events(item: Value) -> Vec<Value> {
    let id = fresh_id("resp");
    let usage = json!({
        "input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ]
}
