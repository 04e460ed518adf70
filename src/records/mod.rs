//! The pure steps between the model and what the maps hold. They read no clock and make no system call.

mod devices;
mod processes;
mod restore;

pub use processes::MOST_ENTRIES;
pub use restore::restore_ledger;

use crate::ledger::Ledger;
use crate::model::{MAX_GPUS, Origin, Snapshot};
use crate::schema::*;
use crate::support::clock::Offset;

/// What the service knows and the snapshot does not.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub origin: Origin,
    pub state: u32,
    pub helper_pid: u32,
    pub offset: Offset,
    pub interval_ns: u64,
    pub tick_ns: u64,
    pub overruns: u64,
}

/// Turns each snapshot into records, in buffers that it keeps.
#[derive(Default)]
pub struct Builder {
    records: Records,
    ranking: processes::Ranking,
}

impl Builder {
    pub fn records(&self) -> &Records {
        &self.records
    }

    /// The ledger must have seen the snapshot.
    pub fn build(&mut self, snapshot: &Snapshot, ledger: &Ledger, now: &Circumstances) -> &Records {
        let records = &mut self.records;
        for (index, (gpu, history)) in snapshot.gpus.iter().zip(&ledger.gpus).enumerate() {
            records.devices[index] = devices::metrics(gpu, now.offset);
            records.device_info[index] = devices::info(gpu, history);
        }
        let dropped_pids = processes::fill(records, snapshot, &ledger.processes, now.offset, &mut self.ranking);
        let n_devices = snapshot.gpu_count.min(MAX_GPUS as u32);
        records.meta = Meta {
            schema_version: SCHEMA_VERSION,
            n_devices,
            last_update_boottime_ns: snapshot.read_at_ns.unwrap_or(records.meta.last_update_boottime_ns),
            helper_pid: now.helper_pid,
            clock_offset_ns: now.offset.0,
            _reserved: 0,
        };
        // The publisher adds the fields that are about writing.
        records.status = Status {
            source: source_number(now.origin),
            state: now.state,
            poll_interval_ns: now.interval_ns,
            tick_ns: now.tick_ns,
            overruns: now.overruns,
            nvml_errors: snapshot.failed_calls,
            dropped_pids,
            dropped_devices: snapshot.gpu_count - n_devices,
            helper_pid: now.helper_pid,
            driver_version: snapshot.driver_version,
            ..Status::default()
        };
        records
    }
}

fn source_number(origin: Origin) -> u32 {
    match origin {
        Origin::Nvml => SOURCE_NVML,
        Origin::Mock => SOURCE_MOCK,
    }
}

#[cfg(test)]
mod tests;
