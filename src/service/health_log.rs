//! What the log says about each GPU's health: each change once, with its cause and what to do.

use crate::ledger::{GpuHistory, Ledger};
use crate::model::{Condition, Fault, Member, Severity, Snapshot, Verdict, Warning, Xid};
use crate::support::{change_log::ChangeLog, clock::SECOND, text::Text};
use log::{Level, info, log, warn};

/// An Xid that keeps coming is mentioned again after this long.
const REMINDER_NS: u64 = 900 * SECOND;

/// By UUID, and only for GPUs of which there has been something to say.
#[derive(Default)]
pub struct HealthLog(Vec<(Text<96>, GpuLog)>);

#[derive(Default)]
struct GpuLog {
    faults: [ChangeLog<bool>; Fault::ALL.len()],
    warnings: [ChangeLog<bool>; Warning::ALL.len()],
    xids: Vec<Mention>,
}

struct Mention {
    xid: Xid,
    severity: Severity,
    count: u64,
    logged_at_ns: Option<u64>,
}

impl HealthLog {
    pub fn report(&mut self, ledger: &Ledger, snapshot: &Snapshot) {
        for (index, history) in ledger.gpus.iter().enumerate().take(ledger.gpus_in_use(snapshot)) {
            let reports = || snapshot.xids.iter().filter(|report| report.gpu.get() == index);
            let uuid = &history.identity.uuid;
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
                gpu_log.report_xid(
                    index,
                    report.xid,
                    ledger.rules.class_of(report),
                    report.count,
                    snapshot.taken_at_ns,
                );
            }
            gpu_log.report_faults(index, history, snapshot.gpus[index].condition);
            gpu_log.report_warnings(index, &history.health.verdict);
        }
    }
}

impl GpuLog {
    fn report_xid(&mut self, index: usize, xid: Xid, severity: Severity, count: u64, now_ns: u64) {
        let is_same = |mention: &Mention| (mention.xid, mention.severity) == (xid, severity);
        if !self.xids.iter().any(is_same) {
            self.xids.push(Mention { xid, severity, count: 0, logged_at_ns: None });
        }
        let Some(mention) = self.xids.iter_mut().find(|mention| is_same(mention)) else { return };
        mention.count += count;
        if mention.logged_at_ns.is_none_or(|at_ns| now_ns >= at_ns + REMINDER_NS) {
            mention.logged_at_ns = Some(now_ns);
            let level = if matches!(severity, Severity::Fault | Severity::Warning) { Level::Warn } else { Level::Info };
            let advice = xid.advice(severity);
            let so_far = if mention.count > 1 { format!(" ({} times so far)", mention.count) } else { String::new() };
            log!(level, "GPU {index} {}{so_far}; {}", advice.cause, advice.remedy);
        }
    }

    fn report_faults(&mut self, index: usize, history: &GpuHistory, condition: Condition) {
        let verdict = &history.health.verdict;
        for (&fault, log) in Fault::ALL.iter().zip(&mut self.faults) {
            // The source says when a GPU cannot be read, and which call failed.
            let is_the_sources =
                fault == Fault::Lost || fault == Fault::ResetRequired && condition != Condition::Readable;
            let is_present = verdict.faults.contains(fault);
            if is_the_sources || !log.should_log(&is_present) {
                continue;
            }
            match (fault, is_present) {
                (Fault::Xid, true) if self.xids.iter().any(|mention| mention.xid == verdict.fault_xid) => {}
                (Fault::Missing, true) => {
                    let identity = &history.identity;
                    warn!("GPU {} at {} {}", identity.uuid, identity.pci_address, fault.advice(verdict));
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
