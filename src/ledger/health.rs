//! The verdict on a GPU. The daemon and `--check` both get it from here.
//!
//! A cause stands until the driver shows that it has gone. A reading that is absent shows nothing.

use super::trends::{Counter, Debounce, is_recent};
use crate::model::throttle::{HW_SLOWDOWN, POWER_BRAKE};
use crate::model::{
    Age, Condition, Doubt, ErrorReport, Fault, GpuState, Health, HealthRules, LogState, Member, Metric, Metrics,
    Origin, RecoveryAction, Set, Severity, Vendor, Verdict, Warning, Xid,
};
use crate::support::clock::SECOND;
use serde::{Deserialize, Serialize};

/// CUDA cannot start until the fabric has, which takes a minute or two after a boot.
const LONGEST_FABRIC_START_NS: u64 = 300 * SECOND;
const LASTING_THROTTLE_NS: u64 = 30 * SECOND;
/// Longer than the driver takes to scrub the memory at its start.
const LASTING_BUSY_NS: u64 = 60 * SECOND;
/// A healthy link has a few. This many a minute is NVIDIA's own limit for 16 lanes of Gen5.
const MANY_REPLAYS: u64 = 30;
/// In a minute. Cosmic rays cause a few in a year, and a failing cell causes one at every read.
const MANY_CORRECTED: u64 = 1000;
/// The GPU's table holds 64.
const MOST_RETIRED_PAGES: u64 = 63;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct HealthHistory {
    pub verdict: Verdict,
    pub past_faults: Set<Fault>,
    pub last_fault_at_ns: u64,
    /// There has been a sign of a reset, and the GPU has not been read since.
    pub was_reset: bool,
    /// These count from the last reset, so one that falls shows another.
    pub energy: Option<u64>,
    pub uncorrected: Option<u64>,
    pub last_warning_xid_ns: Option<u64>,
    /// From the kernel log's history. It waits until the GPU has shown whether that is over.
    pub logged_fault: Option<Xid>,
    /// The recovery action in the kernel's latest line, until a reset.
    pub logged_action: u64,
    /// The most that have been seen.
    pub widest_link: u64,
    pub most_nvlinks: u64,
    pub replays: Counter,
    pub nvlink_errors: Counter,
    corrected: Counter,
    pub(super) braking: Debounce,
    pub(super) slowed: Debounce,
    pub(super) busy_alone: Debounce,
    pub(super) fabric_starting: Debounce,
    /// As the driver last gave it.
    pub read_action: u64,
}

pub struct HealthInputs<'a> {
    pub is_missing: bool,
    pub rules: &'a HealthRules,
    pub now_ns: u64,
    pub interval_ns: u64,
}

impl HealthHistory {
    /// For evidence that is no reading, such as the kernel's line that the driver was loaded anew.
    pub(super) fn note_reset(&mut self) {
        self.verdict.faults.set(Fault::Xid, false);
        (self.energy, self.uncorrected, self.logged_fault, self.logged_action) = (None, None, None, 0);
    }

    /// Forgets all that stands against the GPU. The next step raises again whatever the driver still reports.
    pub(super) fn clear(&mut self) {
        let verdict = Verdict { faults: Set::default(), warnings: Set::default(), ..self.verdict };
        let Self { past_faults, last_fault_at_ns, energy, uncorrected, read_action, .. } = *self;
        *self = Self { verdict, past_faults, last_fault_at_ns, energy, uncorrected, read_action, ..Self::default() };
    }

