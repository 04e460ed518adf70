//! What the maps say about allocation, as far as it is known.

use super::Workload;
use crate::schema::{
    ALLOCATION_HIDDEN, ALLOCATION_SOURCE_BITS, ALLOCATION_UNMATCHED, WORKLOAD_VALID_ALLOCATION,
    WORKLOAD_VALID_ALLOCATION_TOTALS, WORKLOAD_VALID_UNUSED, WorkloadRecord,
};
use crate::tools::text::units::gpus_in_words;
use crate::tools::view::View;

/// The sets of GPUs are masks of indices.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub gpus: u32,
    pub ever_allocated: u32,
    /// Those that it holds now without an allocation.
    pub used_without: u32,
    pub allocated_ns: u64,
    /// None if the processes on one of its GPUs could never be listed.
    pub unused_ns: Option<u64>,
    pub used_without_ns: u64,
}

impl Allocation {
    /// While the files cannot be read, the totals of a running workload stand still, and would mislead.
    pub fn of(record: &WorkloadRecord) -> Option<Self> {
        let needed =
            if record.removed_boottime_ns == 0 { WORKLOAD_VALID_ALLOCATION } else { WORKLOAD_VALID_ALLOCATION_TOTALS };
        (record.valid_fields & needed != 0).then_some(Self {
            gpus: record.allocated_mask,
            ever_allocated: record.ever_allocated_mask,
            used_without: record.unallocated_mask,
            allocated_ns: record.allocated_ns,
            unused_ns: Some(record.unused_ns).filter(|&ns| ns > 0 || record.valid_fields & WORKLOAD_VALID_UNUSED != 0),
            used_without_ns: record.unallocated_ns,
        })
    }
}

/// Each of the node's GPUs is in one of these masks.
pub struct NodeAllocation {
    /// A running workload is allocated it, or a part of it.
    pub allocated: u32,
    /// Every source that could have given it out was read, and none has.
    pub nobodys: u32,
    pub unknown: u32,
}

impl NodeAllocation {
    pub fn of(view: &View) -> Self {
        let all = view.gpus().fold(0, |mask, gpu| mask | 1 << gpu.index);
        let Some(status) = view.status().filter(|_| view.is_fresh()) else {
            return Self { allocated: 0, nobodys: 0, unknown: all };
        };
        let allocated = view.records.workloads.iter().fold(0, |mask, (_, record)| mask | record.allocated_mask) & all;
        let has_all_sources = status.allocation_sources != 0 && status.allocation_failures & !ALLOCATION_HIDDEN == 0;
        let nobodys = if has_all_sources { all & !allocated & !status.allocation_doubt_mask } else { 0 };
        Self { allocated, nobodys, unknown: all & !allocated & !nobodys }
    }
}

/// The sentences above the table.
pub fn notes(view: &View, workloads: &[Workload<'_>]) -> Vec<String> {
    let failures = view.records.status.allocation_failures;
    let failed = ALLOCATION_SOURCE_BITS.iter().filter(|(_, bit)| failures & bit != 0);
    let mut notes: Vec<String> = failed
        .map(|(source, _)| {
            format!("Allocation is unknown: the source {} cannot be used. The bridge's log says why.", source.word())
        })
        .collect();
    if failures & ALLOCATION_UNMATCHED != 0 {
        notes.push("Allocation is incomplete: a pod or job was given a device that may be any GPU.".into());
    }
    let node = NodeAllocation::of(view);
    if node.unknown != 0 && failures & ALLOCATION_HIDDEN != 0 {
        let gpus = gpus_in_words(node.unknown);
        notes.push(format!("Allocation is unknown for {gpus}: the bridge cannot see all of kubelet's directory."));
    } else if node.unknown != 0 && failures == 0 && view.is_fresh() && view.records.status.allocation_sources != 0 {
        let gpus = gpus_in_words(node.unknown);
        notes.push(format!("Allocation is unknown for {gpus}: no source covers a pod or job that runs here."));
    }
    for workload in workloads.iter().filter(|workload| !workload.has_nested) {
        let Some(allocation) = workload.allocation.filter(|allocation| allocation.used_without != 0) else { continue };
        notes.push(format!(
            "Without an allocation: {} holds {}.",
            workload.label(),
            gpus_in_words(allocation.used_without)
        ));
    }
    if node.nobodys != 0 {
        notes.push(format!("Allocated to nobody: {}.", gpus_in_words(node.nobodys)));
    }
    notes
}
