//! An MCP client that speaks plain JSON-RPC to `pairtask mcp`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use serde_json::{Value, json};

use super::{PATIENCE, items, text};

pub struct Adapter {
    pub process: Child,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

impl Adapter {
    /// Starts `command` and opens a session as the client called `client`.
    pub fn start(command: &mut Command, client: &str) -> Self {
        let mut adapter = Self::spawn(command);
        let info = json!({ "name": client, "version": "1" });
        adapter.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info }),
        );
        adapter.write(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        adapter
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process, last_id: 0 }
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin_request(method, params);
        self.result(id)
    }

    /// The result of a tool call that must succeed.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    /// The error of a tool call that must be refused.
    #[track_caller]
    pub fn refused(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        let mut result = self.result(id);
        assert_eq!(result["isError"], true, "{result}");
        result["structuredContent"]["error"].take()
    }

    /// Starts a tool call without waiting for its result.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin_request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Value {
        let mut result = self.result(id);
        assert_ne!(result["isError"], true, "{result}");
        result["structuredContent"].take()
    }

    pub fn send(&mut self, to: &str, message: &str) -> String {
        text(&self.call("send", json!({ "to": to, "text": message }))["message_id"]).to_owned()
    }

    /// The next frame, once there is one.
    #[track_caller]
    pub fn next(&mut self) -> Value {
        self.take(1).remove(0)
    }

    #[track_caller]
    pub fn take(&mut self, count: usize) -> Vec<Value> {
        let (mut frames, mut heard_at) = (Vec::new(), Instant::now());
        while frames.len() < count {
            assert!(heard_at.elapsed() < PATIENCE, "only {} of {count} frames came", frames.len());
            let page = self
                .call("receive", json!({ "timeout_seconds": 10, "limit": count - frames.len() }));
            if page["timed_out"] == false {
                heard_at = Instant::now();
            }
            frames.extend_from_slice(items(&page["messages"]));
        }
        frames
    }

    /// The reply to a message, or the outcome of a review.
    #[track_caller]
    pub fn reply_to(&mut self, id: &str) -> Value {
        let mut answer = self.call("wait_reply", json!({ "message_id": id }));
        assert_eq!(answer["timed_out"], false, "{answer}");
        answer["message"].take()
    }

    pub fn write(&mut self, message: &Value) {
        self.process.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// The result of request `id`. Those of earlier requests that were left open are dropped.
    pub fn result(&mut self, id: u64) -> Value {
        loop {
            let mut message = self.read();
            if message["id"] == id {
                assert!(message["error"].is_null(), "{message}");
                return message["result"].take();
            }
        }
    }

    /// The next message of any kind.
    pub fn read(&mut self) -> Value {
        let mut line = String::new();
        assert_ne!(self.output.read_line(&mut line).unwrap(), 0, "the adapter ended");
        serde_json::from_str(&line).unwrap()
    }

    fn begin_request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.write(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
