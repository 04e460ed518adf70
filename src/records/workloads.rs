//! The records of gpu_workload and gpu_workload_device.

use super::cgroup_tree;
use crate::ledger::*;
use crate::model::*;
use crate::schema::*;
use crate::support::text::Text;
use std::cmp::Reverse;

/// Brings the records up to date with the latest step, and notes in the status what applies to all of them.
pub fn fill(records: &mut Records, ledger: &Ledger, summary: &mut Summary) {
    let with_cgroup = |account| Some((account, cgroup_of(account, ledger)?));
    match &ledger.workloads.changed {
        Some(changed) => {
            for (account, cgroup) in changed.iter().filter_map(|&id| ledger.workloads.get(id)).filter_map(with_cgroup) {
                replace(&mut records.workloads, (account.id.0, workload(account, cgroup)));
                devices(account).for_each(|device| replace(&mut records.workload_devices, device));
            }
        }
        None => *summary = rebuild(records, ledger.workloads.accounts().filter_map(with_cgroup).collect()),
    }
    let allocations = &ledger.workloads.allocations;
    let bits = |sources: &[AllocationSource]| bits_of(ALLOCATION_SOURCE_BITS, |source| sources.contains(&source));
    records.status.workload_levels = summary.levels;
    records.status.dropped_workload_devices = summary.dropped_devices;
    records.status.allocation_sources = bits(&allocations.sources_read);
    records.status.allocation_failures =
        bits(&allocations.sources_failed) | bit_if(ledger.workloads.has_unmatched_grant, ALLOCATION_UNMATCHED);
}

/// What changes only when all records are built anew.
#[derive(Default)]
pub struct Summary {
    levels: u64,
    dropped_devices: u32,
}

fn cgroup_of<'a>(account: &WorkloadAccount, ledger: &'a Ledger) -> Option<&'a CgroupAccount> {
    ledger.cgroups.account(account.id)
}

fn rebuild(records: &mut Records, mut workloads: Vec<(&WorkloadAccount, &CgroupAccount)>) -> Summary {
    // Where the maps are too small, those that were seen longest ago are left out.
    workloads.sort_by_key(|(account, _)| Reverse(account.last_seen_ns));
    let wanted_devices: usize = workloads.iter().map(|(account, _)| account.gpus.len()).sum();
    workloads.truncate(HASH_ENTRIES);
    let all_devices = workloads.iter().flat_map(|(account, _)| devices(account));
    records.workload_devices.clear();
    records.workload_devices.extend(all_devices.take(WORKLOAD_DEVICE_ENTRIES));
    records.workload_devices.sort_unstable_by_key(|(key, _)| *key);
    workloads.sort_by_key(|(account, _)| account.id);
    records.workloads.clear();
    records.workloads.extend(workloads.iter().map(|(account, cgroup)| (account.id.0, workload(account, cgroup))));
    let present = workloads.iter().filter(|(_, cgroup)| cgroup.removed_at_ns.is_none());
    let level_bits = present.filter_map(|(_, cgroup)| 1_u64.checked_shl(cgroup.place.level.into()));
    Summary {
        levels: level_bits.fold(0, |levels, bit| levels | bit),
        dropped_devices: (wanted_devices - records.workload_devices.len()) as u32,
    }
}

fn replace<Record>(records: &mut [(u64, Record)], record: (u64, Record)) {
    if let Ok(position) = records.binary_search_by_key(&record.0, |(key, _)| *key) {
        records[position] = record;
    }
}

