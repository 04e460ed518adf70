//! The daemon keeps every time as CLOCK_BOOTTIME nanoseconds, which cannot step. Wall times exist only at its edges.

use nix::time::{ClockId, clock_gettime};
use std::fmt::Display;
use std::time::{Duration, UNIX_EPOCH};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

pub fn boot_ns() -> u64 {
    read(ClockId::CLOCK_BOOTTIME).unsigned_abs()
}

/// The kernel log's clock, which stands still while the machine is suspended.
pub fn monotonic_ns() -> u64 {
    read(ClockId::CLOCK_MONOTONIC).unsigned_abs()
}

pub fn thread_cpu_ns() -> u64 {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID).unsigned_abs()
}

pub fn wall_ns() -> i64 {
    read(ClockId::CLOCK_REALTIME)
}

/// In UTC, to the millisecond.
pub fn rfc3339(wall_ns: i64) -> impl Display {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(wall_ns.max(0).unsigned_abs()))
}

/// In UTC.
pub fn rfc3339_seconds(wall_ns: u64) -> impl Display {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(wall_ns))
}

fn read(clock: ClockId) -> i64 {
    // These clocks exist on every kernel that has BPF.
    clock_gettime(clock).map_or(0, |time| time.tv_sec().saturating_mul(SECOND as i64).saturating_add(time.tv_nsec()))
}

/// CLOCK_REALTIME minus CLOCK_BOOTTIME.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset(pub i64);

impl Offset {
    /// Measures again, and keeps the old figure if the measurement agrees with it. Otherwise nanoseconds of jitter
    /// would change every timestamp, and so rewrite every entry, at every tick.
    pub fn remeasure(&mut self) {
        const JITTER_NS: i64 = 20_000;
        let (least, most) = bounds();
        if !(least.saturating_sub(JITTER_NS)..=most.saturating_add(JITTER_NS)).contains(&self.0) {
            // One attempt can be preempted between its reads.
            let tightest = [(least, most), bounds(), bounds()].into_iter().min_by_key(|(least, most)| most - least);
            self.0 = tightest.map_or(least, |(least, _)| least);
        }
    }

    pub fn to_wall(self, boot_ns: u64) -> u64 {
        boot_ns.saturating_add_signed(self.0)
    }

    /// None for a time before boot.
    pub fn to_boot(self, wall_ns: u64) -> Option<u64> {
        u64::try_from(i128::from(wall_ns) - i128::from(self.0)).ok()
    }
}

fn bounds() -> (i64, i64) {
    let (before, wall, after) = (boot_ns(), wall_ns(), boot_ns());
    (wall.saturating_sub_unsigned(after), wall.saturating_sub_unsigned(before))
}
