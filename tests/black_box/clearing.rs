//! What clears a fault: `--clear-faults` and the evidence of a reset, and nothing else.

use crate::support::{FAULT_MISSING, FAULT_XID, HEALTH_FAULTED, HEALTH_OK, Rig, assert_contains, gpus_named};
use nix::sys::signal::Signal;

/// Of GPU b.
const FAULT_LINE: &str = "NVRM: Xid (PCI:0000:62:00): 74, pid=1, NVLink: fatal error";

fn start(scenario: &str) -> Rig {
    Rig::start_with(scenario, |command, _, sandbox| _ = command.arg(sandbox.state_dir()).arg(sandbox.log_in_kernel("")))
}

fn causes(rig: &Rig) -> Vec<u64> {
    (0..4).map(|index| rig.maps.info(index)["fault_causes"]).collect()
}

#[test]
fn a_card_is_cleared_by_any_of_its_names_with_an_event_and_a_line() {
    for name in ["1", "GPU-b", "gpu-B", "0000:62:00.0", "00000000:62:00.0", "62:00.0", "all"] {
        let rig = start(&gpus_named("abc"));
        rig.set(&(gpus_named("abc") + "xid gpu=1 code=74\nxid gpu=2 code=48"));
        rig.run(300);
        let finished = rig.ask(&format!("--clear-faults={name}"));
        assert_eq!(finished.code, Some(0), "{name}: {}", finished.stderr);
        assert_eq!(causes(&rig), [0, 0, if name == "all" { 0 } else { FAULT_XID }, 0], "{name}");
        assert_eq!(rig.maps.info(1).pick("health xid_count past_fault_causes"), [HEALTH_OK, 1, FAULT_XID]);
        assert!(rig.sandbox.events_of("cleared").iter().any(|event| event["uuid"] == "GPU-b"));
        assert_contains(&rig.daemon.log(), &["was cleared with --clear-faults; its faults were: xid"]);
    }
}

#[test]
fn a_cause_that_the_driver_still_reports_comes_back_without_a_moment_of_fitness() {
    let rig = start("gpu ecc_uncorrected=3");
    rig.run(2000);
    let finished = rig.ask("--clear-faults=0");
    assert_eq!((finished.code, rig.maps.info(0)["health"]), (Some(1), HEALTH_FAULTED));
    assert_contains(&finished.stdout, &["still reported"]);
    assert!(rig.sandbox.events_of("health").iter().all(|event| event["health"] != "ok"));
}

#[test]
fn a_release_clears_neither_a_fault_nor_a_missing_card_and_the_operator_can_meanwhile() {
    let rig = start(&gpus_named("abc"));
    rig.set(&(gpus_named("ab") + "xid gpu=1 code=74"));
    rig.run(8000);
    let before = causes(&rig);
    assert_eq!(before, [0, FAULT_XID, FAULT_MISSING, 0]);
    rig.set(&gpus_named("ab"));
    for signal in [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGUSR1] {
        rig.signal(signal);
        rig.run(3000);
        assert_eq!(causes(&rig), before, "{signal}");
    }
    assert_contains(&rig.ask("--clear-faults=2").stderr, &["no GPU called \"2\""]);
    assert_contains(&rig.ask("--clear-faults=GPU-c").stdout, &["no longer expected"]);
    let rig = rig.end(Signal::SIGTERM).rebooted().restart(1000, &gpus_named("ab"));
    assert_eq!(causes(&rig), [0; 4]);
}

#[test]
fn a_cleared_fault_stays_cleared_over_a_stop_on_a_driver_without_recovery_actions() {
    let scenario = gpus_named("ab") + "gpu action=-1";
    let rig = start(&scenario);
    rig.sandbox.log_in_kernel(FAULT_LINE);
    rig.run(300);
    assert_eq!(causes(&rig)[1], FAULT_XID);
    rig.ask("--clear-faults=1");
    let rig = rig.end(Signal::SIGTERM).without_pins().restart(1000, &scenario);
    rig.run(3000);
    assert_eq!(causes(&rig), [0; 4]);
}

#[test]
fn a_reset_clears_a_fault_also_when_both_happen_during_a_stop() {
    let driver_load = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23 23:23:10 UTC 2025";
    let after_reset = gpus_named("ab").replace("energy=9000000", "energy=5");
    for (lines_after, scenario, expected) in
        [("", gpus_named("ab"), FAULT_XID), (driver_load, gpus_named("ab"), 0), ("", after_reset, 0)]
    {
        for is_seen in [true, false] {
            let rig = start(&gpus_named("ab"));
            rig.run(2000);
            rig.sandbox.log_in_kernel(if is_seen { FAULT_LINE } else { "" });
            rig.run(300);
            let left = rig.end(Signal::SIGTERM).without_pins();
            left.sandbox.log_in_kernel(if is_seen { "" } else { FAULT_LINE });
            left.sandbox.log_in_kernel(lines_after);
            let rig = left.restart(1000, &scenario);
            rig.run(3000);
            assert_eq!(rig.maps.info(1).pick("fault_causes xid_count"), [expected, 1], "{is_seen} {lines_after}");
        }
    }
}

#[test]
fn without_a_daemon_nothing_is_cleared_or_left_waiting() {
    let rig = Rig::start_with_arguments("", "--keep-pins");
    rig.set("xid code=48");
    rig.run(300);
    let left = rig.end(Signal::SIGKILL);
    let finished = crate::support::run(&mut left.sandbox.bridge("--clear-faults=all"));
    assert!(finished.code == Some(1) && finished.stderr.contains("start it"), "{}", finished.stderr);
    let rig = left.restart(100, "");
    rig.run(2000);
    assert_eq!(rig.maps.info(0)["health"], HEALTH_FAULTED);
}
