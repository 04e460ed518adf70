//! The records of each process and cgroup.

use crate::ledger::{ProcessHistory, ProcessLedger};
use crate::model::{Numbering, Pid, Process, Snapshot, total_memory};
use crate::schema::{
    ACTIVITY_NUMBERS, CgroupMetrics, DEVICE_PRIMARY_MULTI, KIND_BITS, MOST_ENTRIES, PID_VALID_BUSY_PCT,
    PID_VALID_CGROUP_ID, PID_VALID_MEMORY, PID_VALID_NUMA_MASK, PID_VALID_START_TIME, PID_VALID_UTILIZATION, PidInfo,
    PidMetrics, PidTotals, Records, bit_if, bits_of, number_of, pid_device_key,
};
use crate::support::clock::Offset;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Most memory first. The PID settles ties, so that the same processes win at every tick.
type Rank = (Reverse<u64>, Pid);

/// Fills the per-process and per-cgroup lists. Returns how many PIDs did not fit.
pub fn fill(records: &mut Records, snapshot: &Snapshot, processes: &ProcessLedger, numbering: &Numbering) -> u32 {
    records.per_pid.clear();
    records.per_pid_per_device.clear();
    records.pid_info.clear();
    let mut cgroups = BTreeMap::new();
    let offset = snapshot.offset;
    let first_left_out = first_left_out(processes);
    let mut dropped = 0;
    for (history, entries) in processes.listed() {
        let info = info(entries, history, snapshot, numbering);
        let totals = totals(entries, offset);
        if history.owner.cgroup.is_some() {
            add_to_cgroup(&mut cgroups, &info, &totals);
        }
        if first_left_out.is_some_and(|limit| rank(entries) >= limit) {
            dropped += 1;
            continue;
        }
        for process in entries {
            records.per_pid_per_device.push((pid_device_key(process.pid, process.gpu), entry(process, offset)));
        }
        records.per_pid.push((info.pid, totals));
        records.pid_info.push((info.pid, info));
    }
    mark_incomplete_cgroups(&mut cgroups, processes);
    records.per_cgroup = largest_that_fit(cgroups);
    dropped
}

fn rank(entries: &[Process]) -> Rank {
    (Reverse(total_memory(entries)), entries[0].pid)
}

/// A PID is published on all its devices or on none, so that its totals match its entries.
fn first_left_out(processes: &ProcessLedger) -> Option<Rank> {
    if processes.entries().len() <= MOST_ENTRIES {
        return None;
    }
    let mut ranking: Vec<_> = processes.listed().map(|(_, entries)| (rank(entries), entries.len())).collect();
    ranking.sort_unstable();
    let mut taken = 0;
    ranking.iter().find_map(|&(rank, entries)| {
        taken += entries;
        (taken > MOST_ENTRIES).then_some(rank)
    })
}

fn timestamp(process: &Process, offset: Offset) -> u64 {
    process.sampled_at_ns.map_or(0, |at_ns| offset.to_wall(at_ns))
}

fn entry(process: &Process, offset: Offset) -> PidMetrics {
    let load = process.load.unwrap_or_default();
    PidMetrics {
        timestamp_ns: timestamp(process, offset),
        used_gpu_memory: process.memory.unwrap_or(0),
        sm_util_pct: load.sm.into(),
        mem_util_pct: load.memory.into(),
        enc_util_pct: load.encoder.into(),
        dec_util_pct: load.decoder.into(),
        gpu_device: process.gpu.get() as u8,
        mig_instance: process.instance.unwrap_or_default().0,
        ..PidMetrics::default()
    }
}

fn totals(entries: &[Process], offset: Offset) -> PidTotals {
    let loads = || entries.iter().filter_map(|process| process.load);
    PidTotals {
        timestamp_ns: entries.iter().map(|process| timestamp(process, offset)).max().unwrap_or(0),
        used_gpu_memory_total: total_memory(entries),
        sm_util_pct_max: loads().map(|load| load.sm.into()).max().unwrap_or(0),
        mem_util_pct_max: loads().map(|load| load.memory.into()).max().unwrap_or(0),
        gpu_device_primary: if let [only] = entries { only.gpu.get() as u8 } else { DEVICE_PRIMARY_MULTI },
        device_count: entries.len() as u8,
        ..PidTotals::default()
    }
}

