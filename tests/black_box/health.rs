//! The verdict on a GPU: in the maps, the journal, --gpu-health and --check.

use crate::support::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use std::process::Command;

fn verdict(rig: &Rig, index: u64) -> Vec<u64> {
    rig.maps.info(index).pick("health fault_causes warnings")
}

fn uuid(number: u64) -> String {
    format!("GPU-51a1a7ed-0000-4000-8000-{number:012}")
}

#[test]
fn each_cause_is_found_in_time_said_once_and_cleared_by_the_driver() {
    // What GPU 1 does, within how many ms that shows, the verdict, and a part of the remedy.
    let cases = [
        ("gpu index=1 action=1", 3000, [HEALTH_RESET_REQUIRED, FAULT_RECOVERY_ACTION, 0], "reset it"),
        ("gpu index=1 action=2", 3000, [HEALTH_RESET_REQUIRED, FAULT_RECOVERY_ACTION, 0], "reboot"),
        ("gpu index=1 action=4", 3000, [HEALTH_RESET_REQUIRED, FAULT_RECOVERY_ACTION, 0], "reset it"),
        ("gpu index=1 action=6", 3000, [HEALTH_RESET_REQUIRED, FAULT_RECOVERY_ACTION, 0], "reset it"),
        ("gpu index=1 action=7", 3000, [HEALTH_RESET_REQUIRED, FAULT_RECOVERY_ACTION, 0], "reboot"),
        ("gpu index=1 ecc_uncorrected=1", 3000, [HEALTH_FAULTED, FAULT_UNCORRECTED_ECC, 0], "reset it"),
        ("gpu index=1 remap_failed=1", 30_000, [HEALTH_FAULTED, FAULT_REMAP_FAILURE, 0], "replace"),
        ("gpu index=1 retired=63", 30_000, [HEALTH_FAULTED, FAULT_RETIRED_PAGES, 0], "replace"),
        ("gpu index=1 fabric_status=999", 30_000, [HEALTH_FAULTED, FAULT_FABRIC, 0], "fabric manager"),
        ("gpu index=1 fabric_mask=0x9A", 30_000, [HEALTH_FAULTED, FAULT_FABRIC, 0], "fabric manager"),
        ("fault gpu=1 call=Temperature code=16", 3000, [HEALTH_RESET_REQUIRED, FAULT_RESET_REQUIRED, 0], "reset it"),
        ("fault gpu=1 call=FanSpeed code=16", 3000, [HEALTH_RESET_REQUIRED, FAULT_RESET_REQUIRED, 0], "reset it"),
        ("gpu index=1 action=3", 3000, [HEALTH_OK, 0, WARN_RECOVERY_ACTION], "nvidia-smi"),
        ("gpu index=1 action=5", 3000, [HEALTH_OK, 0, WARN_RECOVERY_ACTION], "nvidia-smi"),
        ("gpu index=1 remap_pending=1", 30_000, [HEALTH_OK, 0, WARN_REMAP_PENDING], "next free"),
        ("gpu index=1 fabric_state=2", 30_000, [HEALTH_OK, 0, WARN_FABRIC], "fabric manager"),
        ("gpu index=1 fabric_mask=0xA9", 30_000, [HEALTH_OK, 0, WARN_FABRIC], "fabric manager"),
        ("gpu index=1 width=4", 30_000, [HEALTH_OK, 0, WARN_LINK_WIDTH], "reseat"),
        ("gpu index=1 replays=90", 30_000, [HEALTH_OK, 0, WARN_PCIE_REPLAYS], "reseat"),
        ("gpu index=1 link_errors=1", 30_000, [HEALTH_OK, 0, WARN_NVLINK_ERRORS], "cables"),
        ("gpu index=1 throttle=0x80", 31_000, [HEALTH_OK, 0, WARN_POWER_BRAKE], "power supplies"),
        ("gpu index=1 throttle=0x8", 31_000, [HEALTH_OK, 0, WARN_HW_SLOWDOWN], "cooling"),
        ("gpu index=1 sm=100 used=0", 61_000, [HEALTH_OK, 0, WARN_BUSY_WITHOUT_PROCESS], "if that lasts"),
    ];
    // With 2 for "no" in each of the fabric's fields, and some retired pages.
    let healthy = "driver gpus=2\ngpu fabric_state=3 fabric_mask=0xAA\ngpu index=0 retired=62\n";
    for (fault, within_ms, expected, remedy) in cases {
        let healthy = if fault.contains("retired") { &format!("{healthy}gpu retired=1\n") } else { healthy };
        let rig = Rig::start(healthy);
        rig.set(&format!("{healthy}{fault}"));
        rig.run(within_ms);
        assert_eq!((verdict(&rig, 0), verdict(&rig, 1)), (vec![HEALTH_OK, 0, 0], expected.into()), "{fault}");
        rig.run(120_000);
        let said: Vec<String> =
            rig.daemon.warnings().into_iter().filter(|line| !line.contains("missing a reading")).collect();
        assert!(matches!(&said[..], [only] if only.contains("GPU 1 ") && only.contains(remedy)), "{fault}: {said:?}");

        rig.set(healthy);
        rig.run(if fault.contains("replays") || fault.contains("link_errors") { 600_000 } else { 11_000 });
        assert_eq!(
            rig.maps.info(1).pick("health fault_causes warnings past_fault_causes"),
            [HEALTH_OK, 0, 0, expected[1]],
            "{fault}"
        );
        assert_contains(&rig.daemon.log(), &["GPU 1 no longer has"]);
    }
}

