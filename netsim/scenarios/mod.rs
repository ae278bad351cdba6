//! The rows of the table.

mod clocks;
mod faults;
mod guide;
mod hub;
mod kinds;
mod lan;
mod large;
mod mailbox;
mod pairs;

use crate::Group;

/// Rows that mostly wait run many abreast; those that load the machine have it to themselves.
pub fn all() -> Vec<Group> {
    let group = |title, abreast, rows| Group { title, abreast, rows };
    vec![
        group("The lab, probed with plain sockets", 6, kinds::rows()),
        group("On a LAN", 3, lan::rows()),
        group("Pairing and a review: inviter to joiner", 3, pairs::rows()),
        group("From the docs", 1, guide::rows()),
        group("Faults, under messages both ways", 8, faults::rows()),
        group("Nodes that are up in turns", 2, mailbox::rows()),
        group("Wrong clocks", 2, clocks::rows()),
        group("Load", 1, vec![large::row(), hub::row()]),
    ]
}