fn info(entries: &[Process], history: &ProcessHistory, snapshot: &Snapshot, numbering: &Numbering) -> PidInfo {
    let owner = history.owner;
    let is_complete = history.unseen_on.is_empty();
    let numa_bits = || {
        let nodes = entries.iter().map(|process| snapshot.gpus[process.gpu.get()].identity.numa_node);
        nodes.map(|node| 1u64.checked_shl(node?.into()))
    };
    PidInfo {
        pid: entries[0].pid.0,
        valid_fields: bit_if(is_complete && entries.iter().all(|process| process.memory.is_some()), PID_VALID_MEMORY)
            | bit_if(is_complete && entries.iter().all(|process| process.load.is_some()), PID_VALID_UTILIZATION)
            | bit_if(history.busy_pct.is_some(), PID_VALID_BUSY_PCT)
            | bit_if(owner.cgroup.is_some(), PID_VALID_CGROUP_ID)
            | bit_if(owner.started_at_ns.is_some(), PID_VALID_START_TIME)
            | bit_if(numa_bits().all(|bit| bit.is_some()), PID_VALID_NUMA_MASK),
        device_mask: numbering.mask(history.listed_on),
        kinds: bits_of(&KIND_BITS, |kind| entries.iter().any(|process| process.kinds.contains(kind))),
        numa_mask: numa_bits().flatten().fold(0, |mask, bit| mask | bit),
        cgroup_id: owner.cgroup.unwrap_or_default().0,
        start_boottime_ns: owner.started_at_ns.unwrap_or(0),
        peak_gpu_memory: history.peak_memory,
        activity: number_of(ACTIVITY_NUMBERS, history.watch.activity).into(),
        busy_pct: history.busy_pct.unwrap_or(0).into(),
        idle_since_boottime_ns: history.watch.idle_since_ns.unwrap_or(0),
        first_seen_boottime_ns: history.first_seen_ns,
        ..PidInfo::default()
    }
}

fn add_to_cgroup(cgroups: &mut BTreeMap<u64, CgroupMetrics>, info: &PidInfo, totals: &PidTotals) {
    let sum = cgroups.entry(info.cgroup_id).or_insert(CgroupMetrics {
        cgroup_id: info.cgroup_id,
        valid_fields: PID_VALID_MEMORY | PID_VALID_UTILIZATION,
        ..CgroupMetrics::default()
    });
    sum.used_gpu_memory_total = sum.used_gpu_memory_total.saturating_add(totals.used_gpu_memory_total);
    sum.sm_util_pct_max = sum.sm_util_pct_max.max(totals.sm_util_pct_max);
    sum.device_mask |= info.device_mask;
    sum.process_count += 1;
    sum.valid_fields &= info.valid_fields;
}

/// Sorted by id.
fn largest_that_fit(cgroups: BTreeMap<u64, CgroupMetrics>) -> Vec<(u64, CgroupMetrics)> {
    let mut kept = Vec::from_iter(cgroups);
    if kept.len() > MOST_ENTRIES {
        kept.sort_by_key(|(_, sum)| Reverse(sum.used_gpu_memory_total));
        kept.truncate(MOST_ENTRIES);
        kept.sort_by_key(|(id, _)| *id);
    }
    kept
}

/// A total is not valid if a process that may belong to it could not be counted.
fn mark_incomplete_cgroups(cgroups: &mut BTreeMap<u64, CgroupMetrics>, processes: &ProcessLedger) {
    let histories = || processes.all().map(|(history, _)| history);
    if histories().any(|history| history.owner.cgroup_is_in_doubt) {
        for cgroup in cgroups.values_mut() {
            cgroup.valid_fields = 0;
        }
    }
    for id in histories().filter(|history| !history.unseen_on.is_empty()).filter_map(|history| history.owner.cgroup) {
        if let Some(cgroup) = cgroups.get_mut(&id.0) {
            cgroup.valid_fields = 0;
        }
    }
}
