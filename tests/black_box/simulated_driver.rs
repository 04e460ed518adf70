//! The simulator's likeness to a real driver, as seen through the daemon: its averaging window, its lock and its meter.

use crate::support::*;

fn loads_during(rig: &Rig, milliseconds: u64) -> Vec<u64> {
    let mut loads = Vec::new();
    rig.each_tick(milliseconds, |_| loads.push(rig.maps.device(0)["sm_util_pct"]));
    loads
}

#[test]
fn a_change_of_load_shows_in_full_after_one_to_two_windows() {
    for window_ms in [167, 250, 500, 1000] {
        let rig = Rig::start(&format!("driver window_ms={window_ms}\ngpu sm=100"));
        rig.set(&format!("driver window_ms={window_ms}\ngpu sm=0"));
        let loads = loads_during(&rig, 3000);
        let idle_after_ms = 100 * loads.iter().position(|&load| load == 0).unwrap() as u64;
        assert!((window_ms..=2 * window_ms + 100).contains(&idle_after_ms), "{window_ms} ms: {loads:?}");
        assert!(loads.is_sorted_by(|earlier, later| earlier >= later), "{window_ms} ms: {loads:?}");
    }
}

#[test]
fn short_phases_of_a_job_show_as_their_share_of_the_time() {
    let rig = Rig::start("driver window_ms=1000\ngpu sm=0\nprocess pid=100 sm=100 phases=job");
    // 20 ms of work in every 50, as phases.h lays them out: the count, and then the marks.
    let marks = (0..120).flat_map(|phase| [rig.now() + phase * 50 * MS, rig.now() + (phase * 50 + 20) * MS]);
    let mut words: Vec<u64> = [240].into_iter().chain(marks).collect();
    words.resize(4096, 0);
    let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_ne_bytes).collect();
    std::fs::write(rig.driver.library.with_file_name("job"), bytes).unwrap();
    rig.run(4000);
    assert_eq!(loads_during(&rig, 1500), [40; 15]);
    assert_eq!(rig.maps.process(100)["sm_util_pct_max"], 40);
    rig.run(5000);
    assert_eq!((rig.maps.device(0)["sm_util_pct"], rig.maps.process(100)["sm_util_pct_max"]), (0, 0));
}

#[test]
fn a_driver_with_one_lock_serves_no_more_calls_than_fit_in_a_row() {
    let calls_in_ten_seconds = |one_lock: u8| {
        let rig = Rig::start("driver gpus=8");
        rig.set(&format!("driver gpus=8 one_lock={one_lock}\nfault call=nvmlDevice delay_ms=40"));
        rig.run(5000);
        let before = rig.driver.calls("nvmlDevice");
        rig.run(10_000);
        rig.driver.calls("nvmlDevice") - before
    };
    let (in_a_row, side_by_side) = (calls_in_ten_seconds(1), calls_in_ten_seconds(0));
    // 250 fit, and each GPU may have one more that waits.
    assert!((150..=258).contains(&in_a_row) && side_by_side > 500, "{in_a_row} and {side_by_side}");
}

#[test]
fn the_energy_counter_follows_the_power() {
    let rig = Rig::start("gpu energy_since_ms=1 power=100000");
    let joules_in_ten_seconds = || {
        rig.run(3000);
        let before = rig.maps.info(0)["energy_mj"];
        rig.run(10_000);
        (rig.maps.info(0)["energy_mj"] - before) / 1000
    };
    assert!((900..=1100).contains(&joules_in_ten_seconds()));
    let before = rig.maps.info(0)["energy_mj"];
    rig.set("gpu energy_since_ms=1 power=300000");
    assert!((2700..=3300).contains(&joules_in_ten_seconds()));
    assert!(rig.maps.info(0)["energy_mj"] - before < 4_300_000, "the new power is not applied to the past");
}
