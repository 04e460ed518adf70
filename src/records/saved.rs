//! The part of the ledger that goes into the checkpoint and no public map. `restore` reads it back.

use super::events::event_record;
use crate::ledger::{GpuHistory, Ledger, ProcessHistory};
use crate::schema::checkpoint::{SavedGpu, SavedProcess};
use crate::schema::*;

/// The other records must be up to date, because events take the source and the clock offset from them.
pub fn fill(records: &mut Records, ledger: &Ledger, now_ns: u64) {
    records.saved.events = ledger.closing_events(now_ns).iter().map(|event| event_record(event, records)).collect();
    records.saved.stepped_at_ns = now_ns;
    records.saved.gpus = ledger.gpus.each_ref().map(gpu);
    records.saved.processes.clear();
    records.saved.processes.extend(ledger.processes.histories().map(process));
}

fn gpu(history: &GpuHistory) -> SavedGpu {
    let health = &history.health;
    SavedGpu {
        flags: bit_if(health.was_reset, SavedGpu::WAS_RESET)
            | bit_if(health.energy.is_some(), SavedGpu::HAS_ENERGY)
            | bit_if(health.uncorrected.is_some(), SavedGpu::HAS_UNCORRECTED_ERRORS),
        logged_fault: health.logged_fault.unwrap_or_default().0,
        energy_mj: health.energy.unwrap_or(0),
        uncorrected_errors: health.uncorrected.unwrap_or(0),
        replays_rose_at_ns: health.replays.rose_at_ns.unwrap_or(0),
        nvlink_errors_rose_at_ns: health.nvlink_errors.rose_at_ns.unwrap_or(0),
        widest_link: health.widest_link,
        most_nvlinks: health.most_nvlinks,
        logged_action: health.logged_action,
        read_action: health.read_action,
        ..SavedGpu::default()
    }
}

fn process(history: &ProcessHistory) -> SavedProcess {
    let owner = &history.owner;
    SavedProcess {
        pid: history.pid.0,
        flags: bit_if(owner.started_at_ns.is_some(), SavedProcess::HAS_START_TIME)
            | bit_if(owner.has_ended, SavedProcess::HAS_ENDED)
            | bit_if(owner.cgroup_is_in_doubt, SavedProcess::CGROUP_IS_IN_DOUBT),
        listed_on: history.listed_on.0,
        unseen_on: history.unseen_on.0,
        ever_on: history.ever_on.0,
        started_at_ns: owner.started_at_ns.unwrap_or(0),
        cgroup_id: owner.cgroup.unwrap_or_default().0,
        peak_memory: history.peak_memory,
        born_ns: history.born_ns,
        first_seen_ns: history.first_seen_ns,
        name: owner.name,
        ..SavedProcess::default()
    }
}
