//! The numbers that a GPU gives about itself.

use std::ops::{Index, IndexMut};

/// Percentages, bytes, °C, mW, MHz, KiB/s and mJ, as in docs/maps.md.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    SmUtil,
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
    MigEnabled,
    PowerLimit,
    SmActive,
    TensorActive,
    Occupancy,
    DramActive,
    /// Averaged over the profiling interval, and preferred to `PcieTx` and `PcieRx`.
    ProfiledPcieTx,
    ProfiledPcieRx,
    /// As NVIDIA numbers it: 0 none, 1 reset, 2 reboot, 3 drain peer-to-peer traffic, 4 drain and reset.
    RecoveryAction,
    /// These four are 0 or 1.
    RemapPending,
    RemapFailed,
    FabricDegraded,
    FabricFailed,
    RetiredPages,
    /// Lanes.
    LinkWidth,
    /// Running totals.
    PcieReplays,
    NvlinkErrors,
    /// What the GPU says that it is capable of.
    MaxLinkWidth,
    MaxSmClock,
    MaxMemClock,
    /// Must stay last.
    Energy,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metrics([Option<u64>; Metric::Energy as usize + 1]);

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
