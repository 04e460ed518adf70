//! The accounts, from gpu_cgroup_tree and the two maps of workloads.

use super::unless_zero;
use crate::ledger::{Account, AllocationTotals, Cards, CgroupTree, ErrorCounts, GpuTotals, Presence, Usage, Workload};
use crate::model::{CgroupId, CgroupPlace, GpuId, GpuIndex, Identity, Xid};
use crate::records::{devices_of, workload_name};
use crate::schema::{
    CGROUP_ESTIMATED, CGROUP_VALID_ENERGY, CgroupTotals, Records, WORKLOAD_DEVICE_ALLOCATED,
    WORKLOAD_DEVICE_EVER_ALLOCATED, WORKLOAD_DEVICE_EVER_USED, WORKLOAD_VALID_ALLOCATION_TOTALS, WorkloadDevice,
    WorkloadRecord,
};

/// A GPU that only a workload still names is added to the cards, as gone.
pub fn restore(left: &Records, cards: &mut Cards) -> CgroupTree {
    let mut tree = CgroupTree::new(left.cgroup_tree.iter().map(|(_, totals)| account(totals)).collect());
    for (id, record) in &left.workloads {
        let Some(account) = tree.account_mut(CgroupId(*id)) else { continue };
        // A workload had totals of its own, which could be one tick ahead of its cgroup's. None may fall.
        let usage = &mut account.usage;
        usage.held_ns = usage.held_ns.max(record.held_ns);
        usage.busy_ns = usage.busy_ns.max(record.busy_ns);
        usage.unjudged_ns = usage.unjudged_ns.max(record.unjudged_ns);
        usage.unobserved_ns = usage.unobserved_ns.max(record.unobserved_ns);
        usage.energy_uj = usage.energy_uj.max(microjoules(record.valid_fields, record.energy_mj));
        account.workload = Some(Box::new(workload(record, left, cards)));
    }
    tree
}

fn account(totals: &CgroupTotals) -> Account {
    Account {
        id: CgroupId(totals.cgroup_id),
        place: CgroupPlace {
            parent: unless_zero(totals.parent_id).map(CgroupId),
            level: totals.level,
            name: totals.name,
        },
        peak_memory: totals.peak_gpu_memory,
        usage: Usage {
            held_ns: totals.held_ns,
            busy_ns: totals.busy_ns,
            unjudged_ns: totals.unjudged_ns,
            unobserved_ns: totals.unobserved_ns,
            energy_uj: microjoules(totals.valid_fields, totals.energy_mj),
        },
        is_estimated: totals.valid_fields & CGROUP_ESTIMATED != 0,
        caused_errors: totals.caused_xid_count,
        last_caused: Xid(totals.last_caused_xid),
        empty_since_ns: unless_zero(totals.empty_since_boottime_ns),
        removed_at_ns: unless_zero(totals.removed_boottime_ns),
        ..Account::default()
    }
}

fn workload(record: &WorkloadRecord, left: &Records, cards: &mut Cards) -> Workload {
    let mut workload = Workload::new(workload_name(record), record.first_seen_boottime_ns);
    (workload.bill_lacks_beginning, workload.has_ended) = (true, record.removed_boottime_ns != 0);
    workload.last_seen_ns = record.last_seen_boottime_ns;
    workload.allocation_was_known = record.valid_fields & WORKLOAD_VALID_ALLOCATION_TOTALS != 0;
    workload.allocation = AllocationTotals {
        allocated_ns: record.allocated_ns,
        unused_ns: record.unused_ns,
        unallocated_ns: record.unallocated_ns,
    };
    for device in devices_of(left, record.cgroup_id) {
        let totals = workload.open_gpu(card_of(device, cards));
        // A daemon that was killed while it moved a GPU to another index has left it under both.
        if totals.counted_until_ns.unwrap_or(0) <= device.counted_until_boottime_ns {
            fill(totals, device);
        }
    }
    workload
}

fn card_of(device: &WorkloadDevice, cards: &mut Cards) -> GpuId {
    let known = match device.uuid.is_empty() {
        true => GpuIndex::new(device.device as usize).and_then(|index| cards.numbering().id(index)),
        false => GpuId::all().find(|&id| cards.get(id).is_some_and(|card| card.identity.uuid == device.uuid)),
    };
    known.unwrap_or_else(|| cards.add(Identity { uuid: device.uuid, ..Identity::default() }, Presence::Gone))
}

fn fill(totals: &mut GpuTotals, device: &WorkloadDevice) {
    totals.is_allocated = device.flags & WORKLOAD_DEVICE_ALLOCATED != 0;
    totals.was_allocated = device.flags & WORKLOAD_DEVICE_EVER_ALLOCATED != 0;
    totals.was_used = device.flags & WORKLOAD_DEVICE_EVER_USED != 0;
    totals.usage = Usage {
        held_ns: device.held_ns,
        busy_ns: device.busy_ns,
        unjudged_ns: device.unjudged_ns,
        unobserved_ns: device.unobserved_ns,
        energy_uj: microjoules(device.flags, device.energy_mj),
    };
    totals.allocation = AllocationTotals {
        allocated_ns: device.allocated_ns,
        unused_ns: device.unused_ns,
        unallocated_ns: device.unallocated_ns,
    };
    totals.peak_memory = device.peak_gpu_memory;
    totals.memory_size = device.mem_total;
    totals.sm_active_ns = device.sm_active_ns;
    totals.sm_measured_ns = device.sm_measured_ns;
    totals.throttled_ns = device.throttled_ns;
    totals.throttle_reasons = device.throttle_reasons;
    totals.errors = ErrorCounts {
        xids: device.xid_count,
        last_xid: Xid(device.last_xid),
        last_at_ns: device.last_xid_boottime_ns,
        caused: device.caused_xid_count,
        last_caused: Xid(device.last_caused_xid),
    };
    totals.counted_until_ns = unless_zero(device.counted_until_boottime_ns);
    totals.unconfirmed_ns = device.unconfirmed_ns;
}

fn microjoules(valid_fields: u32, energy_mj: u64) -> Option<u64> {
    (valid_fields & CGROUP_VALID_ENERGY != 0).then(|| energy_mj.saturating_mul(1000))
}
