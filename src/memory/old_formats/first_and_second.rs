//! What gpu_checkpoint would have held, as far as the public maps of formats 1 and 2 show it. Where they leave doubt, a
//! fault stands and no time is counted.

use super::third::{OldCheckpoint, SavedGpu, SavedProcess};
use crate::model::{Severity, Xid};
use crate::schema::{
    DeviceInfo, DeviceMetrics, EventRecord, FAULT_LOST, FAULT_RECOVERY_ACTION, FAULT_RESET_REQUIRED, FAULT_XID,
    HEALTH_FAULTED, HEALTH_LOST, HEALTH_RESET_REQUIRED, PID_VALID_START_TIME, PidInfo, Records,
    VALID_ECC_UNCORRECTED_TOTAL, VALID_ENERGY_MJ, WARN_NVLINK_ERRORS, WARN_PCIE_REPLAYS, bit_if,
};

pub fn infer_checkpoint(left: &Records, newest_event: &EventRecord, format: u32) -> OldCheckpoint {
    // The stamp is taken before the step, and is set back when the daemon stops. The `stopped` event has the true time.
    let stamp_ns = left.meta.last_update_boottime_ns;
    let after_stamp_ns = if stamp_ns == 0 { 0 } else { stamp_ns.saturating_add(left.status.tick_ns) };
    let stepped_at_ns = after_stamp_ns.max(newest_event.boottime_ns);
    OldCheckpoint {
        status: left.status,
        device_info: left.device_info.map(with_causes),
        gpus: std::array::from_fn(|index| gpu(&left.device_info[index], &left.devices[index], stepped_at_ns)),
        processes: left.pid_info.iter().map(|(_, info)| process(info, format)).collect(),
        events: Vec::new(),
        stepped_at_ns,
        last_event_written: newest_event.sequence,
    }
}

/// Format 1 gave no causes.
fn with_causes(info: DeviceInfo) -> DeviceInfo {
    match info.health {
        _ if info.fault_causes != 0 => info,
        HEALTH_FAULTED => {
            let xid = Some(Xid(info.last_xid)).filter(|xid| xid.severity() == Severity::Fault).unwrap_or(Xid::UNKNOWN);
            DeviceInfo { fault_causes: FAULT_XID, last_fault_xid: xid.0, ..info }
        }
        HEALTH_LOST => DeviceInfo { fault_causes: FAULT_LOST, ..info },
        HEALTH_RESET_REQUIRED => DeviceInfo { fault_causes: FAULT_RESET_REQUIRED, ..info },
        _ => info,
    }
}

fn gpu(info: &DeviceInfo, metrics: &DeviceMetrics, now_ns: u64) -> SavedGpu {
    let is_valid = |bit: u64| info.valid_fields & bit != 0;
    // The time of the rise was not kept, so the warning stays up for as long as if it had just been raised.
    let if_warned = |bit: u32| bit_if(info.warnings & bit != 0, now_ns);
    let needs_reset = info.fault_causes & FAULT_RECOVERY_ACTION != 0;
    SavedGpu {
        flags: bit_if(is_valid(VALID_ENERGY_MJ), SavedGpu::HAS_ENERGY)
            | bit_if(is_valid(VALID_ECC_UNCORRECTED_TOTAL), SavedGpu::HAS_UNCORRECTED_ERRORS),
        energy_mj: info.energy_mj,
        uncorrected_errors: metrics.ecc_uncorrected_total,
        replays_rose_at_ns: if_warned(WARN_PCIE_REPLAYS),
        nvlink_errors_rose_at_ns: if_warned(WARN_NVLINK_ERRORS),
        read_action: u64::from(info.recovery_action).max(needs_reset.into()),
        ..SavedGpu::default()
    }
}

fn process(info: &PidInfo, format: u32) -> SavedProcess {
    SavedProcess {
        pid: info.pid,
        flags: bit_if(info.valid_fields & PID_VALID_START_TIME != 0, SavedProcess::HAS_START_TIME)
            | bit_if(format == 1, SavedProcess::LACKS_START_EVENT),
        listed_on: info.device_mask as u16,
        ever_on: info.device_mask as u16,
        started_at_ns: info.start_boottime_ns,
        cgroup_id: info.cgroup_id,
        peak_memory: info.peak_gpu_memory,
        born_ns: info.start_boottime_ns,
        // Format 1 did not keep it.
        first_seen_ns: info.first_seen_boottime_ns.max(info.start_boottime_ns),
        ..SavedProcess::default()
    }
}
