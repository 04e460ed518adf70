//! Merges the errors that the driver and the kernel log report, so that each counts once.

use super::cards::Cards;
use super::gpus::Presence;
use super::processes::ProcessLedger;
use super::span::Span;
use crate::model::{
    Age, Condition, DaemonState, Device, ErrorReport, GpuError, GpuId, GpuSet, HealthRules, HostFacts, Identity,
    LogLine, LoggedError, NamedProcess, PciAddress, ReportedBy, Severity, Snapshot, Vendor, Xid, XidDetails,
};
use crate::support::{clock::SECOND, sorted, text::Text};
use serde::{Deserialize, Serialize};

/// Reports of one Xid on one GPU that follow each other within this time may be of the same error.
const SAME_ERROR_WITHIN_NS: u64 = 5 * SECOND;
const MOST_WAITING: usize = 512;

#[derive(Default, Serialize, Deserialize)]
pub struct ErrorDeduplicator {
    recent: Vec<RecentXid>,
    /// Lines about an address that a GPU which is still being opened may turn out to have.
    waiting: Vec<LoggedError>,
}

#[derive(Serialize, Deserialize)]
struct RecentXid {
    gpu: GpuId,
    xid: Xid,
    /// By `ReportedBy`. The highest is how many errors there were.
    counts: [u64; 4],
    last_ns: u64,
}

pub(super) struct ErrorInputs<'a> {
    pub snapshot: &'a Snapshot,
    pub host: &'a HostFacts,
    pub rules: &'a HealthRules,
    pub processes: &'a ProcessLedger,
}

impl ErrorDeduplicator {
    /// May add a card that only the kernel log knows of.
    pub(super) fn merge(&mut self, inputs: &ErrorInputs<'_>, cards: &mut Cards, span: Span) -> Vec<ErrorReport> {
        let snapshot = inputs.snapshot;
        let lasts_ns = SAME_ERROR_WITHIN_NS.max(2 * snapshot.interval_ns);
        // Up to the previous step, because a line that came soon after it may be read only now, after a restart.
        self.recent.retain(|recent| span.end_ns - span.length_ns < recent.last_ns.saturating_add(lasts_ns));
        let mut reports = Vec::new();
        let (waiting, log) = (std::mem::take(&mut self.waiting), &inputs.host.log);
        let before_load = log.errors_before_driver_load.map_or(0, |count| waiting.len() + count);
        for (position, logged) in waiting.iter().chain(&log.errors).enumerate() {
            let LoggedError { line, age, count } = *logged;
            let is_over = position < before_load && matches!(line.device, Device::Nvidia(_));
            let Some(gpus) = locate(&line, inputs, cards) else {
                self.waiting.extend(Some(*logged).filter(|_| !is_over));
                continue;
            };
            if line.xid == Xid::RECOVERED {
                gpus.iter().for_each(|gpu| note_recovery(gpu, &mut reports, cards));
                continue;
            }
            // The PID in a line that nobody read at the time may be another process's by now.
            let is_known = |named: &NamedProcess| age == Age::New || inputs.processes.was_known(named.pid);
            let details = XidDetails { process: line.details.process.filter(is_known), ..line.details };
            for gpu in gpus.iter() {
                let count = if age == Age::Old { 0 } else { count };
                let report = self.report(gpu, line.xid, line.reported_by, &details, count, inputs);
                reports.push(ErrorReport { age, is_over, ..report });
            }
        }
        self.waiting.truncate(MOST_WAITING);
        for event in &snapshot.xids {
            let Some(gpu) = cards.numbering().id(event.gpu) else { continue };
            let details = XidDetails { process: event.process, ..XidDetails::default() };
            let xid = self.numbered(gpu, event.xid);
            let report = self.report(gpu, xid, ReportedBy::Driver, &details, event.count, inputs);
            let awaits_culprit = inputs.host.log.may_lag && inputs.rules.blames_process(event.xid, &details);
            if report.error.count > 0 {
                reports.push(ErrorReport { at_ns: event.at_ns, awaits_culprit, ..report });
            }
        }
        reports
    }

    fn report(
        &mut self,
        gpu: GpuId,
        xid: Xid,
        reported_by: ReportedBy,
        details: &XidDetails,
        count: u64,
        ErrorInputs { snapshot, host, rules, processes }: &ErrorInputs<'_>,
    ) -> ErrorReport {
        let named = details.process.filter(|_| rules.blames_process(xid, details));
        ErrorReport {
            gpu,
            error: GpuError {
                xid,
                severity: rules.classify(xid, details),
                count: self.count_new(gpu, xid, reported_by, count, snapshot.taken_at_ns),
                instance: details.instance,
                culprit: named.map(|named| processes.culprit(named, sorted::find(&host.owners, named.pid))),
            },
            at_ns: snapshot.taken_at_ns,
            blamed: count,
            recovery_action: details.recovery_action,
            awaits_culprit: false,
            age: Age::New,
            is_over: false,
        }
    }