#[test]
fn what_healthy_gpus_do_raises_no_warning() {
    let rig = Rig::start("driver gpus=2");
    for second in 0..180 {
        // A few replays, a brake now and then, and a GPU that is busy for a process which the driver hides.
        let throttle = if second % 20 < 10 { 0x88 } else { 0x4 };
        rig.set(&format!(
            "driver gpus=2\ngpu sm=100 replays={} throttle={throttle}\ngpu index=1 used=0\nprocess gpu=1 pid=9",
            second / 3
        ));
        rig.run(1000);
        assert_eq!([verdict(&rig, 0), verdict(&rig, 1)], [[HEALTH_OK, 0, 0]; 2], "after {second} s");
    }
}

#[test]
fn faults_show_in_time_on_the_slowest_driver_too() {
    let slow = busy_machine(16) + "fault delay_us=100 longest_us=5000\n";
    let mut rig = Rig::start(&slow);
    rig.run(40_000);
    rig.reopen_maps();
    rig.set(&format!("{slow}gpu action=1 remap_failed=1\nxid gpu=15 code=48"));
    rig.run(3000);
    assert!((0..16).all(|index| rig.maps.info(index).pick("health recovery_action") == [HEALTH_RESET_REQUIRED, 1]));
    assert_eq!(rig.maps.info(15)["last_fault_xid"], 48);
    rig.run(27_000);
    assert!((0..16).all(|index| rig.maps.info(index)["fault_causes"] & FAULT_REMAP_FAILURE != 0));
}

#[test]
fn a_fault_from_before_the_start_is_seen_at_once_and_after_a_resume() {
    let rig = Rig::start("gpu action=1");
    assert_eq!(rig.maps.info(0)["health"], HEALTH_RESET_REQUIRED);
    for signal in [Signal::SIGUSR1, Signal::SIGUSR2] {
        rig.signal(signal);
        rig.run(100);
    }
    assert_eq!(verdict(&rig, 0), [HEALTH_RESET_REQUIRED, FAULT_RECOVERY_ACTION, 0]);
}

