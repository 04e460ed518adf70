//! The schedule on a driver that takes time, on simulated clocks.

use crate::support::*;
use nix::sys::signal::Signal;

const ONE_MS: &str = "fault delay_ms=1";

fn start(gpus: u64, faults: &str) -> Rig {
    let mut rig = Rig::start(&(busy_machine(gpus) + faults));
    rig.run(5000);
    rig.reopen_maps();
    rig
}

fn others() -> [u64; 7] {
    [0, 1, 2, 4, 5, 6, 7]
}

/// A filled slot is covered by the stamp, or is marked and at most a second old.
#[track_caller]
fn assert_stamp_is_honest(rig: &Rig) {
    for index in 0..rig.maps.meta()["n_devices"] {
        if let Some(read_at) = rig.maps.read_at(index).filter(|&read_at| read_at < rig.maps.stamp()) {
            assert_ne!(rig.maps.info(index)["pace"], 0, "the stamp vouches for an older reading of GPU {index}");
            assert!(rig.now() - read_at <= SECOND, "GPU {index} is held for too long");
        }
    }
}

/// In ms and sorted. The stamp is checked at each look, and after every write in between.
fn ages(rig: &Rig, gpus: &[u64], milliseconds: u64) -> Vec<u64> {
    let look = |_| {
        rig.each_write(7, || assert_stamp_is_honest(rig));
        assert_stamp_is_honest(rig);
        (rig.now() - rig.maps.oldest(gpus.iter().copied())) / MS
    };
    let mut ages: Vec<u64> = (0..milliseconds / 7).map(look).collect();
    ages.sort();
    ages
}

fn p99(ages: &[u64]) -> u64 {
    ages[ages.len() * 99 / 100]
}

fn lines_about(rig: &Rig, gpu: &str) -> Vec<String> {
    rig.daemon.log().lines().filter(|line| line.contains(gpu)).map(String::from).collect()
}

#[test]
fn a_quick_driver_costs_nothing_and_is_on_time() {
    let rig = Rig::start("driver gpus=8 pcie_ms=0");
    rig.run(5000);
    assert_eq!(rig.maps.status().pick("driver_ns stretch_pct"), [0, 100]);
}

#[test]
fn the_first_snapshot_of_a_slow_driver_is_complete() {
    let mut rig = Rig::start(&(busy_machine(8) + ONE_MS));
    while rig.maps.first("gpu_meta").is_none_or(|meta| meta["n_devices"] == 0) {
        rig.run(1);
        rig.reopen_maps();
    }
    assert_eq!(rig.maps.device(7).pick("temp_c fan_speed_pct"), [67, 111]);
    assert_eq!(rig.maps.process(4_000_063)["sm_util_pct_max"], 35);
}

#[test]
fn gpus_behind_one_lock_are_fresh_and_covered_by_the_stamp_from_the_first_snapshot_on() {
    for seed in 0..10 {
        let driver = format!("driver one_lock=1 seed={seed}\nfault delay_us=100 longest_us=5000");
        let mut rig = Rig::start(&(busy_machine(16) + &driver));
        while rig.maps.first("gpu_meta").is_none_or(|meta| meta["n_devices"] == 0) {
            rig.run(5);
            rig.reopen_maps();
        }
        for _ in 0..800 {
            rig.run(7);
            let oldest_ns = rig.maps.oldest(0..16);
            assert!(rig.now() - oldest_ns < 300 * MS && rig.maps.stamp() <= oldest_ns, "with seed {seed}");
        }
    }
}

