//! Stopping, restarting, and keeping the maps whole while others interfere.

use crate::support::*;
use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

fn delete_pins(sandbox: &Sandbox) {
    sandbox.pinned().iter().for_each(|name| fs::remove_file(sandbox.pins.join(name)).unwrap());
}

#[test]
fn a_signal_removes_the_pins_and_ends_the_session() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("");
    for signal in [SIGINT, SIGTERM] {
        let (mut daemon, maps) = Daemon::start(&sandbox, &(driver.arguments() + " --poll-interval=1h"));
        assert_eq!((daemon.stop(signal), sandbox.pinned(), driver.open_sessions()), (Some(0), vec![], 0));
        assert_eq!(maps.status()["state"], 5);
        assert!(!daemon.log().contains("stuck"));
    }
}

#[test]
fn the_next_start_adopts_the_maps_and_clears_what_is_gone() {
    for (signal, flag) in [(SIGKILL, ""), (SIGTERM, " --keep-pins")] {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator("driver gpus=3\nprocess gpu=0 pid=100\nprocess gpu=2 pid=200");
        let (mut first, held) = Daemon::start(&sandbox, &(driver.arguments() + flag));
        first.stop(signal);
        assert_eq!(held.pids(), [100, 200]);
        driver.set("driver gpus=2\nprocess gpu=1 pid=100");
        let (_second, pinned) = Daemon::start(&sandbox, &driver.arguments());
        assert_eq!(
            (pinned.ids(), held.occupied_slots(), held.info(2)["fault_causes"]),
            (held.ids(), vec![0, 1], FAULT_MISSING)
        );
        assert_eq!((held.keys("gpu_per_pid_per_device"), held.keys("gpu_pid_info")), (vec![100 << 32 | 1], vec![100]));
    }
}

#[test]
fn a_second_writer_names_the_first_and_touches_nothing() {
    let sandbox = Sandbox::new();
    let (first, maps) = Daemon::start(&sandbox, "--mode=mock");
    let driver = sandbox.simulator("");
    let mut in_container = Command::new("unshare");
    in_container
        .args(["--pid", "--fork", "--mount-proc", "--net", BRIDGE])
        .args(sandbox.bridge("--idle-if-no-gpu").get_args());
    for command in [&mut sandbox.bridge(&driver.arguments()), &mut in_container] {
        let second = run(command);
        assert_eq!(second.code, Some(1));
        assert_contains(&second.stderr, &[&format!("PID {}", first.pid())]);
    }
    assert_eq!(
        (Maps::open(&sandbox.pins).ids(), maps.meta()["helper_pid"], driver.all_calls()),
        (maps.ids(), first.pid(), 0)
    );
}

#[test]
fn a_waiting_daemon_holds_the_directory_too() {
    let rig = Rig::start_with_arguments("driver gpus=0", "--idle-if-no-gpu");
    assert_contains(&run(&mut rig.sandbox.bridge("--mode=mock")).stderr, &[&format!("PID {}", rig.daemon.pid())]);
}

#[test]
fn a_writer_that_takes_no_lock_is_noticed() {
    // Its maps are pinned a second time where it holds no lock, and without gpu_status, as the Go daemon's are.
    let mut sandbox = Sandbox::new();
    let (first, _) = Daemon::start(&sandbox, "--mode=mock");
    let original = sandbox.pins.clone();
    sandbox.pins.push("go");
    fs::create_dir(&sandbox.pins).unwrap();
    RELEASED[..4].iter().for_each(|map| fs::hard_link(original.join(map.name), sandbox.pins.join(map.name)).unwrap());
    let second = run(&mut sandbox.bridge("--mode=mock"));
    assert_eq!((second.code, sandbox.pinned().len()), (Some(1), 4));
    assert_contains(&second.stderr, &[&format!("PID {}", first.pid())]);
}

#[test]
fn deleted_pins_come_back_within_a_second_at_any_interval() {
    for interval in ["100ms", "1m"] {
        let rig = Rig::start_with_arguments("", &format!("--poll-interval={interval}"));
        delete_pins(&rig.sandbox);
        rig.run(1000);
        assert_eq!(Maps::open(&rig.sandbox.pins).ids(), rig.maps.ids());
    }
}

#[test]
fn a_deleted_directory_comes_back_with_its_lock() {
    let mut sandbox = Sandbox::new();
    sandbox.pins.push("sub");
    let (daemon, maps) = Daemon::start(&sandbox, "--mode=mock");
    eventually("deleting it between two repairs", || fs::remove_dir_all(&sandbox.pins).is_ok());
    eventually("the pins", || Maps::open(&sandbox.pins).ids() == maps.ids());
    assert_contains(&run(&mut sandbox.bridge("--mode=mock")).stderr, &[&format!("PID {}", daemon.pid())]);
}

#[test]
fn maps_that_a_consumer_pinned_meanwhile_get_data_and_so_do_the_old_ones() {
    let rig = Rig::start("process pid=100");
    delete_pins(&rig.sandbox);
    let mut gadget = Program::consumer(&rig.sandbox, "gadget");
    rig.set("gpu sm=66\nprocess pid=200 memory=2");
    rig.run(1000);
    assert_eq!(
        (gadget.ask("device 0")[1], gadget.ask("process 200")[1], gadget.ask("meta")[3]),
        (66, 2, rig.maps.stamp())
    );
    assert_eq!(
        (rig.maps.device(0)["sm_util_pct"], rig.maps.pids(), rig.sandbox.pinned().len()),
        (66, vec![200], RELEASED.len())
    );
}

