//! The way back, from the maps that an earlier daemon left to a ledger. No idle time survives: nobody watched.

use super::restore_workloads::restore_workloads;
use crate::ledger::*;
use crate::model::*;
use crate::schema::checkpoint::{Checkpoint, SavedGpu, SavedProcess};
use crate::schema::*;
use crate::support::clock::Offset;

/// The totals come from `left`, and all else from the checkpoint.
pub fn restore_ledger(checkpoint: &Checkpoint, left: &Records) -> Ledger {
    let Checkpoint { status, device_info, saved, .. } = checkpoint;
    let mut ledger = Ledger::default();
    ledger.gpus =
        std::array::from_fn(|index| gpu_history(&device_info[index], &saved.gpus[index], saved.stepped_at_ns));
    ledger.processes =
        ProcessLedger::restore(saved.processes.iter().filter_map(process_history).collect(), entries(left));
    ledger.cgroups = CgroupTree::restore(left.cgroup_tree.iter().map(account).collect());
    ledger.workloads = restore_workloads(left);
    ledger.state = name_of(STATE_NUMBERS, status.state);
    ledger.stepped_at_ns = unless_zero(saved.stepped_at_ns);
    ledger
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

fn gpu_history(info: &DeviceInfo, saved: &SavedGpu, stepped_at_ns: u64) -> GpuHistory {
    let is_valid = |bit: u64| info.valid_fields & bit != 0;
    let mut history = GpuHistory::default();
    history.identity = Identity {
        vendor: Vendor::with_number(info.vendor),
        uuid: info.uuid,
        name: info.name,
        pci_address: info.pci_address,
        minor: is_valid(VALID_MINOR).then_some(info.minor),
        numa_node: info.numa_node.try_into().ok().filter(|_| is_valid(VALID_NUMA_NODE)),
        shares_meter: false,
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
    health.was_reset = saved.flags & SavedGpu::WAS_RESET != 0;
    health.energy = (saved.flags & SavedGpu::HAS_ENERGY != 0).then_some(saved.energy_mj);
    health.uncorrected = (saved.flags & SavedGpu::HAS_UNCORRECTED_ERRORS != 0).then_some(saved.uncorrected_errors);
    health.logged_fault = Some(Xid(saved.logged_fault)).filter(|xid| xid.0 != 0);
    (health.logged_action, health.read_action) = (saved.logged_action, saved.read_action);
    (health.widest_link, health.most_nvlinks) = (saved.widest_link, saved.most_nvlinks);
    health.replays.rose_at_ns = unless_zero(saved.replays_rose_at_ns);
    health.nvlink_errors.rose_at_ns = unless_zero(saved.nvlink_errors_rose_at_ns);
    // Earlier releases did not write down when the Xid came.
    let if_warned = health.verdict.warnings.contains(Warning::Xid).then_some(stepped_at_ns);
    health.last_warning_xid_ns = unless_zero(info.last_warning_xid_boottime_ns).or(if_warned);
    history.is_missing = health.verdict.faults.contains(Fault::Missing);
    history.is_only_restored = health.verdict.faults.is_empty() && info.pace < PACE_SLOW;
    history
}

/// They carry the time of each process's last sample, which a new session does not have.
fn entries(left: &Records) -> Vec<Process> {
    let entry = |(key, entry): &(u64, PidMetrics)| {
        let (pid, index) = split_pid_device_key(*key);
        let sampled_at_ns =
            unless_zero(entry.timestamp_ns).and_then(|at| Offset(left.meta.clock_offset_ns).to_boot(at));
        Some(Process { pid: Pid::new(pid)?, gpu: GpuIndex::new(index as usize)?, sampled_at_ns, ..Process::default() })
    };
    left.per_pid_per_device.iter().filter_map(entry).collect()
}

fn process_history(saved: &SavedProcess) -> Option<ProcessHistory> {
    let has = |flag: u32| saved.flags & flag != 0;
    Some(ProcessHistory {
        pid: Pid::new(saved.pid)?,
        owner: Owner {
            started_at_ns: has(SavedProcess::HAS_START_TIME).then_some(saved.started_at_ns),
            name: saved.name,
            cgroup: unless_zero(saved.cgroup_id).map(CgroupId),
            has_ended: has(SavedProcess::HAS_ENDED),
            cgroup_is_in_doubt: has(SavedProcess::CGROUP_IS_IN_DOUBT),
        },
        // Without a start time, nothing shows that the PID is still the same process.
        peak_memory: if has(SavedProcess::HAS_START_TIME) { saved.peak_memory } else { 0 },
        listed_on: GpuSet(saved.listed_on),
        unseen_on: GpuSet(saved.unseen_on),
        ever_on: GpuSet(saved.ever_on),
        born_ns: saved.born_ns,
        first_seen_ns: saved.first_seen_ns,
        lacks_start_event: has(SavedProcess::LACKS_START_EVENT),
        ..ProcessHistory::default()
    })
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
        usage: Usage {
            held_ns: totals.held_ns,
            busy_ns: totals.busy_ns,
            unjudged_ns: totals.unjudged_ns,
            unobserved_ns: totals.unobserved_ns,
            energy_uj: (totals.valid_fields & CGROUP_VALID_ENERGY != 0).then(|| totals.energy_mj.saturating_mul(1000)),
        },
        is_estimated: totals.valid_fields & CGROUP_ESTIMATED != 0,
        caused_errors: totals.caused_xid_count,
        last_caused: Xid(totals.last_caused_xid),
        empty_since_ns: unless_zero(totals.empty_since_boottime_ns),
        removed_at_ns: unless_zero(totals.removed_boottime_ns),
        ..CgroupAccount::default()
    }
}
