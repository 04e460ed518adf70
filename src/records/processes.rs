use super::schema::*;
use super::{Records, bit_if, pid_device_key};
use crate::source::{Owner, Process, Snapshot};
use crate::support::clock::Offset;
use crate::support::sorted::Cursor;
use std::cmp::Reverse;

/// An LRU map hands its free nodes to CPUs 128 at a time, and evicts live entries when none are left to hand out.
/// This leaves room for the writer's CPU and two that it used before.
pub const MOST_ENTRIES: usize = HASH_ENTRIES - 3 * 128;

/// Working space, kept so that a tick allocates nothing.
pub type Ranking = Vec<(Rank, usize)>;
/// Most memory first. The PID settles ties, so that the same processes win at every tick.
type Rank = (Reverse<u64>, u32);

/// Fills the per-process and per-cgroup lists. Returns how many PIDs did not fit.
pub fn fill(
    records: &mut Records,
    previous: &Records,
    snapshot: &Snapshot,
    offset: Offset,
    ranking: &mut Ranking,
) -> u32 {
    records.per_pid.clear();
    records.per_pid_per_device.clear();
    records.pid_info.clear();
    records.per_cgroup.clear();
    let first_left_out = first_left_out(snapshot, ranking);
    let mut owners = Cursor(&snapshot.owners);
    let (mut earlier_info, mut earlier_entries) = (Cursor(&previous.pid_info), Cursor(&previous.per_pid_per_device));
    let mut dropped = 0;
    for entries in by_pid(snapshot) {
        let pid = entries[0].pid;
        let owner = owners.seek(pid).copied().unwrap_or_default();
        let mut info = info(entries, owner, snapshot);
        let mut totals = totals(entries);
        if owner.cgroup_id.is_some() {
            records.per_cgroup.push((info.cgroup_id, cgroup_share(&info, &totals)));
        }
        if first_left_out.is_some_and(|limit| rank(entries) >= limit) {
            dropped += 1;
            continue;
        }
        // Another start time means another process.
        let earlier = earlier_info.seek(pid).filter(|earlier| earlier.start_boottime_ns == info.start_boottime_ns);
        info.peak_gpu_memory = totals.used_gpu_memory_total.max(earlier.map_or(0, |earlier| earlier.peak_gpu_memory));
        for process in entries {
            let key = pid_device_key(pid, process.device);
            // A new NVML session has no sample of an idle process, but the maps still do.
            let remembered = earlier.and(earlier_entries.seek(key)).filter(|entry| entry.timestamp_ns != 0);
            let remembered_ns =
                remembered.and_then(|entry| Offset(previous.meta.clock_offset_ns).to_boot(entry.timestamp_ns));
            let sampled_ns = process.sampled_at_ns.max(remembered_ns).filter(|&at_ns| at_ns >= info.start_boottime_ns);
            let entry = entry(process, sampled_ns.map_or(0, |at_ns| offset.to_wall(at_ns)));
            totals.timestamp_ns = totals.timestamp_ns.max(entry.timestamp_ns);
            records.per_pid_per_device.push((key, entry));
        }
        records.per_pid.push((pid, totals));
        records.pid_info.push((pid, info));
    }
    merge_cgroups(&mut records.per_cgroup);
    dropped
}

fn by_pid(snapshot: &Snapshot) -> impl Iterator<Item = &[Process]> {
    snapshot.processes.chunk_by(|one, other| one.pid == other.pid)
}

fn memory(entries: &[Process]) -> u64 {
    entries.iter().filter_map(|process| process.memory).fold(0, u64::saturating_add)
}

fn rank(entries: &[Process]) -> Rank {
    (Reverse(memory(entries)), entries[0].pid)
}

/// A PID is published on all its devices or on none, so that its totals match its entries.
fn first_left_out(snapshot: &Snapshot, ranking: &mut Ranking) -> Option<Rank> {
    if snapshot.processes.len() <= MOST_ENTRIES {
        return None;
    }
    ranking.clear();
    ranking.extend(by_pid(snapshot).map(|entries| (rank(entries), entries.len())));
    ranking.sort_unstable();
    let mut taken = 0;
    ranking.iter().find_map(|&(rank, entries)| {
        taken += entries;
        (taken > MOST_ENTRIES).then_some(rank)
    })
}

