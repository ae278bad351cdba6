//! The load, which is the same for every broker.

use std::time::{Duration, Instant};

use futures::future::join_all;

use crate::corpus::Corpus;

/// One or two servers, with one recipient behind the last.
pub trait Broker {
    type Sender: Sender;
    type Recipient: Recipient;

    async fn sender(&self, number: usize) -> Self::Sender;
    async fn recipient(&self) -> Self::Recipient;
    /// `kill -9` of the sender's server or the recipient's.
    fn kill(&mut self, is_senders: bool);
    fn start_again(&mut self, is_senders: bool);
}

pub trait Sender {
    /// Ends when the broker says that it has the message.
    async fn send(&mut self, text: &str);
}

pub trait Recipient {
    /// Waits for messages and counts them. It acknowledges them without waiting for the answer.
    async fn take(&mut self) -> usize;
    /// Ends when the broker has confirmed the acknowledgements.
    async fn settle(&mut self);
}

pub const SENDERS: usize = 16;

/// Messages a second, from the first send to the last acknowledgement. Each sender has a connection
/// of its own, and waits for each answer.
pub async fn rate(broker: &impl Broker, senders: usize, messages: usize) -> f64 {
    let (each, texts) = (messages / senders, Corpus::new().texts(messages.min(4_096)));
    let mut clients = join_all((0..senders).map(|number| broker.sender(number))).await;
    let (mut recipient, texts) = (broker.recipient().await, &texts);
    let send = clients.iter_mut().enumerate().map(async |(number, sender)| {
        for index in number * each..(number + 1) * each {
            sender.send(&texts[index % texts.len()]).await;
        }
    });
    let started = Instant::now();
    tokio::join!(join_all(send), drain(&mut recipient, each * senders));
    (each * senders) as f64 / started.elapsed().as_secs_f64()
}

pub async fn drain(recipient: &mut impl Recipient, messages: usize) {
    let mut taken = 0;
    while taken < messages {
        taken += recipient.take().await;
    }
    recipient.settle().await;
    assert_eq!(taken, messages, "some came twice");
}

/// From the start of each send until a recipient that was waiting has the message.
pub async fn latencies(broker: &impl Broker, messages: usize) -> Vec<Duration> {
    let (mut sender, mut recipient) = (broker.sender(0).await, broker.recipient().await);
    let mut times = Vec::new();
    for text in Corpus::new().texts(messages) {
        let send = async {
            // The wait has reached its server, and the last message's receipts are through.
            tokio::time::sleep(Duration::from_millis(3)).await;
            let started = Instant::now();
            sender.send(&text).await;
            started
        };
        let receive = async { (recipient.take().await, Instant::now()).1 };
        let (started, ended) = tokio::join!(send, receive);
        recipient.settle().await;
        times.push(ended - started);
    }
    times
}

/// From the start of a server that was killed until a new message has come through both.
pub async fn recovery(broker: &mut impl Broker, is_senders: bool) -> Duration {
    rate(broker, 1, 10).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    broker.kill(is_senders);
    let started = Instant::now();
    broker.start_again(is_senders);
    let (mut sender, mut recipient) = (broker.sender(0).await, broker.recipient().await);
    sender.send("again").await;
    recipient.take().await;
    let time = started.elapsed();
    recipient.settle().await;
    time
}
