//! The pure steps between the model and what the maps hold. They read no clock and make no system call.

mod cgroup_tree;
mod devices;
mod events;
mod processes;
mod reading;
mod workloads;

pub use events::event_record;
pub use reading::{devices_of, verdict_of, workload_name};

use crate::ledger::Ledger;
use crate::model::{DaemonState, MAX_GPUS, Origin, Snapshot, fresh_for_ns};
use crate::schema::{
    DeviceInfo, DeviceMetrics, FORMAT, KERNEL_LOG_NUMBERS, Meta, Records, SCHEMA_VERSION, SOURCE_DRM, SOURCE_MOCK,
    SOURCE_NVML, STATE_NUMBERS, STATE_STOPPED, Status, VALID_SM_UTIL_PCT, number_of, spec,
};
use crate::support::clock::MILLISECOND;

/// Turns each snapshot into records, and keeps the latest.
#[derive(Default)]
pub struct Builder {
    records: Records,
    slots_in_use: usize,
    workloads: workloads::Summary,
}

impl Builder {
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// The ledger must have seen the snapshot.
    pub fn build(&mut self, snapshot: &Snapshot, ledger: &Ledger, helper_pid: u32) -> &Records {
        let records = &mut self.records;
        let numbering = ledger.cards.numbering();
        let in_use = numbering.iter().count();
        for (index, history) in ledger.cards.by_index() {
            let gpu = &snapshot.gpus[index.get()];
            (records.devices[index.get()], records.device_info[index.get()]) =
                devices::records(gpu, history, snapshot.offset);
        }
        for index in in_use..std::mem::replace(&mut self.slots_in_use, in_use) {
            records.devices[index] = DeviceMetrics::default();
            records.device_info[index] = DeviceInfo::default();
        }
        records.partitions.clear();
        records.partitions.extend(snapshot.partitions.iter().zip(ledger.partitions.iter()).map(devices::partition));
        records.partitions.truncate(spec::GPU_PARTITION.shape.entries as usize);
        let dropped_cgroups = cgroup_tree::fill(&mut records.cgroup_tree, &ledger.cgroups, numbering);
        let dropped_pids = processes::fill(records, snapshot, &ledger.processes, numbering);
        let n_devices = snapshot.gpu_count.min(MAX_GPUS as u32);
        records.meta = Meta {
            schema_version: SCHEMA_VERSION,
            n_devices,
            last_update_boottime_ns: snapshot.read_at_ns.unwrap_or(records.meta.last_update_boottime_ns),
            helper_pid,
            clock_offset_ns: snapshot.offset.0,
            _reserved: 0,
        };
        // The publisher adds the fields that are about writing.
        records.status = Status {
            source: source_number(snapshot.origin),
            state: number_of(STATE_NUMBERS, snapshot.state),
            poll_interval_ns: snapshot.interval_ns,
            tick_ns: snapshot.tick_ns,
            overruns: snapshot.overruns,
            nvml_errors: snapshot.failed_calls,
            dropped_pids,
            dropped_devices: snapshot.gpu_count - n_devices,
            helper_pid,
            driver_version: snapshot.driver_version,
            evicted_cgroups: ledger.cgroups.evicted,
            dropped_cgroups,
            driver_ns: snapshot.driver_ns,
            stretch_pct: snapshot.stretch_pct.try_into().unwrap_or(u32::MAX),
            format: FORMAT,
            kernel_log_state: number_of(KERNEL_LOG_NUMBERS, ledger.log_progress.state),
            kernel_log_sequence: ledger.log_progress.next_sequence,
            kernel_log_lost: ledger.log_progress.lost,
            needs_cgroup_v2: ledger.needs_cgroup_v2.into(),
            ..Status::default()
        };
        workloads::fill(records, ledger, &mut self.workloads);
        if snapshot.state != DaemonState::Publishing {
            self.make_stale(snapshot.taken_at_ns);
        }
        self.note_end_of_freshness();
        &self.records
    }

    pub fn mark_stopped(&mut self, now_ns: u64) -> &Records {
        self.records.status.state = STATE_STOPPED;
        self.make_stale(now_ns);
        self.note_end_of_freshness();
        &self.records
    }

    /// For the header's helpers that read one of these maps without gpu_meta.
    fn note_end_of_freshness(&mut self) {
        let Records { meta, status, device_info, .. } = &mut self.records;
        status.fresh_until_boottime_ns =
            meta.last_update_boottime_ns.saturating_add(fresh_for_ns(status.poll_interval_ns));
        for info in device_info.iter_mut().filter(|info| info.valid_fields & VALID_SM_UTIL_PCT != 0) {
            info.fresh_until_boottime_ns = status.fresh_until_boottime_ns;
        }
    }

    /// Gadgets know nothing but the stamp, so it is set back.
    fn make_stale(&mut self, now_ns: u64) {
        let newest_stale_ns = now_ns.saturating_sub(fresh_for_ns(self.records.status.poll_interval_ns));
        let stamp = &mut self.records.meta.last_update_boottime_ns;
        *stamp = newest_stale_ns.saturating_sub(MILLISECOND).min(*stamp);
    }
}

fn source_number(origin: Origin) -> u32 {
    match origin {
        Origin::Nvml => SOURCE_NVML,
        Origin::Drm => SOURCE_DRM,
        Origin::Mock => SOURCE_MOCK,
    }
}

#[cfg(test)]
mod tests;