fn workload(account: &WorkloadAccount, cgroup: &CgroupAccount) -> WorkloadRecord {
    let (name, usage) = (&account.name, account.usage());
    let sum = |field: fn(&GpuAccount) -> u64| account.gpus.iter().map(field).fold(0, u64::saturating_add);
    let count = |field: fn(&GpuAccount) -> u32| account.gpus.iter().map(field).fold(0, u32::saturating_add);
    let mask = |is_in: &dyn Fn(&GpuAccount) -> bool| {
        u32::from(account.gpus.iter().filter(|gpu| is_in(gpu)).filter_map(|gpu| gpu.index).collect::<GpuSet>().0)
    };
    let last_error =
        account.gpus.iter().map(|gpu| gpu.errors).max_by_key(|errors| errors.last_at_ns).unwrap_or_default();
    let (pod_namespace, pod_name) = name.pod.as_ref().map(|(namespace, name)| (namespace, name)).unzip();
    WorkloadRecord {
        cgroup_id: account.id.0,
        kind: number_of(WORKLOAD_KIND_NUMBERS, name.kind),
        valid_fields: cgroup_tree::valid_fields(cgroup)
            | bit_if(account.allocation_is_known, WORKLOAD_VALID_ALLOCATION)
            | bit_if(account.allocation_was_known, WORKLOAD_VALID_ALLOCATION_TOTALS),
        activity: number_of(ACTIVITY_NUMBERS, cgroup.watch.activity),
        level: cgroup.place.level,
        busy_pct: cgroup.busy_pct.unwrap_or(0).into(),
        process_count: cgroup.process_count,
        device_mask: cgroup.gpus.0.into(),
        allocated_mask: mask(&|gpu| gpu.is_allocated && account.allocation_is_known),
        unallocated_mask: mask(&|gpu| gpu.is_used_without_allocation),
        ever_used_mask: mask(&|gpu| gpu.was_used),
        ever_allocated_mask: mask(&|gpu| gpu.was_allocated),
        idle_since_boottime_ns: cgroup.watch.idle_since_ns.unwrap_or(0),
        used_gpu_memory_total: cgroup.memory,
        peak_gpu_memory: cgroup.peak_memory,
        first_seen_boottime_ns: account.first_seen_ns,
        last_seen_boottime_ns: account.last_seen_ns,
        removed_boottime_ns: cgroup.removed_at_ns.unwrap_or(0),
        allocated_ns: sum(|gpu| gpu.allocated_ns),
        unused_ns: sum(|gpu| gpu.unused_ns),
        unallocated_ns: sum(|gpu| gpu.unallocated_ns),
        held_ns: usage.held_ns,
        busy_ns: usage.busy_ns,
        unjudged_ns: usage.unjudged_ns,
        unobserved_ns: usage.unobserved_ns,
        energy_mj: millijoules(&account.earlier).saturating_add(sum(|gpu| millijoules(&gpu.usage))),
        last_xid_boottime_ns: last_error.last_at_ns,
        xid_count: count(|gpu| gpu.errors.xids),
        caused_xid_count: count(|gpu| gpu.errors.caused),
        last_xid: last_error.last_xid.0,
        id: Text::new(name.id.as_bytes()),
        pod_namespace: Text::new(pod_namespace.map_or(b"", |namespace| namespace.as_bytes())),
        name: Text::new(pod_name.or(name.job_number.as_ref()).map_or(b"", |name| name.as_bytes())),
        ..WorkloadRecord::default()
    }
}

fn millijoules(usage: &Usage) -> u64 {
    usage.energy_uj.unwrap_or(0) / 1000
}

fn devices(account: &WorkloadAccount) -> impl Iterator<Item = (u64, WorkloadDevice)> {
    // GPUs that the node no longer has take the places after the last index.
    let mut places_for_departed = MAX_GPUS as u8..=u8::MAX;
    account.gpus.iter().filter_map(move |gpu| {
        let place = gpu.index.map(|index| index.get() as u8).or_else(|| places_for_departed.next())?;
        Some((workload_device_key(account.id.0, place), device(account.id, place, gpu)))
    })
}

fn device(workload: CgroupId, place: u8, gpu: &GpuAccount) -> WorkloadDevice {
    WorkloadDevice {
        cgroup_id: workload.0,
        device: place.into(),
        flags: bit_if(gpu.is_allocated, WORKLOAD_DEVICE_ALLOCATED)
            | bit_if(gpu.was_allocated, WORKLOAD_DEVICE_EVER_ALLOCATED)
            | bit_if(gpu.was_used, WORKLOAD_DEVICE_EVER_USED)
            | bit_if(gpu.usage.energy_uj.is_some(), CGROUP_VALID_ENERGY),
        allocated_ns: gpu.allocated_ns,
        unused_ns: gpu.unused_ns,
        unallocated_ns: gpu.unallocated_ns,
        held_ns: gpu.usage.held_ns,
        busy_ns: gpu.usage.busy_ns,
        unjudged_ns: gpu.usage.unjudged_ns,
        unobserved_ns: gpu.usage.unobserved_ns,
        energy_mj: millijoules(&gpu.usage),
        peak_gpu_memory: gpu.peak_memory,
        mem_total: gpu.memory_size,
        sm_active_ns: gpu.sm_active_ns,
        sm_measured_ns: gpu.sm_measured_ns,
        throttled_ns: gpu.throttled_ns,
        throttle_reasons: gpu.throttle_reasons,
        last_xid_boottime_ns: gpu.errors.last_at_ns,
        xid_count: gpu.errors.xids,
        caused_xid_count: gpu.errors.caused,
        last_xid: gpu.errors.last_xid.0,
        last_caused_xid: gpu.errors.last_caused.0,
        counted_until_boottime_ns: gpu.counted_until_ns.unwrap_or(0),
        unconfirmed_ns: gpu.unconfirmed_ns,
        uuid: gpu.uuid,
        ..WorkloadDevice::default()
    }
}
