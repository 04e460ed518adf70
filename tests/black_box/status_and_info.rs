//! gpu_status, gpu_device_info, gpu_pid_info and gpu_per_cgroup. Making cgroups is left to tests/system.

use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn every_field_has_its_own_value() {
    let before = boot_ns();
    let (worker, other) = (Program::workload("idle"), Program::workload("idle"));
    let (pid, after) = (worker.pid(), boot_ns());
    let scenario = |memory: u64| {
        format!(
            "driver gpus=3\ngpu index=2 numa=5 sm=77\nfault call=PowerUsage gpu=2 delay_ms=3
             process gpu=1 pid={pid} memory={memory} sm=30\nprocess gpu=2 pid={pid} memory=200 sm=70 lists=2
             process gpu=0 pid={} memory=4 sm=10",
            other.pid()
        )
    };
    let rig = Rig::start(&scenario(9000));
    rig.set(&scenario(1000));
    rig.run(3000);

    let status = rig.maps.status();
    assert_eq!(status.numbers[..11], [1, 1, 100 * MS, 62, 3 * MS, 0, 0, 0, 0, 0, rig.daemon.pid()]);
    assert_eq!(status.text("driver_version"), "570.86.15");
    let info = rig.maps.info(1);
    assert_eq!(
        info.numbers[..13],
        [0x387F_001F_FFFF, 1, 1, 8, 0, 700_001, 0, 9_000_001, rig.now() - 50 * MS, 0, 0, 0, 0]
    );
    let texts = ["uuid", "name", "pci_address"].map(|name| info.text(name));
    assert_eq!(texts, ["GPU-51a1a7ed-0000-4000-8000-000000000001", "NVIDIA H100 80GB HBM3", "000f:a1:00.0"]);

    let cgroup = Program::consumer(&rig.sandbox, "kit").ask("my_cgroup")[0];
    let process = rig.maps.pid_info(pid);
    assert_eq!(
        process.pick("pid valid_fields device_mask kinds numa_mask cgroup_id peak_gpu_memory"),
        [pid, 0x9f, 6, 3, 34, cgroup, 9200]
    );
    assert!((before - 10 * MS..after).contains(&process["start_boottime_ns"]));
    assert_eq!(rig.maps.get("gpu_per_cgroup", cgroup).unwrap().numbers, [cgroup, 1204, 70, 7, 2, 3]);
    rig.set("driver gpus=3");
    rig.run(500);
    assert_eq!(rig.maps.keys("gpu_per_cgroup"), [0; 0]);
}

#[test]
fn what_is_unknown_is_marked_absent() {
    let rig = Rig::start(
        "gpu temp=0\nprocess pid=4194304\nfault call=Affinity code=3\nfault call=Fan code=3\nfault call=Event code=3",
    );
    let info = rig.maps.info(0);
    assert_eq!(
        [6, 19, 36, 37].map(|bit| info["valid_fields"] >> bit & 1),
        [1, 0, 0, 0],
        "a measured 0, fan, NUMA, Xids"
    );
    assert_eq!(info["numa_node"] as i32, -1);
    assert_eq!(rig.maps.pid_info(4194304).pick("valid_fields cgroup_id start_boottime_ns numa_mask"), [3, 0, 0, 0]);
    assert_eq!(rig.maps.keys("gpu_per_cgroup"), [0; 0]);
}

#[test]
fn idle_time_counts_only_what_was_watched() {
    let rig = Rig::start("gpu sm=0");
    let times = || rig.maps.info(0).pick("last_active_boottime_ns idle_since_boottime_ns");
    let started = rig.maps.stamp();
    rig.run(1000);
    assert_eq!(times(), [0, started]);
    rig.set("driver window_ms=0\ngpu sm=1");
    rig.run(1000);
    let active = rig.maps.stamp();
    assert_eq!(times(), [active, 0]);
    rig.set("driver window_ms=0\ngpu sm=0");
    rig.run(5000);
    assert_eq!(times(), [active, active + 100 * MS]);
    rig.signal(Signal::SIGUSR1);
    rig.run(5000);
    rig.signal(Signal::SIGUSR2);
    assert_eq!(times(), [active, rig.maps.stamp()]);
}

