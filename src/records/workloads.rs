//! The records of gpu_workload and gpu_workload_device.

use super::cgroup_tree;
use crate::ledger::{Account, Cards, GpuTotals, Ledger, Usage, Workload};
use crate::model::{AllocationSource, CgroupId, MAX_GPUS};
use crate::schema::{
    ACTIVITY_NUMBERS, ALLOCATION_HIDDEN, ALLOCATION_SOURCE_BITS, ALLOCATION_UNMATCHED, CGROUP_VALID_ENERGY,
    HASH_ENTRIES, Records, WORKLOAD_DEVICE_ALLOCATED, WORKLOAD_DEVICE_ENTRIES, WORKLOAD_DEVICE_EVER_ALLOCATED,
    WORKLOAD_DEVICE_EVER_USED, WORKLOAD_DEVICE_HIT, WORKLOAD_KIND_NUMBERS, WORKLOAD_LACKS_END,
    WORKLOAD_VALID_ALLOCATION, WORKLOAD_VALID_ALLOCATION_TOTALS, WORKLOAD_VALID_THROTTLING, WORKLOAD_VALID_UNUSED,
    WORKLOAD_VALID_XIDS, WorkloadDevice, WorkloadRecord, bit_if, bits_of, number_of, workload_device_key,
};
use crate::support::text::Text;
use std::cmp::Reverse;

/// Brings the records up to date with the latest step, and notes in the status what applies to all of them.
pub fn fill(records: &mut Records, ledger: &Ledger, summary: &mut Summary) {
    let cards = &ledger.cards;
    match &ledger.workloads.changed {
        Some(changed) => {
            for account in changed.iter().filter_map(|&id| ledger.cgroups.account(id)) {
                let Some(workload) = &account.workload else { continue };
                replace(&mut records.workloads, (account.id.0, record(account, workload, cards)));
                devices(account.id, workload, cards).for_each(|device| replace(&mut records.workload_devices, device));
            }
        }
        None => *summary = rebuild(records, ledger.cgroups.workloads().collect(), cards),
    }
    let (allocations, findings) = (&ledger.workloads.allocations, &ledger.workloads.findings);
    let bits = |sources: &[AllocationSource]| bits_of(ALLOCATION_SOURCE_BITS, |source| sources.contains(&source));
    records.status.workload_levels = summary.levels;
    records.status.dropped_workload_devices = summary.dropped_devices;
    records.status.allocation_sources = bits(&allocations.sources_read);
    records.status.allocation_failures = bits(&allocations.sources_failed)
        | bit_if(findings.has_unmatched_grant, ALLOCATION_UNMATCHED)
        | bit_if(findings.has_hidden_source, ALLOCATION_HIDDEN);
    records.status.allocation_doubt_mask = cards.numbering().mask(findings.in_doubt);
}

/// What changes only when all records are built anew.
#[derive(Default)]
pub struct Summary {
    levels: u64,
    dropped_devices: u32,
}

