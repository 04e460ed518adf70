//! Conditions that matter only by their rate or their length.

use crate::support::clock::SECOND;
use serde::{Deserialize, Serialize};

/// How long a warning about something that happened once stays up.
const REMEMBERED_NS: u64 = 600 * SECOND;

pub(super) fn is_recent(at_ns: Option<u64>, now_ns: u64) -> bool {
    at_ns.is_some_and(|at_ns| now_ns.saturating_sub(at_ns) < REMEMBERED_NS)
}

/// A running total of errors, of which only the rate says anything.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counter {
    /// The total at the start of this minute, and when that was.
    baseline: Option<(u64, u64)>,
    pub rose_at_ns: Option<u64>,
}

impl Counter {
    pub(super) fn is_rising(&mut self, total: Option<u64>, in_a_minute: u64, now_ns: u64) -> bool {
        if let Some(total) = total {
            let (before, since_ns) = *self.baseline.get_or_insert((total, now_ns));
            let age_ns = now_ns.saturating_sub(since_ns);
            // A rise between two distant readings was spread over all the minutes between them.
            let minutes = if in_a_minute == 1 { 1 } else { ((age_ns + 30 * SECOND) / (60 * SECOND)).max(1) };
            let has_risen = total.saturating_sub(before) >= in_a_minute * minutes;
            if has_risen {
                self.rose_at_ns = Some(now_ns);
            }
            if has_risen || total < before || age_ns >= 60 * SECOND {
                self.baseline = Some((total, now_ns));
            }
        }
        is_recent(self.rose_at_ns, now_ns)
    }
}

/// A condition that matters only if it goes on. Short breaks do not end it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Debounce {
    since_ns: Option<u64>,
    last_seen_ns: u64,
}

impl Debounce {
    /// None while it has not lasted yet, so that a warning from before a restart stands.
    pub(super) fn has_lasted(
        &mut self,
        is_present: Option<bool>,
        length_ns: u64,
        now_ns: u64,
        interval_ns: u64,
    ) -> Option<bool> {
        // The time from one tick to the next is never a break, even if that tick is somewhat late.
        let longest_break_ns = (3 * SECOND).max(interval_ns.saturating_add(interval_ns / 2));
        if now_ns.saturating_sub(self.last_seen_ns) > longest_break_ns {
            self.since_ns = None;
        }
        if is_present? {
            self.last_seen_ns = now_ns;
            return (now_ns - *self.since_ns.get_or_insert(now_ns) >= length_ns).then_some(true);
        }
        self.since_ns.is_none().then_some(false)
    }
}
