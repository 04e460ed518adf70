//! How repeats are turned into few events.

use super::node::Node;
use crate::model::*;
use crate::support::clock::MILLISECOND;

#[test]
fn repeats_of_an_xid_come_once_a_second_and_none_is_lost() {
    let mut node = Node::new(1);
    for _ in 0..15 {
        node.raise(13, 3);
        node.tick();
    }
    node.run(3000);
    let counts = node.events.iter().filter_map(|kind| match kind {
        EventKind::Xid { error, .. } => Some(error.count),
        _ => None,
    });
    assert_eq!(Vec::from_iter(counts), [3, 30, 12]);
}

#[test]
fn throttling_counts_from_half_a_second_and_ends_after_two_without() {
    let mut node = Node::new(1);
    node.events.clear();
    for (reasons, milliseconds) in [(4, 500), (0, 2000), (4, 600), (0, 1900), (8, 100), (0, 2000)] {
        node.set(Metric::Throttle, reasons);
        node.run(milliseconds);
    }
    let [EventKind::ThrottleBegin { reasons: 4 }, EventKind::ThrottleEnd { reasons: 12, duration_ns }] =
        node.events[..]
    else {
        panic!("{:?}", node.events);
    };
    assert_eq!(duration_ns, 2500 * MILLISECOND);
}
