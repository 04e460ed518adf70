//! The verdict on a GPU. The daemon and `--check` both get it from here.
//!
//! A cause stands until the driver shows that it has gone. A reading that is absent shows nothing.

use crate::model::throttle::{HW_SLOWDOWN, POWER_BRAKE};
use crate::model::{
    Condition, Fault, GpuState, Health, HealthRules, Member, Metric, Metrics, RecoveryAction, Set, Severity, Vendor,
    Verdict, Warning, Xid, XidReport,
};
use crate::support::clock::SECOND;

/// How long a warning about something that happened once stays up.
const REMEMBERED_NS: u64 = 600 * SECOND;
const LASTING_THROTTLE_NS: u64 = 30 * SECOND;
/// Longer than the driver takes to scrub the memory at its start.
const LASTING_BUSY_NS: u64 = 60 * SECOND;
/// A healthy link has a few. This many a minute is NVIDIA's own limit for 16 lanes of Gen5.
const MANY_REPLAYS: u64 = 30;
/// The GPU's table holds 64.
const MOST_RETIRED_PAGES: u64 = 63;

#[derive(Clone, Copy, Default)]
pub struct HealthHistory {
    pub verdict: Verdict,
    pub past_faults: Set<Fault>,
    pub last_fault_at_ns: u64,
    /// It has been released or lost, as it must be for a reset, and has not been read since.
    pub may_have_been_reset: bool,
    /// These count from the last reset, so one that falls shows another.
    pub energy: Option<u64>,
    pub uncorrected: Option<u64>,
    pub last_warning_xid_ns: Option<u64>,
    pub(super) replays: Counter,
    pub(super) nvlink_errors: Counter,
    pub(super) braking: Debounce,
    pub(super) slowed: Debounce,
    pub(super) busy_alone: Debounce,
}

impl HealthHistory {
    pub fn step<'a>(
        &mut self,
        gpu: &GpuState,
        is_missing: bool,
        xids: impl Iterator<Item = &'a XidReport>,
        rules: &HealthRules,
        now_ns: u64,
        interval_ns: u64,
    ) {
        let before = self.verdict.faults;
        self.verdict.faults.set(Fault::Missing, is_missing);
        match gpu.condition {
            Condition::Readable => self.judge_readings(gpu),
            Condition::Lost | Condition::ResetRequired | Condition::NoDevice => {
                // A GPU that only timed out for a while looks lost too. Its energy counter will tell.
                self.may_have_been_reset |= gpu.condition != Condition::Lost || self.energy.is_none();
                self.verdict.faults.set(Fault::Lost, gpu.condition == Condition::Lost);
                self.verdict.faults.set(Fault::ResetRequired, gpu.condition == Condition::ResetRequired);
            }
            Condition::Unknown => {}
        }
        for report in xids {
            self.note_xid(report.xid, rules.class_of(report), now_ns);
        }
        for &warning in Warning::ALL {
            if let Some(is_present) = self.shows_warning(warning, gpu, now_ns, interval_ns) {
                self.verdict.warnings.set(warning, is_present);
            }
        }
        let verdict = &mut self.verdict;
        verdict.warnings = verdict.warnings.without(rules.ignored_warnings);
        if gpu.identity.vendor == Some(Vendor::Intel) && !rules.lists_intel_processes {
            verdict.warnings.set(Warning::ProcessesUnknown, false);
        }
        verdict.health = health(verdict.faults, gpu.condition);
        if before.union(verdict.faults) != before {
            self.last_fault_at_ns = now_ns;
        }
        self.past_faults = self.past_faults.union(verdict.faults);
    }

    pub fn is_fit(&self) -> bool {
        self.verdict.faults.is_empty()
            && self.verdict.warnings.iter().all(|warning| warning == Warning::ProcessesUnknown)
    }

    /// Lists come and go on a slow driver, which is no change of health.
    pub fn differs_from(&self, before: &Verdict) -> bool {
        let essence = |verdict: &Verdict| {
            let warnings = verdict.warnings.without(Set::from_iter([Warning::ProcessesUnknown]));
            (verdict.health, verdict.faults, warnings, verdict.fault_xid)
        };
        essence(&self.verdict) != essence(before)
    }

    fn note_xid(&mut self, xid: Xid, severity: Severity, now_ns: u64) {
        match severity {
            Severity::Fault => {
                self.verdict.faults.set(Fault::Xid, true);
                self.verdict.fault_xid = xid;
                self.last_fault_at_ns = now_ns;
            }
            Severity::Warning => {
                self.verdict.warning_xid = xid;
                self.verdict.warning_xid_at_ns = now_ns;
                self.last_warning_xid_ns = Some(now_ns);
            }
            Severity::Application | Severity::Harmless => {}
        }
    }

    fn judge_readings(&mut self, gpu: &GpuState) {
        let metrics = &gpu.metrics;
        if self.was_reset(metrics) {
            self.verdict.faults.set(Fault::Xid, false);
        }
        for &fault in Fault::ALL {
            if let Some(is_present) = shows_fault(fault, gpu) {
                self.verdict.faults.set(fault, is_present);
            }
        }
        if let Some(action) = metrics[Metric::RecoveryAction] {
            self.verdict.recovery_action = action.try_into().unwrap_or(u8::MAX);
        }
    }

    fn was_reset(&mut self, metrics: &Metrics) -> bool {
        let has_fallen =
            |last: &mut Option<u64>, metric| metrics[metric].is_some_and(|now| last.replace(now) > Some(now));
        let signs = [
            std::mem::take(&mut self.may_have_been_reset),
            self.verdict.faults.contains(Fault::Lost) && self.verdict.fault_xid == Xid::FALLEN_OFF_THE_BUS,
            has_fallen(&mut self.energy, Metric::Energy),
            has_fallen(&mut self.uncorrected, Metric::EccUncorrected),
            self.verdict.faults.contains(Fault::RecoveryAction) && metrics[Metric::RecoveryAction] == Some(0),
        ];
        signs.contains(&true)
    }

    /// The rule for each warning. None leaves the warning as it is.
    fn shows_warning(&mut self, warning: Warning, gpu: &GpuState, now_ns: u64, interval_ns: u64) -> Option<bool> {
        let metrics = &gpu.metrics;
        let has_reason = |reason: u64| metrics[Metric::Throttle].map(|reasons| reasons & reason != 0);
        match warning {
            Warning::Xid => Some(is_recent(self.last_warning_xid_ns, now_ns)),
            Warning::ProcessesUnknown => Some(!gpu.processes_known),
            // The other rules need readings.
            _ if gpu.condition != Condition::Readable => None,
            Warning::RecoveryAction => {
                metrics[Metric::RecoveryAction].map(|action| action != 0 && !RecoveryAction(action).needs_reset())
            }
            Warning::RemapPending => Some(metrics[Metric::RemapPending]? > 0),
            Warning::Fabric => Some(metrics[Metric::FabricDegraded]? > 0),
            Warning::LinkWidth => Some(metrics[Metric::LinkWidth]? < metrics[Metric::MaxLinkWidth]?),
            Warning::PcieReplays => Some(self.replays.is_rising(metrics[Metric::PcieReplays], MANY_REPLAYS, now_ns)),
            Warning::NvlinkErrors => Some(self.nvlink_errors.is_rising(metrics[Metric::NvlinkErrors], 1, now_ns)),
            Warning::PowerBrake => {
                self.braking.has_lasted(has_reason(POWER_BRAKE), LASTING_THROTTLE_NS, now_ns, interval_ns)
            }
            Warning::HardwareSlowdown => {
                self.slowed.has_lasted(has_reason(HW_SLOWDOWN), LASTING_THROTTLE_NS, now_ns, interval_ns)
            }
            Warning::BusyWithoutProcess => {
                self.busy_alone.has_lasted(is_busy_alone(gpu), LASTING_BUSY_NS, now_ns, interval_ns)
            }
        }
    }

    /// For a history that an earlier daemon left: its warnings stay up for as long as if they had just been raised.
    pub fn renew_warnings(&mut self, now_ns: u64) {
        let since = |warning| self.verdict.warnings.contains(warning).then_some(now_ns);
        // Earlier releases did not write down when the Xid came.
        let xid_at_ns = Some(self.verdict.warning_xid_at_ns).filter(|&at_ns| at_ns != 0);
        self.last_warning_xid_ns = xid_at_ns.or(since(Warning::Xid));
        self.replays.rose_at_ns = since(Warning::PcieReplays);
        self.nvlink_errors.rose_at_ns = since(Warning::NvlinkErrors);
    }
}

