//! The Rust twins of bpf/gpu_ebpf_bridge.h, and the table of maps.

mod bits;
mod layout;
pub mod spec;
mod structs;
mod table;

pub use bits::*;
pub use layout::{Plain, Record, Value};
pub use structs::*;
pub use table::Records;
pub(crate) use table::with_maps;

use crate::model::{GpuIndex, Pid};

pub fn pid_device_key(pid: Pid, gpu: GpuIndex) -> u64 {
    u64::from(pid.0) << 32 | gpu.get() as u64
}

pub fn split_pid_device_key(key: u64) -> (u32, u32) {
    ((key >> 32) as u32, key as u32)
}

/// Where a lane's event of that number is in gpu_events.
pub fn event_place(lane: usize, lane_sequence: u64) -> u32 {
    (lane as u64 * EVENT_LANE_SIZE + lane_sequence.wrapping_sub(1) % EVENT_LANE_SIZE) as u32
}
