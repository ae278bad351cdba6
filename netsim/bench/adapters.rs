//! The same nodes, reached through one `pairtask mcp` for each agent.

use std::process::Stdio;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::{
    drive::{Broker, Recipient, Sender},
    nodes::{Nodes, sender_id},
    support::Workspace,
};

pub struct Adapters(pub Nodes);

pub struct Adapter {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    to: String,
    calls: u64,
    /// The calls of `receive` and of `acknowledge` that have yet to be answered.
    waits: usize,
    acknowledgements: usize,
}

/// One result holds six messages of this size, so a busy recipient has several calls open.
const OPEN_WAITS: usize = 6;

#[derive(Deserialize)]
struct Response {
    result: Outcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    #[serde(default)]
    is_error: bool,
    #[serde(default)]
    structured_content: Content,
}

#[derive(Default, Deserialize)]
struct Content {
    messages: Option<Vec<Message>>,
}

#[derive(Deserialize)]
struct Message {
    message_id: String,
}

impl Broker for Adapters {
    type Sender = Adapter;
    type Recipient = Adapter;

    async fn sender(&self, number: usize) -> Adapter {
        Adapter::start(&self.0.0[0], &sender_id(number), self.0.recipients_address()).await
    }

    async fn recipient(&self) -> Adapter {
        Adapter::start(self.0.last(), "codex", String::new()).await
    }

    fn kill(&mut self, is_senders: bool) {
        self.0.kill(is_senders);
    }

    fn start_again(&mut self, is_senders: bool) {
        self.0.start_again(is_senders);
    }
}

impl Sender for Adapter {
    async fn send(&mut self, text: &str) {
        self.call("send", json!({ "to": self.to, "text": text })).await;
        self.read().await;
    }
}

impl Recipient for Adapter {
    async fn take(&mut self) -> usize {
        loop {
            while self.waits < OPEN_WAITS {
                self.waits += 1;
                self.call("receive", json!({ "timeout_seconds": 30 })).await;
            }
            let Some(messages) = self.read().await.messages else {
                self.acknowledgements -= 1;
                continue;
            };
            let ids: Vec<_> = messages.into_iter().map(|message| message.message_id).collect();
            (self.waits, self.acknowledgements) = (self.waits - 1, self.acknowledgements + 1);
            self.call("acknowledge", json!({ "message_ids": ids })).await;
            return ids.len();
        }
    }

    async fn settle(&mut self) {
        for _ in 0..std::mem::take(&mut self.acknowledgements) {
            assert!(self.read().await.messages.is_none(), "some came twice");
        }
    }
}

impl Adapter {
    async fn start(workspace: &Workspace, id: &str, to: String) -> Self {
        let mut command = Command::from(workspace.command(&["mcp", "--agent", id]));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut adapter = Self { process, output, to, calls: 0, waits: 0, acknowledgements: 0 };
        let client = json!({ "name": "bench", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        adapter.request("initialize", hello).await;
        adapter.read().await;
        adapter.write(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into()).await;
        adapter.call("workspaces", json!({})).await;
        adapter.read().await;
        adapter
    }

    async fn call(&mut self, tool: &str, arguments: Value) {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await;
    }

    async fn request(&mut self, method: &str, params: Value) {
        self.calls += 1;
        let id = self.calls;
        self.write(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ))
        .await;
    }

    async fn write(&mut self, line: String) {
        self.process.stdin.as_mut().unwrap().write_all((line + "\n").as_bytes()).await.unwrap();
    }

    async fn read(&mut self) -> Content {
        let line = self.output.next_line().await.unwrap().unwrap();
        let Response { result } = serde_json::from_str(&line).unwrap();
        assert!(!result.is_error, "{line}");
        result.structured_content
    }
}