#[test]
fn an_xid_storm_is_counted_without_noise_and_does_not_hide_a_real_fault() {
    let rig = Rig::start("driver gpus=2");
    let storm = "driver gpus=2\nxid gpu=1 code=45 count=10000";
    rig.set(storm);
    rig.each_tick(1000, |_| assert_eq!(rig.now() - rig.maps.stamp(), 50 * MS));
    let xids = |index| rig.maps.info(index).pick("xid_count app_xid_count last_xid health");
    assert_eq!((xids(0), xids(1)), (vec![0, 0, 0, 1], vec![10_000, 10_000, 45, 1]));
    assert!(rig.daemon.log().lines().count() <= 2 + 6 && rig.daemon.warnings().is_empty());

    rig.set(&format!("{storm}\nxid gpu=1 code=48"));
    rig.run(100);
    assert_eq!((xids(1), rig.maps.info(1)["last_xid_boottime_ns"]), (vec![10_001, 10_000, 48, 2], rig.maps.stamp()));
    assert!(matches!(&rig.daemon.warnings()[..], [only] if only.contains("GPU 1 raised Xid 48")));
    for (signal, health) in [(Signal::SIGHUP, 2), (Signal::SIGUSR1, 5), (Signal::SIGUSR2, 2)] {
        rig.signal(signal);
        rig.run(100);
        assert_eq!(xids(1), [10_001, 10_000, 48, health]);
    }
}

#[test]
fn slow_events_cannot_delay_snapshots() {
    let rig = Rig::start("");
    rig.set("fault call=EventSetWait delay_ms=1\nxid code=45 count=10000");
    rig.each_tick(5000, |_| assert!(rig.maps.status()["tick_ns"] <= 2 * MS && rig.maps.status()["overruns"] == 0));
    assert_eq!(rig.maps.info(0)["xid_count"], 100);
}

#[test]
fn the_xid_of_a_lost_gpu_is_recorded_with_its_identity() {
    let rig = Rig::start("");
    rig.set("fault gpu=0 code=16\nxid code=79");
    rig.run(30_000);
    let info = rig.maps.info(0);
    assert_eq!(
        (info.pick("health last_xid"), info["valid_fields"] as u32, info.text("pci_address")),
        (vec![4, 79], 0, "000f:a0:00.0".into())
    );
}

#[test]
fn a_reused_pid_inherits_nothing() {
    let first = Program::workload("idle");
    let pid = first.pid();
    let rig = Rig::start(&format!("process pid={pid} memory=9000"));
    let old_start = rig.maps.pid_info(pid)["start_boottime_ns"];
    drop(first);
    eventually("a later start time", || boot_ns() > old_start + 20 * MS);
    let _second = Program::workload(&format!("idle {pid}"));
    rig.set(&format!("process pid={pid} memory=5"));
    rig.run(100);
    let info = rig.maps.pid_info(pid);
    assert!(info["peak_gpu_memory"] == 5 && info["start_boottime_ns"] > old_start);
}

#[test]
fn peaks_and_xids_outlast_a_restart_but_not_a_change_of_source() {
    let (sandbox, worker) = (Sandbox::new(), Program::workload("idle"));
    let driver = sandbox.simulator("");
    let (mut first, maps) = Daemon::start(&sandbox, &driver.arguments());
    driver
        .set(&format!("xid code=48\nprocess pid={} memory=9000000000\nprocess pid=4194304 memory=9000", worker.pid()));
    eventually("the Xid and the processes", || maps.info(0)["xid_count"] == 1 && maps.keys("gpu_pid_info").len() == 2);
    first.stop(Signal::SIGKILL);
    driver.set(&format!("process pid={} memory=5\nprocess pid=4194304 memory=5", worker.pid()));
    let (mut second, _) = Daemon::start(&sandbox, &driver.arguments());
    assert_eq!([worker.pid(), 4194304].map(|pid| maps.pid_info(pid)["peak_gpu_memory"]), [9_000_000_000, 5]);
    assert_eq!(maps.info(0).pick("xid_count health"), [1, 2]);
    second.stop(Signal::SIGKILL);
    let _third = Daemon::start(&sandbox, &format!("--mode=mock --mock-pids={}", worker.pid()));
    assert_eq!((maps.pid_info(worker.pid())["peak_gpu_memory"], maps.info(0)["xid_count"]), (256 * MIB, 0));
}

#[test]
fn proc_is_not_read_for_every_process_at_every_tick() {
    let children: Vec<Program> = (0..64).map(|_| Program::workload("idle")).collect();
    let rig = Rig::start(&busy_processes(1, children.iter().map(Program::pid)));
    let reads = || {
        let io = std::fs::read_to_string(format!("/proc/{}/io", rig.daemon.pid())).unwrap();
        io.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse::<u64>().ok()).unwrap()
    };
    let before = reads();
    rig.run(10_000);
    assert_eq!(reads() - before, 64 + 100 + 1, "each process once in 100 ticks, the kernel log, and the shim's");
}

#[test]
fn mock_pids_last_as_long_as_their_processes() {
    let (one, other) = (Program::workload("idle"), Program::workload("idle"));
    let rig = Rig::start_with_arguments("", &format!("--mode=mock --mock-pids={},{}", one.pid(), other.pid()));
    assert_eq!(rig.maps.pids().len(), 2);
    drop(one);
    rig.run(100);
    assert_eq!(
        (rig.maps.pids(), rig.maps.process(other.pid())["used_gpu_memory_total"]),
        (vec![other.pid()], 384 * MIB)
    );
}