fn entry(process: &Process, timestamp_ns: u64) -> PidMetrics {
    let load = process.load.unwrap_or_default();
    PidMetrics {
        timestamp_ns,
        used_gpu_memory: process.memory.unwrap_or(0),
        sm_util_pct: load.sm.into(),
        mem_util_pct: load.memory.into(),
        enc_util_pct: load.encoder.into(),
        dec_util_pct: load.decoder.into(),
        gpu_device: process.device,
        mig_instance: process.mig_instance.unwrap_or(0),
        ..PidMetrics::default()
    }
}

fn totals(entries: &[Process]) -> PidTotals {
    let loads = || entries.iter().filter_map(|process| process.load);
    PidTotals {
        used_gpu_memory_total: memory(entries),
        sm_util_pct_max: loads().map(|load| load.sm.into()).max().unwrap_or(0),
        mem_util_pct_max: loads().map(|load| load.memory.into()).max().unwrap_or(0),
        gpu_device_primary: if let [only] = entries { only.device } else { DEVICE_PRIMARY_MULTI },
        device_count: entries.len() as u8,
        ..PidTotals::default()
    }
}

fn info(entries: &[Process], owner: Owner, snapshot: &Snapshot) -> PidInfo {
    let numa_bits = || {
        let nodes = entries.iter().map(|process| snapshot.devices.get(usize::from(process.device))?.identity.numa_node);
        nodes.map(|node| 1u64.checked_shl(node?.into()))
    };
    PidInfo {
        pid: entries[0].pid,
        valid_fields: bit_if(entries.iter().all(|process| process.memory.is_some()), PID_VALID_MEMORY)
            | bit_if(entries.iter().all(|process| process.load.is_some()), PID_VALID_UTILIZATION)
            | bit_if(owner.cgroup_id.is_some(), PID_VALID_CGROUP_ID)
            | bit_if(owner.started_at_ns.is_some(), PID_VALID_START_TIME)
            | bit_if(numa_bits().all(|bit| bit.is_some()), PID_VALID_NUMA_MASK),
        device_mask: entries.iter().fold(0, |mask, process| mask | 1 << process.device),
        kinds: entries.iter().fold(0, |kinds, process| kinds | u32::from(process.kinds)),
        numa_mask: numa_bits().flatten().fold(0, |mask, bit| mask | bit),
        cgroup_id: owner.cgroup_id.unwrap_or(0),
        start_boottime_ns: owner.started_at_ns.unwrap_or(0),
        ..PidInfo::default()
    }
}

fn cgroup_share(info: &PidInfo, totals: &PidTotals) -> CgroupMetrics {
    CgroupMetrics {
        cgroup_id: info.cgroup_id,
        used_gpu_memory_total: totals.used_gpu_memory_total,
        sm_util_pct_max: totals.sm_util_pct_max,
        device_mask: info.device_mask,
        process_count: 1,
        valid_fields: info.valid_fields & (PID_VALID_MEMORY | PID_VALID_UTILIZATION),
        ..CgroupMetrics::default()
    }
}

fn merge_cgroups(shares: &mut Vec<(u64, CgroupMetrics)>) {
    shares.sort_unstable_by_key(|(id, _)| *id);
    shares.dedup_by(|(id, share), (kept_id, sum)| {
        if id == kept_id {
            sum.used_gpu_memory_total = sum.used_gpu_memory_total.saturating_add(share.used_gpu_memory_total);
            sum.sm_util_pct_max = sum.sm_util_pct_max.max(share.sm_util_pct_max);
            sum.device_mask |= share.device_mask;
            sum.process_count += share.process_count;
            sum.valid_fields &= share.valid_fields;
        }
        id == kept_id
    });
    if shares.len() > MOST_ENTRIES {
        shares.sort_unstable_by_key(|(id, sum)| (Reverse(sum.used_gpu_memory_total), *id));
        shares.truncate(MOST_ENTRIES);
        shares.sort_unstable_by_key(|(id, _)| *id);
    }
}
