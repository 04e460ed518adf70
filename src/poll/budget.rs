//! How a tick's time is shared out. Every limit follows from the poll interval and the GPUs that there are.
//!
//! A *round* is one GPU's primary readings, which every tick takes: its utilization and its compute list.

use crate::model::fresh_for_ns;
use crate::support::clock::{MILLISECOND, SECOND};

/// How long the poll thread may stay in one job before another thread takes its place.
pub fn patience_ns(interval_ns: u64) -> u64 {
    interval_ns.clamp(100 * MILLISECOND, SECOND)
}

/// The delay to a snapshot that is put up with, when something takes longer than it usually does.
pub fn grace_ns(interval_ns: u64) -> u64 {
    patience_ns(interval_ns) / 4
}

/// How long a value is kept after the first failure to read it again. It always outlasts one failure.
pub fn hold_ns(interval_ns: u64) -> u64 {
    interval_ns.saturating_mul(2).max(SECOND)
}

/// What the secondary readings get of each tick even if the rounds fill the whole interval, so that they cannot starve.
pub fn least_spare_ns(interval_ns: u64) -> u64 {
    interval_ns / 2
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    /// A GPU whose round usually takes longer than this is read by a worker.
    pub share_ns: u64,
    /// No snapshot waits for a GPU whose round usually takes longer than this.
    pub longest_wait_ns: u64,
    /// The values of a round that took longer than this are too old to publish.
    pub oldest_answer_ns: u64,
}

impl Budget {
    /// `usual_rounds_ns` has the usual round of each of the GPUs that have been timed.
    pub fn new(interval_ns: u64, gpu_count: usize, mut usual_rounds_ns: Vec<u64>) -> Self {
        let gpu_count = gpu_count.max(1) as u64;
        // The poll thread may spend a tenth of a tick on rounds, and each GPU gets an equal share of that.
        let share_ns = patience_ns(interval_ns) / 10 / gpu_count;

        // A slow GPU is left out for the sake of quicker ones. If all are slow, as when the driver serves one call at
        // a time, nothing is gained by that. Then the snapshot waits, and its stamp tells how old it is.
        usual_rounds_ns.sort_unstable();
        let quickest_ns = usual_rounds_ns.first().copied().unwrap_or(0);
        let median_ns = usual_rounds_ns.get(usual_rounds_ns.len().saturating_sub(1) / 2).copied().unwrap_or(0);
        let like_the_others_ns = median_ns.saturating_mul(2).min(quickest_ns.saturating_mul(gpu_count));
        let stays_fresh_ns = fresh_for_ns(interval_ns).saturating_sub(interval_ns);
        let at_most_ns = stays_fresh_ns.max(gpu_count * patience_ns(interval_ns) / 2);
        let longest_wait_ns = like_the_others_ns.min(at_most_ns).max(interval_ns).max(patience_ns(interval_ns));

        let oldest_answer_ns = stays_fresh_ns.max(longest_wait_ns.saturating_add(grace_ns(interval_ns)));
        Self { share_ns, longest_wait_ns, oldest_answer_ns }
    }
}
