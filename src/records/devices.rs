//! The records of each GPU.

use crate::ledger::{GpuHistory, IdleWatch};
use crate::model::{Condition, GpuState, Pace, Partition};
use crate::schema::{
    ACTIVITY_NUMBERS, DeviceInfo, DeviceMetrics, GpuRecords, HEALTH_NUMBERS, PACE_HELD, PACE_HUNG, PACE_NORMAL,
    PACE_SLOW, PARTITION_VALID_MEM_TOTAL, PARTITION_VALID_MEM_USED, PARTITION_VALID_SM_ACTIVE_PCT,
    PARTITION_VALID_TENSOR_ACTIVE_PCT, PartitionRecord, VALID_MINOR, VALID_NUMA_NODE, VALID_TIMESTAMP_NS, VALID_XIDS,
    bit_if, number_of,
};
use crate::support::clock::Offset;

pub fn records(gpu: &GpuState, history: &GpuHistory, offset: Offset) -> (DeviceMetrics, DeviceInfo) {
    let GpuRecords { device, info: measured } = GpuRecords::with_metrics(&gpu.metrics);
    let device = match gpu.condition {
        Condition::Readable => DeviceMetrics { timestamp_ns: offset.to_wall(gpu.read_at_ns), ..device },
        _ => DeviceMetrics::default(),
    };
    (device, info(gpu, history, measured))
}

fn info(gpu: &GpuState, history: &GpuHistory, measured: DeviceInfo) -> DeviceInfo {
    let (identity, verdict) = (&history.identity, &history.health.verdict);
    DeviceInfo {
        valid_fields: measured.valid_fields
            | bit_if(gpu.condition == Condition::Readable, VALID_TIMESTAMP_NS)
            | bit_if(identity.minor.is_some(), VALID_MINOR)
            | bit_if(identity.numa_node.is_some(), VALID_NUMA_NODE)
            | bit_if(gpu.xids_watched, VALID_XIDS),
        health: number_of(HEALTH_NUMBERS, verdict.health),
        fault_causes: verdict.faults.bits(),
        warnings: verdict.warnings.bits(),
        doubts: verdict.doubts.bits(),
        integrated: identity.is_integrated.into(),
        past_fault_causes: history.health.past_faults.bits(),
        last_fault_xid: verdict.fault_xid.0,
        last_warning_xid: verdict.warning_xid.0,
        last_warning_xid_boottime_ns: verdict.warning_xid_at_ns,
        last_fault_boottime_ns: history.health.last_fault_at_ns,
        numa_node: identity.numa_node.map_or(-1, i32::from),
        minor: identity.minor.unwrap_or(0),
        last_xid: history.xids.last.0,
        last_active_boottime_ns: history.last_active_ns.unwrap_or(0),
        idle_since_boottime_ns: history.idle_since_ns.unwrap_or(0),
        xid_count: history.xids.count,
        app_xid_count: history.xids.from_applications,
        last_xid_boottime_ns: history.xids.last_at_ns,
        uuid: identity.uuid,
        name: identity.name,
        pci_address: identity.pci_address,
        pace: match gpu.pace {
            Pace::Normal => PACE_NORMAL,
            Pace::Held => PACE_HELD,
            Pace::Slow => PACE_SLOW,
            Pace::Hung => PACE_HUNG,
        },
        vendor: identity.vendor.map_or(0, |vendor| vendor as u8),
        // The kernel log can tell it too.
        recovery_action: if verdict.recovery_action == 0 { measured.recovery_action } else { verdict.recovery_action },
        ..measured
    }
}

pub fn partition((partition, watch): (&Partition, &IdleWatch)) -> (u64, PartitionRecord) {
    let record = PartitionRecord {
        device: partition.gpu.get() as u32,
        instance: partition.instance.0.into(),
        valid_fields: bit_if(partition.mem_total.is_some(), PARTITION_VALID_MEM_TOTAL)
            | bit_if(partition.mem_used.is_some(), PARTITION_VALID_MEM_USED)
            | bit_if(partition.sm_active.is_some(), PARTITION_VALID_SM_ACTIVE_PCT)
            | bit_if(partition.tensor_active.is_some(), PARTITION_VALID_TENSOR_ACTIVE_PCT),
        activity: number_of(ACTIVITY_NUMBERS, watch.activity).into(),
        mem_total: partition.mem_total.unwrap_or(0),
        mem_used: partition.mem_used.unwrap_or(0),
        sm_active_pct: partition.sm_active.unwrap_or(0).into(),
        tensor_active_pct: partition.tensor_active.unwrap_or(0).into(),
        idle_since_boottime_ns: watch.idle_since_ns.unwrap_or(0),
        uuid: partition.uuid,
        profile: partition.profile,
        ..PartitionRecord::default()
    };
    (u64::from(record.device) << 32 | u64::from(record.instance), record)
}
