//! Decides what a new daemon takes over: the checkpoint if it is current, or else what an older release's maps show.

use super::restore::{restore_ledger, verdict_of};
use crate::ledger::Ledger;
use crate::model::Origin;
use crate::schema::checkpoint::{Checkpoint, Leftovers, QueuedEvent, Saved, SavedGpu, SavedProcess};
use crate::schema::*;

#[derive(Default)]
pub struct Handover {
    /// None if there is nothing to carry on from. Any totals in the maps are then obsolete.
    pub ledger: Option<Ledger>,
    /// Those that the earlier daemon did not get to write.
    pub events: Vec<QueuedEvent>,
    /// The first record of the kernel log that it has not read.
    pub kernel_log_sequence: Option<u64>,
}

pub fn take_over(left: &Leftovers, origin: Origin) -> Handover {
    let Leftovers { records, newest_event, .. } = left;
    let checkpoint = match left.checkpoint.clone().filter(|checkpoint| !has_later_events(checkpoint, newest_event)) {
        // Each snapshot begins with its checkpoint, so a daemon can have ended before it wrote anything else.
        Some(own) if records.format() == Format::Third || records.status.sequence == own.status.sequence => own,
        _ if !records.has_status() => return Handover::default(),
        Some(own) if records.format() == Format::First && is_mock(&own.status) == is_mock(&records.status) => {
            with_errors_of_first_release(own, records)
        }
        _ => of_older_release(records, newest_event),
    };
    let written = newest_event.sequence.saturating_sub(checkpoint.last_event_written) as usize;
    let events = checkpoint.saved.events.iter().skip(written).filter(|event| event.lane < EVENT_LANES as u64);
    let (status, is_same_source) = (checkpoint.status, is_mock(&checkpoint.status) == (origin == Origin::Mock));
    Handover {
        ledger: is_same_source.then(|| restore_ledger(&checkpoint, records)),
        events: events.copied().collect(),
        kernel_log_sequence: (status.kernel_log_state == KERNEL_LOG_READING).then_some(status.kernel_log_sequence),
    }
}

fn is_mock(status: &Status) -> bool {
    status.source == SOURCE_MOCK
}

/// If so, a daemon that writes no checkpoint has run since.
fn has_later_events(checkpoint: &Checkpoint, newest_event: &EventRecord) -> bool {
    let queued = checkpoint.saved.events.len();
    queued < checkpoint::MOST_EVENTS
        && newest_event.sequence > checkpoint.last_event_written.saturating_add(queued as u64)
}

/// The first release has run since the checkpoint. It keeps no totals and no events, so its time is unobserved.
fn with_errors_of_first_release(mut checkpoint: Checkpoint, left: &Records) -> Checkpoint {
    for info in checkpoint.device_info.iter_mut().filter(|info| !info.uuid.is_empty()) {
        let Some(later) = left.device_info.iter().find(|later| later.uuid == info.uuid) else { continue };
        if later.last_xid_boottime_ns > info.last_xid_boottime_ns {
            let DeviceInfo { last_xid, last_xid_boottime_ns, .. } = *later;
            let (xid_count, app_xid_count) =
                (later.xid_count.max(info.xid_count), later.app_xid_count.max(info.app_xid_count));
            *info = DeviceInfo { last_xid, last_xid_boottime_ns, xid_count, app_xid_count, ..*info };
            if later.health == HEALTH_FAULTED {
                info.fault_causes |= FAULT_XID;
                info.last_fault_xid = verdict_of(later).fault_xid.0;
            }
        }
    }
    checkpoint
}

/// What a checkpoint would have held, as far as the public maps show it. Where they leave doubt, a fault stands and no
/// time is counted.
fn of_older_release(left: &Records, newest_event: &EventRecord) -> Checkpoint {
    // The stamp is taken before the step, and is set back when the daemon stops. The `stopped` event has the true time.
    let stamp_ns = left.meta.last_update_boottime_ns;
    let after_stamp_ns = if stamp_ns == 0 { 0 } else { stamp_ns.saturating_add(left.status.tick_ns) };
    let stepped_at_ns = after_stamp_ns.max(newest_event.boottime_ns);
    let last_change = (newest_event.kind, newest_event.previous, newest_event.value);
    let was_released =
        left.status.state == STATE_RELEASED || last_change == (EVENT_STATE, STATE_RELEASED, STATE_STOPPED);
    let gpu = |index: usize| older_gpu(&left.device_info[index], &left.devices[index], was_released, stepped_at_ns);
    let saved = Saved {
        stepped_at_ns,
        gpus: std::array::from_fn(gpu),
        processes: left.pid_info.iter().map(|(_, info)| older_process(info, left.format())).collect(),
        events: Vec::new(),
    };
    Checkpoint { status: left.status, device_info: left.device_info, saved, last_event_written: newest_event.sequence }
}

fn older_gpu(info: &DeviceInfo, metrics: &DeviceMetrics, was_released: bool, now_ns: u64) -> SavedGpu {
    let is_valid = |bit: u64| info.valid_fields & bit != 0;
    // The time of the rise was not kept, so the warning stays up for as long as if it had just been raised.
    let if_warned = |bit: u32| bit_if(info.warnings & bit != 0, now_ns);
    let needs_reset = info.fault_causes & FAULT_RECOVERY_ACTION != 0;
    SavedGpu {
        flags: bit_if(was_released, SavedGpu::WAS_RESET)
            | bit_if(is_valid(VALID_ENERGY_MJ), SavedGpu::HAS_ENERGY)
            | bit_if(is_valid(VALID_ECC_UNCORRECTED_TOTAL), SavedGpu::HAS_UNCORRECTED_ERRORS),
        energy_mj: info.energy_mj,
        uncorrected_errors: metrics.ecc_uncorrected_total,
        replays_rose_at_ns: if_warned(WARN_PCIE_REPLAYS),
        nvlink_errors_rose_at_ns: if_warned(WARN_NVLINK_ERRORS),
        read_action: u64::from(info.recovery_action).max(needs_reset.into()),
        ..SavedGpu::default()
    }
}

fn older_process(info: &PidInfo, format: Format) -> SavedProcess {
    SavedProcess {
        pid: info.pid,
        flags: bit_if(info.valid_fields & PID_VALID_START_TIME != 0, SavedProcess::HAS_START_TIME)
            | bit_if(format == Format::First, SavedProcess::LACKS_START_EVENT),
        listed_on: info.device_mask as u16,
        ever_on: info.device_mask as u16,
        started_at_ns: info.start_boottime_ns,
        cgroup_id: info.cgroup_id,
        peak_memory: info.peak_gpu_memory,
        born_ns: info.start_boottime_ns,
        // The first release did not keep it.
        first_seen_ns: info.first_seen_boottime_ns.max(info.start_boottime_ns),
        ..SavedProcess::default()
    }
}
