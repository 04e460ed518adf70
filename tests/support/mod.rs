//! Real parts for tests and benchmarks. Nothing here uses the daemon's own code.
#![allow(dead_code, reason = "the tests and the benchmarks each use a part")]

mod bits;
mod cgroups;
mod chaos;
mod daemon;
mod events;
mod fixtures;
mod maps;
mod node;
mod program;
mod python_job;
mod rig;
mod sandbox;
mod simulator;
mod stalled_job;
mod symbols;
pub mod sysfs;
mod terminal;
mod words;

#[allow(unused_imports)]
pub use {
    bits::*, cgroups::*, chaos::*, daemon::*, fixtures::*, maps::*, node::*, program::*, python_job::*, rig::*,
    sandbox::*, simulator::*, stalled_job::*, terminal::*,
};

use std::time::{Duration, Instant};

pub const MIB: u64 = 1 << 20;
pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MS;

/// Waits for something that must happen. The limit only ends a test that has failed.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(20), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn boot_ns() -> u64 {
    Duration::from(nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).unwrap()).as_nanos() as u64
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
