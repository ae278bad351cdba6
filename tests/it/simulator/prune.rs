//! A prune that is cut short between two of its commits.

use pairtask::{
    broker::{
        Caller,
        mail::{
            post::{Composed, Post},
            prune::Batch,
        },
    },
    model::ops::{History, Receive, SendMessage, SetRoom},
    store::tables::MESSAGES,
};
use rand::{SeedableRng, rngs::StdRng};

use super::{AGENTS, DAY, name, node::Node};

#[test]
fn a_prune_that_was_cut_short_is_finished_whole_by_one_of_a_longer_age() {
    let dice = &mut StdRng::seed_from_u64(1);
    let (mut node, members) = (Node::new(0, dice), Some(AGENTS.map(name).into()));
    node.apply(dice, &Caller::Operator, SetRoom { name: name("all"), members, remove: false });
    // With their copies, these are more rows than one commit marks.
    for _ in 0..350 {
        let (to, text, ack_requested) = ("*".into(), "news".into(), Some(false));
        let send = SendMessage { to, text, ack_requested, ..SendMessage::default() };
        node.apply(dice, &Caller::Operator, Post::new(Composed::Message(send), None)).unwrap();
    }
    let readers = AGENTS.map(|agent| Caller::Agent(name(agent)));
    for reader in &readers {
        while !node.apply(dice, reader, Receive::default()).unwrap().messages.is_empty() {}
    }
    node.now += 10 * DAY;
    let [short, long] = [1, 90].map(|days| Batch::Mark {
        before: node.now - days * DAY,
        from: None,
        has_marked: false,
    });
    let (_, rest) = node.apply(dice, &Caller::Operator, short).unwrap();
    assert!(matches!(rest, Some(Batch::Mark { has_marked: true, .. })));

    let mut next = Some(long);
    while let Some(batch) = next {
        (_, next) = node.apply(dice, &Caller::Operator, batch).unwrap();
    }
    assert_eq!(node.look(|txn| txn.all(MESSAGES, &())).len(), 0);
    for reader in &readers {
        assert!(node.ask(reader, History::default()).unwrap().messages.is_empty());
    }
}
