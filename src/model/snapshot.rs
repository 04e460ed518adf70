//! What is known about the GPUs at one tick.

use super::{MAX_GPUS, Metrics, Owner, Pid, Process, Xid};
use crate::support::text::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Nvml,
    Mock,
}

#[derive(Default)]
pub struct Snapshot {
    /// The newest `read_at_ns` of the gpus that answered during this tick.
    pub read_at_ns: Option<u64>,
    /// As the driver counts them, so possibly more than `gpus` holds.
    pub gpu_count: u32,
    pub gpus: [GpuState; MAX_GPUS],
    /// Sorted by PID, then gpu.
    pub processes: Vec<Process>,
    /// One for each PID, sorted.
    pub owners: Vec<(Pid, Owner)>,
    pub driver_version: Text<80>,
    pub failed_calls: u64,
}

impl Snapshot {
    /// Drops every reading, for when the driver can no longer be asked.
    pub fn forget_readings(&mut self) {
        self.read_at_ns = None;
        self.processes.clear();
        for gpu in self.gpus.iter_mut().filter(|gpu| gpu.condition == Condition::Readable) {
            gpu.go_dark(Condition::Unknown);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct GpuState {
    pub identity: Identity,
    pub condition: Condition,
    pub read_at_ns: u64,
    pub metrics: Metrics,
    pub xids_watched: bool,
    /// Events since the previous snapshot.
    pub new_xids: Xids,
}

impl GpuState {
    pub fn go_dark(&mut self, condition: Condition) {
        *self = Self { identity: self.identity, new_xids: self.new_xids, condition, ..Self::default() };
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    NoDevice,
    Readable,
    Lost,
    ResetRequired,
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub struct Identity {
    pub uuid: Text<96>,
    pub name: Text<96>,
    pub pci_address: Text<32>,
    pub minor: Option<u32>,
    pub numa_node: Option<u16>,
}

#[derive(Clone, Copy, Default)]
pub struct Xids {
    pub count: u64,
    pub from_applications: u64,
    pub last: Xid,
    pub last_at_ns: u64,
}