#[test]
fn exit_leaves_a_pin_that_is_no_longer_ours() {
    let sandbox = Sandbox::new();
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock");
    let other = sandbox.pins.join("other");
    run(Command::new("bpftool")
        .args(["map", "create"])
        .arg(&other)
        .args("type hash key 4 value 4 entries 1 name x".split(' ')));
    fs::rename(other, sandbox.pins.join("gpu_device")).unwrap();
    daemon.wait_for_log("gpu_device is incompatible");
    assert_eq!((daemon.stop(SIGTERM), sandbox.pinned()), (Some(0), vec!["gpu_device".into()]));
}

#[test]
fn vanished_entries_are_restored_within_a_second_without_freshening_the_stamp() {
    for (interval, stamp_moves) in [("100ms", true), ("1m", false)] {
        let rig = Rig::start_with_arguments(
            "process pid=100 memory=5\nprocess pid=200",
            &format!("--poll-interval={interval}"),
        );
        let stamp = rig.maps.stamp();
        for (map, key) in [("gpu_per_pid", 100), ("gpu_per_pid_per_device", 100 << 32), ("gpu_pid_info", 100)] {
            rig.maps.delete(map, key);
        }
        rig.run(1000);
        assert_eq!(
            (rig.maps.process(100)["used_gpu_memory_total"], rig.maps.process_on(100, 0)["used_gpu_memory"]),
            (5, 5)
        );
        assert_eq!((rig.maps.pid_info(100)["pid"], rig.maps.status()["restored_entries"]), (100, 3));
        assert_eq!(rig.maps.stamp() != stamp, stamp_moves);
    }
}

#[test]
fn a_departed_entry_that_had_vanished_does_not_shield_the_next() {
    let rig = Rig::start("process pid=100\nprocess pid=200\nprocess pid=300");
    rig.maps.delete("gpu_per_pid", 200);
    rig.set("");
    rig.run(100);
    assert_eq!((rig.maps.pids(), rig.daemon.warnings()), (vec![], vec![]));
}

#[test]
fn the_writer_keeps_to_one_cpu_through_affinity_changes_and_restarts() {
    let allowed = nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0)).unwrap();
    let cpus: Vec<usize> = (0..1024).filter(|&cpu| allowed.is_set(cpu).unwrap()).collect();
    let [first, second, ..] = cpus[..] else { return cannot_run("it takes two CPUs") };
    let sandbox = Sandbox::new();
    let allow =
        |daemon: &Daemon, list: String| run(Command::new("taskset").args(["-pc", &list, &daemon.pid().to_string()]));
    let assert_settles_on = |daemon: &Daemon, cpu: usize| {
        eventually("one CPU", || {
            let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
            status.contains(&format!("Cpus_allowed_list:\t{cpu}\n"))
                && Maps::open(&sandbox.pins).status()["writer_cpu"] == cpu as u64
        });
    };
    let (mut daemon, _) = Daemon::start(&sandbox, "--mode=mock");
    assert_settles_on(&daemon, first);
    for list in [format!("{second}"), format!("{first},{second}")] {
        allow(&daemon, list);
        assert_settles_on(&daemon, second);
    }
    daemon.stop(SIGKILL);
    assert_settles_on(&Daemon::start(&sandbox, "--mode=mock").0, second);
}

#[test]
fn sighup_enumerates_again_without_a_gap() {
    let rig = Rig::start("process pid=100 sm=9");
    rig.set("process pid=100");
    rig.run(3000);
    let idle_since = rig.maps.process(100)["timestamp_ns"];
    rig.set("driver gpus=2\nprocess pid=100");
    rig.signal(SIGHUP);
    assert_eq!((rig.maps.occupied_slots(), rig.driver.calls("Init"), rig.driver.open_sessions()), (vec![0, 1], 2, 1));
    assert_eq!(rig.maps.process(100)["timestamp_ns"], idle_since);
    rig.signal(Signal::SIGUSR2);
    assert_eq!(rig.driver.calls("Init"), 2, "resuming what runs changes nothing");
}

#[test]
fn a_driver_that_goes_away_and_comes_back_upgraded_is_ridden_out() {
    let rig = Rig::start_with_arguments("process pid=100", "--mode=auto");
    let stamp = rig.maps.stamp();
    rig.set("fault call=Get code=9\nfault call=Init code=9");
    rig.run(2000);
    fs::remove_file(&rig.driver.library).unwrap();
    rig.run(60_000);
    assert_eq!((rig.maps.stamp(), rig.maps.occupied_slots(), rig.maps.pids()), (stamp, vec![], vec![]));
    assert_eq!((rig.maps.status().pick("source state"), rig.driver.open_sessions()), (vec![1, 4], 0));

    assert_eq!(rig.maps.info(0)["health"], 5, "unknown: the GPU itself may be fine");

    rig.set("driver build=B version=580.1\nprocess pid=100");
    rig.driver.replace_library("simulator.so", &[("SIMULATOR_BUILD=A".into(), "SIMULATOR_BUILD=B".into())]);
    rig.run(10_000);
    assert_eq!((rig.maps.pids(), rig.maps.status().text("driver_version")), (vec![100], "580.1".into()));
}

#[test]
fn sigterm_ends_a_daemon_that_is_stuck_in_the_driver() {
    for call in ["PowerUsage", "Shutdown", "Init"] {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator("");
        let (mut daemon, maps) = Daemon::start(&sandbox, &driver.arguments());
        driver.set(&format!("fault call={call} hang=1"));
        if call == "Init" {
            daemon.signal(SIGHUP);
        }
        if call != "Shutdown" {
            eventually("stale maps", || boot_ns().saturating_sub(maps.stamp()) > 500 * MS);
        }
        let asked = Instant::now();
        assert_eq!((daemon.stop(SIGTERM), sandbox.pinned()), (Some(0), vec![]), "{call}");
        assert!(asked.elapsed() < Duration::from_secs(3));
        assert_contains(&daemon.log(), &["stuck"]);
    }
}
