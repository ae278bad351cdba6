//! NATS JetStream: a stream on file and a durable pull consumer with explicit acknowledgements.
//! With two servers, each has a domain of its own, and the second's stream sources the first's
//! over a leaf link with TLS.

use std::{
    net::{TcpListener, TcpStream},
    process::Command,
};

use async_nats::jetstream::{
    self, Context, Message,
    consumer::{PullConsumer, pull},
    stream::{Config, External, Source},
};
use futures::StreamExt;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::{
    drive::{Broker, Recipient, Sender},
    nodes::Server,
    support::{eventually, isolated},
};

pub struct Nats {
    servers: Vec<(Server, u16)>,
    folder: TempDir,
    prefix: &'static [&'static str],
}

pub struct Consumer {
    messages: pull::Stream,
    /// Its acknowledgement is sent with the next, or confirmed by `settle`.
    last: Option<Message>,
}

pub fn version() -> String {
    let output = Command::new("nats-server").arg("--version").output();
    let Ok(output) = output else {
        panic!("this part needs nats-server 2.10 or newer on the PATH")
    };
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

impl Nats {
    /// `prefix` is what the servers are run through.
    pub async fn start(count: usize, is_synced: bool, prefix: &'static [&'static str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(folder.path().join("cert.pem"), key.cert.pem()).unwrap();
        std::fs::write(folder.path().join("key.pem"), key.signing_key.serialize_pem()).unwrap();
        let free = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [first, second, leaf] = free.map(|port| port.local_addr().unwrap().port());
        let links = [
            format!("listen: 127.0.0.1:{leaf}, tls {{ cert_file: cert.pem, key_file: key.pem }}"),
            format!(
                "remotes: [{{ url: \"tls://127.0.0.1:{leaf}\", tls {{ ca_file: cert.pem }} }}]"
            ),
        ];
        let mut nats = Self { servers: Vec::new(), folder, prefix };
        for (number, (port, link)) in [first, second].into_iter().zip(links).take(count).enumerate()
        {
            let sync = if is_synced { "sync_interval: always" } else { "" };
            let config = format!(
                "server_name: s{number}\nlisten: 127.0.0.1:{port}\nleafnodes {{ {link} }}\n\
                 jetstream {{ store_dir: store{number}, domain: d{number}, {sync} }}\n"
            );
            std::fs::write(nats.folder.path().join(format!("{number}.conf")), config).unwrap();
            nats.servers.push((nats.launch(number, port), port));
        }
        let stream = Config { name: "mail".into(), ..Config::default() };
        let published = Config { subjects: vec!["mail".into()], ..stream.clone() };
        let mut last = nats.context(0).await.create_stream(published).await.unwrap();
        if count == 2 {
            let external =
                Some(External { api_prefix: "$JS.d0.API".into(), delivery_prefix: None });
            let source = Source { name: "mail".into(), external, ..Source::default() };
            let sourced = Config { sources: Some(vec![source]), ..stream };
            last = nats.context(1).await.create_stream(sourced).await.unwrap();
        }
        let consumer =
            pull::Config { durable_name: Some("recipient".into()), ..Default::default() };
        last.create_consumer(consumer).await.unwrap();
        nats
    }

    fn launch(&self, number: usize, port: u16) -> Server {
        let config = format!("{number}.conf");
        let words = [self.prefix, &["nats-server", "--config", &config, "--log", "log"]].concat();
        let server = Server::start(isolated(words[0], self.folder.path()).args(&words[1..]));
        eventually("NATS listens", || TcpStream::connect(("127.0.0.1", port)).ok());
        server
    }

    async fn context(&self, number: usize) -> Context {
        let address = format!("127.0.0.1:{}", self.servers[number].1);
        jetstream::new(async_nats::connect(address).await.unwrap())
    }
}

impl Broker for Nats {
    type Sender = Context;
    type Recipient = Consumer;

    async fn sender(&self, _: usize) -> Context {
        self.context(0).await
    }

    async fn recipient(&self) -> Consumer {
        let context = self.context(self.servers.len() - 1).await;
        let consumer: PullConsumer =
            context.get_consumer_from_stream("recipient", "mail").await.unwrap();
        Consumer { messages: consumer.messages().await.unwrap(), last: None }
    }

    fn kill(&mut self, is_senders: bool) {
        self.servers[usize::from(!is_senders)].0.end(Signal::KILL);
    }

    fn start_again(&mut self, is_senders: bool) {
        let number = usize::from(!is_senders);
        self.servers[number].0 = self.launch(number, self.servers[number].1);
    }
}

impl Sender for Context {
    async fn send(&mut self, text: &str) {
        self.publish("mail", text.to_owned().into()).await.unwrap().await.unwrap();
    }
}

impl Recipient for Consumer {
    async fn take(&mut self) -> usize {
        if let Some(last) = self.last.take() {
            last.ack().await.unwrap();
        }
        self.last = Some(self.messages.next().await.unwrap().unwrap());
        1
    }

    async fn settle(&mut self) {
        self.last.take().unwrap().double_ack().await.unwrap();
    }
}
