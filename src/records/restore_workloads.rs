//! The way back from the records of workloads, for a restarted daemon and for the tools.

use crate::ledger::*;
use crate::model::*;
use crate::schema::*;

/// The records of that workload's GPUs, by index.
pub fn devices_of(records: &Records, cgroup_id: u64) -> impl Iterator<Item = &WorkloadDevice> {
    let first = records.workload_devices.partition_point(|(key, _)| *key < workload_device_key(cgroup_id, 0));
    let following = records.workload_devices[first..].iter().map(|(_, device)| device);
    following.take_while(move |device| device.cgroup_id == cgroup_id)
}

pub fn workload_name(record: &WorkloadRecord) -> WorkloadName {
    let kind = name_of(WORKLOAD_KIND_NUMBERS, record.kind).unwrap_or(WorkloadKind::Cgroup);
    let name = (!record.name.is_empty()).then(|| record.name.to_string());
    WorkloadName {
        pod: name.clone().filter(|_| kind == WorkloadKind::Pod).map(|name| (record.pod_namespace.to_string(), name)),
        job_number: name.filter(|_| kind == WorkloadKind::Job),
        ..WorkloadName::new(kind, record.id.to_string())
    }
}

pub fn restore_workloads(left: &Records) -> WorkloadLedger {
    WorkloadLedger::restore(left.workloads.iter().map(|(id, record)| {
        let mut account = WorkloadAccount::new(CgroupId(*id), workload_name(record), record.first_seen_boottime_ns);
        account.last_seen_ns = record.last_seen_boottime_ns;
        account.allocation_was_known = record.valid_fields & WORKLOAD_VALID_ALLOCATION_TOTALS != 0;
        for device in devices_of(left, *id) {
            // A daemon that was killed while it moved a GPU to another index has left it under both.
            match account.gpus.iter_mut().find(|gpu| gpu.uuid == device.uuid && !gpu.uuid.is_empty()) {
                Some(twin) if twin.counted_until_ns.unwrap_or(0) >= device.counted_until_boottime_ns => {}
                Some(twin) => *twin = gpu_account(device),
                None => account.gpus.push(gpu_account(device)),
            }
        }
        let total = Usage {
            held_ns: record.held_ns,
            busy_ns: record.busy_ns,
            unjudged_ns: record.unjudged_ns,
            unobserved_ns: record.unobserved_ns,
            energy_uj: microjoules(record.valid_fields, record.energy_mj),
        };
        account.earlier = total.minus(&account.usage());
        account
    }))
}

fn microjoules(valid_fields: u32, energy_mj: u64) -> Option<u64> {
    (valid_fields & CGROUP_VALID_ENERGY != 0).then(|| energy_mj.saturating_mul(1000))
}

fn gpu_account(device: &WorkloadDevice) -> GpuAccount {
    let mut gpu = GpuAccount::default();
    gpu.uuid = device.uuid;
    gpu.index = GpuIndex::new(device.device as usize);
    gpu.is_allocated = device.flags & WORKLOAD_DEVICE_ALLOCATED != 0;
    gpu.was_allocated = device.flags & WORKLOAD_DEVICE_EVER_ALLOCATED != 0;
    gpu.was_used = device.flags & WORKLOAD_DEVICE_EVER_USED != 0;
    gpu.usage = Usage {
        held_ns: device.held_ns,
        busy_ns: device.busy_ns,
        unjudged_ns: device.unjudged_ns,
        unobserved_ns: device.unobserved_ns,
        energy_uj: microjoules(device.flags, device.energy_mj),
    };
    gpu.allocated_ns = device.allocated_ns;
    gpu.unused_ns = device.unused_ns;
    gpu.unallocated_ns = device.unallocated_ns;
    gpu.peak_memory = device.peak_gpu_memory;
    gpu.memory_size = device.mem_total;
    gpu.sm_active_ns = device.sm_active_ns;
    gpu.sm_measured_ns = device.sm_measured_ns;
    gpu.throttled_ns = device.throttled_ns;
    gpu.throttle_reasons = device.throttle_reasons;
    gpu.errors = ErrorCounts {
        xids: device.xid_count,
        last_xid: Xid(device.last_xid),
        last_at_ns: device.last_xid_boottime_ns,
        caused: device.caused_xid_count,
        last_caused: Xid(device.last_caused_xid),
    };
    gpu.counted_until_ns = Some(device.counted_until_boottime_ns).filter(|&at_ns| at_ns != 0);
    gpu.unconfirmed_ns = device.unconfirmed_ns;
    gpu
}
