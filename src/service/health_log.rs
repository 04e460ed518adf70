//! What the log says about each GPU's health: each change once, with its cause and what to do.

use crate::ledger::{GpuHistory, Ledger, Workload};
use crate::model::{
    Age, CgroupId, Condition, Culprit, EventGpu, EventKind, Fault, GpuError, GpuId, GpuIndex, Identity, Member,
    Severity, Snapshot, Verdict, Warning, Xid, card_identity, card_label,
};
use crate::support::{change_log::ChangeLog, clock::SECOND, problem::Problem, text};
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
            let Some(EventGpu { id, index, identity, verdict, .. }) = &event.gpu else { continue };
            let faults: Vec<&str> = verdict.faults.iter().map(Member::name).collect();
            let faults = if faults.is_empty() { "none".into() } else { faults.join(", ") };
            let Naming { subject, identity } = Naming::of(*index, identity);
            warn!("{subject} was cleared with --clear-faults; its faults were: {faults}{identity}");
            // A cause that comes back is news again.
            self.0.remove(id);
        }
        self.0.retain(|&id, _| ledger.cards.numbering().index(id).is_some());
        for (slot, history) in ledger.cards.by_index() {
            let reports = || ledger.errors.iter().filter(|report| report.gpu == history.id && report.age != Age::Old);
            if !self.0.contains_key(&history.id) && history.health.is_fit() && reports().next().is_none() {
                continue;
            }
            let gpu = Naming::of(ledger.cards.own_index(history), &history.identity);
            let hit = || workloads_hit(history.id, ledger);
            let gpu_log = self.0.entry(history.id).or_default();
            for report in reports() {
                let culprit = report.error.culprit.map(|culprit| describe(culprit, ledger));
                gpu_log.report_xid(&gpu, &report.error, culprit, hit, snapshot.taken_at_ns);
            }
            gpu_log.report_faults(&gpu, history, snapshot.gpus[slot.get()].condition, hit);
            gpu_log.report_warnings(&gpu, &history.health.verdict);
        }
    }
}

/// How the lines about one card begin and end.
struct Naming {
    subject: String,
    /// Its UUID and address, unless the subject has them.
    identity: String,
}

impl Naming {
    fn of(index: Option<GpuIndex>, Identity { uuid, pci_address, .. }: &Identity) -> Self {
        match index {
            Some(index) => Self { subject: format!("GPU {index}"), identity: card_identity(uuid, pci_address) },
            None => Self { subject: card_label(index, uuid, pci_address), identity: String::new() },
        }
    }
}

/// Such as "; that hit job 42". Empty if its faults hit no workload.
fn workloads_hit(gpu: GpuId, ledger: &Ledger) -> String {
    let is_hit = |workload: &&Workload| workload.gpus.iter().any(|totals| totals.gpu == gpu && totals.was_hit);
    let hit = ledger.cgroups.workloads().map(|(_, workload)| workload).filter(is_hit);
    let labels: Vec<String> = hit.map(|workload| workload.name.label()).collect();
    if labels.is_empty() { String::new() } else { format!("; that hit {}", text::listed(&labels)) }
}

/// Such as ", caused by python (PID 7) in job 42", and that workload.
fn describe(culprit: Culprit, ledger: &Ledger) -> (String, Option<CgroupId>) {
    let workload = culprit.cgroup.and_then(|cgroup| ledger.cgroups.enclosing_workloads(cgroup).next());
    let place = workload.map(|(_, workload)| format!(" in {}", workload.name.label())).unwrap_or_default();
    (format!(", caused by {} (PID {}){place}", culprit.name, culprit.pid), workload.map(|(id, _)| id))
}

impl GpuLog {
    fn report_xid(
        &mut self,
        gpu: &Naming,
        error: &GpuError,
        culprit: Option<(String, Option<CgroupId>)>,
        hit: impl Fn() -> String,
        now_ns: u64,
    ) {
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
            let (culprit, hit) =
                (culprit.unwrap_or_default(), if severity == Severity::Fault { hit() } else { String::new() });
            log!(level, "{} {}{culprit}{so_far}{hit}; {}{}", gpu.subject, advice.cause, advice.remedy, gpu.identity);
        }
    }

    fn report_faults(&mut self, gpu: &Naming, history: &GpuHistory, condition: Condition, hit: impl Fn() -> String) {
        let verdict = &history.health.verdict;
        for (&fault, log) in Fault::ALL.iter().zip(&mut self.faults) {
            // The poller says when a GPU cannot be read, and which call failed. It knows no workloads.
            let is_logged_by_poller =
                fault == Fault::Lost || fault == Fault::ResetRequired && condition != Condition::Readable;
            let is_present = verdict.faults.contains(fault);
            if !log.should_log(&is_present) {
                continue;
            }
            match (fault, is_present) {
                (Fault::Xid, true) if self.xids.iter().any(|mention| mention.xid == verdict.fault_xid) => {}
                _ if is_logged_by_poller && (!is_present || hit().is_empty()) => {}
                (_, true) => {
                    let Problem { cause, remedy } = fault.advice(verdict);
                    warn!("{} {cause}{}; {remedy}{}", gpu.subject, hit(), gpu.identity);
                }
                (_, false) => info!("{} no longer has the fault \"{}\"", gpu.subject, fault.name()),
            }
            if fault == Fault::Xid && !is_present {
                // After a reset, the same Xid is news again.
                self.xids.retain(|mention| mention.severity != Severity::Fault);
            }
        }
    }

    fn report_warnings(&mut self, gpu: &Naming, verdict: &Verdict) {
        for (&warning, log) in Warning::ALL.iter().zip(&mut self.warnings) {
            // These two have lines of their own, which say more.
            let is_said_elsewhere = matches!(warning, Warning::Xid | Warning::ProcessesUnknown);
            let is_present = verdict.warnings.contains(warning);
            if !is_said_elsewhere && log.should_log(&is_present) {
                match is_present {
                    true => warn!("{} {}{}", gpu.subject, warning.general_advice(), gpu.identity),
                    false => info!("{} no longer has the warning \"{}\"", gpu.subject, warning.name()),
                }
            }
        }
    }
}
