//! Says when the driver as a whole is too slow for the data to stay fresh.

use crate::model::fresh_for_ns;
use crate::support::change_log::ChangeLog;
use crate::support::clock::{MILLISECOND, SECOND};
use log::{info, warn};

/// Less may be a start, or a machine that was paused.
const STALE_SNAPSHOTS_TO_WARN: u32 = 4;
const STALE_TIME_TO_WARN_NS: u64 = 2 * SECOND;
const FRESH_AGAIN_AFTER_NS: u64 = 10 * SECOND;

#[derive(Default)]
pub struct FreshnessLog {
    stale: Option<Stale>,
    said: ChangeLog<bool>,
}

struct Stale {
    snapshots: u32,
    first_ns: u64,
    last_ns: u64,
}

impl FreshnessLog {
    /// For each snapshot. `age_ns` is how old the stamp had grown, and `round_ns` is how long a round takes if the
    /// driver as a whole is slow.
    pub fn report(&mut self, age_ns: u64, round_ns: Option<u64>, interval_ns: u64, now_ns: u64) {
        let fresh_for_ns = fresh_for_ns(interval_ns);
        if age_ns > fresh_for_ns && round_ns.is_some() {
            let stale = self.stale.get_or_insert(Stale { snapshots: 0, first_ns: now_ns, last_ns: now_ns });
            stale.snapshots = stale.snapshots.saturating_add(1);
            stale.last_ns = now_ns;
        } else if age_ns <= fresh_for_ns {
            self.stale.take_if(|stale| now_ns >= stale.last_ns + FRESH_AGAIN_AFTER_NS);
        }
        let is_stale = self.stale.as_ref().is_some_and(|stale| {
            stale.snapshots >= STALE_SNAPSHOTS_TO_WARN && stale.last_ns >= stale.first_ns + STALE_TIME_TO_WARN_NS
        });
        match round_ns {
            Some(round_ns) if is_stale && self.said.should_log(&true) => warn!(
                "the data is stale: the driver takes {} ms to give every GPU's utilization and process list, and data \
                 is fresh for {} ms; look for other programs that keep the driver busy, or set --poll-interval={}ms",
                round_ns / MILLISECOND,
                fresh_for_ns / MILLISECOND,
                (round_ns / MILLISECOND * 3 / 2).next_multiple_of(100),
            ),
            _ if !is_stale && self.said.should_log(&false) => info!("the data is fresh again"),
            _ => {}
        }
    }
}