#[test]
fn a_slow_gpu_is_left_out_named_once_and_served_again() {
    for (fault, pace, word) in [("delay_ms=500", PACE_SLOW, "SLOW"), ("stall=1", PACE_HUNG, "HUNG")] {
        let rig = start(8, ONE_MS);
        rig.set(&format!("{}{ONE_MS}\nfault gpu=3 {fault}", busy_machine(8)));
        assert!(ages(&rig, &others(), 2000).last() < Some(&300), "gadgets never see the others stale");
        assert!(p99(&ages(&rig, &others(), 10_000)) <= 130);
        assert_eq!((rig.maps.occupied_slots(), rig.maps.pids().len()), (others().into(), 56));
        assert_eq!(rig.maps.info(3).pick("pace health"), [pace, 5]);
        let table = run(&mut rig.sandbox.bridge("--dump --format=table")).stdout;
        assert!(table.lines().any(|line| line.trim().starts_with('3') && line.contains(word)), "{table}");

        rig.set(&(busy_machine(8) + ONE_MS));
        ages(&rig, &others(), 2000);
        assert!(p99(&ages(&rig, &Vec::from_iter(0..8), 3000)) <= 130);
        assert_eq!(rig.maps.info(3).pick("pace health"), [0, 1]);
        rig.set(&busy_machine(8));
        rig.run(2000);
        rig.daemon.wait_for_threads(2);
        let lines = lines_about(&rig, "GPU 3");
        assert!(matches!(&lines[..], [slow, back] if slow.contains("slow or hung") && back.contains("in time again")));
    }
}

#[test]
fn a_gpu_that_is_slow_from_the_start_holds_up_no_later_tick() {
    let mut rig = Rig::start(&(busy_machine(8) + "fault gpu=3 delay_ms=500"));
    rig.run(1000);
    rig.reopen_maps();
    let oldest = ages(&rig, &others(), 15_000).pop();
    assert!(oldest <= Some(110), "{oldest:?} ms");
}

#[test]
fn a_gpu_that_never_answers_holds_up_no_start_and_no_reload() {
    let rig = start(8, "fault gpu=3 hang=1");
    assert!(p99(&ages(&rig, &others(), 3000)) <= 110);
    for _ in 0..20 {
        rig.signal(Signal::SIGHUP);
        rig.run(1000);
        assert_eq!(rig.maps.occupied_slots(), others());
        rig.daemon.wait_for_threads(3);
    }
    rig.run(600_000);
    assert_eq!((rig.daemon.threads(), lines_about(&rig, "GPU 3").len()), (3, 1));
    assert_eq!((rig.maps.info(3)["pace"], rig.driver.open_sessions()), (PACE_HUNG, 2));
}

#[test]
fn a_session_that_a_hung_gpu_kept_open_is_closed_when_it_answers() {
    let rig = start(2, "");
    rig.set("driver gpus=2\nfault gpu=1 stall=1");
    rig.run(2000);
    rig.signal(Signal::SIGUSR1);
    rig.run(2000);
    assert_eq!((rig.maps.status()["state"], rig.driver.open_sessions()), (6, 1));
    rig.set("driver gpus=2");
    rig.run(100);
    assert_eq!((rig.maps.status()["state"], rig.driver.open_sessions()), (3, 0));
    rig.daemon.wait_for_threads(2);
}

#[test]
fn gpus_that_are_slow_but_not_too_slow_are_served_from_threads_of_their_own() {
    for slow in ["gpu=3", ""] {
        let rig = start(8, &format!("fault call=nvmlDevice {slow} delay_ms=30"));
        rig.run(5000);
        let ages = ages(&rig, &Vec::from_iter(0..8), 10_000);
        assert!(p99(&ages) <= 300, "{slow}: {}", p99(&ages));
        assert_eq!(rig.maps.info(3).pick("pace health"), [0, 1]);
        assert_eq!(rig.maps.device(3)["mem_total"], 81562 * MIB);
    }
}

#[test]
fn one_slow_reading_is_taken_aside_and_rarely() {
    let rig = start(8, "");
    rig.set(&(busy_machine(8) + "fault gpu=3 call=PowerUsage delay_ms=400"));
    rig.run(5000);
    let before = rig.driver.calls("PowerUsage");
    assert!(ages(&rig, &others(), 14_000).last() <= Some(&110));
    let of_gpu_3 = rig.driver.calls("PowerUsage") - before - 7 * 140;
    assert!((2..=5).contains(&of_gpu_3), "{of_gpu_3}");
    rig.each_tick(5000, |_| assert_eq!(rig.maps.occupied_slots().len(), 8));
}

