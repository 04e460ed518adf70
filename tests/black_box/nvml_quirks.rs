//! Driver behaviours behind bugs that people who monitor GPUs have reported. Library search and hangs have their tests
//! in library_search.rs and lifecycle.rs.

use crate::support::*;
use nix::sys::signal::Signal;
use std::process::Command;

const LISTS: [&str; 3] = ["Compute", "Graphics", "MPSCompute"];

fn list_symbols(suffixes: &[&str]) -> Vec<String> {
    suffixes
        .iter()
        .flat_map(|suffix| LISTS.map(|list| format!("nvmlDeviceGet{list}RunningProcesses{suffix}")))
        .collect()
}

fn start_without(scenario: &str, symbols: &[String]) -> Rig {
    Rig::start_with(scenario, |_, driver, _| {
        driver.remove_symbols(&symbols.iter().map(String::as_str).collect::<Vec<_>>())
    })
}

#[test]
fn sparse_samples_never_make_a_busy_process_look_idle() {
    for (sample_ms, interval) in [(167, "100ms"), (1000, "100ms"), (1000, "10ms"), (1000, "500ms")] {
        let busy = format!("driver sample_ms={sample_ms}\ngpu sm=95\nprocess pid=100 memory=777 sm=90");
        let rig = Rig::start_with_arguments(&busy, &format!("--poll-interval={interval}"));
        rig.each_tick(10_000, |_| assert_eq!(rig.maps.process(100)["sm_util_pct_max"], 90));
        let last_sample = rig.wall() / (sample_ms * MS) * (sample_ms * MS);
        rig.set(&format!("{busy} until_us={}", rig.wall() / 1000));
        rig.run(2000);
        rig.each_tick(5000, |_| assert_eq!(rig.maps.process(100).numbers[..3], [last_sample, 777, 0]));
        assert!(rig.daemon.warnings().iter().all(|warning| warning.contains("--poll-interval")));
    }
}

#[test]
fn a_process_that_misses_a_sample_stays_busy() {
    let rig = Rig::start("gpu sm=95\nprocess pid=100 sm=90");
    rig.set("driver window_ms=0\ngpu sm=95\nprocess pid=100");
    rig.each_tick(1200, |_| assert_eq!(rig.maps.process(100)["sm_util_pct_max"], 90));
}

#[test]
fn samples_create_no_process_and_bad_ones_do_not_count() {
    let junk = "gpu sm=95
        process pid=100
        process pid=200 lists=0 sm=50
        sample pid=100 sm=10 age_ms=300
        sample pid=100 sm=61 age_ms=20
        sample pid=100 sm=11 age_ms=200
        sample pid=0 sm=12
        sample pid=31337 sm=13
        sample pid=100 sm=4000000
        sample pid=100 sm=14 ahead_ms=100000000000
        sample pid=100 sm=15 ahead_ms=18000000000000000
        sample pid=100 sm=16 age_ms=5000";
    let rig = Rig::start(junk);
    rig.each_tick(2000, |_| {
        assert_eq!((rig.maps.pids(), rig.maps.process(100)["sm_util_pct_max"]), (vec![100], 61));
        assert!(rig.maps.process(100)["timestamp_ns"] < rig.wall());
    });
    rig.set("process pid=100 sm=35");
    rig.run(2000);
    assert_eq!(rig.maps.process(100)["sm_util_pct_max"], 35);
}

#[test]
fn process_lists_of_every_generation_are_read_right() {
    for (missing, v3_bytes) in [(&[][..], 32), (&["_v3"], 24), (&["_v2"], 32), (&["_v2"], 24), (&["_v2", "_v3"], 24)] {
        // 32 records fill the daemon's first buffer exactly.
        for count in [1, 2, 3, 32, 33] {
            let pids = 1000..1000 + count;
            let scenario = format!("driver v3_bytes={v3_bytes}\n{}", busy_processes(1, pids.clone()));
            let rig = start_without(&scenario, &list_symbols(missing));
            assert_eq!(rig.maps.pids(), pids.clone().collect::<Vec<_>>(), "{missing:?} {v3_bytes}");
            pids.for_each(|pid| {
                assert_eq!(rig.maps.process_on(pid, 0).pick("used_gpu_memory mig_instance"), [pid << 10, 0])
            });
        }
    }
}

#[test]
fn a_list_that_grows_during_the_call_is_caught_up_with() {
    let rig = Rig::start(&format!("driver growth=70\n{}", busy_processes(1, 1000..1950)));
    rig.run(1500);
    assert_eq!(rig.maps.pids().len(), 950);
    assert_eq!(rig.maps.process(1949)["sm_util_pct_max"], 35);

    rig.set("fault call=GetComputeRunning code=7");
    let before = rig.driver.calls("GetComputeRunning");
    rig.run(100);
    assert_eq!((rig.driver.calls("GetComputeRunning") - before, rig.maps.pids().len()), (5, 950));
}

