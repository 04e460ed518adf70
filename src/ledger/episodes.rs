//! Turns what repeats at every tick into a few events.

use crate::model::{EventKind, GpuState, Metric, Severity, Xid, XidReport, throttle};
use crate::support::clock::{MILLISECOND, SECOND};

/// One GPU's Xids. The first of a number is reported at once, and its repeats together, once a second.
#[derive(Clone, Default)]
pub struct XidBursts(Vec<Burst>);

#[derive(Clone)]
struct Burst {
    xid: Xid,
    severity: Severity,
    unreported: u64,
    quiet_until_ns: u64,
}

impl XidBursts {
    pub fn add(&mut self, report: &XidReport, severity: Severity) {
        match self.0.iter_mut().find(|burst| (burst.xid, burst.severity) == (report.xid, severity)) {
            Some(burst) => burst.unreported += report.count,
            None => self.0.push(Burst { xid: report.xid, severity, unreported: report.count, quiet_until_ns: 0 }),
        }
    }

    /// Each with its class and its count.
    pub fn take_due(&mut self, now_ns: u64) -> Vec<(Xid, Severity, u64)> {
        self.0.retain(|burst| burst.unreported > 0 || burst.quiet_until_ns > now_ns);
        let mut due = Vec::new();
        for burst in self.0.iter_mut().filter(|burst| burst.quiet_until_ns <= now_ns) {
            due.push((burst.xid, burst.severity, std::mem::take(&mut burst.unreported)));
            burst.quiet_until_ns = now_ns + SECOND;
        }
        due
    }
}

/// A GPU at its power cap is throttled at one tick and not at the next. That is one episode.
#[derive(Clone, Default)]
pub struct Throttling(Option<Episode>);

#[derive(Clone)]
struct Episode {
    since_ns: u64,
    last_seen_ns: u64,
    reasons: u64,
    is_reported: bool,
}

impl Throttling {
    pub fn step(&mut self, gpu: &GpuState, now_ns: u64) -> Option<EventKind> {
        const SHORTEST_NS: u64 = 500 * MILLISECOND;
        const LONGEST_BREAK_NS: u64 = 2 * SECOND;
        let reasons = gpu.metrics[Metric::Throttle].unwrap_or(0) & !throttle::IDLE;
        if reasons == 0 {
            let is_over = now_ns >= self.0.as_ref()?.last_seen_ns + LONGEST_BREAK_NS;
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
