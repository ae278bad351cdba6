//! The consultant's guide as it is written, with both sides behind NAT.

use crate::{
    Row,
    lab::{
        Kind::{Cone, Public, Symmetric},
        Lab,
    },
    support::{APPROVES, Repo, follow_guide},
};

pub fn rows() -> Vec<Row> {
    vec![Row::new("guide: a consultant and a client behind NATs", || {
        let lab = Lab::new();
        let sites = [Public, Cone, Symmetric].map(|kind| lab.site(kind));
        let people = [(0, "server"), (1, "ana"), (2, "bob")]
            .map(|(at, name)| sites[at].host.workspace(name));
        people.iter().for_each(|person| person.furnish());
        people[2].install("claude", APPROVES);
        follow_guide("consultant", &people.each_ref(), &Repo::with_change());
        "the verdict is verified".to_owned()
    })]
}
