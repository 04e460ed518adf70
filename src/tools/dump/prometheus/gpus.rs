//! The metrics of GPUs and of their partitions.

use super::exposition::{Exposition, Labels, Unit::*, family};
use crate::model::{Member, Metric, Verdict};
use crate::schema::*;
use crate::tools::text::units::THROTTLE_NAMES;
use crate::tools::text::verdict::health_name;
use crate::tools::view::{Gpu, View, if_valid};

pub fn add(out: &mut Exposition, view: &View) {
    for gpu in view.gpus() {
        let labels = identify(&Labels::default(), view, gpu.index);
        if let Some(info) = gpu.info {
            identity(out, &labels, info);
            health(out, &labels, info);
            let idle_ns = gpu.measured(Metric::SmUtil, view.idle_ns(info.idle_since_boottime_ns).unwrap_or(0));
            out.add(family("gpu_idle_seconds", Nano, "How long it has been idle; 0 while busy."), &labels, idle_ns);
        }
        if let Some(verdict) = gpu.verdict() {
            causes(out, &labels, &verdict);
        }
        load(out, &labels, &gpu);
        surroundings(out, &labels, &gpu);
    }
    for record in view.partitions() {
        partition(out, view, record);
    }
}

/// The index keeps the series apart where the UUID is unknown.
pub fn identify(labels: &Labels, view: &View, index: usize) -> Labels {
    let uuid = view.status().and(view.records.device_info.get(index)).map(|info| info.uuid.to_string());
    labels.with("gpu", &index.to_string()).with("uuid", &uuid.unwrap_or_default())
}

fn identity(out: &mut Exposition, labels: &Labels, info: &DeviceInfo) {
    let vendor = match info.vendor {
        VENDOR_NVIDIA => "nvidia",
        VENDOR_AMD => "amd",
        VENDOR_INTEL => "intel",
        _ => "",
    };
    let labels = labels.with("vendor", vendor).with("model", &info.name.to_string());
    out.add(
        family("gpu_info", Same, "What the GPU is."),
        &labels.with("pci_address", &info.pci_address.to_string()),
        Some(1),
    );
}

fn health(out: &mut Exposition, labels: &Labels, info: &DeviceInfo) {
    for state in [HEALTH_OK, HEALTH_FAULTED, HEALTH_LOST, HEALTH_RESET_REQUIRED, HEALTH_UNKNOWN] {
        let (labels, is_in) = (labels.with("state", health_name(state)), Some((info.health == state).into()));
        out.add(family("gpu_health", Same, "1 for the state that the GPU is in."), &labels, is_in);
    }
    let others = info.xid_count.saturating_sub(info.app_xid_count);
    for (origin, count) in [("application", info.app_xid_count), ("other", others)] {
        let count = (info.valid_fields & VALID_XIDS != 0).then_some(count);
        out.add(family("gpu_xids_total", Same, "Xid errors."), &labels.with("origin", origin), count);
    }
}

fn causes(out: &mut Exposition, labels: &Labels, verdict: &Verdict) {
    for fault in verdict.faults.iter() {
        out.add(family("gpu_fault", Same, "Why the GPU is not fit."), &labels.with("cause", fault.name()), Some(1));
    }
    for warning in verdict.warnings.iter() {
        out.add(family("gpu_warning", Same, "What deserves a look."), &labels.with("cause", warning.name()), Some(1));
    }
}

