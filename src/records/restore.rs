//! The way back, from the maps that an earlier daemon left to a ledger. No idle time survives: nobody watched.

use crate::ledger::*;
use crate::model::*;
use crate::schema::*;
use crate::support::{clock::Offset, sorted};

/// Takes over as much as can be trusted.
pub fn restore_ledger(left: &Records, origin: Origin) -> Ledger {
    if !left.has_status() || (left.status.source == SOURCE_MOCK) != (origin == Origin::Mock) {
        return Ledger::default();
    }
    let stamp_ns = left.meta.last_update_boottime_ns;
    let gpus = std::array::from_fn(|index| gpu_history(&left.device_info[index], &left.devices[index], stamp_ns));
    let cgroups = CgroupTree::restore(left.cgroup_tree.iter().map(account).collect());
    Ledger::restore(gpus, processes(left), cgroups, name_of(STATE_NUMBERS, left.status.state), unless_zero(stamp_ns))
}

pub fn verdict_of(info: &DeviceInfo) -> Verdict {
    let mut verdict = Verdict {
        health: name_of(HEALTH_NUMBERS, info.health).unwrap_or(Health::Unknown),
        faults: names_in(FAULT_BITS, info.fault_causes).collect(),
        warnings: names_in(WARNING_BITS, info.warnings).collect(),
        recovery_action: info.recovery_action,
        fault_xid: Xid(info.last_fault_xid),
        warning_xid: Xid(info.last_warning_xid),
        warning_xid_at_ns: info.last_warning_xid_boottime_ns,
    };
    // The first release gave no causes.
    if verdict.faults.is_empty() {
        verdict.faults.set(Fault::Xid, verdict.health == Health::Faulted);
        verdict.faults.set(Fault::Lost, verdict.health == Health::Lost);
        verdict.faults.set(Fault::ResetRequired, verdict.health == Health::ResetRequired);
        if verdict.health == Health::Faulted {
            let last = Xid(info.last_xid);
            verdict.fault_xid = if last.severity() == Severity::Fault { last } else { Xid::UNKNOWN };
        }
    }
    verdict
}

fn unless_zero(value: u64) -> Option<u64> {
    Some(value).filter(|&value| value != 0)
}

fn gpu_history(info: &DeviceInfo, metrics: &DeviceMetrics, stamp_ns: u64) -> GpuHistory {
    let is_valid = |bit: u64| info.valid_fields & bit != 0;
    let mut history = GpuHistory::default();
    history.identity = Identity {
        vendor: name_of(VENDOR_NUMBERS, info.vendor),
        uuid: info.uuid,
        name: info.name,
        pci_address: info.pci_address,
        minor: is_valid(VALID_MINOR).then_some(info.minor),
        numa_node: info.numa_node.try_into().ok().filter(|_| is_valid(VALID_NUMA_NODE)),
    };
    history.last_active_ns = unless_zero(info.last_active_boottime_ns);
    history.xids = XidHistory {
        count: info.xid_count,
        from_applications: info.app_xid_count,
        last: Xid(info.last_xid),
        last_at_ns: info.last_xid_boottime_ns,
    };
    let health = &mut history.health;
    health.verdict = verdict_of(info);
    health.past_faults = names_in(FAULT_BITS, info.past_fault_causes).collect();
    health.last_fault_at_ns = info.last_fault_boottime_ns;
    // With no counters left to compare, being slow or hung is the only excuse that rules out a reset.
    health.may_have_been_reset = !is_valid(VALID_TIMESTAMP_NS) && info.pace < PACE_SLOW;
    health.energy = is_valid(VALID_ENERGY_MJ).then_some(info.energy_mj);
    health.uncorrected = is_valid(VALID_ECC_UNCORRECTED_TOTAL).then_some(metrics.ecc_uncorrected_total);
    health.renew_warnings(stamp_ns);
    history.is_missing = health.verdict.faults.contains(Fault::Missing);
    history.is_only_restored = health.verdict.faults.is_empty() && info.pace < PACE_SLOW;
    history
}

fn processes(left: &Records) -> ProcessLedger {
    let (mut histories, mut entries) = (Vec::<ProcessHistory>::new(), Vec::new());
    for (key, entry) in &left.per_pid_per_device {
        let (pid, index) = split_pid_device_key(*key);
        // Without a start time, nothing shows that the PID has not been reused.
        let info = sorted::find(&left.pid_info, pid).filter(|info| info.valid_fields & PID_VALID_START_TIME != 0);
        let (Some(info), Some(pid), Some(gpu)) = (info, Pid::new(pid), GpuIndex::new(index as usize)) else { continue };
        if histories.last().is_none_or(|last| last.pid != pid) {
            histories.push(process_history(pid, info));
        }
        let sampled_at_ns =
            unless_zero(entry.timestamp_ns).and_then(|at| Offset(left.meta.clock_offset_ns).to_boot(at));
        entries.push(Process { pid, gpu, sampled_at_ns, ..Process::default() });
    }
    ProcessLedger::restore(histories, entries)
}

fn process_history(pid: Pid, info: &PidInfo) -> ProcessHistory {
    let gpus = GpuSet(info.device_mask as u16);
    let cgroup = unless_zero(info.cgroup_id).map(CgroupId);
    ProcessHistory {
        pid,
        owner: Owner { started_at_ns: Some(info.start_boottime_ns), cgroup, ..Owner::default() },
        peak_memory: info.peak_gpu_memory,
        listed_on: gpus,
        ever_on: gpus,
        born_ns: info.start_boottime_ns,
        first_seen_ns: unless_zero(info.first_seen_boottime_ns).unwrap_or(info.start_boottime_ns),
        ..ProcessHistory::default()
    }
}

fn account((id, totals): &(u64, CgroupTotals)) -> CgroupAccount {
    CgroupAccount {
        id: CgroupId(*id),
        place: CgroupPlace {
            parent: unless_zero(totals.parent_id).map(CgroupId),
            level: totals.level,
            name: totals.name,
        },
        peak_memory: totals.peak_gpu_memory,
        held_ns: totals.held_ns,
        busy_ns: totals.busy_ns,
        unjudged_ns: totals.unjudged_ns,
        unobserved_ns: totals.unobserved_ns,
        energy_uj: totals.energy_mj.saturating_mul(1000),
        has_energy: totals.valid_fields & CGROUP_VALID_ENERGY != 0,
        empty_since_ns: unless_zero(totals.empty_since_boottime_ns),
        removed_at_ns: unless_zero(totals.removed_boottime_ns),
        ..CgroupAccount::default()
    }
}
