//! Which GPU is which when indices change.

use super::node::Node;
use crate::ledger::{GpuHistory, Presence};
use crate::model::*;
use crate::support::text::Text;

/// The UUIDs of the slots in use, in capitals if missing, and as ? if that is not known yet.
fn slots(node: &Node) -> String {
    let name = |history: &GpuHistory| match history.presence {
        Presence::Missing => history.identity.uuid.to_string().to_uppercase(),
        Presence::Unknown => "?".into(),
        _ => history.identity.uuid.to_string(),
    };
    node.ledger.cards.by_index().map(|(_, history)| name(history)).collect()
}

#[test]
fn a_gpu_that_does_not_come_back_is_missing_after_a_restart_or_a_reboot() {
    for interrupt in [Node::restart, Node::reboot] {
        for gone in 0..8 {
            let mut node = Node::new(8);
            interrupt(&mut node);
            let mut rest = String::from("abcdefgh");
            let missing = rest.remove(gone).to_ascii_uppercase();
            node.set_gpus(rest.as_bytes());
            node.tick();
            assert_eq!(slots(&node), format!("{rest}{missing}"));
        }
    }
}

#[test]
fn another_machine_a_new_card_and_a_card_of_a_virtual_machine_raise_no_alarm() {
    let mut node = Node::new(4);
    node.reboot();
    node.set_gpus(b"xy");
    node.snapshot.gpus[1].identity.pci_address = Text::new(b"slot");
    node.tick();
    assert_eq!(slots(&node), "xy");

    node.reboot();
    node.snapshot.gpus[1].identity.uuid = Text::new(b"z");
    node.tick();
    assert_eq!(slots(&node), "xz");

    node.host.uncounted_cards.insert(node.gpu(1).id, OnBus::PassedThrough);
    node.set_gpus(b"x");
    node.tick();
    assert_eq!(slots(&node), "x");
}

#[test]
fn nothing_is_missing_while_a_driver_is_still_counting() {
    let mut node = Node::new(3);
    node.reboot();
    node.set_gpus(b"a");
    node.snapshot.is_counting = true;
    node.tick();
    assert_eq!(slots(&node), "a??");
    node.set_gpus(b"ac");
    node.snapshot.is_counting = false;
    node.tick();
    assert_eq!(slots(&node), "acB");
}

#[test]
fn any_number_of_replaced_cards_leaves_the_others_their_history() {
    let mut node = Node::new(2);
    node.raise(48, 1);
    for card in 0..200 {
        node.snapshot.gpus[1].identity.pci_address = Text::new(b"slot");
        node.tick();
        node.snapshot.gpus[1].identity.uuid = Text::new(card.to_string().as_bytes());
        node.tick();
        assert_eq!((slots(&node), node.gpu(0).xids.count), (format!("a{card}"), 1));
    }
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
    let mask = |gpus| node.ledger.cards.numbering().mask(gpus);
    let places = node.ledger.processes.histories().map(|history| (mask(history.unseen_on), mask(history.ever_on)));
    assert_eq!(Vec::from_iter(places), [(0b10, 0b10)]);
}
