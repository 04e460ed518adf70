//! A GPU is its identity: its faults, its calls and its processes stay with it when indices change.

use crate::support::*;
use nix::sys::signal::Signal;

fn index_of(rig: &Rig, name: char) -> u64 {
    (0..16).find(|&index| rig.maps.info(index).text("uuid") == format!("GPU-{name}")).unwrap()
}

#[test]
fn a_gpu_that_leaves_the_count_at_any_moment_is_the_only_one_missing() {
    // The driver is asked for its count every 5 s.
    for leaves_at_ms in (0..5000).step_by(300).chain([4800, 4900]) {
        let rig = Rig::start(&gpus_named("abc"));
        rig.set(&(gpus_named("abc") + "xid gpu=2 code=74"));
        rig.run(100 + leaves_at_ms);
        rig.set(&gpus_named("bc"));
        rig.run(8000);
        let causes = |name| rig.maps.info(index_of(&rig, name)).pick("fault_causes past_fault_causes xid_count");
        assert_eq!(causes('a')[0], FAULT_MISSING, "{leaves_at_ms}");
        assert_eq!([causes('b'), causes('c')], [[0, 0, 0], [FAULT_XID, FAULT_XID, 1]], "{leaves_at_ms}");
    }
}

#[test]
fn a_hung_call_holds_up_its_gpu_and_not_its_index() {
    let rig = Rig::start(&gpus_named("abc"));
    rig.set(&(gpus_named("abc") + "fault gpu=1 hang=1"));
    rig.run(6000);
    rig.set(&(gpus_named("bc") + "fault gpu=0 hang=1"));
    rig.signal(Signal::SIGHUP);
    rig.run(12_000);
    let state = |name| rig.maps.info(index_of(&rig, name)).pick("health pace fault_causes");
    assert_eq!(state('c'), [HEALTH_OK, 0, 0]);
    assert_eq!((state('b'), state('a')[2]), (vec![HEALTH_UNKNOWN, PACE_HUNG, 0], FAULT_MISSING));
}

#[test]
fn one_failure_is_no_fault_at_any_interval() {
    for interval_ms in [20, 100, 500, 1000, 4000] {
        let rig = Rig::start_with_arguments("process pid=100", &format!("--poll-interval={interval_ms}ms"));
        rig.run(2 * interval_ms);
        rig.set("process pid=100\nfault call=UtilizationRates code=10");
        rig.run(interval_ms);
        rig.set("process pid=100");
        rig.each_write(3 * interval_ms, || assert_eq!(rig.maps.info(0).pick("health fault_causes"), [HEALTH_OK, 0]));
        assert!(rig.maps.status()["nvml_errors"] == 1 && !rig.daemon.log().contains("GPU 0"), "{interval_ms} ms");
    }
}

#[test]
fn an_event_wait_that_keeps_failing_is_said_once_and_tried_again() {
    let rig = Rig::start("driver gpus=2");
    let is_watched = || rig.maps.info(0)["valid_fields"] & VALID_XIDS != 0;
    rig.set("driver gpus=2\nfault call=EventSetWait code=999");
    rig.run(2000);
    rig.each_tick(30_000, |_| assert!(!is_watched()));
    assert!(matches!(&rig.daemon.warnings()[..], [only] if only.contains("not being watched")));
    rig.set("driver gpus=2");
    rig.run(3000);
    rig.set("driver gpus=2\nxid code=13");
    rig.run(200);
    assert_eq!((is_watched(), rig.maps.info(0)["xid_count"]), (true, 1));
}

#[test]
fn a_slow_gpu_that_hangs_is_unobserved_from_then_on() {
    let slow = "gpu sm=50\nprocess pid=$0 sm=50\nfault call=nvmlDevice delay_ms=30\n";
    let mut node = Node::start(&["/job"], slow);
    node.rig.run(5000);
    node.rig.reopen_maps();
    node.set(&format!("{slow}fault hang=1"));
    node.rig.run(300);
    let before = node.totals("/job", "held_ns busy_ns");
    node.rig.each_tick(3000, |_| {
        assert_eq!(node.totals("/job", "held_ns busy_ns activity"), [before[0], before[1], ACTIVITY_UNKNOWN]);
    });
    assert!(node.totals("/job", "unobserved_ns")[0] >= 3 * SECOND);
}
