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

#[test]
fn a_card_that_fell_off_the_bus_is_named_by_its_address_and_by_no_index() {
    let rig = Rig::start_with(&gpus_named("abcdefgh"), |command, _, sandbox| {
        command.arg(sandbox.log_in_kernel("")).arg("--keep-pins");
    });
    let left = rig.end(Signal::SIGTERM);
    left.sandbox.log_in_kernel("NVRM: Xid (PCI:0000:64:00): 79, pid=1, GPU has fallen off the bus.");
    let rig = left.restart(1000, &gpus_named("abcefgh"));
    rig.run(1000);
    let said = rig.daemon.warnings().join("\n");
    assert_contains(&said, &["Xid 79", ":64:00.0"]);
    assert!((0..8).all(|index| !said.contains(&format!("GPU {index}"))), "{said}");
    assert!(rig.sandbox.events_of("xid")[0]["gpu"].is_null());
}

#[test]
fn a_job_keeps_the_card_that_its_index_meant_at_first() {
    const JOB: &str = "/system.slice/slurmstepd.scope/job_101";
    let node = Node::start_with(&[JOB], &(gpus_named("abc") + "process gpu=1 pid=$0"), |command, sandbox| {
        sandbox.write("host/run/gpu-ebpf-bridge/allocations/job", "job=101\ngpus=1");
        command.arg("--host-path").arg(sandbox.path("host"));
    });
    node.cgroups.populate(JOB, true);
    node.rig.run(5000);
    let renumbered = gpus_named("bc") + "process gpu=0 pid=$0";
    node.set(&renumbered);
    node.rig.run(8000);
    let node = node.restart(Signal::SIGKILL, 100, &renumbered);
    node.rig.run(5000);
    let job = node.rig.maps.get("gpu_workload", node.cgroups.id(JOB)).unwrap();
    assert_eq!(job.pick("allocated_mask ever_allocated_mask ever_used_mask unallocated_ns"), [1, 1, 1, 0]);
    assert_eq!(node.rig.maps.keys("gpu_workload_device").len(), 1);
}

#[test]
fn a_gpu_that_hangs_for_a_while_is_not_taken_for_the_one_that_left() {
    for hanging in 0..3 {
        let rig = Rig::start(&gpus_named("abcd"));
        rig.run(1000);
        rig.set(&(gpus_named("bcd") + &format!("fault gpu={hanging} stall=1")));
        rig.signal(Signal::SIGHUP);
        rig.run(2000);
        rig.set(&gpus_named("bcd"));
        rig.signal(Signal::SIGHUP);
        rig.run(10_000);
        let past = ['a', 'b', 'c', 'd'].map(|name| rig.maps.info(index_of(&rig, name))["past_fault_causes"]);
        assert_eq!(past.map(|causes| causes & FAULT_MISSING), [FAULT_MISSING, 0, 0, 0], "{hanging}");
    }
}

#[test]
fn time_and_energy_are_charged_while_a_driver_with_one_lock_keeps_the_data_stale() {
    for (gpus, delay_ms) in [(8, 20), (16, 15)] {
        let scenario = format!(
            "driver gpus={gpus} one_lock=1\ngpu sm=50 energy_since_ms=1\nprocess pid=$0 sm=50\nfault call=nvmlDevice delay_ms={delay_ms}"
        );
        let mut node = Node::start(&["/job"], &scenario);
        // On such a driver the energy counter is read about once a minute, and its rise is paid out over the next.
        node.rig.run(200_000);
        node.rig.reopen_maps();
        let before = node.totals("/job", "held_ns energy_mj");
        node.rig.run(200_000);
        let after = node.totals("/job", "held_ns energy_mj");
        let (held_s, watts) = ((after[0] - before[0]) / SECOND, (after[1] - before[1]) / 200_000);
        assert!(held_s >= 190 && watts.abs_diff(250) <= 50, "{gpus}, {delay_ms} ms: {held_s} s, {watts} W");
    }
}
