//! The numbers that a GPU gives about itself, in one table. docs/development.md says how to add one.

use std::ops::{Index, IndexMut};

/// Calls a macro with the table. A published row has the metric's field, its valid bit in the header, and its name,
/// unit and help in Prometheus. The units are percent, bytes, °C, mW, MHz, KiB/s and mJ, as in docs/maps.md.
#[rustfmt::skip]
macro_rules! with_metrics {
    ($user:ident) => { $user! {
        published {
            SmUtil: device.sm_util_pct, VALID_SM_UTIL_PCT,
                ["gpu_utilization_ratio", Percent, "Share of time that kernels ran."];
            MemUtil: device.mem_util_pct, VALID_MEM_UTIL_PCT,
                ["gpu_memory_utilization_ratio", Percent, "Share of time that memory was accessed."];
            Encoder: device.enc_util_pct, VALID_ENC_UTIL_PCT,
                ["gpu_encoder_utilization_ratio", Percent, "Load of the video encoder."];
            Decoder: device.dec_util_pct, VALID_DEC_UTIL_PCT,
                ["gpu_decoder_utilization_ratio", Percent, "Load of the video decoder."];
            SmActive: info.sm_active_pct, VALID_SM_ACTIVE_PCT,
                ["gpu_sm_active_ratio", Percent, "Share of the SMs at work."];
            Occupancy: info.sm_occupancy_pct, VALID_SM_OCCUPANCY_PCT,
                ["gpu_sm_occupancy_ratio", Percent, "Share of warp slots filled."];
            TensorActive: info.tensor_active_pct, VALID_TENSOR_ACTIVE_PCT,
                ["gpu_tensor_active_ratio", Percent, "Share of tensor cycles used."];
            DramActive: info.dram_active_pct, VALID_DRAM_ACTIVE_PCT,
                ["gpu_dram_active_ratio", Percent, "Share of memory bandwidth used."];
            MemTotal: device.mem_total, VALID_MEM_TOTAL, ["gpu_memory_size_bytes", Same, "All of its memory."];
            MemUsed: device.mem_used, VALID_MEM_USED, ["gpu_memory_used_bytes", Same, "Memory in use."];
            MemReserved: device.mem_reserved, VALID_MEM_RESERVED,
                ["gpu_memory_reserved_bytes", Same, "Memory that the driver keeps."];
            SmClock: device.sm_clock_mhz, VALID_SM_CLOCK_MHZ, ["gpu_sm_clock_hertz", Mega, "Clock of the SMs."];
            MemClock: device.mem_clock_mhz, VALID_MEM_CLOCK_MHZ,
                ["gpu_memory_clock_hertz", Mega, "Clock of the memory."];
            Temperature: device.temp_c, VALID_TEMP_C, ["gpu_temperature_celsius", Same, "Temperature of the chip."];
            Fan: device.fan_speed_pct, VALID_FAN_SPEED_PCT,
                ["gpu_fan_speed_ratio", Percent, "Target speed of the fan."];
            Power: device.power_mw, VALID_POWER_MW, ["gpu_power_watts", Milli, "Power drawn."];
            PowerLimit: info.power_limit_mw, VALID_POWER_LIMIT_MW,
                ["gpu_power_limit_watts", Milli, "The power limit in force."];
            Energy: info.energy_mj, VALID_ENERGY_MJ,
                ["gpu_energy_joules_total", Milli, "Energy since the driver was loaded."];
            EccCorrected: device.ecc_corrected_total, VALID_ECC_CORRECTED_TOTAL,
                ["gpu_ecc_corrected_total", Same, "Corrected memory errors."];
            EccUncorrected: device.ecc_uncorrected_total, VALID_ECC_UNCORRECTED_TOTAL,
                ["gpu_ecc_uncorrected_total", Same, "Uncorrected memory errors."];
            MigEnabled: info.mig_enabled, VALID_MIG_ENABLED, ["gpu_mig_enabled", Same, "1 if the GPU is split by MIG."];
            LinkWidth: info.link_width, VALID_LINK_WIDTH, ["gpu_pcie_lanes", Same, "Width of its PCIe link."];
            MaxLinkWidth: info.max_link_width, VALID_MAX_LINK_WIDTH,
                ["gpu_pcie_max_lanes", Same, "The widest PCIe link that it is capable of."];
            NvlinksUp: info.nvlinks_up, VALID_NVLINKS_UP, ["gpu_nvlinks_up", Same, "NVLinks that are up."];
            // Prometheus has the next five as series with labels, and lacks the last two.
            Throttle: device.throttle_reasons, VALID_THROTTLE_REASONS, [];
            PcieTx: device.pcie_tx_kbps, VALID_PCIE_TX_KBPS, [];
            PcieRx: device.pcie_rx_kbps, VALID_PCIE_RX_KBPS, [];
            NvlinkTx: device.nvlink_tx_kbps, VALID_NVLINK_TX_KBPS, [];
            NvlinkRx: device.nvlink_rx_kbps, VALID_NVLINK_RX_KBPS, [];
            ComputeMode: device.compute_mode, VALID_COMPUTE_MODE, [];
            RecoveryAction: info.recovery_action, VALID_RECOVERY_ACTION, [];
        }
        internal {
            /// Averaged over the profiling interval, and preferred to `PcieTx` and `PcieRx`.
            ProfiledPcieTx, ProfiledPcieRx,
            /// These eight are 0 or 1.
            RemapPending, RemapFailed, RepairPending, SramThresholdExceeded, UnrepairableMemory,
            FabricStarting, FabricDegraded, FabricFailed,
            /// Running totals.
            RetiredPages, EccDeferred, PcieReplays, NvlinkErrors,
            MaxSmClock, MaxMemClock,
        }
    } };
}

pub(crate) use with_metrics;

macro_rules! metric_enum {
    (
        published { $($(#[$doc:meta])* $metric:ident: $record:ident.$field:ident, $bit:ident, $prometheus:tt;)* }
        internal { $($(#[$internal_doc:meta])* $internal:ident,)* }
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric { $($(#[$doc])* $metric,)* $($(#[$internal_doc])* $internal,)* }

        impl Metric {
            pub const COUNT: usize = [$(Self::$metric,)* $(Self::$internal,)*].len();
        }
    };
}

with_metrics!(metric_enum);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metrics([Option<u64>; Metric::COUNT]);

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