/// The rule for each fault, on a GPU that can be read. None leaves the fault as it is.
fn shows_fault(fault: Fault, gpu: &GpuState) -> Option<bool> {
    let metrics = &gpu.metrics;
    match fault {
        // No reading shows these two: `step` sets them.
        Fault::Xid | Fault::Missing => None,
        Fault::Lost => Some(false),
        Fault::ResetRequired => Some(gpu.needs_reset),
        Fault::RecoveryAction => Some(RecoveryAction(metrics[Metric::RecoveryAction]?).needs_reset()),
        Fault::UncorrectedEcc => Some(metrics[Metric::EccUncorrected]? > 0),
        Fault::RemapFailure => Some(metrics[Metric::RemapFailed]? > 0),
        Fault::RetiredPages => Some(metrics[Metric::RetiredPages]? >= MOST_RETIRED_PAGES),
        Fault::Fabric => Some(metrics[Metric::FabricFailed]? > 0),
    }
}

fn is_busy_alone(gpu: &GpuState) -> Option<bool> {
    let metrics = &gpu.metrics;
    // Memory in use means a process that the driver hides from us.
    let is_unused =
        metrics[Metric::MemUsed].zip(metrics[Metric::MemTotal]).is_some_and(|(used, total)| used <= total / 100);
    Some(metrics[Metric::SmUtil]? >= 90 && is_unused && gpu.processes_known && !gpu.has_processes)
}

fn health(faults: Set<Fault>, condition: Condition) -> Health {
    match condition {
        Condition::Unknown => Health::Unknown,
        Condition::Lost | Condition::NoDevice => Health::Lost,
        _ if faults.contains(Fault::ResetRequired) || faults.contains(Fault::RecoveryAction) => Health::ResetRequired,
        _ if faults.is_empty() => Health::Ok,
        _ => Health::Faulted,
    }
}

fn is_recent(at_ns: Option<u64>, now_ns: u64) -> bool {
    at_ns.is_some_and(|at_ns| now_ns.saturating_sub(at_ns) < REMEMBERED_NS)
}

/// A running total of errors, of which only the rate says anything.
#[derive(Clone, Copy, Default)]
pub(super) struct Counter {
    /// The total at the start of this minute, and when that was.
    baseline: Option<(u64, u64)>,
    rose_at_ns: Option<u64>,
}

impl Counter {
    fn is_rising(&mut self, total: Option<u64>, in_a_minute: u64, now_ns: u64) -> bool {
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
#[derive(Clone, Copy, Default)]
pub(super) struct Debounce {
    since_ns: Option<u64>,
    last_seen_ns: u64,
}

impl Debounce {
    /// None while it has not lasted yet, so that a warning from before a restart stands.
    fn has_lasted(&mut self, is_present: Option<bool>, length_ns: u64, now_ns: u64, interval_ns: u64) -> Option<bool> {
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
