//! Gaps, reloads, clock steps and reused PIDs: whatever could make an old or inherited number look current.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::process::Command;

#[test]
fn readings_from_before_a_stall_are_never_stamped_as_new() {
    for call in ["UtilizationRates", "GetComputeRunning", "PowerUsage", "PcieThroughput"] {
        let rig = Rig::start("driver gpus=8");
        rig.set(&format!("driver gpus=8\nfault gpu=3 call={call} delay_ms=5000"));
        rig.each_write(12_000, || {
            let covered = rig.maps.occupied_slots().into_iter().filter(|&index| rig.maps.info(index)["pace"] == 0);
            assert_eq!(rig.maps.oldest(covered), rig.maps.stamp(), "{call}");
            assert!(rig.maps.read_at(3).is_none_or(|read_at| rig.now() - read_at <= SECOND), "{call}");
        });
    }
}

#[test]
fn a_value_that_has_outlived_its_periods_is_absent() {
    // Far more than the driver can deliver. Every second the values change, and so tell when they were read.
    let at = |second: u64| {
        format!(
            "driver gpus=16 one_lock=1\nfault delay_ms=5\ngpu power={second} temp={second} fan={second} pcie_tx={second}"
        )
    };
    let mut rig = Rig::start(&at(1));
    rig.run(3000);
    rig.reopen_maps();
    let (mut present, mut absent) = (0, 0);
    for second in 2..80 {
        rig.set(&at(second));
        rig.each_tick(1000, |_| {
            for device in (0..16).map(|index| rig.maps.device(index)) {
                for (field, lifetime) in [("power_mw", 3), ("temp_c", 3), ("fan_speed_pct", 5), ("pcie_tx_kbps", 10)] {
                    assert!(device[field] == 0 || second - device[field] <= lifetime, "{field} at {second} s");
                    *(if device[field] == 0 { &mut absent } else { &mut present }) += 1;
                }
            }
        });
    }
    assert!(present > 1000 && absent > 1000, "{present} and {absent}");
}

#[test]
fn idle_time_starts_again_after_any_gap() {
    let gaps = ["fault stall=1", "fault call=Init stall=1", "fault call=UtilizationRates code=999"];
    for (gap, length) in gaps.into_iter().flat_map(|gap| [(gap, 600), (gap, 4000)]) {
        let rig = Rig::start("gpu sm=0");
        rig.run(2000);
        rig.set(&format!("gpu sm=0\n{gap}"));
        if gap.contains("Init") {
            rig.signal(Signal::SIGHUP);
        }
        rig.run(length);
        let gap_ended = rig.now();
        rig.set("gpu sm=0");
        rig.run(6000);
        assert!(rig.maps.info(0)["idle_since_boottime_ns"] >= gap_ended, "{gap} for {length} ms");
    }
}

#[test]
fn idle_time_starts_again_after_the_daemon_was_paused() {
    let sandbox = Sandbox::new();
    let (daemon, maps) = Daemon::start(&sandbox, &sandbox.simulator("gpu sm=0").arguments());
    daemon.signal(Signal::SIGSTOP);
    let paused = boot_ns();
    eventually("a gap", || boot_ns() > paused + 600 * MS);
    daemon.signal(Signal::SIGCONT);
    eventually("a new idle time", || maps.info(0)["idle_since_boottime_ns"] > paused);
}

#[test]
fn data_is_never_fresh_unless_the_daemon_is_publishing() {
    for (interval, fresh_for) in [("100ms", 300 * MS), ("10s", 30 * SECOND)] {
        let rig = Rig::start_with_arguments("process pid=100", &format!("--poll-interval={interval}"));
        rig.run(100);
        rig.daemon.signal(Signal::SIGUSR1);
        rig.each_write(100, || {
            let is_fresh = rig.now() - rig.maps.stamp() <= fresh_for;
            assert!(!is_fresh || (rig.maps.pids(), rig.maps.occupied_slots()) == (vec![100], vec![0]));
        });
        assert!(rig.now() - rig.maps.stamp() > fresh_for && rig.maps.pids().is_empty());
    }
    let sandbox = Sandbox::new();
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock --poll-interval=10s --keep-pins");
    let (mut gadget, mut kit) = (Program::consumer(&sandbox, "gadget"), Program::consumer(&sandbox, "kit"));
    assert_eq!(kit.ask("fresh"), [1, 1]);
    daemon.stop(Signal::SIGTERM);
    assert_eq!((gadget.ask("meta")[0], kit.ask("fresh")), (0, vec![0, 0]));
}

#[test]
fn the_last_request_wins_and_released_means_released() {
    let rig = Rig::start("");
    let says_released =
        || run(&mut rig.sandbox.bridge("--health")).stdout.starts_with("healthy: the GPUs are released");
    rig.set("fault call=Init delay_ms=5000");
    for signal in [Signal::SIGHUP, Signal::SIGHUP, Signal::SIGHUP, Signal::SIGHUP, Signal::SIGUSR1] {
        rig.signal(signal);
        rig.run(200);
    }
    assert!(!says_released() && rig.maps.status()["state"] == 6);
    rig.run(4100);
    assert_eq!((says_released(), rig.driver.calls("Init"), rig.driver.open_sessions()), (true, 2, 0));

    rig.signal(Signal::SIGUSR2);
    assert!(!says_released());
    rig.signal(Signal::SIGUSR1);
    rig.each_tick(4900, |_| assert_ne!(rig.maps.status()["state"], 1));
    assert!(!says_released());
    rig.run(200);
    assert_eq!((says_released(), rig.driver.open_sessions(), rig.driver.calls("UtilizationRates")), (true, 0, 1));
}

