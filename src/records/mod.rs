//! The pure step from a snapshot to what the maps should hold. It reads no clock and makes no system call.

mod devices;
mod layout;
mod processes;
pub mod schema;

pub use layout::{Plain, Record, Value};
pub use processes::MOST_ENTRIES;

use crate::source::{MAX_DEVICES, Origin, Snapshot};
use crate::support::clock::Offset;
use schema::*;

/// The contents of all eight maps. The lists are sorted by key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    pub meta: Meta,
    pub status: Status,
    pub devices: [DeviceMetrics; MAX_DEVICES],
    pub device_info: [DeviceInfo; MAX_DEVICES],
    pub per_pid: Vec<(u32, PidTotals)>,
    pub per_pid_per_device: Vec<(u64, PidMetrics)>,
    pub pid_info: Vec<(u32, PidInfo)>,
    pub per_cgroup: Vec<(u64, CgroupMetrics)>,
}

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

pub fn pid_device_key(pid: u32, device: u8) -> u64 {
    u64::from(pid) << 32 | u64::from(device)
}

pub fn split_pid_device_key(key: u64) -> (u32, u32) {
    ((key >> 32) as u32, key as u32)
}

/// Turns each snapshot into records. What accumulates (peaks, Xid counts, idle times) comes from the records before.
#[derive(Default)]
pub struct Builder {
    current: Records,
    previous: Records,
    ranking: processes::Ranking,
}

impl Builder {
    /// Carries on from what an earlier daemon left in the maps, as far as that can be trusted.
    pub fn continuing(mut left: Records, origin: Origin) -> Self {
        if !left.has_status() || left.status.source != source_number(origin) {
            return Self::default();
        }
        // Nobody watched in between: a PID may have been reused, and a GPU may have been busy.
        left.pid_info.retain(|(_, info)| info.valid_fields & PID_VALID_START_TIME != 0);
        left.device_info.iter_mut().for_each(|info| info.idle_since_boottime_ns = 0);
        Self { current: left, ..Self::default() }
    }

    pub fn records(&self) -> &Records {
        &self.current
    }

    pub fn build(&mut self, snapshot: &Snapshot, now: &Circumstances) -> &Records {
        std::mem::swap(&mut self.current, &mut self.previous);
        let (records, previous) = (&mut self.current, &self.previous);
        for (index, device) in snapshot.devices.iter().enumerate() {
            records.devices[index] = devices::metrics(device, now.offset);
            records.device_info[index] = devices::info(device, index, &previous.device_info);
        }
        let dropped_pids = processes::fill(records, previous, snapshot, now.offset, &mut self.ranking);
        let n_devices = snapshot.device_count.min(MAX_DEVICES as u32);
        records.meta = Meta {
            schema_version: SCHEMA_VERSION,
            n_devices,
            last_update_boottime_ns: snapshot.read_at_ns.unwrap_or(previous.meta.last_update_boottime_ns),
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
            dropped_devices: snapshot.device_count - n_devices,
            helper_pid: now.helper_pid,
            driver_version: snapshot.driver_version,
            ..Status::default()
        };
        records
    }
}

impl Records {
    /// False under the Go daemon, where the newer maps are missing, empty or left over.
    pub fn has_status(&self) -> bool {
        self.status.helper_pid != 0 && self.status.helper_pid == self.meta.helper_pid
    }
}

fn source_number(origin: Origin) -> u32 {
    match origin {
        Origin::Nvml => SOURCE_NVML,
        Origin::Mock => SOURCE_MOCK,
    }
}

fn bit_if<Bits: Default>(condition: bool, bit: Bits) -> Bits {
    if condition { bit } else { Bits::default() }
}

#[cfg(test)]
mod tests;