#[test]
fn a_reading_that_goes_absent_clears_nothing() {
    let rig = Rig::start("gpu ecc_uncorrected=2");
    rig.set("fault call=Ecc code=999");
    rig.run(10_000);
    assert_eq!(verdict(&rig, 0), [HEALTH_FAULTED, FAULT_UNCORRECTED_ECC, 0]);
}

#[test]
fn every_kind_of_event_that_carries_an_xid_is_heard() {
    let cases = [
        ("code=119 event=0x4000", [HEALTH_FAULTED, 119]),
        ("code=0 event=0x4000", [HEALTH_FAULTED, 999]),
        ("code=1 event=0x8000", [HEALTH_OK, 154]),
    ];
    for (event, expected) in cases {
        let rig = Rig::start("");
        rig.set(&format!("xid {event}"));
        rig.run(100);
        assert_eq!(rig.maps.info(0).pick("health last_xid"), expected);
    }
    let rig = Rig::start("driver old_events=1");
    rig.set("driver old_events=1\nxid code=48");
    rig.run(100);
    assert_eq!(rig.maps.info(0).pick("health last_xid"), [HEALTH_FAULTED, 48]);
}

#[test]
fn the_cause_is_kept_and_a_new_serious_xid_is_always_logged() {
    let rig = Rig::start("");
    let mut scenario = String::new();
    for xid in [48, 45, 63, 92, 63, 94, 63, 92, 63, 79, 45] {
        scenario += &format!("xid code={xid} count=2000\n");
        rig.set(&scenario);
        rig.run(1000);
        assert!([48, 79].contains(&rig.maps.info(0)["last_fault_xid"]));
    }
    assert_eq!(rig.maps.info(0).pick("last_fault_xid last_xid xid_count app_xid_count"), [79, 45, 22_000, 4000]);
    let log = rig.daemon.log();
    assert_eq!([48, 45, 63, 92, 94, 79].map(|xid| log.matches(&format!("Xid {xid},")).count()), [1; 6]);
    assert_eq!(log.lines().count(), 2 + 6);
}

#[test]
fn a_fault_outlasts_a_restart_unless_the_gpu_was_reset() {
    let cases = [
        ("gpu action=0", "gpu action=0", HEALTH_FAULTED),
        ("gpu energy=9000", "gpu energy=5", HEALTH_OK),
        ("gpu ecc_uncorrected=1", "gpu ecc_uncorrected=0", HEALTH_OK),
        ("gpu action=1", "gpu action=0", HEALTH_OK),
    ];
    for (before, after, expected) in cases {
        let rig = Rig::start_with_arguments(before, "--keep-pins");
        rig.set(&format!("{before}\nxid code=48"));
        rig.run(1000);
        let faulted_at = rig.maps.info(0)["last_fault_boottime_ns"];
        let rig = rig.end(Signal::SIGTERM).restart(5000, after);
        let info = rig.maps.info(0);
        assert_eq!(
            info.pick("health last_fault_xid xid_count last_fault_boottime_ns"),
            [expected, 48, 1, faulted_at],
            "{before}"
        );
        assert_eq!(
            (info["past_fault_causes"] & 1, rig.daemon.warnings().len()),
            (1, usize::from(expected != HEALTH_OK))
        );
    }
}

#[test]
fn a_lost_gpu_keeps_its_identity_and_xid_over_a_restart() {
    let rig = Rig::start("driver gpus=2");
    let lost = "driver gpus=2\nxid gpu=1 code=79\nfault gpu=1 code=15";
    rig.set(lost);
    rig.run(2000);
    let rig = rig.end(Signal::SIGKILL).restart(1000, lost);
    let info = rig.maps.info(1);
    assert_eq!((info.pick("health last_fault_xid xid_count"), info.text("uuid")), (vec![HEALTH_LOST, 79, 1], uuid(1)));
}

