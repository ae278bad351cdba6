//! Waking, where it takes minutes.

use std::{collections::BTreeSet, time::Duration};

use pairtask::{
    broker::{
        Caller,
        agents::Attach,
        mail::post::{Composed, Post},
        wakes::nudges::{Nudge, Waiter},
    },
    model::{
        local::{AgentChoice, AgentClaim},
        ops::{Hook, SendMessage},
        wake::{Wake, Window},
    },
};
use rand::{SeedableRng, rngs::StdRng};

use super::{name, node::Node};

#[test]
fn a_turn_whose_end_is_never_reported_holds_nudges_back_for_ten_minutes_at_a_time() {
    let dice = &mut StdRng::seed_from_u64(1);
    let (mut node, codex) = (Node::new(0, dice), Caller::Agent(name("codex")));
    let window = Some(Window { pid: 1, thread: Some("thread".into()) });
    let claim = AgentClaim::beside(AgentChoice::Named(name("codex")), "/project".into());
    let claim = AgentClaim { window: window.clone(), ..claim };
    node.apply(dice, &Caller::Node, Attach { claim, pid: None, owned: BTreeSet::new() }).unwrap();
    node.apply(dice, &codex, Hook::Typed).unwrap();
    let send = SendMessage { to: "codex".into(), text: "news".into(), ..SendMessage::default() };
    node.apply(dice, &Caller::Operator, Post::new(Composed::Message(send), None)).unwrap();

    let waiter = Waiter { route: Wake::Queue, window };
    let nudged = [9, 2, 9, 2].map(|minutes| {
        node.now += Duration::from_mins(minutes);
        node.apply(dice, &codex, Nudge(waiter.clone())).unwrap()
    });
    assert_eq!(nudged, [false, true, false, true]);
}