#[test]
fn a_peak_outlasts_a_gap_and_the_death_of_its_process() {
    let worker = Program::workload("idle");
    let pid = worker.pid();
    let holding = |mebibytes: u64| format!("driver gpus=2\nprocess pid={pid} memory={} lists=1\n", mebibytes * MIB);
    let rig = Rig::start(&holding(60_000));
    for gap in ["fault gpu=0 code=15", "fault call=GetComputeRunning code=999", "fault gpu=0 stall=1", "fault code=9"] {
        rig.set(&(holding(100) + gap));
        rig.run(1500);
        assert_eq!(rig.maps.pids(), [0; 0], "{gap}");
        rig.set(&holding(100));
        rig.run(3000);
        assert_eq!(rig.maps.pid_info(pid)["peak_gpu_memory"], 60_000 * MIB, "{gap}");
    }
    let alive = rig.maps.pid_info(pid).numbers;
    drop(worker);
    rig.each_tick(2000, |_| assert_eq!(rig.maps.pid_info(pid).numbers, alive));
}

#[test]
fn a_reused_pid_does_not_inherit_a_load() {
    let first = Program::workload("idle");
    let pid = first.pid();
    let rig = Rig::start(&format!("process pid={pid} sm=95"));
    rig.set(&format!("process pid={pid} sm=95 until_us={}", rig.wall() / 1000));
    let old_start = rig.maps.pid_info(pid)["start_boottime_ns"];
    drop(first);
    eventually("a later start time", || boot_ns() > old_start + 20 * MS);
    let _second = Program::workload(&format!("idle {pid}"));
    rig.each_tick(2000, |_| assert_eq!(rig.maps.process(pid).pick("timestamp_ns sm_util_pct_max"), [0, 0]));
    rig.set(&format!("process pid={pid} sm=7"));
    rig.run(2000);
    assert_eq!(rig.maps.process(pid)["sm_util_pct_max"], 7);
}

fn only_cgroup(maps: &Maps) -> Vec<u64> {
    let [id] = maps.keys("gpu_per_cgroup")[..] else { return Vec::new() };
    maps.get("gpu_per_cgroup", id).map(|cgroup| cgroup.pick("used_gpu_memory_total valid_fields")).unwrap_or_default()
}

#[test]
fn a_cgroup_total_is_right_with_few_descriptors_and_with_a_zombie() {
    let sandbox = Sandbox::new();
    let workers: Vec<Program> = (0..300).map(|_| Program::workload("idle")).collect();
    let lines = workers.iter().map(|worker| format!("process pid={} memory={}\n", worker.pid(), 1 << 30));
    let driver = sandbox.simulator(&lines.collect::<String>());
    let mut command = Command::new("prlimit");
    command.args(["--nofile=256", BRIDGE]).args(sandbox.bridge(&driver.arguments()).get_args());
    let mut daemon = Daemon::spawn(&mut command);
    let maps = daemon.wait_for_data(&sandbox);
    eventually("the whole total", || only_cgroup(&maps) == [300 << 30, 3]);

    kill(Pid::from_raw(workers[0].pid() as i32), Signal::SIGKILL).unwrap();
    let ticks = driver.calls("UtilizationRates");
    eventually("five ticks", || driver.calls("UtilizationRates") > ticks + 5);
    eventually("the zombie's share", || only_cgroup(&maps) == [300 << 30, 3]);
}

#[test]
fn a_total_that_lacks_a_part_is_marked_incomplete() {
    let (one, other) = (Program::workload("idle"), Program::workload("idle"));
    let pid = one.pid();
    let first = format!("driver gpus=2\nprocess gpu=0 pid={pid} memory=1\nprocess gpu=1 pid={pid} memory=20\n");
    let rig = Rig::start(&first);
    rig.set(&format!("{first}fault gpu=1 code=15"));
    rig.run(1500);
    assert_eq!((only_cgroup(&rig.maps), rig.maps.pid_info(pid)["valid_fields"] & PID_VALID_READINGS), (vec![1, 0], 0));

    rig.set(&first);
    rig.run(3000);
    assert_eq!(only_cgroup(&rig.maps), [21, 3]);
    let limit_descriptors = |soft: u64| {
        run(Command::new("prlimit").args([format!("--pid={}", rig.daemon.pid()), format!("--nofile={soft}:")]));
    };
    // The simulator needs a descriptor for its scenario, so it reads that, and only then is the newcomer looked up.
    rig.set(&format!("{first}process pid={} memory=300\nfault call=UtilizationRates delay_ms=10", other.pid()));
    rig.run(55);
    limit_descriptors(3);
    rig.run(200);
    assert_eq!(only_cgroup(&rig.maps), [21, 0]);
    limit_descriptors(1024);
    rig.run(100);
    assert_eq!(only_cgroup(&rig.maps), [321, 3]);
}

#[test]
fn samples_from_a_driver_that_missed_a_clock_step_are_absent_and_not_idle() {
    for step_ms in [-3_600_000_i64, -3000, 3000] {
        let rig = Rig::start("process pid=100 sm=30");
        rig.run(1000);
        let state = || {
            (rig.maps.process(100)["sm_util_pct_max"], rig.maps.pid_info(100)["valid_fields"] & PID_VALID_UTILIZATION)
        };
        rig.step_wall_clock(step_ms * MS as i64);
        rig.set(&format!("driver samples_ahead_ms={}\nprocess pid=100 sm=30", -step_ms));
        rig.each_tick(4500, |_| assert!([(30, PID_VALID_UTILIZATION), (0, 0)].contains(&state()), "{step_ms}"));
        assert_eq!(state(), (0, 0));
        rig.set("process pid=100 sm=30");
        rig.run(500);
        assert_eq!(state(), (30, PID_VALID_UTILIZATION));
    }
}