#[test]
fn older_drivers_use_older_calls() {
    let from_525_on = ["nvmlDeviceGetTemperatureV", "nvmlDeviceGetCurrentClocksEventReasons"].map(String::from);
    let from_470_on = [&from_525_on[..], &["nvmlDeviceGetMemoryInfo_v2".into()], &list_symbols(&["_v3"])].concat();
    for (missing, memory) in [(&from_525_on[..], [10240, 479]), (&from_470_on, [10719, 0])] {
        let rig = start_without("process pid=100 sm=9", missing);
        rig.each_tick(3000, |_| {
            let expected = [60, 0x24, memory[0] * MIB, memory[1] * MIB];
            assert_eq!(rig.maps.device(0).pick("temp_c throttle_reasons mem_used mem_reserved"), expected);
        });
        assert_eq!((rig.maps.pids(), rig.daemon.warnings()), (vec![100], vec![]));
    }
}

#[test]
fn a_newer_call_that_exists_but_never_works_is_passed_over() {
    let rig = Rig::start("fault call=MemoryInfo_v2 code=999");
    rig.each_tick(3000, |_| assert_eq!(rig.maps.device(0)["mem_total"], 81559 * MIB));
}

#[test]
fn memory_that_is_not_available_counts_as_none() {
    let rig = Rig::start(&format!(
        "driver gpus=2\nprocess gpu=0 pid=100 memory={0}\nprocess gpu=1 pid=100 memory={0}",
        u64::MAX
    ));
    assert_eq!(rig.maps.process(100).pick("used_gpu_memory_total device_count"), [0, 2]);
    assert_eq!(
        (rig.maps.process_on(100, 1)["used_gpu_memory"], rig.maps.pid_info(100)["valid_fields"] & PID_VALID_MEMORY),
        (0, 0)
    );
}

#[test]
fn the_three_lists_are_merged_without_double_counting() {
    let rig = Rig::start("process pid=300 lists=2\nprocess pid=301 lists=3 memory=524288000\nprocess pid=302 lists=4");
    rig.each_tick(3000, |_| {
        assert_eq!(rig.maps.pids(), [300, 301, 302]);
        assert_eq!(rig.maps.process(301)["used_gpu_memory_total"], 500 * MIB);
        assert_eq!([300, 301, 302].map(|pid| rig.maps.pid_info(pid)["kinds"]), [2, 3, 4]);
    });
    rig.set("");
    rig.run(500);
    assert_eq!(rig.maps.pids(), [0; 0]);
}

#[test]
fn a_gpu_that_cannot_be_opened_leaves_a_gap_and_is_retried() {
    for code in [15, 17, 28, 999] {
        let rig = Rig::start(&format!("driver gpus=4\nfault call=GetHandle gpu=1 code={code}"));
        rig.each_tick(20_000, |_| assert_eq!(rig.maps.occupied_slots(), [0, 2, 3]));
        assert_eq!((rig.maps.meta()["n_devices"], rig.maps.device(3)["temp_c"], rig.driver.calls("Init")), (4, 63, 1));
        rig.set("driver gpus=4");
        rig.run(10_000);
        assert_eq!(rig.maps.occupied_slots(), [0, 1, 2, 3]);
    }
}

#[test]
fn a_lost_gpu_is_held_then_emptied_then_welcomed_back() {
    let healthy = "driver gpus=3\nprocess gpu=0 pid=100\nprocess gpu=1 pid=101 sm=5\n";
    let rig = Rig::start(healthy);
    let last_good = rig.maps.device(1).numbers;
    rig.set(&format!("{healthy}fault gpu=1 code=15"));
    rig.each_tick(30_000, |elapsed| {
        assert_eq!(rig.now() - rig.maps.stamp(), 50 * MS);
        if elapsed <= 1000 {
            assert_eq!((&rig.maps.device(1).numbers, rig.maps.pids()), (&last_good, vec![100, 101]));
        } else {
            assert_eq!(
                (rig.maps.occupied_slots(), rig.maps.pids(), rig.maps.info(1)["health"]),
                (vec![0, 2], vec![100], 3)
            );
        }
    });
    rig.set(healthy);
    rig.run(10_000);
    assert_eq!(
        (rig.maps.device(1)["sm_util_pct"], rig.maps.pids(), rig.maps.info(1)["health"]),
        (41, vec![100, 101], 1)
    );
    let log = rig.daemon.log();
    let lines: Vec<&str> = log.lines().skip(2).collect();
    assert!(
        matches!(lines[..], [lost, back] if lost.contains("GPU 1 cannot be read") && back.contains("GPU 1 is readable")),
        "{log}"
    );
}