    pub fn step<'a>(
        &mut self,
        gpu: &GpuState,
        errors: impl Iterator<Item = &'a ErrorReport>,
        inputs: &HealthInputs<'_>,
    ) {
        let HealthInputs { is_missing, rules, now_ns, interval_ns } = *inputs;
        let before = self.verdict.faults;
        self.was_reset |= before.contains(Fault::Missing) && !is_missing && self.verdict.fault_xid.means_unreachable();
        self.verdict.faults.set(Fault::Missing, is_missing);
        let mut has_been_reset = false;
        match gpu.condition {
            Condition::Readable => has_been_reset = self.judge_readings(gpu, inputs),
            Condition::Lost | Condition::ResetRequired | Condition::NoDevice => {
                // A GPU that only timed out for a while looks lost too, and silence is no sign of a reset.
                self.was_reset |= gpu.condition == Condition::ResetRequired;
                self.verdict.faults.set(Fault::Lost, gpu.condition == Condition::Lost);
                self.verdict.faults.set(Fault::ResetRequired, gpu.condition == Condition::ResetRequired);
            }
            Condition::Unknown => {}
        }
        for report in errors.filter(|report| !report.is_over) {
            self.note_error(report, has_been_reset, now_ns);
        }
        self.judge_logged_fault(gpu, now_ns);
        self.judge_recovery_action();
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

    fn note_error(&mut self, report: &ErrorReport, has_been_reset: bool, now_ns: u64) {
        let (xid, severity) = (report.error.xid, report.error.severity);
        let may_be_over = match report.age {
            Age::New => false,
            Age::Missed => severity == Severity::Fault && (has_been_reset || xid.means_unreachable()),
            Age::Old => true,
        };
        if !may_be_over {
            self.logged_action = report.recovery_action.map_or(self.logged_action, u64::from);
            self.note_xid(xid, severity, now_ns);
        } else if severity == Severity::Fault {
            self.logged_fault = Some(xid);
        }
    }

    /// A line from before the start faults the GPU only if the driver cannot say whether it has been reset since.
    fn judge_logged_fault(&mut self, gpu: &GpuState, now_ns: u64) {
        let Some(xid) = self.logged_fault else { return };
        let still_stands = match (gpu.condition, gpu.metrics[Metric::RecoveryAction]) {
            (Condition::Unknown, _) => return,
            (Condition::Readable, _) if xid.means_unreachable() => false,
            // Only the log tells of these cards' resets, and it has told of none.
            _ if gpu.identity.vendor != Some(Vendor::Nvidia) => true,
            (Condition::Readable, Some(action)) => RecoveryAction(action).needs_reset(),
            (Condition::Readable, None) if !gpu.lacks_recovery_action => return,
            _ => true,
        };
        self.logged_fault = None;
        if still_stands {
            self.note_xid(xid, Severity::Fault, now_ns);
        }
    }

    /// The driver's reading can lag behind the kernel's line, or be missing.
    fn judge_recovery_action(&mut self) {
        let action = if self.read_action == 0 { self.logged_action } else { self.read_action };
        self.verdict.recovery_action = action.try_into().unwrap_or(u8::MAX);
        self.verdict.faults.set(Fault::RecoveryAction, RecoveryAction(action).needs_reset());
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

    /// Returns whether they show a reset.
    fn judge_readings(&mut self, gpu: &GpuState, inputs: &HealthInputs<'_>) -> bool {
        let has_been_reset = self.shows_reset(&gpu.metrics);
        if has_been_reset {
            self.verdict.faults.set(Fault::Xid, false);
            self.logged_action = 0;
        }
        for &fault in Fault::ALL {
            if let Some(is_present) = self.shows_fault(fault, gpu, inputs) {
                self.verdict.faults.set(fault, is_present);
            }
        }
        if let Some(action) = gpu.metrics[Metric::RecoveryAction].filter(|&action| action != self.read_action) {
            (self.read_action, self.logged_action) = (action, 0);
        }
        has_been_reset
    }

    fn shows_reset(&mut self, metrics: &Metrics) -> bool {
        let has_fallen =
            |last: &mut Option<u64>, metric| metrics[metric].is_some_and(|now| last.replace(now) > Some(now));
        let signs = [
            std::mem::take(&mut self.was_reset),
            self.verdict.faults.contains(Fault::Lost) && self.verdict.fault_xid.means_unreachable(),
            has_fallen(&mut self.energy, Metric::Energy),
            has_fallen(&mut self.uncorrected, Metric::EccUncorrected),
            RecoveryAction(self.read_action).needs_reset() && metrics[Metric::RecoveryAction] == Some(0),
        ];
        signs.contains(&true)
    }

    /// The rule for each fault, on a GPU that can be read. None leaves the fault as it is.
    fn shows_fault(&mut self, fault: Fault, gpu: &GpuState, inputs: &HealthInputs<'_>) -> Option<bool> {
        let metrics = &gpu.metrics;
        match fault {
            // These do not follow from the readings alone: `step` sets them.
            Fault::Xid | Fault::Missing | Fault::RecoveryAction => None,
            Fault::Lost => Some(false),
            Fault::ResetRequired => Some(gpu.needs_reset),
            Fault::UncorrectedEcc => Some(metrics[Metric::EccUncorrected]? > 0),
            Fault::RemapFailure => Some(metrics[Metric::RemapFailed]? > 0),
            Fault::RetiredPages => Some(metrics[Metric::RetiredPages]? >= MOST_RETIRED_PAGES),
            Fault::SramThreshold => Some(metrics[Metric::SramThresholdExceeded]? > 0),
            Fault::UnrepairableMemory => Some(metrics[Metric::UnrepairableMemory]? > 0),
            Fault::Fabric if metrics[Metric::FabricStarting]? > 0 => {
                self.fabric_starting.has_lasted(Some(true), LONGEST_FABRIC_START_NS, inputs.now_ns, inputs.interval_ns)
            }
            Fault::Fabric => Some(metrics[Metric::FabricFailed]? > 0),
        }
    }

    /// The rule for each warning. None leaves the warning as it is.
    fn shows_warning(&mut self, warning: Warning, gpu: &GpuState, now_ns: u64, interval_ns: u64) -> Option<bool> {
        let metrics = &gpu.metrics;
        let has_reason = |reason: u64| metrics[Metric::Throttle].map(|reasons| reasons & reason != 0);
        match warning {
            Warning::Xid => Some(is_recent(self.last_warning_xid_ns, now_ns)),
            Warning::ProcessesUnknown => Some(!gpu.processes_known),
            Warning::RecoveryAction => {
                Some(self.verdict.recovery_action != 0 && !self.verdict.faults.contains(Fault::RecoveryAction))
            }
            // The other rules need readings.
            _ if gpu.condition != Condition::Readable => None,
            Warning::RemapPending => Some(metrics[Metric::RemapPending]? > 0),
            Warning::RepairPending => Some(metrics[Metric::RepairPending]? > 0),
            Warning::DeferredEcc => Some(metrics[Metric::EccDeferred]? > 0),
            Warning::Fabric => {
                let is_impaired = metrics[Metric::FabricDegraded]? > 0 || metrics[Metric::FabricStarting]? > 0;
                Some(is_impaired && !self.verdict.faults.contains(Fault::Fabric))
            }
            Warning::LinkWidth => Some(metrics[Metric::LinkWidth]? < self.widest_link),
            Warning::NvlinkDown => {
                // MIG turns the links off.
                let up = metrics[Metric::NvlinksUp]?;
                self.most_nvlinks = if metrics[Metric::MigEnabled] == Some(1) { up } else { self.most_nvlinks.max(up) };
                Some(up < self.most_nvlinks)
            }
            Warning::PcieReplays => Some(self.replays.is_rising(metrics[Metric::PcieReplays], MANY_REPLAYS, now_ns)),
            Warning::NvlinkErrors => Some(self.nvlink_errors.is_rising(metrics[Metric::NvlinkErrors], 1, now_ns)),
            Warning::CorrectedEcc => {
                Some(self.corrected.is_rising(metrics[Metric::EccCorrected], MANY_CORRECTED, now_ns))
            }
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
}

/// Why no fault would show on a GPU that can be read.
pub(super) fn doubts(gpu: &GpuState, origin: Origin, log: LogState, rules: &HealthRules) -> Set<Doubt> {
    let has = |doubt: &Doubt| match doubt {
        _ if gpu.condition != Condition::Readable => false,
        Doubt::Mock => origin == Origin::Mock && !rules.wants_mock,
        _ if origin == Origin::Mock => false,
        Doubt::ErrorsUnheard => gpu.is_examined && !gpu.xids_watched && log != LogState::Reading,
        Doubt::Unexamined => !gpu.is_examined,
    };
    Doubt::ALL.iter().copied().filter(has).collect()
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
