//! 1 KiB messages between two nodes.

use pairtask::{
    client::Client,
    model::{
        frame::Frame,
        local::{AgentChoice, AgentClaim, Greeting},
        ops::{Acknowledge, Receive, SendMessage},
    },
    node::Home,
};
use serde_json::json;

use crate::{
    figures::{peak_memory, row, timed, times},
    support::{Adapter, Workspace, items},
    two_nodes,
};

const SENDERS: usize = 16;
const MESSAGES_PER_SENDER: usize = 1000;

pub fn run() {
    let (ana, bob) = two_nodes();
    let text =
        &"The parser now keeps the key order, so the tests for the API pass. ".repeat(16)[..1024];
    let (mut claude, mut codex) = (ana.agent("claude"), bob.agent("codex"));

    let one_way = |_| {
        let wait = codex.begin("receive", json!({ "timeout_seconds": 30 }));
        // Lets the wait reach its node, as an idle agent's has.
        codex.call("workspaces", json!({}));
        let send = json!({ "to": "codex@bob", "text": text });
        let (time, (send, received)) = timed(|| (claude.begin("send", send), codex.finish(wait)));
        claude.finish(send);
        let id = &received["messages"][0]["message_id"];
        codex.call("acknowledge", json!({ "message_id": id }));
        // The receipts are back before the next message starts.
        while claude.call("wait_reply", json!({ "message_id": id, "timeout_seconds": 0 }))["stage"]
            != "agent_acknowledged"
        {}
        time
    };
    times("MCP: send to receive", (0..1000).map(one_way));
    times(
        "CLI: `send`, until it is on disk",
        (0..200).map(|_| timed(|| ana.run(&["send", "operator@bob", text])).0),
    );
    times("CLI: `status`", (0..200).map(|_| timed(|| ana.run(&["status"])).0));
    throughput(&ana, &bob, text);
    native_throughput(&ana, &bob, text);
    peak_memory([&ana, &bob]);
}

/// Each sender waits for each `send`, and has a recipient that acknowledges what it gets.
fn throughput(ana: &Workspace, bob: &Workspace, text: &str) {
    let connect = |number| {
        let id = format!("agent-{number}");
        ana.run(&["share", "bob", &id]);
        bob.run(&["share", "ana", &id]);
        (format!("{id}@bob"), ana.agent(&id), bob.agent(&id))
    };
    let mut pairs: Vec<_> = (0..SENDERS).map(connect).collect();
    let (time, ()) = timed(|| {
        std::thread::scope(|scope| {
            for (to, sender, recipient) in &mut pairs {
                scope.spawn(|| (0..MESSAGES_PER_SENDER).for_each(|_| drop(sender.send(to, text))));
                scope.spawn(|| drain(recipient));
            }
        });
    });
    rate("MCP: 16 senders, received and acknowledged", time);
}

/// The same on the nodes' sockets, with no adapter processes in between.
#[tokio::main(flavor = "current_thread")]
async fn native_throughput(ana: &Workspace, bob: &Workspace, text: &str) {
    let connect = |workspace: &Workspace, id: &str| {
        let id = AgentChoice::Named(id.parse().unwrap());
        let agent = Some(AgentClaim { adapter: true, ..AgentClaim::beside(id, workspace.home()) });
        Client::new(
            Home::locate(Some(workspace.home())).unwrap(),
            "false".into(),
            Greeting { agent },
        )
    };
    let pair = async |number| {
        let id = format!("agent-{number}");
        let (sender, recipient) = (connect(ana, &id), connect(bob, &id));
        let send = async {
            for _ in 0..MESSAGES_PER_SENDER {
                sender
                    .call(SendMessage {
                        to: format!("{id}@bob"),
                        text: text.into(),
                        ..Default::default()
                    })
                    .await
                    .unwrap();
            }
        };
        tokio::join!(send, drain_natively(&recipient));
    };
    let started = std::time::Instant::now();
    futures::future::join_all((0..SENDERS).map(pair)).await;
    rate("Socket: 16 senders, received and acknowledged", started.elapsed());
}

async fn drain_natively(recipient: &Client) {
    let mut left = MESSAGES_PER_SENDER;
    while left > 0 {
        let page = recipient
            .call(Receive { timeout_seconds: Some(30.0), ..Default::default() })
            .await
            .unwrap();
        let id = |frame: &Frame| {
            if let Frame::Msg(message) = frame {
                message.message_id.to_string()
            } else {
                panic!("{frame:?}")
            }
        };
        left -= page.messages.len();
        recipient
            .call(Acknowledge {
                message_id: None,
                message_ids: Some(page.messages.iter().map(id).collect()),
            })
            .await
            .unwrap();
    }
}

fn rate(what: &str, time: std::time::Duration) {
    row(
        what,
        format!("{:.0} messages/s", (SENDERS * MESSAGES_PER_SENDER) as f64 / time.as_secs_f64()),
    );
}

fn drain(recipient: &mut Adapter) {
    let mut left = MESSAGES_PER_SENDER;
    while left > 0 {
        let page = recipient.call("receive", json!({ "timeout_seconds": 30 }));
        let ids: Vec<_> =
            items(&page["messages"]).iter().map(|frame| &frame["message_id"]).collect();
        left -= ids.len();
        recipient.call("acknowledge", json!({ "message_ids": ids }));
    }
}