#[test]
fn one_failing_reading_is_held_for_a_second_and_then_absent() {
    let rig = Rig::start("");
    rig.set("fault call=PowerUsage code=999");
    rig.each_tick(3000, |elapsed| {
        let (power, valid) = (rig.maps.device(0)["power_mw"], rig.maps.info(0)["valid_fields"] & VALID_POWER_MW);
        assert_eq!((power, valid), if elapsed <= 1000 { (250_000, VALID_POWER_MW) } else { (0, 0) });
        assert_eq!(rig.wall() - rig.maps.device(0)["timestamp_ns"], 50 * MS);
    });
    assert_eq!(rig.maps.status()["nvml_errors"], 30);
    assert_contains(&rig.daemon.warnings().concat(), &["GPU 0", "nvmlDeviceGetPowerUsage"]);
}

#[test]
fn a_reset_between_release_and_resume_causes_no_spike() {
    let rig = Rig::start("driver gpus=2\nprocess pid=100 sm=9");
    rig.run(3000);
    let ids = rig.maps.ids();
    rig.signal(Signal::SIGUSR1);
    let (stamp, calls) = (rig.maps.stamp(), rig.driver.all_calls());
    rig.run(60_000);
    let mappings = std::fs::read_to_string(format!("/proc/{}/maps", rig.daemon.pid())).unwrap();
    assert_eq!(
        (rig.driver.open_sessions(), rig.driver.all_calls(), mappings.contains("libnvidia-ml")),
        (0, calls, false)
    );
    assert_eq!(
        (rig.maps.stamp(), rig.maps.occupied_slots(), rig.maps.pids(), rig.maps.status()["state"]),
        (stamp, vec![], vec![], 3)
    );

    rig.set(&format!("driver gpus=3 resets=1\ngpu nvlink_since_ms={}", rig.now() / MS));
    rig.signal(Signal::SIGUSR2);
    rig.each_tick(3000, |_| assert!([0, 4_000_000].contains(&rig.maps.device(0)["nvlink_tx_kbps"])));
    assert_eq!((rig.maps.occupied_slots(), rig.maps.device(0)["nvlink_tx_kbps"]), (vec![0, 1, 2], 4_000_000));
    assert_eq!(Maps::open(&rig.sandbox.pins).ids(), ids);
}

#[test]
fn mig_gives_memory_and_the_instance() {
    for mig in [1, 2] {
        let rig = Rig::start(&format!(
            "gpu mig={mig}
             process pid=400 instance=5 memory=4000 lists=3
             process pid=401 instance=5 memory=10
             process pid=401 instance=6 memory=20"
        ));
        rig.each_tick(5000, |_| {
            assert_eq!(rig.maps.process_on(400, 0).pick("used_gpu_memory mig_instance"), [4000, 5]);
            assert_eq!(rig.maps.process(401)["used_gpu_memory_total"], 30);
            assert_eq!(
                rig.maps.device(0).pick("mem_used sm_util_pct timestamp_ns"),
                [10240 * MIB, 0, rig.wall() - 50 * MS]
            );
        });
        let info = rig.maps.info(0);
        assert_eq!(
            (
                info["mig_enabled"],
                info["valid_fields"] & (VALID_UTILIZATION | VALID_MEM_TOTAL | VALID_MEM_USED),
                info["idle_since_boottime_ns"]
            ),
            (1, VALID_MEM_TOTAL | VALID_MEM_USED, 0)
        );
        assert_eq!(rig.daemon.warnings(), [""; 0]);

        rig.run(120_000);
        rig.set("");
        rig.run(1100);
        assert_eq!(rig.maps.device(0)["sm_util_pct"], 40, "utilization is asked for again once MIG is off");
    }
}

#[test]
fn another_pid_namespace_gets_one_warning_and_no_guessed_cgroup() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("process pid=1");
    let mut command = Command::new("unshare");
    command
        .args(["--pid", "--kill-child", "--mount-proc", BRIDGE])
        .args(sandbox.bridge(&driver.arguments()).get_args());
    let daemon = Daemon::spawn(&mut command);
    eventually("five ticks", || driver.calls("UtilizationRates") > 5);
    assert!(matches!(&daemon.warnings()[..], [only] if only.contains("hostPID") && only.contains("--pid=host")));
    assert_eq!(Maps::open(&sandbox.pins).pid_info(1).pick("cgroup_id start_boottime_ns"), [0, 0]);
}

