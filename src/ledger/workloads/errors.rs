//! Which workloads a GPU's error has hit, and which one caused it.

use crate::ledger::cgroups::CgroupTree;
use crate::ledger::gpus::GpuHistory;
use crate::ledger::span::Span;
use crate::ledger::workload::{ErrorCounts, GpuTotals};
use crate::model::{Age, CgroupId, ErrorReport, GpuError};
use crate::support::clock::SECOND;

/// An error can end a process before it is reported.
const HIT_WITHIN_NS: u64 = SECOND;

pub(super) fn count_hits(report: &ErrorReport, tree: &mut CgroupTree, span: Span) {
    let GpuError { xid, count, .. } = report.error;
    let earliest_ns = match report.age {
        Age::New => span.end_ns.saturating_sub(HIT_WITHIN_NS),
        Age::Missed => span.end_ns - span.length_ns,
        Age::Old => return,
    };
    let all_gpus = tree.workloads_mut().flat_map(|(_, workload)| &mut workload.gpus);
    for totals in all_gpus.filter(|totals| totals.gpu == report.gpu && count > 0) {
        if totals.is_allocated || totals.last_used_ns >= Some(earliest_ns) {
            let xids = totals.errors.xids.saturating_add(count.try_into().unwrap_or(u32::MAX));
            totals.errors = ErrorCounts { xids, last_xid: xid, last_at_ns: report.at_ns, ..totals.errors };
        }
    }
}

/// The workloads that have this GPU, or had it when it last answered.
pub fn lately_on(card: &GpuHistory, tree: &CgroupTree, span: Span) -> Vec<CgroupId> {
    let on_it = tree.workloads().filter(|(_, workload)| workload.gpus.iter().any(|totals| is_on(card, totals, span)));
    on_it.map(|(account, _)| account.id).collect()
}

/// The first fault of a GPU that was fit starts a new list.
pub fn mark_hit(card: &GpuHistory, is_first_fault: bool, tree: &mut CgroupTree, span: Span) {
    for totals in tree.workloads_mut().flat_map(|(_, workload)| &mut workload.gpus) {
        if totals.gpu == card.id {
            totals.was_hit = totals.was_hit && !is_first_fault || is_on(card, totals, span);
        }
    }
}

fn is_on(card: &GpuHistory, totals: &GpuTotals, span: Span) -> bool {
    let unseen_since_ns = card.last_answered_ns.unwrap_or(u64::MAX).min(span.end_ns - span.length_ns);
    let was_used = totals.last_used_ns >= Some(unseen_since_ns.saturating_sub(HIT_WITHIN_NS));
    totals.gpu == card.id && (totals.is_allocated || was_used)
}

pub(super) fn blame(report: &ErrorReport, tree: &mut CgroupTree) {
    let Some(cgroup) = report.error.culprit.and_then(|culprit| culprit.cgroup) else { return };
    tree.blame(cgroup, report.error.xid, report.blamed);
    let enclosing: Vec<CgroupId> = tree.enclosing_workloads(cgroup).map(|(id, _)| id).collect();
    for id in enclosing {
        let Some(totals) = tree.workload_mut(id).map(|workload| workload.open_gpu(report.gpu)) else { continue };
        totals.was_used = true;
        let caused = totals.errors.caused.saturating_add(report.blamed.try_into().unwrap_or(u32::MAX));
        let (xids, last_xid) = (totals.errors.xids.max(caused), report.error.xid);
        totals.errors = ErrorCounts { xids, last_xid, last_at_ns: report.at_ns, caused, last_caused: last_xid };
    }
}
