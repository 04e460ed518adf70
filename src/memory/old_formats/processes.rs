//! The processes, whose sets of GPUs had one bit for each slot.

use super::third::{OldCheckpoint, SavedProcess};
use super::unless_zero;
use crate::ledger::{ProcessHistory, ProcessLedger};
use crate::model::{CgroupId, GpuId, GpuSet, Owner, Pid};
use crate::schema::{PidMetrics, Records, split_pid_device_key};
use crate::support::clock::Offset;

pub fn restore(old: &OldCheckpoint, left: &Records, ids: &[GpuId]) -> ProcessLedger {
    let sample = |(key, entry): &(u64, PidMetrics)| {
        let (pid, index) = split_pid_device_key(*key);
        let at_ns = Offset(left.meta.clock_offset_ns).to_boot(unless_zero(entry.timestamp_ns)?)?;
        Some((Pid::new(pid)?, *ids.get(index as usize)?, at_ns))
    };
    let histories = old.processes.iter().filter_map(|saved| history(saved, ids)).collect();
    ProcessLedger::new(histories, left.per_pid_per_device.iter().filter_map(sample).collect())
}

fn history(saved: &SavedProcess, ids: &[GpuId]) -> Option<ProcessHistory> {
    let has = |flag: u32| saved.flags & flag != 0;
    let set =
        |bits: u16| -> GpuSet { (0..).zip(ids).filter(|(slot, _)| bits >> slot & 1 != 0).map(|(_, &id)| id).collect() };
    Some(ProcessHistory {
        pid: Pid::new(saved.pid)?,
        owner: Owner {
            started_at_ns: has(SavedProcess::HAS_START_TIME).then_some(saved.started_at_ns),
            name: saved.name,
            cgroup: unless_zero(saved.cgroup_id).map(CgroupId),
            has_ended: has(SavedProcess::HAS_ENDED),
            cgroup_is_in_doubt: has(SavedProcess::CGROUP_IS_IN_DOUBT),
        },
        peak_memory: saved.peak_memory,
        listed_on: set(saved.listed_on),
        unseen_on: set(saved.unseen_on),
        ever_on: set(saved.ever_on),
        born_ns: saved.born_ns,
        first_seen_ns: saved.first_seen_ns,
        // Format 1 kept no totals either.
        was_found_running: has(SavedProcess::LACKS_START_EVENT),
        lacks_start_event: has(SavedProcess::LACKS_START_EVENT),
        ..ProcessHistory::default()
    })
}
