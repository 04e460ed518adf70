//! Whether a GPU is quick enough to be read on the poll thread. It reads no clock.

use crate::support::clock::{MILLISECOND, SECOND};

/// A reading that takes less is not worth an errand of its own, nor ranking against those of the other GPUs.
pub const BATCHED_BELOW_NS: u64 = 20_000;
/// One slow round may only mean that the machine was busy.
const SLOW_ROUNDS_FORGIVEN: u32 = 2;
const QUICK_ROUNDS_OWED: (u32, u32) = (2, 16);
/// A GPU that is slow again within this time owes twice as many quick rounds.
const RELAPSE_NS: u64 = 10 * SECOND;

/// A round of vital readings that takes longer than this costs the other GPUs too much of their freshness.
pub fn slow_ns(interval_ns: u64) -> u64 {
    patience_ns(interval_ns) / 4
}

/// How long the poll thread may stay in one errand before another thread takes its place.
pub fn patience_ns(interval_ns: u64) -> u64 {
    interval_ns.clamp(100 * MILLISECOND, SECOND)
}

/// What the other readings get of each tick even if the vital ones fill the whole interval, so that they cannot starve.
pub fn least_spare_ns(interval_ns: u64) -> u64 {
    interval_ns / 2
}

#[derive(Default)]
pub struct Probation {
    slow_rounds: u32,
    /// Set while the GPU is read on a thread of its own.
    slow_since_ns: Option<u64>,
    quick_rounds: u32,
    quick_rounds_owed: u32,
    cleared_at_ns: Option<u64>,
}

impl Probation {
    pub fn slow_since_ns(&self) -> Option<u64> {
        self.slow_since_ns
    }

    pub fn note_round(&mut self, started_ns: u64, took_ns: u64, interval_ns: u64) {
        if took_ns > slow_ns(interval_ns) {
            self.slow_rounds += 1;
            self.quick_rounds = 0;
            if self.slow_rounds > SLOW_ROUNDS_FORGIVEN || took_ns >= patience_ns(interval_ns) {
                self.begin(started_ns);
            }
            return;
        }
        self.slow_rounds = 0;
        self.quick_rounds = self.quick_rounds.saturating_add(1);
        if self.quick_rounds >= self.quick_rounds_owed && self.slow_since_ns.take().is_some() {
            self.cleared_at_ns = Some(started_ns);
        }
    }

    pub fn begin(&mut self, since_ns: u64) {
        self.quick_rounds = 0;
        if self.slow_since_ns.is_none() {
            let is_relapse = self.cleared_at_ns.is_some_and(|cleared_ns| since_ns < cleared_ns + RELAPSE_NS);
            let (fewest, most) = QUICK_ROUNDS_OWED;
            self.quick_rounds_owed = if is_relapse { (self.quick_rounds_owed * 2).min(most) } else { fewest };
            self.slow_since_ns = Some(since_ns);
        }
    }
}