#[test]
fn a_gpu_that_the_driver_stops_counting_is_missing_until_it_is_back() {
    let rig = Rig::start("driver gpus=3");
    rig.set("driver gpus=3\nfault gpu=0 code=15");
    rig.run(2000);
    // The simulator derives addresses from indices, so nothing is known of these.
    let two =
        format!("driver gpus=2\ngpu index=0 uuid={}\ngpu index=1 uuid={}\nfault call=PciInfo code=3", uuid(1), uuid(2));
    rig.set(&two);
    rig.signal(Signal::SIGHUP);
    rig.run(1000);
    let is_missing =
        |rig: &Rig| (verdict(rig, 2)[..2] == [HEALTH_LOST, FAULT_MISSING]) && rig.maps.info(2).text("uuid") == uuid(0);
    assert!(is_missing(&rig) && rig.maps.meta()["n_devices"] == 2, "{:?}", verdict(&rig, 2));
    assert_eq!([verdict(&rig, 0), verdict(&rig, 1)], [[HEALTH_OK, 0, 0]; 2]);
    assert_contains(&rig.daemon.log(), &[&format!("the GPU at 000f:a0:00.0 ({}) is missing", uuid(0))]);
    assert!(!rig.daemon.log().contains("readable again"));

    let rig = rig.end(Signal::SIGKILL).restart(1000, &two);
    assert!(is_missing(&rig));
    rig.set("driver gpus=3");
    rig.run(10_000);
    assert!(
        (0..3)
            .all(|index| verdict(&rig, index) == [HEALTH_OK, 0, 0] && rig.maps.info(index).text("uuid") == uuid(index))
    );
}

#[test]
fn a_missing_gpu_is_forgotten_only_when_it_is_replaced() {
    let rig = Rig::start("driver gpus=3");
    rig.set("driver gpus=2\ngpu index=1 uuid=GPU-new");
    rig.run(10_000);
    assert_eq!((rig.maps.info(2).text("uuid"), rig.maps.info(3).is_zero()), (uuid(2), true));
}

#[test]
fn a_gpu_that_joins_an_open_session_is_published() {
    let rig = Rig::start("");
    rig.set("driver gpus=2");
    rig.run(10_000);
    assert_eq!((rig.maps.occupied_slots(), rig.driver.calls("Init")), (vec![0, 1], 1));
}

#[test]
fn a_gpu_that_has_never_given_utilization_is_published_without() {
    let rig = Rig::start("process pid=100\nfault call=UtilizationRates code=999");
    rig.each_tick(5000, |_| {
        let wanted = VALID_TIMESTAMP_NS | VALID_MEM_TOTAL;
        assert_eq!(
            (rig.maps.info(0)["valid_fields"] & (wanted | VALID_UTILIZATION), rig.maps.pids()),
            (wanted, vec![100])
        );
        assert_eq!((rig.maps.info(0)["health"], rig.now() - rig.maps.stamp()), (HEALTH_OK, 50 * MS));
    });
    rig.set("");
    rig.run(100);
    rig.set("fault call=UtilizationRates code=999");
    rig.run(10_000);
    assert_eq!(
        (rig.maps.info(0)["health"], rig.maps.occupied_slots()),
        (HEALTH_LOST, vec![]),
        "but not one that stops"
    );
}

#[test]
fn a_reading_that_contradicts_its_gpu_is_absent_and_an_overshoot_is_not() {
    let gpu = "gpu max_sm_clock=2000 max_mem_clock=3000 power_limit=300000 total=1000000 used=0 reserved=0";
    let cases = [
        ("sm_clock=2100 mem_clock=3010 power=420000 pcie_tx=60000000", 1_000_000, true),
        ("sm_clock=18000 mem_clock=27000 power=3000000 pcie_tx=900000000", 9_000_000, false),
    ];
    for (values, memory, is_real) in cases {
        let rig = Rig::start(&format!("{gpu} {values}\nprocess pid=100 memory={memory}"));
        rig.run(3000);
        let mut published = rig.maps.device(0).pick("sm_clock_mhz mem_clock_mhz power_mw pcie_tx_kbps");
        published.push(rig.maps.process(100)["used_gpu_memory_total"]);
        assert!(published.iter().all(|&value| (value != 0) == is_real), "{published:?}");
        assert_eq!(
            rig.maps.info(0)["valid_fields"]
                & (VALID_POWER_MW | VALID_SM_CLOCK_MHZ | VALID_MEM_CLOCK_MHZ | VALID_PCIE_TX_KBPS)
                != 0,
            is_real
        );
    }
}

