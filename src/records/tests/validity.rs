//! What the records vouch for, and what they leave out first.

use crate::ledger::tests::node::{Node, ROOT};
use crate::model::*;
use crate::schema::*;
use crate::support::{clock::MILLISECOND, sorted};

#[test]
fn the_stamp_never_moves_forward_without_a_reading() {
    let mut node = Node::new(1);
    let read_ns = node.now();
    node.silence(0, Condition::Unknown);
    node.tick();
    assert_eq!(node.records().meta.last_update_boottime_ns, read_ns);
    node.snapshot.state = DaemonState::Recovering;
    for _ in 0..10 {
        node.tick();
        assert_eq!(node.records().meta.last_update_boottime_ns, read_ns - 101 * MILLISECOND);
    }
}

#[test]
fn a_cgroup_has_the_highest_load_and_only_the_validity_of_all_its_processes() {
    const BOTH: u32 = PID_VALID_MEMORY | PID_VALID_UTILIZATION;
    let mut node = Node::new(1);
    for (pid, sm) in [(10, 20), (11, 60), (12, 40)] {
        node.add(pid, 0, Some(sm));
        node.owner(pid).cgroup = Some(CgroupId(10));
    }
    let cgroup = |node: &mut Node| {
        node.tick();
        let (_, record) = node.records().per_cgroup[0];
        (record.sm_util_pct_max, record.valid_fields)
    };
    assert_eq!(cgroup(&mut node), (60, BOTH));
    node.snapshot.processes[1].memory = None;
    assert_eq!(cgroup(&mut node), (60, PID_VALID_UTILIZATION));
    node.add(13, 0, Some(0));
    *node.owner(13) = Owner { cgroup_is_in_doubt: true, ..Owner::default() };
    assert_eq!(cgroup(&mut node), (60, 0));
}

#[test]
fn a_process_with_a_silent_gpu_has_no_valid_totals() {
    let mut node = Node::new(2);
    node.add(10, 0, Some(5));
    node.add(10, 1, Some(90));
    node.tick();
    node.silence(1, Condition::Unknown);
    node.tick();
    assert_eq!(node.records().pid_info[0].1.valid_fields & (PID_VALID_MEMORY | PID_VALID_UTILIZATION), 0);
}

#[test]
fn full_maps_keep_ancestors_and_the_largest_cgroups() {
    let mut node = Node::new(1);
    let count = HASH_ENTRIES as u32 + 5;
    for pid in 10..10 + count {
        node.add(pid, 0, None).memory = Some(pid.into());
    }
    node.tick();
    let records = node.records();
    assert_eq!(records.per_cgroup[0].0, u64::from(10 + count) - MOST_ENTRIES as u64);
    assert!(sorted::find(&records.cgroup_tree, ROOT).is_some());
    assert_eq!((records.cgroup_tree[1].0, records.status.dropped_cgroups), (16, 6));
}
