//! What the maps say about allocation, as far as it is known.

use super::Workload;
use crate::schema::*;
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
    pub unused_ns: u64,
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
            unused_ns: record.unused_ns,
            used_without_ns: record.unallocated_ns,
        })
    }
}

/// The GPUs of which no running workload is allocated any part. None if that is unknown.
pub fn gpus_of_nobody(view: &View) -> Option<u32> {
    let status = view.status().filter(|_| view.is_fresh())?;
    let all = view.gpus().fold(0, |mask, gpu| mask | 1 << gpu.index);
    let allocated = view.records.workloads.iter().fold(0, |mask, (_, record)| mask | record.allocated_mask);
    (status.allocation_sources != 0 && status.allocation_failures == 0).then_some(all & !allocated)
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
        notes.push("Allocation is incomplete: a pod or job was given a device that the bridge does not see.".into());
    }
    for workload in workloads.iter().filter(|workload| !workload.has_nested) {
        let Some(allocation) = workload.allocation.filter(|allocation| allocation.used_without != 0) else { continue };
        notes.push(format!(
            "Without an allocation: {} holds {}.",
            workload.label(),
            gpus_in_words(allocation.used_without)
        ));
    }
    let of_nobody = gpus_of_nobody(view).filter(|&mask| mask != 0);
    notes.extend(of_nobody.map(|mask| format!("Allocated to nobody: {}.", gpus_in_words(mask))));
    notes
}
