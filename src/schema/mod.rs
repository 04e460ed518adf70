//! bpf/gpu_ebpf_bridge.h in Rust, and the table of maps.

mod bits;
mod metrics;
pub mod spec;
mod structs;
mod table;

pub use crate::model::header::*;
pub use bits::{
    ACTIVITY_NUMBERS, ALLOCATION_SOURCE_BITS, HEALTH_NUMBERS, KERNEL_LOG_NUMBERS, KIND_BITS, STATE_NUMBERS,
    WORKLOAD_KIND_NUMBERS, XID_CLASS_NUMBERS, bit_if, bits_of, name_of, number_of,
};
pub use metrics::GpuRecords;
pub use structs::{
    CgroupMetrics, CgroupTotals, DeviceInfo, DeviceMetrics, EventRecord, Meta, Page, PartitionRecord, PidInfo,
    PidMetrics, PidTotals, Plain, QueuedEvent, Request, Status, WorkloadDevice, WorkloadRecord, take,
};
pub use table::Records;
pub(crate) use table::with_maps;

use crate::model::{GpuIndex, Pid};

/// An LRU map hands its free nodes to CPUs 128 at a time, and evicts live entries when none are left to hand out.
/// This leaves room for the writer's CPU and two that it used before.
pub const MOST_ENTRIES: usize = HASH_ENTRIES - 3 * 128;

pub fn pid_device_key(pid: Pid, gpu: GpuIndex) -> u64 {
    u64::from(pid.0) << 32 | gpu.get() as u64
}

pub fn split_pid_device_key(key: u64) -> (u32, u32) {
    ((key >> 32) as u32, key as u32)
}

pub fn workload_device_key(cgroup_id: u64, device: u8) -> u64 {
    cgroup_id << 8 | u64::from(device)
}

/// Where a lane's event of that number is in gpu_events.
pub fn event_place(lane: usize, lane_sequence: u64) -> u32 {
    (lane as u64 * EVENT_LANE_SIZE + lane_sequence.wrapping_sub(1) % EVENT_LANE_SIZE) as u32
}