#[test]
fn the_stamp_is_from_before_the_first_call_of_its_tick() {
    let rig = start(2, "fault call=UtilizationRates delay_ms=2");
    let mut youngest_ns = u64::MAX;
    rig.each_write(1000, || youngest_ns = youngest_ns.min(rig.now() - rig.maps.stamp()));
    assert_eq!(youngest_ns, 4 * MS);
}

#[test]
fn a_round_that_crosses_a_tick_lends_its_values_to_no_later_one() {
    let rig = start(2, "");
    rig.set("driver gpus=2\nfault call=UtilizationRates delay_ms=150");
    rig.run(100);
    let mut stamps = std::collections::BTreeSet::new();
    for _ in 0..300 {
        rig.run(10);
        assert!(rig.now() - rig.maps.stamp() >= 150 * MS, "no reading can be as new as that");
        stamps.insert(rig.maps.stamp());
    }
    assert!(stamps.len() > 5, "the GPUs are still read");
}

#[test]
fn an_answer_that_would_be_stale_before_the_next_is_not_published() {
    let rig = start(1, "");
    let stamp = rig.maps.stamp();
    rig.set("fault call=UtilizationRates delay_ms=250");
    rig.each_tick(3000, |_| assert!(rig.maps.stamp() <= stamp));
    assert_eq!(rig.maps.occupied_slots(), [0; 0]);
}

#[test]
fn a_late_answer_neither_moves_the_stamp_back_nor_gets_a_later_time() {
    let rig = start(2, "");
    let slowed_at = rig.now();
    rig.set("driver gpus=2\nfault gpu=1 call=UtilizationRates delay_ms=150");
    let mut stamps = Vec::new();
    rig.each_write(3000, || {
        assert!(rig.maps.read_at(1).is_none_or(|read_at| read_at < slowed_at || rig.now() - read_at >= 150 * MS));
        stamps.push(rig.maps.stamp());
    });
    assert!(stamps.is_sorted() && stamps.first() < stamps.last());
}

#[test]
fn a_list_that_fails_is_marked_as_held_and_then_as_unknown() {
    for (call, pace) in [("GetComputeRunning", PACE_HELD), ("GraphicsRunning", 0)] {
        let rig = start(1, "");
        rig.set(&format!("{}fault call={call} code=999", busy_machine(1)));
        rig.run(600);
        assert_eq!((rig.maps.info(0).pick("pace warnings"), rig.maps.pids().len()), (vec![pace, 0], 8), "{call}");
        rig.run(1500);
        assert_eq!(rig.maps.info(0).pick("pace warnings"), [0, WARN_PROCESSES_UNKNOWN], "{call}");
    }
}

#[test]
fn a_load_does_not_outlast_the_samples() {
    let rig = start(1, "");
    let load = || {
        (
            rig.maps.process(4_000_000)["sm_util_pct_max"],
            rig.maps.pid_info(4_000_000)["valid_fields"] & PID_VALID_UTILIZATION,
        )
    };
    assert_eq!(load(), (35, PID_VALID_UTILIZATION));
    rig.set(&(busy_machine(1) + "fault call=ProcessUtilization code=999"));
    rig.run(1500);
    assert_eq!(load(), (0, 0));
}

#[test]
fn a_recovery_action_is_never_more_than_three_seconds_old() {
    // More than the driver can deliver. The action changes every second, and so tells when it was read.
    let at = |second: u64| format!("driver gpus=16\nfault delay_ms=10\ngpu action={second}");
    let mut rig = Rig::start(&at(10));
    rig.run(3000);
    rig.reopen_maps();
    let mut ages = Vec::new();
    for second in 11..50 {
        rig.set(&at(second));
        rig.run(1000);
        let actions = (0..16).map(|index| rig.maps.info(index)["recovery_action"]);
        ages.extend(actions.filter(|&action| action != 0).map(|action| second - action));
    }
    assert!(matches!(ages.iter().max(), Some(1..=3)), "{ages:?}");
}