#[test]
fn the_newer_call_is_used_where_the_older_has_no_samples() {
    let rig = Rig::start("driver newer_samples=1\nprocess pid=100 sm=33 mem=4 enc=3 dec=2");
    rig.each_tick(3000, |_| assert_eq!(rig.maps.process_on(100, 0).numbers[2..6], [33, 4, 3, 2]));
    assert_eq!(rig.driver.calls("GetProcessUtilization"), 1);
}

#[test]
fn losing_every_gpu_is_not_waiting_for_one() {
    let rig = Rig::start_with_arguments("", "--idle-if-no-gpu");
    rig.set("fault gpu=0 code=15");
    rig.run(2000);
    for _ in 0..10 {
        rig.run(700);
        assert_eq!((rig.maps.status()["state"], run(&mut rig.sandbox.bridge("--health")).code), (4, Some(1)));
    }
    let fresh_start = Rig::start_with_arguments("fault gpu=0 code=15", "--idle-if-no-gpu");
    assert_eq!(run(&mut fresh_start.sandbox.bridge("--health")).code, Some(1));
}

#[test]
fn a_process_in_which_nvml_can_no_longer_work_says_so_and_ends() {
    for (scenario, cause) in [("driver spent=1", "works in a new one"), ("driver leaked_fds=300", "file descriptors")] {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator("");
        let mut command = Command::new("prlimit");
        command.args(["--nofile=256", BRIDGE, "--keep-pins"]).args(sandbox.bridge(&driver.arguments()).get_args());
        let mut daemon = Daemon::spawn(&mut command);
        let maps = daemon.wait_for_data(&sandbox);
        driver.set(scenario);
        daemon.signal(Signal::SIGHUP);
        eventually("the second session", || driver.calls("Init") == 2 && driver.open_sessions() == 1);
        daemon.signal(Signal::SIGHUP);
        assert_eq!((daemon.exit_code(), maps.status()["state"], sandbox.pinned().len()), (Some(1), 5, RELEASED.len()));
        assert_contains(daemon.log().lines().last().unwrap(), &["can no longer work in this process", cause]);
    }
}