#[test]
fn a_waiting_daemon_recovers_when_a_mismatched_library_is_replaced() {
    for fixture in ["simulator.so", "simulator-nodelete.so"] {
        let mut rig = Rig::start_with("driver build=B", |command, driver, _| {
            command.args(["--mode=auto", "--idle-if-no-gpu"]);
            driver.replace_library(fixture, &[]);
        });
        rig.run(60_000);
        assert!(
            matches!(&rig.daemon.warnings()[..], [only] if only.contains("version mismatch") && only.contains("reboot"))
        );
        assert_eq!(rig.sandbox.pinned(), [""; 0]);
        rig.driver.replace_library(fixture, &[("SIMULATOR_BUILD=A".into(), "SIMULATOR_BUILD=B".into())]);
        rig.run(10_000);
        rig.reopen_maps();
        assert_eq!((rig.maps.status()["source"], rig.maps.device(0)["sm_util_pct"]), (1, 40), "{fixture}");
    }
}

#[test]
fn nvlink_rates_cover_all_links_and_survive_a_counter_reset() {
    for generation in ["nvlink5=0", "nvlink5=1"] {
        let rig = Rig::start(&format!("gpu {generation}"));
        rig.run(2000);
        let rates = || rig.maps.device(0).pick("nvlink_tx_kbps nvlink_rx_kbps");
        rig.each_tick(5000, |_| assert_eq!(rates(), [4_000_000, 8_000_000]));
        rig.set(&format!("gpu {generation} nvlink_since_ms={}", rig.now() / MS));
        rig.each_tick(2000, |_| assert!(rates() == [0, 0] || rates() == [4_000_000, 8_000_000]));
        assert_eq!(rates(), [4_000_000, 8_000_000]);
    }
}

#[test]
fn a_wall_clock_step_never_puts_a_busy_slot_in_the_future_or_before_boot() {
    const HOUR: i64 = 3600 * SECOND as i64;
    let rig = Rig::start("driver gpus=2\ngpu index=0 sm=95\nprocess pid=100 sm=90\nprocess pid=200 sm=1");
    rig.set("driver gpus=2\ngpu index=0 sm=95\nprocess pid=100 sm=90\nprocess pid=200");
    rig.run(3000);
    let idle_since = || rig.maps.process(200)["timestamp_ns"] - rig.maps.meta()["clock_offset_ns"];
    let went_idle = idle_since();
    // The larger steps exceed any uptime, which is when the order of two writes cannot save the rule.
    for step in [HOUR, -HOUR, -HOUR, 100_000 * HOUR, -200_000 * HOUR] {
        let stamp = rig.maps.stamp();
        rig.step_wall_clock(step);
        rig.each_write(100, || {
            crate::fault_injection::assert_timestamp_rule(&rig);
            assert!(
                rig.maps.stamp() == stamp || rig.maps.occupied_slots() == [0, 1],
                "the early offset freshens nothing"
            );
        });
        rig.each_tick(3000, |_| {
            assert_eq!((rig.maps.meta()["clock_offset_ns"], idle_since()), (rig.wall_offset(), went_idle));
            assert_eq!((rig.maps.process(100)["sm_util_pct_max"], rig.maps.device(1)["sm_util_pct"]), (90, 41));
        });
    }
}

#[test]
fn too_many_gpus_and_processes_leave_out_the_least_and_say_so_once() {
    let crowd = |first: u64| format!("driver gpus=20\n{}", busy_processes(16, first..first + 5000));
    let rig = Rig::start(&crowd(1_000_000));
    rig.each_tick(2000, |_| assert_eq!(rig.maps.pids(), (1_005_000 - 3712..1_005_000).collect::<Vec<_>>()));
    assert_eq!((rig.maps.meta()["n_devices"], rig.maps.occupied_slots().len()), (16, 16));

    rig.set(&crowd(2_000_000));
    rig.run(100);
    for map in ["gpu_per_pid", "gpu_pid_info"] {
        assert_eq!(
            rig.maps.keys(map),
            (2_005_000 - 3712..2_005_000).collect::<Vec<_>>(),
            "a complete turnover fits too"
        );
    }
    rig.run(1000);
    assert_eq!(rig.maps.status().pick("dropped_devices dropped_pids restored_entries"), [4, 1288, 0]);
    assert!(matches!(&rig.daemon.warnings()[..], [only] if only.contains("4 GPUs and 1288 processes")));
}

#[test]
fn the_fabric_is_read_on_a_driver_that_has_only_the_older_call() {
    let rig = start_without("gpu fabric_state=3", &["nvmlDeviceGetGpuFabricInfoV".into()]);
    rig.run(15_000);
    assert_eq!(rig.maps.info(0).pick("fault_causes warnings"), [0, 0]);
    rig.set("gpu fabric_state=3 fabric_status=999");
    rig.run(15_000);
    assert_contains(&rig.daemon.log(), &["fabric manager"]);
    assert_ne!(rig.maps.info(0)["fault_causes"], 0);
}
