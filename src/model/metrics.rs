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
