//! The chat over a long history.

use std::time::Duration;

use pairtask::{
    client::Client,
    model::{local::Greeting, ops::SendMessage},
    node::Home,
};

use crate::{
    figures::{idle_cpu, row, timed, times},
    support::{Terminal, Workspace},
    two_nodes,
};

const MESSAGES: usize = 100_000;

pub fn run() {
    let (ana, _bob) = two_nodes();
    let mut claude = ana.agent("claude");
    fill(&ana);
    claude.send("*", "the newest");
    let open = || {
        let chat = Terminal::start(&mut ana.command(&["chat"]));
        chat.sees("the newest");
        chat
    };
    times(
        "100,000 messages: from start to the newest on the screen",
        (0..20).map(|_| timed(open).0),
    );

    let mut chat = open();
    let push = |number| {
        std::thread::sleep(Duration::from_millis(300));
        timed(|| {
            (
                claude.send("*", &format!("pushed {number}.")),
                chat.sees(&format!("pushed {number}.")),
            )
        })
        .0
    };
    times("from `send` to the screen", (0..20).map(push));
    std::thread::sleep(Duration::from_secs(1));
    row(
        "CPU time of the chat and its node in 10 idle seconds",
        format!("{:?}", idle_cpu([chat.pid(), ana.pid()])),
    );
    chat.press("/number 0.\r");
    chat.sees("containing");
    times("searching back to the oldest", [timed(|| chat.sees("│ Message number 0.")).0]);
}

#[tokio::main(flavor = "current_thread")]
async fn fill(ana: &Workspace) {
    let client =
        Client::new(Home::locate(Some(ana.home())).unwrap(), "false".into(), Greeting::default());
    let send = |number| {
        let text = format!(
            "Message number {number}. {}",
            "The parser now keeps the **key order**. ".repeat(5)
        );
        client.call(SendMessage { to: "*".into(), text, ..SendMessage::default() })
    };
    for first in (0..MESSAGES).step_by(50) {
        futures::future::try_join_all((first..first + 50).map(send)).await.unwrap();
    }
}
