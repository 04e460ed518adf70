//! When faults and warnings are raised, and what clears them.

use super::node::Node;
use crate::model::*;

#[test]
fn only_a_gpu_that_shows_a_reset_loses_its_xid_once() {
    let cases = [
        (DaemonState::Released, Condition::Unknown, Health::Faulted),
        (DaemonState::Publishing, Condition::ResetRequired, Health::Ok),
        (DaemonState::Waiting, Condition::Unknown, Health::Faulted),
        (DaemonState::Publishing, Condition::Lost, Health::Faulted),
        (DaemonState::Recovering, Condition::Unknown, Health::Faulted),
    ];
    for (state, condition, expected) in cases {
        let mut node = Node::new(1);
        node.raise(48, 1);
        node.tick();
        node.snapshot.state = state;
        node.silence(0, condition);
        node.tick();
        node.snapshot.state = DaemonState::Publishing;
        node.set_gpus(b"a");
        node.set(Metric::RecoveryAction, 0);
        node.tick();
        assert_eq!(node.verdict().health, expected, "{state:?}");
        node.raise(48, 1);
        node.run(200);
        assert_eq!(node.verdict().health, Health::Faulted, "{state:?}");
    }
}

#[test]
fn the_time_of_the_last_fault_moves_only_with_a_new_one() {
    let mut node = Node::new(1);
    for _ in 0..2 {
        node.raise(48, 1);
        node.tick();
        let raised_ns = node.now();
        node.run(1000);
        assert_eq!(node.gpu(0).health.last_fault_at_ns, raised_ns);
    }
}

#[test]
fn a_warning_xid_is_remembered_for_ten_minutes() {
    let mut node = Node::new(1);
    node.raise(109, 2);
    node.tick();
    assert_eq!(node.gpu(0).xids.from_applications, 2);
    node.step_after(599_900);
    assert!(node.warns_of(Warning::Xid));
    node.tick();
    assert!(!node.warns_of(Warning::Xid));
}

#[test]
fn replays_count_by_their_rate() {
    // Milliseconds since the reading before, and the total.
    let cases: [(&[(u64, u64)], bool); _] = [
        (&[(10_000, 1029)], false),
        (&[(10_000, 1015), (10_000, 1030)], true),
        (&[(60_000, 1020), (10_000, 1040)], false),
        (&[(600_000, 1100)], false),
        (&[(10_000, 0), (10_000, 30)], true),
    ];
    for (readings, expected) in cases {
        let mut node = Node::new(1);
        for &(after_ms, total) in [(100, 1000)].iter().chain(readings) {
            node.set(Metric::PcieReplays, total);
            node.step_after(after_ms);
        }
        assert_eq!(node.warns_of(Warning::PcieReplays), expected, "{readings:?}");
    }
}

#[test]
fn a_power_brake_lasts_through_short_breaks() {
    let mut node = Node::new(1);
    let spells = [(0x80, 20_000, false), (0, 2000, false), (0x80, 8000, false), (0x80, 100, true)];
    for (reasons, milliseconds, expected) in spells.into_iter().chain([(0, 3000, true), (0, 100, false)]) {
        node.set(Metric::Throttle, reasons);
        node.run(milliseconds);
        assert_eq!(node.warns_of(Warning::PowerBrake), expected, "{reasons} for {milliseconds} ms");
    }
}

#[test]
fn a_gpu_is_busy_alone_only_if_it_is_very_busy_and_known_to_be_alone() {
    for (busy_pct, processes_known, expected) in [(90, true, true), (89, true, false), (100, false, false)] {
        let mut node = Node::new(1);
        node.set(Metric::MemTotal, 1000);
        node.set(Metric::MemUsed, 10);
        node.set(Metric::SmUtil, busy_pct);
        node.snapshot.gpus[0].processes_known = processes_known;
        node.run(60_100);
        assert_eq!(node.warns_of(Warning::BusyWithoutProcess), expected, "{busy_pct}%");
    }
}

#[test]
fn lasting_conditions_are_noticed_at_every_interval() {
    use crate::model::throttle::{HW_SLOWDOWN, POWER_BRAKE};
    let expected = [Warning::PowerBrake, Warning::HardwareSlowdown, Warning::BusyWithoutProcess, Warning::PcieReplays];
    for interval_ms in std::iter::successors(Some(100), |ms| Some(ms + ms / 4)).take_while(|&ms| ms < 3_600_000) {
        let mut node = Node::new(1);
        node.snapshot.interval_ns = interval_ms * crate::support::clock::MILLISECOND;
        node.set(Metric::MemTotal, 1000);
        node.set(Metric::MemUsed, 0);
        node.set(Metric::SmUtil, 100);
        node.set(Metric::Throttle, POWER_BRAKE | HW_SLOWDOWN);
        for tick in 0..70_000 / interval_ms + 2 {
            node.set(Metric::PcieReplays, tick * interval_ms / 1000);
            node.step_after(interval_ms + interval_ms / 10);
            assert!(tick > 0 || node.verdict().warnings.is_empty(), "one reading was enough at {interval_ms} ms");
        }
        assert_eq!(node.verdict().warnings, expected.into_iter().collect(), "at {interval_ms} ms");

        node.set(Metric::SmUtil, 0);
        node.set(Metric::Throttle, 0);
        for _ in 0..3000 / interval_ms + 2 {
            node.step_after(interval_ms);
        }
        assert!(node.verdict().warnings.iter().all(|left| left == Warning::PcieReplays), "at {interval_ms} ms");
    }
}
