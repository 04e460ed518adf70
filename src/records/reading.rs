//! The way back, from a record to the model.

use crate::model::{Health, Set, Verdict, WorkloadKind, WorkloadName, Xid};
use crate::schema::{
    DeviceInfo, HEALTH_NUMBERS, Records, WORKLOAD_KIND_NUMBERS, WorkloadDevice, WorkloadRecord, name_of,
    workload_device_key,
};

pub fn verdict_of(info: &DeviceInfo) -> Verdict {
    Verdict {
        health: name_of(HEALTH_NUMBERS, info.health).unwrap_or(Health::Unknown),
        faults: Set::from_bits(info.fault_causes),
        warnings: Set::from_bits(info.warnings),
        doubts: Set::from_bits(info.doubts),
        recovery_action: info.recovery_action,
        fault_xid: Xid(info.last_fault_xid),
        warning_xid: Xid(info.last_warning_xid),
        warning_xid_at_ns: info.last_warning_xid_boottime_ns,
    }
}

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
        user: (!record.user.is_empty()).then(|| record.user.to_string()),
        account: (!record.account.is_empty()).then(|| record.account.to_string()),
        ..WorkloadName::new(kind, record.id.to_string())
    }
}
