//! What the log says about each GPU's health: each change once, with its cause and what to do.

use crate::ledger::{GpuHistory, Ledger};
use crate::model::{CgroupId, Condition, Culprit, Fault, GpuError, Member, Severity, Snapshot, Verdict, Warning, Xid};
use crate::support::{change_log::ChangeLog, clock::SECOND, text::Text};
use log::{Level, info, log, warn};

/// An Xid that keeps coming is mentioned again after this long.
const REMINDER_NS: u64 = 900 * SECOND;
const MOST_MENTIONS: usize = 32;

/// By UUID and address, and only for GPUs of which there has been something to say.
#[derive(Default)]
pub struct HealthLog(Vec<((Text<96>, Text<32>), GpuLog)>);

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
        for (index, history) in ledger.gpus.iter().enumerate().take(ledger.gpus_in_use(snapshot)) {
            let reports = || ledger.sightings.iter().filter(|seen| seen.gpu.get() == index && !seen.is_history);
            let uuid = &(history.identity.uuid, history.identity.pci_address);
            let place = match self.0.iter().position(|(known, _)| known == uuid) {
                Some(place) => place,
                None if history.health.is_fit() && reports().next().is_none() => continue,
                None => {
                    self.0.push((*uuid, GpuLog::default()));
                    self.0.len() - 1
                }
            };
            let gpu_log = &mut self.0[place].1;
            for report in reports() {
                let culprit = report.error.culprit.map(|culprit| describe(culprit, ledger));
                gpu_log.report_xid(index, &report.error, culprit, snapshot.taken_at_ns);
            }
            gpu_log.report_faults(index, history, snapshot.gpus[index].condition);
            gpu_log.report_warnings(index, &history.health.verdict);
        }
    }
}

/// Such as ", caused by python (PID 7) in job 42", and that workload.
fn describe(culprit: Culprit, ledger: &Ledger) -> (String, Option<CgroupId>) {
    let workload = culprit.cgroup.and_then(|cgroup| ledger.workloads.enclosing(cgroup, &ledger.cgroups).next());
    let place = workload.map(|workload| format!(" in {}", workload.name.label())).unwrap_or_default();
    (format!(", caused by {} (PID {}){place}", culprit.name, culprit.pid), workload.map(|workload| workload.id))
}

impl GpuLog {
    fn report_xid(&mut self, index: usize, error: &GpuError, culprit: Option<(String, Option<CgroupId>)>, now_ns: u64) {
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
            log!(level, "GPU {index} {}{}{so_far}; {}", advice.cause, culprit.unwrap_or_default(), advice.remedy);
        }
    }

    fn report_faults(&mut self, index: usize, history: &GpuHistory, condition: Condition) {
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
                (Fault::Missing, true) => {
                    let identity = &history.identity;
                    let name = if identity.uuid.is_empty() { index.to_string() } else { identity.uuid.to_string() };
                    warn!("GPU {name} at {} {}", identity.pci_address, fault.advice(verdict));
                }
                (_, true) => warn!("GPU {index} {}", fault.advice(verdict)),
                (_, false) => info!("GPU {index} no longer has the fault \"{}\"", fault.name()),
            }
            if fault == Fault::Xid && !is_present {
                // After a reset, the same Xid is news again.
                self.xids.retain(|mention| mention.severity != Severity::Fault);
            }
        }
    }

    fn report_warnings(&mut self, index: usize, verdict: &Verdict) {
        for (&warning, log) in Warning::ALL.iter().zip(&mut self.warnings) {
            // These two have lines of their own, which say more.
            let is_said_elsewhere = matches!(warning, Warning::Xid | Warning::ProcessesUnknown);
            let is_present = verdict.warnings.contains(warning);
            if !is_said_elsewhere && log.should_log(&is_present) {
                match is_present {
                    true => warn!("GPU {index} {}", warning.general_advice()),
                    false => info!("GPU {index} no longer has the warning \"{}\"", warning.name()),
                }
            }
        }
    }
}