    /// The number that the kernel's line has given to an event without one.
    fn numbered(&self, gpu: GpuId, xid: Xid) -> Xid {
        let of_a_line = self.recent.iter().rfind(|recent| recent.gpu == gpu && recent.xid.may_come_without_number());
        of_a_line.filter(|_| xid == Xid::UNKNOWN).map_or(xid, |recent| recent.xid)
    }

    /// How many of these errors nothing else has reported.
    fn count_new(&mut self, gpu: GpuId, xid: Xid, reported_by: ReportedBy, count: u64, now_ns: u64) -> u64 {
        let find = |xid| self.recent.iter().position(|recent| (recent.gpu, recent.xid) == (gpu, xid));
        let known = find(xid).or_else(|| find(Xid::UNKNOWN).filter(|_| xid.may_come_without_number()));
        let position = known.unwrap_or_else(|| {
            self.recent.push(RecentXid { gpu, xid, counts: [0; _], last_ns: now_ns });
            self.recent.len() - 1
        });
        let recent = &mut self.recent[position];
        let before = recent.counts.into_iter().max().unwrap_or(0);
        recent.counts[reported_by as usize] += count;
        (recent.xid, recent.last_ns) = (xid, now_ns);
        recent.counts[reported_by as usize].saturating_sub(before)
    }
}

/// Ends the faults that came before it. No reset mends a card that is worn out.
fn note_recovery(gpu: GpuId, earlier: &mut [ErrorReport], cards: &mut Cards) {
    for report in earlier.iter_mut().filter(|report| report.gpu == gpu) {
        report.is_over |= report.error.severity == Severity::Fault && report.error.xid != Xid::WORN_OUT;
    }
    if let Some(card) = cards.get_mut(gpu).filter(|card| card.health.verdict.fault_xid != Xid::WORN_OUT) {
        card.health.note_reset();
    }
}

/// The GPUs that a line is about. None if that cannot be told yet.
fn locate(line: &LogLine, inputs: &ErrorInputs<'_>, cards: &mut Cards) -> Option<GpuSet> {
    let those = |is_meant: &dyn Fn(&Identity) -> bool| -> GpuSet {
        cards.expected().filter(|history| is_meant(&history.identity)).map(|history| history.id).collect()
    };
    let address = match line.device {
        // Which GPU is behind which of a switch's links is not known.
        Device::Switch(_) => return Some(those(&|gpu| gpu.vendor == Some(Vendor::Nvidia))),
        Device::Amd(None) => {
            let all_of_amd = those(&|gpu| gpu.vendor == Some(Vendor::Amd));
            return Some(if all_of_amd.iter().count() == 1 { all_of_amd } else { GpuSet::default() });
        }
        Device::Nvidia(address) | Device::Amd(Some(address)) | Device::Intel(address) => address,
    };
    let found = those(&|gpu| PciAddress::parse(gpu.pci_address.bytes()) == Some(address));
    if !found.is_empty() {
        return Some(found);
    }
    let snapshot = inputs.snapshot;
    let counted = cards.by_index().zip(snapshot.counted_gpus());
    let without_address: Vec<(GpuId, Condition)> = counted
        .filter(|((_, history), _)| history.identity.pci_address.is_empty())
        .map(|((_, history), gpu)| (history.id, gpu.condition))
        .collect();
    if snapshot.is_counting || without_address.iter().any(|&(_, condition)| condition == Condition::Unknown) {
        return None;
    }
    let is_gone = matches!(line.device, Device::Nvidia(_)) && line.xid.means_unreachable() && inputs.rules.reads_nvidia;
    if !is_gone || snapshot.state == DaemonState::Released {
        return Some(found);
    }
    // The driver either counts it without being able to open it, or does not count it at all.
    let unopened = without_address.iter().find(|&&(_, condition)| condition != Condition::Readable).map(|&(id, _)| id);
    let gpu =
        unopened.or_else(|| without_address.is_empty().then(|| cards.add(Identity::default(), Presence::Missing)));
    if let Some(history) = gpu.and_then(|id| cards.get_mut(id)) {
        history.identity.vendor = Some(Vendor::Nvidia);
        history.identity.pci_address = Text::new(address.to_string().as_bytes());
    }
    Some(gpu.into_iter().collect())
}
