//! The records of each GPU.

use crate::ledger::{GpuHistory, IdleWatch};
use crate::model::{Condition, GpuState, Metric, Pace, Partition};
use crate::schema::*;
use crate::support::clock::Offset;

pub fn metrics(gpu: &GpuState, offset: Offset) -> DeviceMetrics {
    if gpu.condition != Condition::Readable {
        return DeviceMetrics::default();
    }
    let wide = |metric| gpu.metrics[metric].unwrap_or(0);
    DeviceMetrics {
        timestamp_ns: offset.to_wall(gpu.read_at_ns),
        sm_util_pct: narrow(gpu, Metric::SmUtil),
        mem_util_pct: narrow(gpu, Metric::MemUtil),
        mem_total: wide(Metric::MemTotal),
        mem_used: wide(Metric::MemUsed),
        mem_reserved: wide(Metric::MemReserved),
        temp_c: narrow(gpu, Metric::Temperature),
        power_mw: narrow(gpu, Metric::Power),
        sm_clock_mhz: narrow(gpu, Metric::SmClock),
        mem_clock_mhz: narrow(gpu, Metric::MemClock),
        throttle_reasons: wide(Metric::Throttle),
        pcie_tx_kbps: wide(Metric::PcieTx),
        pcie_rx_kbps: wide(Metric::PcieRx),
        enc_util_pct: narrow(gpu, Metric::Encoder),
        dec_util_pct: narrow(gpu, Metric::Decoder),
        nvlink_tx_kbps: wide(Metric::NvlinkTx),
        nvlink_rx_kbps: wide(Metric::NvlinkRx),
        ecc_corrected_total: wide(Metric::EccCorrected),
        ecc_uncorrected_total: wide(Metric::EccUncorrected),
        fan_speed_pct: narrow(gpu, Metric::Fan),
        compute_mode: narrow(gpu, Metric::ComputeMode),
    }
}

pub fn info(gpu: &GpuState, history: &GpuHistory) -> DeviceInfo {
    let (identity, verdict) = (&history.identity, &history.health.verdict);
    DeviceInfo {
        valid_fields: bits_of(METRIC_BITS, |metric| gpu.metrics[metric].is_some())
            | bit_if(gpu.condition == Condition::Readable, VALID_TIMESTAMP_NS)
            | bit_if(identity.minor.is_some(), VALID_MINOR)
            | bit_if(identity.numa_node.is_some(), VALID_NUMA_NODE)
            | bit_if(gpu.xids_watched, VALID_XIDS),
        health: number_of(HEALTH_NUMBERS, verdict.health),
        fault_causes: bits_of(FAULT_BITS, |fault| verdict.faults.contains(fault)),
        warnings: bits_of(WARNING_BITS, |warning| verdict.warnings.contains(warning)),
        past_fault_causes: bits_of(FAULT_BITS, |fault| history.health.past_faults.contains(fault)),
        last_fault_xid: verdict.fault_xid.0,
        last_warning_xid: verdict.warning_xid.0,
        last_warning_xid_boottime_ns: verdict.warning_xid_at_ns,
        last_fault_boottime_ns: history.health.last_fault_at_ns,
        numa_node: identity.numa_node.map_or(-1, i32::from),
        minor: identity.minor.unwrap_or(0),
        mig_enabled: narrow(gpu, Metric::MigEnabled),
        power_limit_mw: narrow(gpu, Metric::PowerLimit),
        last_xid: history.xids.last.0,
        energy_mj: gpu.metrics[Metric::Energy].unwrap_or(0),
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
        vendor: identity.vendor.map_or(0, |vendor| number_of(VENDOR_NUMBERS, vendor)),
        recovery_action: narrow(gpu, Metric::RecoveryAction).try_into().unwrap_or(u8::MAX),
        sm_active_pct: narrow(gpu, Metric::SmActive) as u8,
        tensor_active_pct: narrow(gpu, Metric::TensorActive) as u8,
        sm_occupancy_pct: narrow(gpu, Metric::Occupancy) as u8,
        dram_active_pct: narrow(gpu, Metric::DramActive) as u8,
        ..DeviceInfo::default()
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

fn narrow(gpu: &GpuState, metric: Metric) -> u32 {
    gpu.metrics[metric].and_then(|value| value.try_into().ok()).unwrap_or(0)
}
