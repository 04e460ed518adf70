//! The way back, from the maps that an earlier daemon left to a ledger.

use crate::ledger::{GpuHistory, Ledger, ProcessHistory, ProcessLedger, XidHistory};
use crate::model::{CgroupId, GpuIndex, GpuSet, Origin, Owner, Pid, Process, Xid};
use crate::schema::*;
use crate::support::{clock::Offset, sorted};

/// Takes over as much as can be trusted.
pub fn restore_ledger(left: &Records, origin: Origin) -> Ledger {
    if !left.has_status() || (left.status.source == SOURCE_MOCK) != (origin == Origin::Mock) {
        return Ledger::default();
    }
    Ledger { gpus: left.device_info.each_ref().map(gpu_history), processes: processes(left) }
}

fn unless_zero(value: u64) -> Option<u64> {
    Some(value).filter(|&value| value != 0)
}

fn gpu_history(info: &DeviceInfo) -> GpuHistory {
    GpuHistory {
        uuid: info.uuid,
        last_active_ns: unless_zero(info.last_active_boottime_ns),
        // Nobody watched in between.
        last_read_ns: 0,
        idle_since_ns: None,
        xids: XidHistory {
            count: info.xid_count,
            from_applications: info.app_xid_count,
            last: Xid(info.last_xid),
            last_at_ns: info.last_xid_boottime_ns,
        },
        is_faulted: info.health == HEALTH_FAULTED,
    }
}

fn processes(left: &Records) -> ProcessLedger {
    let (mut histories, mut entries) = (Vec::new(), Vec::new());
    for (key, entry) in &left.per_pid_per_device {
        let (pid, index) = split_pid_device_key(*key);
        // Without a start time, nothing shows that the PID has not been reused.
        let info = sorted::find(&left.pid_info, pid).filter(|info| info.valid_fields & PID_VALID_START_TIME != 0);
        let (Some(info), Some(pid), Some(gpu)) = (info, Pid::new(pid), GpuIndex::new(index as usize)) else { continue };
        if histories.last().is_none_or(|(last, _)| *last != pid) {
            let cgroup = unless_zero(info.cgroup_id).map(CgroupId);
            let owner = Owner { started_at_ns: Some(info.start_boottime_ns), cgroup, ..Owner::default() };
            let history = ProcessHistory {
                owner,
                peak_memory: info.peak_gpu_memory,
                listed_on: GpuSet(info.device_mask as u16),
                born_ns: info.start_boottime_ns,
                ..ProcessHistory::default()
            };
            histories.push((pid, history));
        }
        let sampled_at_ns =
            unless_zero(entry.timestamp_ns).and_then(|at| Offset(left.meta.clock_offset_ns).to_boot(at));
        entries.push(Process { pid, gpu, sampled_at_ns, ..Process::default() });
    }
    ProcessLedger::restore(histories, entries)
}