#[test]
fn slow_rounds_that_are_far_apart_do_not_add_up() {
    let rig = start(2, "");
    for fault in ["fault gpu=1 call=UtilizationRates delay_ms=30", ""].repeat(5) {
        rig.set(&format!("driver gpus=2\n{fault}"));
        rig.each_tick(200, |_| assert!(rig.maps.info(1)["pace"] <= PACE_HELD && rig.maps.occupied_slots() == [0, 1]));
    }
}

#[test]
fn one_hiccup_is_no_news() {
    let rig = start(8, "");
    rig.set(&(busy_machine(8) + "fault gpu=3 stall=1"));
    rig.run(350);
    assert_eq!((rig.maps.info(3)["pace"], rig.maps.occupied_slots().len()), (PACE_HELD, 8));
    rig.set(&busy_machine(8));
    rig.each_tick(3000, |_| assert_eq!(rig.maps.occupied_slots().len(), 8));
    assert_eq!((rig.daemon.warnings(), rig.daemon.threads()), (vec![], 2));
}

#[test]
fn a_gpu_that_keeps_relapsing_is_kept_off_the_poll_thread() {
    let rig = start(8, "");
    let mut late_ticks = 0;
    for turn in 0..60 {
        rig.set(&(busy_machine(8) + if turn % 2 == 0 { "fault gpu=3 stall=1" } else { "" }));
        // A late tick's status is soon overwritten by the next.
        rig.each_write(if turn % 2 == 0 { 300 } else { 700 }, || {
            late_ticks += u64::from(turn >= 10 && rig.maps.status()["tick_ns"] >= 100 * MS);
        });
    }
    assert_eq!(late_ticks, 0);
}

#[test]
fn events_that_never_come_hold_up_no_gpu() {
    let rig = start(2, "");
    rig.set("driver gpus=2\nfault call=EventSetWait stall=1");
    rig.run(4000);
    assert!(ages(&rig, &[0, 1], 2000).last() <= Some(&110));
    assert_eq!(rig.maps.info(0)["valid_fields"] & VALID_XIDS, 0, "Xids are not being watched");
    rig.set("driver gpus=2\nxid code=13");
    rig.run(300);
    assert_eq!(rig.maps.info(0)["xid_count"], 1);
}

#[test]
fn when_every_gpu_stalls_the_data_goes_stale() {
    let rig = start(4, "");
    rig.set("driver gpus=4\nfault stall=1");
    let stamp = rig.maps.stamp();
    rig.each_write(10_000, || assert!(rig.maps.stamp() <= stamp));
    assert_eq!((rig.maps.occupied_slots(), rig.maps.status()["state"]), (vec![], 4));
    assert_eq!(rig.daemon.threads(), 2 + 4 + 1, "one for each GPU, and one for the events");
    rig.set("driver gpus=4");
    rig.run(1000);
    assert_eq!((rig.maps.occupied_slots().len(), rig.maps.status()["state"]), (4, 1));
    rig.daemon.wait_for_threads(2);
}

#[test]
fn check_says_what_the_driver_costs_and_which_gpu_is_slow() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("driver gpus=2\nfault gpu=1 call=UtilizationRates delay_ms=2000");
    let (_daemon, _) = Daemon::start(&sandbox, &driver.arguments());
    let check = run(sandbox.bridge(&driver.arguments()).arg("--check")).stdout;
    assert!(check.lines().any(|line| line.starts_with("warn  GPU 1") && line.contains("slow")), "{check}");
    assert_contains(&check, &[" of each 100 ms for freshness", "the bridge spends "]);
}
