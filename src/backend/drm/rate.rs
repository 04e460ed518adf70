//! A rate from a running total.

use crate::support::clock::{self, SECOND};

#[derive(Default)]
pub struct Rate {
    /// A total, and when it was read.
    baseline: Option<(u64, u64)>,
    per_second: Option<u64>,
}

impl Rate {
    /// The average over at least `window_ns`. There is none at first, after the total has fallen, or after so long a
    /// gap that it would say little about now.
    pub fn per_second(&mut self, total: u64, window_ns: u64, interval_ns: u64) -> Option<u64> {
        let now_ns = clock::boot_ns();
        if let Some((before, then_ns)) = self.baseline {
            let gap_ns = now_ns - then_ns;
            if gap_ns < window_ns && total >= before {
                return self.per_second;
            }
            let counted = total.checked_sub(before).filter(|_| gap_ns <= interval_ns.max(SECOND).saturating_mul(3));
            let rate =
                counted.and_then(|counted| (u128::from(counted) * u128::from(SECOND)).checked_div(gap_ns.into()));
            self.per_second = rate.and_then(|rate| rate.try_into().ok());
        }
        self.baseline = Some((total, now_ns));
        self.per_second
    }
}
