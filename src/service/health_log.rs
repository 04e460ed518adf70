//! What the log says about each GPU's health: each change once, with its cause and what to do.

use crate::ledger::{GpuHistory, Ledger};
use crate::model::{
    Age, CgroupId, Condition, Culprit, EventGpu, EventKind, Fault, GpuError, GpuId, GpuIndex, Identity, Member,
    Severity, Snapshot, Verdict, Warning, Xid,
};
use crate::support::{change_log::ChangeLog, clock::SECOND};
use log::{Level, info, log, warn};
use std::collections::BTreeMap;

/// An Xid that keeps coming is mentioned again after this long.
const REMINDER_NS: u64 = 900 * SECOND;
const MOST_MENTIONS: usize = 32;

/// Only for the GPUs of which there has been something to say.
#[derive(Default)]
pub struct HealthLog(BTreeMap<GpuId, GpuLog>);

#[derive(Default)]
struct GpuLog {
    faults: [ChangeLog<bool>; Fault::ALL.len()],
    warnings: [ChangeLog<bool>; Warning::ALL.len()],
    xids: Vec<Mention>,
}

struct Mention {
    xid: Xid,
    severity: Severity,
    /// The culprit's workload, if the line names a culprit.
    blamed: Option<Option<CgroupId>>,
    count: u64,
    logged_at_ns: Option<u64>,
}

impl HealthLog {
    pub fn report(&mut self, ledger: &Ledger, snapshot: &Snapshot) {
        for event in ledger.events.iter().filter(|event| matches!(event.kind, EventKind::Cleared)) {
            let Some(EventGpu { id, index, identity, verdict }) = &event.gpu else { continue };
            let faults: Vec<&str> = verdict.faults.iter().map(Member::name).collect();
            let faults = if faults.is_empty() { "none".into() } else { faults.join(", ") };
            warn!("{} was cleared with --clear-faults; its faults were: {faults}", name(*index, identity));
            // A cause that comes back is news again.
            self.0.remove(id);
        }
        self.0.retain(|&id, _| ledger.cards.numbering().index(id).is_some());
        for (slot, history) in ledger.cards.by_index() {
            let reports = || ledger.errors.iter().filter(|report| report.gpu == history.id && report.age != Age::Old);
            if !self.0.contains_key(&history.id) && history.health.is_fit() && reports().next().is_none() {
                continue;
            }
            let gpu = name(ledger.cards.own_index(history), &history.identity);
            let gpu_log = self.0.entry(history.id).or_default();
            for report in reports() {
                let culprit = report.error.culprit.map(|culprit| describe(culprit, ledger));
                gpu_log.report_xid(&gpu, &report.error, culprit, snapshot.taken_at_ns);
            }
            gpu_log.report_faults(&gpu, history, snapshot.gpus[slot.get()].condition);
            gpu_log.report_warnings(&gpu, &history.health.verdict);
        }
    }
}

/// A card that no driver counts has no index: the one that it had may be a healthy card's by now.
fn name(index: Option<GpuIndex>, identity: &Identity) -> String {
    match index {
        Some(index) => format!("GPU {index}"),
        None if identity.uuid.is_empty() => format!("the GPU at {}", identity.pci_address),
        None => format!("the GPU at {} ({})", identity.pci_address, identity.uuid),
    }
}

/// Such as ", caused by python (PID 7) in job 42", and that workload.
fn describe(culprit: Culprit, ledger: &Ledger) -> (String, Option<CgroupId>) {
    let workload = culprit.cgroup.and_then(|cgroup| ledger.cgroups.enclosing_workloads(cgroup).next());
    let place = workload.map(|(_, workload)| format!(" in {}", workload.name.label())).unwrap_or_default();
    (format!(", caused by {} (PID {}){place}", culprit.name, culprit.pid), workload.map(|(id, _)| id))
}

impl GpuLog {
    fn report_xid(&mut self, gpu: &str, error: &GpuError, culprit: Option<(String, Option<CgroupId>)>, now_ns: u64) {
        let GpuError { xid, severity, count, .. } = *error;
        // Each workload gets its own line, as far as a storm leaves room for that.
        self.xids.retain(|mention| mention.blamed.is_none() || mention.logged_at_ns > now_ns.checked_sub(REMINDER_NS));
        let (culprit, blamed) = culprit.unzip();
        let blamed = blamed.filter(|_| self.xids.len() < MOST_MENTIONS);
        let is_same = |mention: &Mention| (mention.xid, mention.severity, mention.blamed) == (xid, severity, blamed);
        if !self.xids.iter().any(is_same) {
            self.xids.push(Mention { xid, severity, blamed, count: 0, logged_at_ns: None });
        }
        let Some(mention) = self.xids.iter_mut().find(|mention| is_same(mention)) else { return };
        mention.count += count;
        if mention.logged_at_ns.is_none_or(|at_ns| now_ns >= at_ns + REMINDER_NS) {
            mention.logged_at_ns = Some(now_ns);
            let level = if matches!(severity, Severity::Fault | Severity::Warning) { Level::Warn } else { Level::Info };
            let advice = xid.advice(severity);
            let so_far = if mention.count > 1 { format!(" ({} times so far)", mention.count) } else { String::new() };
            log!(level, "{gpu} {}{}{so_far}; {}", advice.cause, culprit.unwrap_or_default(), advice.remedy);
        }
    }

    fn report_faults(&mut self, gpu: &str, history: &GpuHistory, condition: Condition) {
        let verdict = &history.health.verdict;
        for (&fault, log) in Fault::ALL.iter().zip(&mut self.faults) {
            // The poller says when a GPU cannot be read, and which call failed.
            let is_logged_by_poller =
                fault == Fault::Lost || fault == Fault::ResetRequired && condition != Condition::Readable;
            let is_present = verdict.faults.contains(fault);
            if is_logged_by_poller || !log.should_log(&is_present) {
                continue;
            }
            match (fault, is_present) {
                (Fault::Xid, true) if self.xids.iter().any(|mention| mention.xid == verdict.fault_xid) => {}
                (_, true) => warn!("{gpu} {}", fault.advice(verdict)),
                (_, false) => info!("{gpu} no longer has the fault \"{}\"", fault.name()),
            }
            if fault == Fault::Xid && !is_present {
                // After a reset, the same Xid is news again.
                self.xids.retain(|mention| mention.severity != Severity::Fault);
            }
        }
    }

    fn report_warnings(&mut self, gpu: &str, verdict: &Verdict) {
        for (&warning, log) in Warning::ALL.iter().zip(&mut self.warnings) {
            // These two have lines of their own, which say more.
            let is_said_elsewhere = matches!(warning, Warning::Xid | Warning::ProcessesUnknown);
            let is_present = verdict.warnings.contains(warning);
            if !is_said_elsewhere && log.should_log(&is_present) {
                match is_present {
                    true => warn!("{gpu} {}", warning.general_advice()),
                    false => info!("{gpu} no longer has the warning \"{}\"", warning.name()),
                }
            }
        }
    }
}
