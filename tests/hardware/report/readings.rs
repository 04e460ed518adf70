//! The fields that are compared, and the form in which either side gives them: the maps' names and units.

use crate::{bridge::Snapshot, health};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt;

pub const MIB: u64 = 1 << 20;
pub const ENERGY_RATE: &str = "energy_mj_per_s";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Gpu(u64),
    Process { gpu: u64, pid: u64 },
}

impl fmt::Display for Owner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Gpu(gpu) => write!(out, "GPU {gpu}"),
            Self::Process { gpu, pid } => write!(out, "GPU {gpu} PID {pid}"),
        }
    }
}

/// A value that a side does not have is left out.
pub type Readings = BTreeMap<(Owner, &'static str), Value>;

pub struct Field {
    pub name: &'static str,
    /// Its bit in `valid_fields`. Text has none, and is absent when empty.
    valid_bit: Option<u32>,
    /// For rounding, and because the two sides look at different moments.
    tolerance: u64,
}

const fn number(name: &'static str, valid_bit: u32, tolerance: u64) -> Field {
    Field { name, valid_bit: Some(valid_bit), tolerance }
}

const fn exact(name: &'static str) -> Field {
    Field { name, valid_bit: None, tolerance: 0 }
}

const GPU_FIELDS: &[Field] = &[
    exact("name"),
    exact("uuid"),
    exact("pci_address"),
    exact("driver_version"),
    number("sm_util_pct", 1, 5),
    number("mem_util_pct", 2, 5),
    number("mem_total", 3, MIB),
    number("mem_used", 4, 2 * MIB),
    number("mem_reserved", 5, MIB),
    number("temp_c", 6, 2),
    number("power_mw", 7, 10_000),
    number("sm_clock_mhz", 8, 30),
    number("mem_clock_mhz", 9, 0),
    number("throttle_reasons", 10, 0),
    number("pcie_tx_kbps", 11, 5000),
    number("pcie_rx_kbps", 12, 5000),
    number("enc_util_pct", 13, 5),
    number("dec_util_pct", 14, 5),
    number("nvlink_tx_kbps", 15, 5000),
    number("nvlink_rx_kbps", 16, 5000),
    number("ecc_corrected_total", 17, 0),
    number("ecc_uncorrected_total", 18, 0),
    number("fan_speed_pct", 19, 3),
    number("compute_mode", 20, 0),
    number("mig_enabled", 32, 0),
    number("power_limit_mw", 33, 10),
    number("minor", 35, 0),
    number("numa_node", 36, 0),
    number("recovery_action", 38, 0),
    number("sm_active_pct", 39, 10),
    number("tensor_active_pct", 40, 10),
    number("sm_occupancy_pct", 41, 10),
    number("dram_active_pct", 42, 10),
    number("link_width", 43, 0),
    number("max_link_width", 44, 0),
    // The rise of the energy counter since the first round, against the power that the tool shows.
    number(ENERGY_RATE, 34, 10_000),
    exact("fit"),
    exact("fabric_ok"),
    exact("remap_pending"),
    exact("remap_failed"),
];

const PROCESS_FIELDS: &[Field] = &[
    number("used_gpu_memory", 0, 2 * MIB),
    number("sm_util_pct", 1, 10),
    number("mem_util_pct", 1, 10),
    number("enc_util_pct", 1, 10),
    number("dec_util_pct", 1, 10),
    exact("mig_instance"),
];

impl Owner {
    pub fn fields(self) -> &'static [Field] {
        match self {
            Self::Gpu(_) => GPU_FIELDS,
            Self::Process { .. } => PROCESS_FIELDS,
        }
    }
}

impl Field {
    pub fn agrees(&self, ours: &Value, theirs: &Value) -> bool {
        let (Some(ours), Some(theirs)) = (ours.as_u64(), theirs.as_u64()) else { return ours == theirs };
        // A rate is taken over a short window, and a different one on each side.
        let jitter = if self.name.ends_with("_kbps") || self.name == ENERGY_RATE { theirs / 4 } else { 0 };
        ours.abs_diff(theirs) <= self.tolerance.max(jitter)
    }
}

pub fn of_bridge(snapshot: &Snapshot, first: &Snapshot) -> Readings {
    let mut readings = Readings::new();
    for info in snapshot.records("gpu_device_info") {
        let Some(gpu) = info["device"].as_u64() else { continue };
        let mut derived = health::of_bridge(info);
        if let Some(rate) = energy_rate(snapshot, first, info) {
            derived[ENERGY_RATE] = rate.into();
        }
        let records = [snapshot.related("gpu_device", "device", info), info, &snapshot.0["gpu_status"], &derived];
        add(&mut readings, Owner::Gpu(gpu), &records, info);
    }
    for entry in snapshot.records("gpu_per_pid_per_device") {
        let (Some(gpu), Some(pid)) = (entry["device"].as_u64(), entry["pid"].as_u64()) else { continue };
        let owner = Owner::Process { gpu, pid };
        add(&mut readings, owner, &[entry], snapshot.related("gpu_pid_info", "pid", entry));
        if snapshot.related("gpu_device_info", "device", entry)["mig_enabled"] != 1 {
            readings.remove(&(owner, "mig_instance"));
        }
    }
    readings
}

fn energy_rate(snapshot: &Snapshot, first: &Snapshot, info: &Value) -> Option<u64> {
    let stamp = |snapshot: &Snapshot| snapshot.0["gpu_meta"]["last_update_boottime_ns"].as_u64();
    let before = first.related("gpu_device_info", "device", info)["energy_mj"].as_u64().filter(|&energy| energy > 0)?;
    let elapsed_ms = stamp(snapshot)?.checked_sub(stamp(first)?)? / 1_000_000;
    (info["energy_mj"].as_u64()?.checked_sub(before)? * 1000).checked_div(elapsed_ms)
}

fn add(readings: &mut Readings, owner: Owner, records: &[&Value], info: &Value) {
    let valid_fields = info["valid_fields"].as_u64().unwrap_or(0);
    for field in owner.fields() {
        if field.valid_bit.is_none_or(|bit| valid_fields & 1 << bit != 0)
            && let Some(value) = records.iter().find_map(|record| record.get(field.name))
            && value != ""
        {
            readings.insert((owner, field.name), value.clone());
        }
    }
}
