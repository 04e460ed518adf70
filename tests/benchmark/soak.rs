//! `make soak`: 100,000 ticks of process churn and faults, on simulated clocks. Memory and descriptors must stay flat.

#[path = "../support/mod.rs"]
mod support;

use nix::sys::signal::Signal;
use std::collections::VecDeque;
use support::*;

const GPUS: u64 = 8;
/// For the allocator's fragmentation. A leak of two bytes a tick would exceed it.
const TOLERANCE_KIB: u64 = 128;

fn main() {
    let total: u64 = std::env::var("TICKS").map_or(100_000, |ticks| ticks.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let mut processes: VecDeque<Program> = (0..64).map(|_| Program::workload("idle")).collect();
    let machine = |processes: &VecDeque<Program>| {
        format!("driver gpus={GPUS}\n{}", busy_processes(GPUS, processes.iter().map(Program::pid)))
    };
    let rig = Rig::start(&machine(&processes));
    let ticks = || rig.maps.status()["sequence"] / 2;
    let mut checkpoints = Vec::new();
    println!(
        "|   Ticks | Resident KiB | Descriptors | NVML errors |\n|--------:|-------------:|------------:|------------:|"
    );
    for checkpoint in 1..=10 {
        while ticks() < checkpoint * total / 10 {
            processes.pop_front();
            processes.push_back(Program::workload("idle"));
            rig.set(&(machine(&processes) + &random_faults(&mut random, GPUS)));
            match random.u8(..50) {
                0 => rig.signal(Signal::SIGHUP),
                1 => std::fs::remove_file(rig.sandbox.pins.join("gpu_device")).unwrap_or_default(),
                2 => rig.step_wall_clock(random.i64(-3600..3600) * SECOND as i64),
                _ => {}
            }
            rig.run(random.u64(1..30) * 100);
        }
        // Measured when healthy, so that the checkpoints can be compared.
        rig.set(&machine(&processes));
        rig.run(15_000);
        assert_eq!(rig.maps.pids().len(), processes.len());
        let (resident, fds) = (rig.daemon.resident_kib(), rig.daemon.open_fds());
        println!("| {:7} | {resident:12} | {fds:11} | {:11} |", ticks(), rig.maps.status()["nvml_errors"]);
        checkpoints.push((resident, fds));
    }
    let (early, last) = (checkpoints[1], checkpoints[9]);
    assert!(last.0 <= early.0 + TOLERANCE_KIB, "memory grew");
    assert!(checkpoints.iter().all(|checkpoint| checkpoint.1 == last.1), "descriptors leaked");
}
