//! Any call may return any code or nonsense at any tick. The maps must stay right after every single write.

use crate::support::*;
use fastrand::Rng;
use nix::sys::signal::Signal;

const GPUS: u64 = 3;

/// What the starvation gadget computes must lie between boot and now.
pub fn assert_timestamp_rule(rig: &Rig) {
    let offset = rig.maps.meta()["clock_offset_ns"];
    for device in (0..GPUS).map(|index| rig.maps.device(index)).filter(|device| device["sm_util_pct"] != 0) {
        assert!(device["timestamp_ns"].wrapping_sub(offset) <= rig.now());
    }
}

/// A field holds the simulator's value or 0, and nothing else.
fn assert_nothing_is_made_up(rig: &Rig, truth: &[Record]) {
    for (index, truth) in (0..).zip(truth) {
        let device = rig.maps.device(index);
        for (name, _) in &RELEASED[1].fields[1..] {
            let by_older_call = *name == "mem_used" && device[name] == truth[name] + truth["mem_reserved"];
            assert!(device[name] == 0 || device[name] == truth[name] || by_older_call, "{name} is {}", device[name]);
        }
    }
    for key in rig.maps.keys("gpu_per_pid_per_device") {
        let (pid, entry) = (key >> 32, rig.maps.process_on(key >> 32, key & 0xFF));
        assert!((1000..1012).contains(&pid) && entry["gpu_device"] == key & 0xFF);
        assert!(entry["used_gpu_memory"] == pid << 10 && [0, 35].contains(&entry["sm_util_pct"]));
    }
}

/// What holds once a snapshot is complete.
fn assert_consistent(rig: &Rig, may_be_unsupported: bool) {
    let (maps, offset) = (&rig.maps, rig.maps.meta()["clock_offset_ns"]);
    let occupied = maps.occupied_slots();
    for &index in &occupied {
        let (device, info) = (maps.device(index), maps.info(index));
        assert!(rig.now() - (device["timestamp_ns"] - offset) <= 1100 * MS, "held for too long");
        assert_eq!(device["sm_util_pct"] != 0, info["valid_fields"] & VALID_SM_UTIL_PCT != 0);
        assert!(device["sm_util_pct"] != 0 || may_be_unsupported, "a made-up 0%");
    }
    if maps.stamp() + 100 * MS > rig.now() && maps.status()["state"] == 1 {
        assert!(
            occupied.iter().any(|&index| maps.device(index)["timestamp_ns"] - offset == maps.stamp()),
            "fresh, but nothing was read"
        );
    }
    let entries = maps.keys("gpu_per_pid_per_device");
    assert!(entries.iter().all(|key| occupied.contains(&(key & 0xFF))), "a process on an empty slot");
    let mut pids: Vec<u64> = entries.iter().map(|key| key >> 32).collect();
    pids.dedup();
    assert_eq!((&maps.pids(), &maps.keys("gpu_pid_info")), (&pids, &pids));
    for pid in pids {
        let totals = maps.process(pid);
        assert_eq!(totals["used_gpu_memory_total"], totals["device_count"] * (pid << 10));
        assert!(totals["timestamp_ns"] == 0 || totals["timestamp_ns"] - offset <= rig.now());
    }
}

fn machine(random: &mut Rng) -> String {
    format!("driver gpus={GPUS} pcie_ms=0\n{}", busy_processes(GPUS, (1000..1012).filter(|_| random.u8(..4) != 0)))
}

fn survive(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let rig = Rig::start(&machine(&mut random));
    rig.run(3000);
    let truth: Vec<Record> = (0..GPUS).map(|index| rig.maps.device(index)).collect();
    let (mut stamp, mut said_unsupported_at) = (rig.maps.stamp(), 0);
    for _ in 0..60 {
        let faults = random_faults(&mut random, GPUS);
        rig.set(&(machine(&mut random) + &faults));
        match random.u8(..16) {
            0 => rig.step_wall_clock(random.i64(-10_000_000..10_000_000) * SECOND as i64),
            1 => {
                rig.signal(Signal::SIGHUP);
                stamp = rig.maps.stamp();
            }
            _ => {}
        }
        // Only a GPU that says that it has no utilization may be published with 0%.
        let says_unsupported = faults.lines().any(|fault| {
            let hits = ["call= ", "call=nvmlDevice ", "call=UtilizationRates "].iter().any(|call| fault.contains(call));
            hits && [3, 4, 13, 25, 26].iter().any(|code| fault.ends_with(&format!("code={code}")))
        });
        for _ in 0..[1, 1, 3, 12, 25][random.usize(..5)] {
            rig.each_write(100, || {
                assert_timestamp_rule(&rig);
                assert_nothing_is_made_up(&rig, &truth);
                // It goes back only to make the data stale, when the daemon stops publishing.
                let earliest = if rig.now() - rig.maps.stamp() <= 300 * MS { stamp } else { 0 };
                stamp = rig.maps.stamp();
                assert!((earliest..=rig.now()).contains(&stamp), "{faults}");
            });
            said_unsupported_at = if says_unsupported { rig.now() } else { said_unsupported_at };
            assert_consistent(&rig, rig.now() - said_unsupported_at < 6 * SECOND);
        }
    }
    rig.set(&format!("driver gpus={GPUS}\n{}", busy_processes(GPUS, 1000..1012)));
    rig.run(10_000);
    assert_eq!(
        (rig.maps.occupied_slots().len() as u64, rig.maps.pids().len()),
        (GPUS, 12),
        "seed {seed} did not recover"
    );
    rig.run(60_000);
    (0..).zip(&truth).for_each(|(index, truth)| assert_eq!(rig.maps.device(index).numbers[1..], truth.numbers[1..]));
}

#[test]
fn the_maps_stay_right_through_random_faults() {
    let seeds = std::env::var("FAULT_SEEDS").map_or(12, |count| count.parse().unwrap());
    for seed in 0..seeds {
        eprintln!("seed {seed}");
        survive(seed);
    }
}

#[test]
fn an_hour_of_any_fault_makes_a_handful_of_lines() {
    let lasting =
        ["fault gpu=1 code=15", "fault code=9", "fault call=Utilization code=999", "fault call=Fan gpu=0 garbage=1"];
    for fault in lasting {
        let rig = Rig::start("driver gpus=2");
        rig.set(&format!("driver gpus=2\n{fault}"));
        rig.run(3_600_000);
        assert!((3..=7).contains(&rig.daemon.log().lines().count()), "{fault}");
    }
}

#[test]
fn an_hour_of_flapping_does_too_and_ends_on_the_truth() {
    let rig = Rig::start_with_arguments("driver gpus=2", "--poll-interval=250ms");
    for turn in 0..720 {
        rig.set(["driver gpus=2\nfault gpu=1 code=15", "driver gpus=2"][turn % 2]);
        rig.run(5000);
    }
    assert!(rig.daemon.log().lines().count() <= 2 + 10);
    rig.run(900_000);
    assert!(rig.daemon.log().ends_with("GPU 1 is readable again\n"));
}