fn rebuild(records: &mut Records, mut workloads: Vec<(&Account, &Workload)>, cards: &Cards) -> Summary {
    // Where the maps are too small, those that were seen longest ago are left out.
    workloads.sort_by_key(|(_, workload)| Reverse(workload.last_seen_ns));
    let wanted_devices: usize = workloads.iter().map(|(_, workload)| workload.gpus.len()).sum();
    workloads.truncate(HASH_ENTRIES);
    let all_devices = workloads.iter().flat_map(|(account, workload)| devices(account.id, workload, cards));
    records.workload_devices.clear();
    records.workload_devices.extend(all_devices.take(WORKLOAD_DEVICE_ENTRIES));
    records.workload_devices.sort_unstable_by_key(|(key, _)| *key);
    workloads.sort_by_key(|(account, _)| account.id);
    records.workloads.clear();
    records
        .workloads
        .extend(workloads.iter().map(|(account, workload)| (account.id.0, record(account, workload, cards))));
    let present = workloads.iter().filter(|(account, _)| account.removed_at_ns.is_none());
    let level_bits = present.filter_map(|(account, _)| 1_u64.checked_shl(account.place.level.into()));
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

fn record(account: &Account, workload: &Workload, cards: &Cards) -> WorkloadRecord {
    let (name, usage, current) = (&workload.name, &account.usage, &account.current);
    let count = |field: fn(&GpuTotals) -> u32| workload.gpus.iter().map(field).fold(0, u32::saturating_add);
    let mask = |is_in: &dyn Fn(&GpuTotals) -> bool| {
        cards.numbering().mask(workload.gpus.iter().filter(|totals| is_in(totals)).map(|totals| totals.gpu).collect())
    };
    let all = |holds: fn(&GpuTotals) -> bool| workload.gpus.iter().all(holds);
    let last_error =
        workload.gpus.iter().map(|gpu| gpu.errors).max_by_key(|errors| errors.last_at_ns).unwrap_or_default();
    let (pod_namespace, pod_name) = name.pod.as_ref().map(|(namespace, name)| (namespace, name)).unzip();
    WorkloadRecord {
        cgroup_id: account.id.0,
        kind: number_of(WORKLOAD_KIND_NUMBERS, name.kind),
        valid_fields: cgroup_tree::valid_fields(account)
            | bit_if(workload.allocation_is_known, WORKLOAD_VALID_ALLOCATION)
            | bit_if(workload.allocation_was_known, WORKLOAD_VALID_ALLOCATION_TOTALS)
            | bit_if(all(|gpu| gpu.watched.processes || gpu.allocation.allocated_ns == 0), WORKLOAD_VALID_UNUSED)
            | bit_if(all(|gpu| gpu.watched.errors), WORKLOAD_VALID_XIDS)
            | bit_if(all(|gpu| gpu.watched.throttling || !gpu.was_used), WORKLOAD_VALID_THROTTLING)
            | bit_if(workload.lacks_end(), WORKLOAD_LACKS_END),
        activity: number_of(ACTIVITY_NUMBERS, current.watch.activity),
        level: account.place.level,
        busy_pct: current.busy_pct.unwrap_or(0).into(),
        process_count: current.process_count,
        device_mask: cards.numbering().mask(current.gpus),
        allocated_mask: mask(&|gpu| gpu.is_allocated && workload.allocation_is_known),
        unallocated_mask: mask(&|gpu| gpu.is_used_without_allocation),
        ever_used_mask: mask(&|gpu| gpu.was_used),
        ever_allocated_mask: mask(&|gpu| gpu.was_allocated),
        idle_since_boottime_ns: current.watch.idle_since_ns.unwrap_or(0),
        used_gpu_memory_total: current.memory,
        peak_gpu_memory: account.peak_memory,
        first_seen_boottime_ns: workload.first_seen_ns,
        last_seen_boottime_ns: workload.last_seen_ns,
        removed_boottime_ns: account.removed_at_ns.unwrap_or(0),
        allocated_ns: workload.allocation.allocated_ns,
        unused_ns: workload.allocation.unused_ns,
        unallocated_ns: workload.allocation.unallocated_ns,
        held_ns: usage.held_ns,
        busy_ns: usage.busy_ns,
        unjudged_ns: usage.unjudged_ns,
        unobserved_ns: usage.unobserved_ns,
        energy_mj: workload_millijoules(usage, workload),
        last_xid_boottime_ns: last_error.last_at_ns,
        xid_count: count(|gpu| gpu.errors.xids),
        caused_xid_count: count(|gpu| gpu.errors.caused),
        last_xid: last_error.last_xid.0,
        id: Text::new(name.id.as_bytes()),
        pod_namespace: Text::new(pod_namespace.map_or(b"", |namespace| namespace.as_bytes())),
        name: Text::new(pod_name.or(name.job_number.as_ref()).map_or(b"", |name| name.as_bytes())),
        user: Text::new(name.user.as_deref().unwrap_or_default().as_bytes()),
        account: Text::new(name.account.as_deref().unwrap_or_default().as_bytes()),
        billed_allocated_ns: workload.bill.allocated_ns,
        billed_unallocated_ns: workload.bill.unallocated_ns,
        billed_busy_ns: workload.bill.busy_ns,
        billed_wasted_ns: workload.bill.wasted_ns,
        billed_unknown_ns: workload.bill.unknown_ns,
        billed_energy_mj: workload.bill.energy_mj().unwrap_or(0),
        ..WorkloadRecord::default()
    }
}

/// Rounded GPU by GPU, so that the records of its devices add up to it.
fn workload_millijoules(total: &Usage, workload: &Workload) -> u64 {
    let parts = || workload.gpus.iter().map(|gpu| gpu.usage.energy_uj.unwrap_or(0));
    let on_no_gpu_uj = parts().fold(total.energy_uj.unwrap_or(0), u64::saturating_sub);
    parts().map(|part_uj| part_uj / 1000).fold(on_no_gpu_uj / 1000, u64::saturating_add)
}

fn millijoules(usage: &Usage) -> u64 {
    usage.energy_uj.unwrap_or(0) / 1000
}

fn devices(id: CgroupId, workload: &Workload, cards: &Cards) -> impl Iterator<Item = (u64, WorkloadDevice)> {
    // GPUs that the node no longer has take the places after the last index.
    let mut places_for_departed = MAX_GPUS as u8..=u8::MAX;
    workload.gpus.iter().filter_map(move |totals| {
        let index = cards.numbering().index(totals.gpu);
        let place = index.map(|index| index.get() as u8).or_else(|| places_for_departed.next())?;
        Some((workload_device_key(id.0, place), device(id, place, totals, cards)))
    })
}

fn device(workload: CgroupId, place: u8, gpu: &GpuTotals, cards: &Cards) -> WorkloadDevice {
    WorkloadDevice {
        cgroup_id: workload.0,
        device: place.into(),
        flags: bit_if(gpu.is_allocated, WORKLOAD_DEVICE_ALLOCATED)
            | bit_if(gpu.was_allocated, WORKLOAD_DEVICE_EVER_ALLOCATED)
            | bit_if(gpu.was_used, WORKLOAD_DEVICE_EVER_USED)
            | bit_if(gpu.was_hit, WORKLOAD_DEVICE_HIT)
            | bit_if(gpu.usage.energy_uj.is_some(), CGROUP_VALID_ENERGY),
        allocated_ns: gpu.allocation.allocated_ns,
        unused_ns: gpu.allocation.unused_ns,
        unallocated_ns: gpu.allocation.unallocated_ns,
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
        uuid: cards.get(gpu.gpu).map(|card| card.identity.uuid).unwrap_or_default(),
        ..WorkloadDevice::default()
    }
}
