//! Which GPU is which when indices change.

use super::node::Node;
use crate::model::*;

/// The UUIDs of the slots in use, in capitals if missing.
fn slots(node: &Node) -> String {
    let histories = node.ledger.gpus.iter().take(node.ledger.gpus_in_use(&node.snapshot));
    let uuids = histories.map(|history| (history.identity.uuid.to_string(), history.is_missing));
    uuids.map(|(uuid, is_missing)| if is_missing { uuid.to_uppercase() } else { uuid }).collect()
}

#[test]
fn a_fit_gpu_is_missed_only_by_a_daemon_that_has_seen_it() {
    let mut node = Node::new(3);
    node.restart();
    node.set_gpus(b"ab");
    node.tick();
    assert_eq!(slots(&node), "ab");
    node.set_gpus(b"b");
    node.tick();
    assert_eq!(slots(&node), "bA");
}

#[test]
fn a_gpu_without_a_uuid_is_taken_for_the_one_that_is_left_over() {
    let mut node = Node::new(2);
    node.set_gpus(b"\0a");
    node.tick();
    assert_eq!(slots(&node), "ba");
}

#[test]
fn processes_follow_their_gpu_to_another_index() {
    let mut node = Node::new(2);
    node.add(10, 0, None);
    node.tick();
    node.set_gpus(b"ba");
    node.silence(1, Condition::Lost);
    node.snapshot.processes.clear();
    node.tick();
    let places = node.ledger.processes.all().map(|(history, _)| (history.unseen_on, history.ever_on));
    assert_eq!(Vec::from_iter(places), [(GpuSet(0b10), GpuSet(0b10))]);
}
