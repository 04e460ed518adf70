//! What a daemon takes over from the maps of the one before.

use super::{Checkpoint, Stamp};
use crate::ledger::tests::node::{Node, ROOT};
use crate::model::*;
use crate::schema::*;

/// Has something in every field that outlasts a restart.
fn used_node() -> Node {
    let mut node = Node::new(1);
    node.set(Metric::SmUtil, 50);
    node.set(Metric::Power, 200_000);
    node.add(10, 0, Some(50)).memory = Some(70);
    node.add(11, 0, None);
    node.raise(48, 1);
    node.raise(13, 2);
    node.raise(94, 1);
    for errors in [0, 100] {
        node.set(Metric::PcieReplays, errors);
        node.set(Metric::NvlinkErrors, errors);
        node.run(500);
    }
    node.step_after(400);
    node.snapshot.gpus[0].metrics[Metric::SmUtil] = None;
    node.snapshot.processes.pop();
    node.snapshot.processes[0].memory = Some(7);
    node.snapshot.processes[0].sampled_at_ns = Some(node.now());
    node.host.removed_cgroups.push(CgroupId(11));
    node.tick();
    node
}

#[test]
fn a_restart_that_takes_no_time_changes_no_record() {
    let mut node = used_node();
    let mut before = node.records().clone();
    // A cgroup's busy share is about the last step, which a new daemon has not seen.
    for (_, cgroup) in &mut before.cgroup_tree {
        (cgroup.busy_pct, cgroup.valid_fields) = (0, cgroup.valid_fields & !PID_VALID_BUSY_PCT);
    }
    node.restart();
    node.snapshot.processes[0].sampled_at_ns = None;
    node.step_after(0);
    let after = node.records();
    assert_eq!(after.device_info[0], before.device_info[0]);
    assert_eq!(after.cgroup_tree, before.cgroup_tree);
    assert_eq!((&after.pid_info, &after.per_pid), (&before.pid_info, &before.per_pid));
}

#[test]
fn mock_history_is_not_taken_for_real() {
    let mut node = used_node();
    let mut left = node.records().clone();
    left.status.source = SOURCE_MOCK;
    node.restart_on(&left);
    node.tick();
    assert_eq!((node.records().device_info[0].xid_count, node.has_account(ROOT)), (0, false));
}

#[test]
fn a_process_without_a_start_time_loses_its_peak_and_does_not_start_twice() {
    let mut node = used_node();
    node.owner(10).started_at_ns = None;
    let mut left = node.records().clone();
    left.pid_info[0].1.valid_fields &= !PID_VALID_START_TIME;
    node.restart_on(&left);
    node.events.clear();
    node.tick();
    assert_eq!(node.records().pid_info[0].1.peak_gpu_memory, 7);
    assert!(!node.events.iter().any(|event| matches!(event, EventKind::ProcessStart(_))));
}

#[test]
fn a_process_on_a_silent_gpu_has_ended_only_if_the_kernel_clearly_says_so() {
    for is_in_doubt in [false, true] {
        let mut node = used_node();
        node.restart();
        node.silence(0, Condition::Lost);
        *node.owner(10) = Owner { cgroup_is_in_doubt: is_in_doubt, ..Owner::default() };
        node.tick();
        assert_eq!(node.ledger.processes.all().count(), usize::from(is_in_doubt));
    }
}

#[test]
fn a_fault_of_the_first_release_stands_without_its_causes() {
    let mut node = Node::new(1);
    let mut left = node.records().clone();
    left.device_info[0].health = HEALTH_FAULTED;
    left.device_info[0].last_xid = 79;
    node.restart_on(&left);
    node.tick();
    assert_eq!((node.verdict().health, node.verdict().fault_xid), (Health::Faulted, Xid(79)));
}

#[test]
fn silence_is_no_sign_of_a_reset() {
    for pace in [Pace::Normal, Pace::Slow, Pace::Hung] {
        let mut node = used_node();
        node.silence(0, Condition::Unknown);
        node.snapshot.gpus[0].pace = pace;
        node.tick();
        node.restart();
        node.set_gpus(b"a");
        node.tick();
        assert_eq!(node.verdict().health, Health::Faulted, "{pace:?}");
    }
}

#[test]
fn no_total_falls_when_there_are_more_devices_than_their_map_holds() {
    let mut node = Node::new(4);
    let jobs = (WORKLOAD_DEVICE_ENTRIES / 4 + 2) as u32;
    for pid in 10..10 + jobs {
        (0..4).for_each(|gpu| _ = node.add(pid, gpu, Some(1)));
        node.host.new_workloads.push((CgroupId(pid.into()), WorkloadName::new(WorkloadKind::Job, pid.to_string())));
    }
    node.tick();
    node.host.new_workloads.clear();
    for pid in 10..10 + jobs {
        let workload = node.ledger.cgroups.account_mut(CgroupId(pid.into())).unwrap().workload.as_mut().unwrap();
        workload.allocation.allocated_ns = pid.into();
    }
    node.run(1000);
    node.snapshot.processes.clear();
    node.run(1000);
    let totals =
        |node: &Node| Vec::from_iter(node.records().workloads.iter().map(|(_, it)| (it.allocated_ns, it.held_ns)));
    let before = totals(&node);
    assert!(node.records().status.dropped_workload_devices > 0 && before.iter().all(|&(one, other)| one * other > 0));
    node.restart();
    node.tick();
    assert!(totals(&node) == before);
}

#[test]
fn a_damaged_checkpoint_is_refused_or_read_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let whole = Checkpoint::encode(&used_node().ledger, Stamp::default(), &[], 0);
    let length = super::checkpoint::length_in_bytes(&whole);
    assert!((0..length).all(|cut| Checkpoint::decode(&whole[..cut]).is_none()));
    for _ in 0..2000 {
        let mut bytes = whole.clone();
        bytes[random.usize(..length)] = random.u8(..);
        Checkpoint::decode(&bytes);
    }
}