#[rustfmt::skip]
fn load(out: &mut Exposition, labels: &Labels, gpu: &Gpu<'_>) {
    let (values, info) = (gpu.metrics, gpu.info.copied().unwrap_or_default());
    let mut add = |metric, value: u64, name, unit, help| out.add(family(name, unit, help), labels, gpu.measured(metric, value));
    add(Metric::SmUtil, values.sm_util_pct.into(), "gpu_utilization_ratio", Percent, "Share of time that kernels ran.");
    add(Metric::MemUtil, values.mem_util_pct.into(), "gpu_memory_utilization_ratio", Percent, "Share of time that memory was accessed.");
    add(Metric::Encoder, values.enc_util_pct.into(), "gpu_encoder_utilization_ratio", Percent, "Load of the video encoder.");
    add(Metric::Decoder, values.dec_util_pct.into(), "gpu_decoder_utilization_ratio", Percent, "Load of the video decoder.");
    add(Metric::SmActive, info.sm_active_pct.into(), "gpu_sm_active_ratio", Percent, "Share of the SMs at work.");
    add(Metric::Occupancy, info.sm_occupancy_pct.into(), "gpu_sm_occupancy_ratio", Percent, "Share of warp slots filled.");
    add(Metric::TensorActive, info.tensor_active_pct.into(), "gpu_tensor_active_ratio", Percent, "Share of tensor cycles used.");
    add(Metric::DramActive, info.dram_active_pct.into(), "gpu_dram_active_ratio", Percent, "Share of memory bandwidth used.");
    add(Metric::MemTotal, values.mem_total, "gpu_memory_size_bytes", Same, "All of its memory.");
    add(Metric::MemUsed, values.mem_used, "gpu_memory_used_bytes", Same, "Memory in use.");
    add(Metric::MemReserved, values.mem_reserved, "gpu_memory_reserved_bytes", Same, "Memory that the driver keeps.");
    add(Metric::SmClock, values.sm_clock_mhz.into(), "gpu_sm_clock_hertz", Mega, "Clock of the SMs.");
    add(Metric::MemClock, values.mem_clock_mhz.into(), "gpu_memory_clock_hertz", Mega, "Clock of the memory.");
    add(Metric::Temperature, values.temp_c.into(), "gpu_temperature_celsius", Same, "Temperature of the chip.");
    add(Metric::Fan, values.fan_speed_pct.into(), "gpu_fan_speed_ratio", Percent, "Target speed of the fan.");
    add(Metric::Power, values.power_mw.into(), "gpu_power_watts", Milli, "Power drawn.");
    add(Metric::PowerLimit, info.power_limit_mw.into(), "gpu_power_limit_watts", Milli, "The power limit in force.");
    add(Metric::Energy, info.energy_mj, "gpu_energy_joules_total", Milli, "Energy since the driver was loaded.");
    add(Metric::EccCorrected, values.ecc_corrected_total, "gpu_ecc_corrected_total", Same, "Corrected memory errors.");
    add(Metric::EccUncorrected, values.ecc_uncorrected_total, "gpu_ecc_uncorrected_total", Same, "Uncorrected memory errors.");
    add(Metric::MigEnabled, info.mig_enabled.into(), "gpu_mig_enabled", Same, "1 if the GPU is split by MIG.");
}

fn surroundings(out: &mut Exposition, labels: &Labels, gpu: &Gpu<'_>) {
    let values = gpu.metrics;
    let rates = [
        ("pcie", "transmit", Kilo, gpu.measured(Metric::PcieTx, values.pcie_tx_kbps)),
        ("pcie", "receive", Kilo, gpu.measured(Metric::PcieRx, values.pcie_rx_kbps)),
        ("nvlink", "transmit", Kibi, gpu.measured(Metric::NvlinkTx, values.nvlink_tx_kbps)),
        ("nvlink", "receive", Kibi, gpu.measured(Metric::NvlinkRx, values.nvlink_rx_kbps)),
    ];
    for (link, direction, unit, rate) in rates {
        let labels = labels.with("link", link).with("direction", direction);
        out.add(family("gpu_link_bytes_per_second", unit, "Traffic on its links."), &labels, rate);
    }
    let reasons = gpu.measured(Metric::Throttle, values.throttle_reasons);
    for (bit, reason) in THROTTLE_NAMES.iter().enumerate() {
        let holds = reasons.map(|reasons| reasons >> bit & 1);
        out.add(
            family("gpu_throttled", Same, "1 while this holds its clocks down."),
            &labels.with("reason", reason),
            holds,
        );
    }
}

fn partition(out: &mut Exposition, view: &View, record: &PartitionRecord) {
    let labels = identify(&Labels::default(), view, record.device as usize)
        .with("partition", &record.instance.to_string())
        .with("partition_uuid", &record.uuid.to_string())
        .with("profile", &record.profile.to_string());
    let mut add = |name, unit, help, value| out.add(family(name, unit, help), &labels, value);
    let valid = |bit, value: u64| if_valid(record.valid_fields, bit, value);
    let idle_ns = view.activity(record.activity, record.idle_since_boottime_ns).idle_ns();
    let sm_active = valid(PARTITION_VALID_SM_ACTIVE_PCT, record.sm_active_pct.into());
    let tensor_active = valid(PARTITION_VALID_TENSOR_ACTIVE_PCT, record.tensor_active_pct.into());
    add("partition_info", Same, "A MIG instance or other partition.", Some(1));
    add("partition_memory_size_bytes", Same, "All of its memory.", valid(PARTITION_VALID_MEM_TOTAL, record.mem_total));
    add("partition_memory_used_bytes", Same, "Memory in use.", valid(PARTITION_VALID_MEM_USED, record.mem_used));
    add("partition_sm_active_ratio", Percent, "Share of its SMs at work.", sm_active);
    add("partition_tensor_active_ratio", Percent, "Share of tensor cycles used.", tensor_active);
    add("partition_idle_seconds", Nano, "How long it has been idle; 0 while busy.", idle_ns);
}
