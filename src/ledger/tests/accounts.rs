//! What each cgroup is charged, and how long its account stays.

use super::node::{Node, ROOT};
use crate::ledger::CgroupTree;
use crate::model::*;
use crate::support::clock::MILLISECOND;

/// Held, busy, unjudged and unobserved.
fn times_ms(node: &Node, id: u64) -> [u64; 4] {
    let account = node.account(id);
    [account.usage.held_ns, account.usage.busy_ns, account.usage.unjudged_ns, account.usage.unobserved_ns]
        .map(|ns| ns / MILLISECOND)
}

#[test]
fn a_newcomer_pays_nothing_for_the_past_and_a_gap_is_unobserved() {
    let mut node = Node::new(1);
    node.set(Metric::SmUtil, 50);
    node.add(10, 0, Some(50));
    node.tick();
    assert_eq!(times_ms(&node, 10), [0; 4]);
    node.step_after(300);
    node.step_after(301);
    assert_eq!(times_ms(&node, 10), [300, 150, 0, 301]);
    node.snapshot.gpus[0].pace = Pace::Held;
    node.tick();
    assert_eq!(times_ms(&node, 10), [300, 150, 0, 401]);
}

#[test]
fn work_that_no_sample_explains_is_the_ancestors_and_only_the_unknown_is_unjudged() {
    let mut node = Node::new(1);
    node.set(Metric::SmUtil, 80);
    node.add(10, 0, Some(20));
    node.add(11, 0, Some(0));
    node.add(12, 0, None);
    node.run(1100);
    assert_eq!([10, 11, 12].map(|id| times_ms(&node, id)), [[1000, 200, 0, 0], [1000, 0, 0, 0], [1000, 0, 1000, 0]]);
    assert_eq!(times_ms(&node, ROOT), [1000, 800, 0, 0]);
}

#[test]
fn a_gpu_is_not_both_held_and_unobserved() {
    let mut node = Node::new(1);
    node.set(Metric::SmUtil, 0);
    node.add(10, 0, Some(0));
    node.add(11, 0, Some(0));
    node.tick();
    node.snapshot.processes.pop();
    node.snapshot.gpus[0].processes_known = false;
    node.tick();
    assert_eq!([11, ROOT].map(|id| times_ms(&node, id)), [[0, 0, 0, 100], [100, 0, 0, 0]]);
    assert_eq!([11, ROOT].map(|id| node.account(id).current.process_count), [0, 1]);
}

#[test]
fn a_partition_is_its_part_of_its_own_gpu_even_if_others_are_hidden() {
    let mut node = Node::new(2);
    node.set(Metric::MemTotal, 1000);
    node.add_partition(0, 5, 250, 100);
    node.add_partition(1, 5, 250, 10);
    node.add(10, 0, None).instance = Some(InstanceId(5));
    node.add(11, 1, None).instance = Some(InstanceId(5));
    node.add(12, 0, None).instance = Some(InstanceId(6));
    node.run(1100);
    assert_eq!([10, 11, 12].map(|id| times_ms(&node, id)), [[250, 250, 0, 0], [1000, 100, 0, 0], [0, 0, 0, 1000]]);
}

#[test]
fn memory_is_incomplete_wherever_a_part_may_be_missing() {
    let mut node = Node::new(2);
    node.add(10, 0, None);
    node.add(11, 1, None);
    let complete = |node: &mut Node| {
        node.tick();
        [10, 11, ROOT].map(|id| node.account(id).current.memory_is_complete)
    };
    assert_eq!(complete(&mut node), [true; 3]);
    node.owner(11).cgroup_is_in_doubt = true;
    assert_eq!(complete(&mut node), [false; 3]);
    node.owner(11).cgroup_is_in_doubt = false;
    node.snapshot.processes[1].memory = None;
    assert_eq!(complete(&mut node), [true, false, false]);
    node.silence(1, Condition::Lost);
    assert_eq!(complete(&mut node), [true, false, false]);
}

#[test]
fn a_removal_covers_what_is_below_and_closes_the_accounts_after_an_hour() {
    let mut node = Node::new(1);
    node.add(10, 0, None);
    node.place_cgroup(10, 2, 2);
    node.place_cgroup(2, ROOT, 1);
    node.tick();
    node.snapshot.processes.clear();
    node.host.removed_cgroups.push(CgroupId(2));
    node.tick();
    assert_eq!([ROOT, 2, 10].map(|id| node.account(id).removed_at_ns), [None, Some(node.now()), Some(node.now())]);
    node.step_after(3_599_900);
    assert!(node.has_account(10));
    node.tick();
    assert_eq!([ROOT, 2, 10].map(|id| node.has_account(id)), [true, false, false]);
}

#[test]
fn a_cgroup_with_a_process_is_not_removed() {
    let mut node = Node::new(1);
    node.place_cgroup(10, ROOT, 1);
    node.host.removed_cgroups.push(CgroupId(10));
    node.tick();
    assert_eq!(node.account(10).removed_at_ns, Some(node.now()));
    node.add(10, 0, None);
    node.host.removed_cgroups.push(CgroupId(10));
    node.tick();
    assert_eq!(node.account(10).removed_at_ns, None);
}

#[test]
fn a_child_makes_room_before_its_parent() {
    let mut node = Node::new(1);
    node.place_cgroup(2, ROOT, 1);
    node.place_cgroup(3, 2, 2);
    for pid in (10..).take(CgroupTree::CAPACITY - 2) {
        node.add(pid, 0, None);
    }
    node.tick();
    assert_eq!([2, 3].map(|id| node.has_account(id)), [true, false]);
}

#[test]
fn the_time_that_a_slow_driver_takes_is_charged() {
    for tick_ms in (0..=5000).step_by(250) {
        let mut node = Node::new(1);
        node.set(Metric::SmUtil, 100);
        node.add(10, 0, Some(100));
        node.tick();
        node.snapshot.tick_ns = tick_ms * MILLISECOND;
        node.step_after(100 + tick_ms);
        node.step_after(400 + tick_ms);
        assert_eq!(times_ms(&node, 10), [100 + tick_ms, 100 + tick_ms, 0, 400 + tick_ms]);
    }
}

#[test]
fn only_totals_whose_beginning_no_daemon_saw_say_so() {
    let mut node = Node::new(1);
    node.add(10, 0, None);
    node.tick();
    node.restart();
    node.add(11, 0, None);
    node.tick();
    node.add(12, 0, None);
    node.tick();
    assert_eq!([10, 11, 12].map(|id| node.account(id).lacks_beginning), [false, true, false]);
}
