//! What is known about the GPUs at one tick. `None` means not measured; times are CLOCK_BOOTTIME.

use crate::support::text::Text;
use std::ops::{Index, IndexMut};

pub const MAX_DEVICES: usize = 16;
/// The kernel's PID_MAX_LIMIT.
pub const MAX_PID: u32 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Nvml,
    Mock,
}

#[derive(Default)]
pub struct Snapshot {
    /// The newest `read_at_ns` of the devices that answered during this tick.
    pub read_at_ns: Option<u64>,
    /// As the driver counts them, so possibly more than `devices` holds.
    pub device_count: u32,
    pub devices: [Device; MAX_DEVICES],
    /// Sorted by PID, then device.
    pub processes: Vec<Process>,
    /// One for each PID, sorted.
    pub owners: Vec<(u32, Owner)>,
    pub driver_version: Text<80>,
    pub failed_calls: u64,
}

impl Snapshot {
    /// Drops every reading, for when the driver can no longer be asked.
    pub fn forget_readings(&mut self) {
        self.read_at_ns = None;
        self.processes.clear();
        for device in self.devices.iter_mut().filter(|device| device.condition == Condition::Readable) {
            device.go_dark(Condition::Unknown);
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Device {
    pub identity: Identity,
    pub condition: Condition,
    pub read_at_ns: u64,
    pub metrics: Metrics,
    pub xids_watched: bool,
    /// Events since the previous snapshot.
    pub new_xids: Xids,
}

impl Device {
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
    pub last: u32,
    pub last_at_ns: u64,
}

/// The numbers are the bits of `gpu_device_info.valid_fields`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    SmUtil = 1,
    MemUtil,
    MemTotal,
    MemUsed,
    MemReserved,
    Temperature,
    Power,
    SmClock,
    MemClock,
    Throttle,
    PcieTx,
    PcieRx,
    Encoder,
    Decoder,
    NvlinkTx,
    NvlinkRx,
    EccCorrected,
    EccUncorrected,
    Fan,
    ComputeMode,
    MigEnabled = 32,
    PowerLimit,
    Energy,
}

impl Metric {
    pub const fn bit(self) -> u64 {
        1 << self as u32
    }
}

#[derive(Clone, Copy)]
pub struct Metrics([Option<u64>; Metric::Energy as usize + 1]);

impl Metrics {
    pub fn measured_bits(&self) -> u64 {
        self.0.iter().enumerate().fold(0, |bits, (bit, value)| bits | u64::from(value.is_some()) << bit)
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self([None; _])
    }
}

impl Index<Metric> for Metrics {
    type Output = Option<u64>;

    fn index(&self, metric: Metric) -> &Option<u64> {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Metrics {
    fn index_mut(&mut self, metric: Metric) -> &mut Option<u64> {
        &mut self.0[metric as usize]
    }
}

/// The driver's process lists. The numbers are the bits of `gpu_pid_info.kinds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Compute,
    Graphics,
    Mps,
}

impl Kind {
    pub const fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// One process on one device.
#[derive(Clone, Copy, Debug, Default)]
pub struct Process {
    pub pid: u32,
    pub device: u8,
    pub kinds: u8,
    pub mig_instance: Option<u8>,
    pub memory: Option<u64>,
    pub load: Option<Load>,
    pub sampled_at_ns: Option<u64>,
}

/// Percentages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub sm: u8,
    pub memory: u8,
    pub encoder: u8,
    pub decoder: u8,
}

/// What the kernel says about a PID.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    pub started_at_ns: Option<u64>,
    pub cgroup_id: Option<u64>,
}