#[test]
fn gpu_health_answers_for_probes_and_scripts() {
    let sandbox = Sandbox::new();
    let becomes = |code: i32, parts: &[&str]| {
        eventually(parts[0], || {
            let answer = run(&mut sandbox.bridge("--gpu-health"));
            answer.code == Some(code) && parts.iter().all(|part| answer.stdout.contains(part))
        });
    };
    becomes(1, &["stale data", "not pinned"]);
    let driver = sandbox.simulator("driver gpus=2\ngpu index=0 action=3");
    let (mut daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    becomes(0, &["warning: GPU 0 ", "2 GPUs are fit"]);

    driver.set("driver gpus=2\nfault gpu=1 call=RunningProcesses code=999");
    becomes(1, &["GPU 1 ", "cannot be listed"]);
    assert_eq!(Maps::open(&sandbox.pins).info(1)["warnings"], WARN_PROCESSES_UNKNOWN);
    driver.set("driver gpus=2\nfault gpu=1 stall=1");
    becomes(1, &["GPU 1 ", "answers slowly"]);
    driver.set("driver gpus=2\nxid gpu=1 code=79\nfault gpu=1 code=15");
    becomes(1, &["GPU 1 ", "Xid 79", "is lost", "reboot"]);
    eventually("the daemon's own probe", || run(&mut sandbox.bridge("--health")).code == Some(0));

    let document: Value = serde_json::from_str(&run(&mut sandbox.bridge("--gpu-health --format=json")).stdout).unwrap();
    let gpu = &document["gpus"][1];
    assert_eq!([&document["fit"], &document["gpus"][0]["fit"], &gpu["fit"]], [false, true, false]);
    assert_eq!(
        [&gpu["health"], &gpu["uuid"], &gpu["causes"][1]["name"]],
        [&json!("lost"), &json!(uuid(1)), &json!("lost")]
    );
    driver.set("driver gpus=2");
    becomes(0, &["2 GPUs are fit"]);
    daemon.stop(Signal::SIGKILL);
    becomes(1, &["stale data"]);
}

#[test]
fn check_judges_as_the_daemon_does() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("driver gpus=2\ngpu index=0 remap_failed=1 width=8");
    let check = || run(sandbox.bridge(&driver.arguments()).arg("--check")).stdout;
    assert_contains(
        &check(),
        &["warn  GPU 0          UNFIT: has failed to remap", ", and has a PCIe link that is narrower", "ok    GPU 1 "],
    );
    assert!(!check().contains("warn  GPU 1"));

    let (_daemon, maps) = Daemon::start(&sandbox, &driver.arguments());
    driver.set("driver gpus=2\nxid gpu=1 code=48");
    eventually("the fault", || maps.info(1)["health"] == HEALTH_FAULTED);
    assert_contains(&check(), &["warn  GPU 1          UNFIT: raised Xid 48"]);
    assert!(!check().contains("ok    GPU 1"));
}

#[test]
fn check_tells_when_the_node_for_monitoring_mig_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.use_private_dev();
    mount_new("tmpfs", "/proc/driver".as_ref());
    std::fs::create_dir_all("/proc/driver/nvidia/capabilities/mig").unwrap();
    std::fs::write("/proc/driver/nvidia/capabilities/mig/monitor", "DeviceFileMinor: 2\nDeviceFileMode: 292\n")
        .unwrap();
    let driver = sandbox.simulator("gpu mig=1");
    let complains =
        || run(sandbox.bridge(&driver.arguments()).arg("--check")).stdout.contains("/dev/nvidia-caps/nvidia-cap2");
    assert!(complains());
    std::fs::create_dir("/dev/nvidia-caps").unwrap();
    std::fs::write("/dev/nvidia-caps/nvidia-cap2", "").unwrap();
    assert!(!complains());
}

#[test]
fn timeouts_that_pass_are_no_reset() {
    let rig = Rig::start("driver gpus=2");
    rig.run(2000);
    rig.set("driver gpus=2\nxid gpu=1 code=119\nfault gpu=1 code=10");
    rig.run(3000);
    assert_eq!(rig.maps.info(1)["health"], HEALTH_LOST);
    rig.set("driver gpus=2\nxid gpu=1 code=119");
    rig.run(10_000);
    assert_eq!(rig.maps.info(1).pick("health last_fault_xid"), [HEALTH_FAULTED, 119]);
}

#[test]
fn a_gpu_that_hung_and_is_gone_after_a_restart_is_missing() {
    let rig = Rig::start("driver gpus=2");
    rig.set("driver gpus=2\nfault gpu=1 hang=1");
    rig.run(10_000);
    let rig = rig.end(Signal::SIGKILL).restart(1000, "driver gpus=1");
    assert_eq!(verdict(&rig, 1)[..2], [HEALTH_LOST, FAULT_MISSING]);
}

#[test]
fn gpu_health_warns_when_xids_cannot_be_heard() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("fault call=RegisterEvents code=4");
    let _running = Daemon::start(&sandbox, &driver.arguments());
    eventually("the warning", || {
        let answer = run(&mut sandbox.bridge("--gpu-health"));
        answer.code == Some(0) && answer.stdout.contains("reports no Xids")
    });
}
