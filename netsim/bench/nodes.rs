//! pairtask's nodes as a broker, reached on their sockets.

use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use pairtask::{
    client::Client,
    model::{
        frame::{Frame, Stage},
        local::{AgentChoice, AgentClaim, Greeting},
        ops::{Acknowledge, Receive, SendMessage},
    },
    node::Home,
};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::{
    drive::{Broker, Recipient, SENDERS, Sender},
    support::{Workspace, eventually},
};

/// `sender-N` are in the first, and `codex` in the last.
pub struct Nodes(pub Vec<Workspace>, Vec<Server>);

pub struct Writer(Client, String);

/// With what it has yet to acknowledge.
pub struct Reader(Client, Vec<String>);

/// A process with whatever it starts, stopped when this is dropped.
pub struct Server(Child);

/// All that the benchmarks raise. Every commit is synced.
pub const LIMITS: &str =
    "messages_per_minute = 60000000\nlink_entries_per_hour = 3600000000\ninbox_messages = 10000000";

impl Nodes {
    /// `prefix` is what the nodes are run through.
    pub fn start(count: usize, prefix: &[&str]) -> Self {
        let mut nodes = Self(Vec::new(), Vec::new());
        for name in ["ana", "bob"].into_iter().take(count) {
            let mut workspace = Workspace::with_limits(name, LIMITS);
            if !prefix.is_empty() {
                workspace.program.splice(..0, prefix.iter().map(|word| (*word).to_owned()));
                nodes.1.push(Server::start(&mut workspace.command(&["node"])));
                workspace.program.drain(..prefix.len());
                let socket = workspace.home().join("operator.sock");
                eventually("the node listens", || socket.exists().then_some(()));
            }
            nodes.0.push(workspace);
        }
        if let [ana, bob] = &nodes.0[..] {
            bob.run(&["pair", &ana.invite(&[]), "--share", "codex"]);
            for number in 0..SENDERS {
                ana.run(&["share", "bob", &sender_id(number)]);
            }
        }
        nodes.last().run(&["--as", "codex", "inbox"]);
        nodes
    }

    pub fn last(&self) -> &Workspace {
        self.0.last().unwrap()
    }

    pub fn recipients_address(&self) -> String {
        format!("codex@{}", self.last().name)
    }
}

pub fn sender_id(number: usize) -> String {
    format!("sender-{}", number % SENDERS)
}

impl Broker for Nodes {
    type Sender = Writer;
    type Recipient = Reader;

    async fn sender(&self, number: usize) -> Writer {
        Writer(connect(&self.0[0], &sender_id(number)).await, self.recipients_address())
    }

    async fn recipient(&self) -> Reader {
        Reader(connect(self.last(), "codex").await, Vec::new())
    }

    fn kill(&mut self, is_senders: bool) {
        self.0[usize::from(!is_senders)].kill();
    }

    fn start_again(&mut self, is_senders: bool) {
        self.0[usize::from(!is_senders)].run(&["up"]);
    }
}

impl Sender for Writer {
    async fn send(&mut self, text: &str) {
        let message = SendMessage { to: self.1.clone(), text: text.into(), ..Default::default() };
        assert_ne!(self.0.call(message).await.unwrap().stage, Stage::Held, "{text}");
    }
}

impl Recipient for Reader {
    async fn take(&mut self) -> usize {
        let receive = Receive { timeout_seconds: Some(30.0), ..Default::default() };
        let ids = std::mem::take(&mut self.1);
        let ((), page) = tokio::join!(acknowledge(&self.0, ids), self.0.call(receive));
        for frame in page.unwrap().messages {
            let Frame::Msg(message) = frame else { panic!("{frame:?}") };
            self.1.push(message.message_id.to_string());
        }
        assert!(!self.1.is_empty(), "nothing came");
        self.1.len()
    }

    async fn settle(&mut self) {
        acknowledge(&self.0, std::mem::take(&mut self.1)).await;
    }
}

async fn acknowledge(client: &Client, ids: Vec<String>) {
    if !ids.is_empty() {
        client.call(Acknowledge { message_id: None, message_ids: Some(ids) }).await.unwrap();
    }
}

async fn connect(workspace: &Workspace, id: &str) -> Client {
    let id = AgentChoice::Named(id.parse().unwrap());
    let greeting = Greeting { agent: Some(AgentClaim::beside(id, workspace.home())) };
    let client =
        Client::new(Home::locate(Some(workspace.home())).unwrap(), "false".into(), greeting);
    client.call(pairtask::model::ops::Workspaces::default()).await.unwrap();
    client
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        Self(command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).spawn().unwrap())
    }

    pub fn end(&mut self, signal: Signal) {
        if self.0.try_wait().unwrap().is_none() {
            kill_process_group(Pid::from_child(&self.0), signal).unwrap();
            self.0.wait().unwrap();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end(Signal::KILL);
    }
}
