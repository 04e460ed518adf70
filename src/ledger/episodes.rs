//! Turns what repeats at every tick into a few events.

use super::span::Span;
use crate::model::{ErrorReport, EventKind, GpuError, GpuState, Metric, throttle};
use crate::support::clock::{MILLISECOND, SECOND};
use serde::{Deserialize, Serialize};

/// One GPU's Xids. The first of a number and culprit is reported at once, and its repeats together, once a second.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct XidBursts(Vec<Burst>);

#[derive(Clone, Serialize, Deserialize)]
struct Burst {
    /// Its count is of those that have not been reported.
    error: GpuError,
    has_news: bool,
    quiet_until_ns: u64,
}

impl XidBursts {
    pub fn add(&mut self, report: &ErrorReport, now_ns: u64) {
        let mut error = report.error;
        if error.culprit.is_some() {
            // The driver has reported these without a culprit. If that is not reported yet, this takes its place.
            let mut counted_before = report.blamed - error.count;
            for burst in self.0.iter_mut().filter(|burst| burst.error.xid == error.xid && burst.error.culprit.is_none())
            {
                let taken = counted_before.min(burst.error.count);
                burst.error.count -= taken;
                burst.has_news &= burst.error.count > 0;
                error.count += taken;
                counted_before -= taken;
            }
        } else if error.count == 0 {
            return;
        }
        match self.0.iter_mut().find(|burst| GpuError { count: error.count, ..burst.error } == error) {
            Some(burst) => {
                burst.error.count += error.count;
                burst.has_news = true;
            }
            None => {
                let quiet_until_ns = if report.awaits_culprit { now_ns + SECOND } else { 0 };
                self.0.push(Burst { error, has_news: true, quiet_until_ns });
            }
        }
    }

    pub fn take_due(&mut self, now_ns: u64) -> Vec<GpuError> {
        self.0.retain(|burst| burst.has_news || burst.quiet_until_ns > now_ns);
        let mut due = Vec::new();
        for burst in self.0.iter_mut().filter(|burst| burst.quiet_until_ns <= now_ns) {
            due.push(burst.error);
            *burst =
                Burst { error: GpuError { count: 0, ..burst.error }, has_news: false, quiet_until_ns: now_ns + SECOND };
        }
        due
    }

    /// The repeats that were waiting for their second to end.
    pub fn take_pending(&mut self) -> Vec<GpuError> {
        self.0.drain(..).filter(|burst| burst.has_news).map(|burst| burst.error).collect()
    }
}

/// A GPU at its power cap is throttled at one tick and not at the next. That is one episode.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Throttling(Option<Episode>);

#[derive(Clone, Serialize, Deserialize)]
struct Episode {
    since_ns: u64,
    last_seen_ns: u64,
    reasons: u64,
    is_reported: bool,
}

impl Throttling {
    pub fn step(&mut self, gpu: &GpuState, span: Span) -> Option<EventKind> {
        const SHORTEST_NS: u64 = 500 * MILLISECOND;
        const LONGEST_BREAK_NS: u64 = 2 * SECOND;
        let now_ns = span.end_ns;
        let reasons = gpu.metrics[Metric::Throttle].unwrap_or(0) & !throttle::IDLE;
        let is_over = self.0.as_ref().is_some_and(|episode| now_ns >= episode.last_seen_ns + LONGEST_BREAK_NS);
        if reasons == 0 || is_over && span.is_gap {
            return if is_over { self.end() } else { None };
        }
        let episode =
            self.0.get_or_insert(Episode { since_ns: now_ns, last_seen_ns: now_ns, reasons, is_reported: false });
        episode.last_seen_ns = now_ns;
        episode.reasons |= reasons;
        if episode.is_reported || now_ns < episode.since_ns + SHORTEST_NS {
            return None;
        }
        episode.is_reported = true;
        Some(EventKind::ThrottleBegin { reasons: episode.reasons })
    }

    pub fn end(&mut self) -> Option<EventKind> {
        let ended = self.0.take().filter(|episode| episode.is_reported)?;
        Some(EventKind::ThrottleEnd { reasons: ended.reasons, duration_ns: ended.last_seen_ns - ended.since_ns })
    }
}
