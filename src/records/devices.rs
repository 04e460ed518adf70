use super::bit_if;
use super::schema::*;
use crate::source::{Condition, Device, Metric};
use crate::support::clock::Offset;

pub fn metrics(device: &Device, offset: Offset) -> DeviceMetrics {
    if device.condition != Condition::Readable {
        return DeviceMetrics::default();
    }
    let wide = |metric| device.metrics[metric].unwrap_or(0);
    DeviceMetrics {
        timestamp_ns: offset.to_wall(device.read_at_ns),
        sm_util_pct: narrow(device, Metric::SmUtil),
        mem_util_pct: narrow(device, Metric::MemUtil),
        mem_total: wide(Metric::MemTotal),
        mem_used: wide(Metric::MemUsed),
        mem_reserved: wide(Metric::MemReserved),
        temp_c: narrow(device, Metric::Temperature),
        power_mw: narrow(device, Metric::Power),
        sm_clock_mhz: narrow(device, Metric::SmClock),
        mem_clock_mhz: narrow(device, Metric::MemClock),
        throttle_reasons: wide(Metric::Throttle),
        pcie_tx_kbps: wide(Metric::PcieTx),
        pcie_rx_kbps: wide(Metric::PcieRx),
        enc_util_pct: narrow(device, Metric::Encoder),
        dec_util_pct: narrow(device, Metric::Decoder),
        nvlink_tx_kbps: wide(Metric::NvlinkTx),
        nvlink_rx_kbps: wide(Metric::NvlinkRx),
        ecc_corrected_total: wide(Metric::EccCorrected),
        ecc_uncorrected_total: wide(Metric::EccUncorrected),
        fan_speed_pct: narrow(device, Metric::Fan),
        compute_mode: narrow(device, Metric::ComputeMode),
    }
}

pub fn info(device: &Device, index: usize, previous: &[DeviceInfo]) -> DeviceInfo {
    if device.condition == Condition::NoDevice {
        return DeviceInfo::default();
    }
    let (identity, xids) = (&device.identity, &device.new_xids);
    let before = history(device, index, previous);
    let (last_active_boottime_ns, idle_since_boottime_ns) = match device.metrics[Metric::SmUtil] {
        Some(0) if before.idle_since_boottime_ns != 0 => {
            (before.last_active_boottime_ns, before.idle_since_boottime_ns)
        }
        Some(0) => (before.last_active_boottime_ns, device.read_at_ns),
        Some(_) => (device.read_at_ns, 0),
        None => (before.last_active_boottime_ns, 0),
    };
    let (last_xid, last_xid_boottime_ns) =
        if xids.count > 0 { (xids.last, xids.last_at_ns) } else { (before.last_xid, before.last_xid_boottime_ns) };
    DeviceInfo {
        valid_fields: device.metrics.measured_bits()
            | bit_if(device.condition == Condition::Readable, VALID_TIMESTAMP_NS)
            | bit_if(identity.minor.is_some(), VALID_MINOR)
            | bit_if(identity.numa_node.is_some(), VALID_NUMA_NODE)
            | bit_if(device.xids_watched, VALID_XIDS),
        health: match device.condition {
            // A fault stands until the GPU has been released or lost, as it must be for a reset.
            Condition::Readable if before.health == HEALTH_FAULTED || xids.count > xids.from_applications => {
                HEALTH_FAULTED
            }
            Condition::Readable => HEALTH_OK,
            Condition::Lost => HEALTH_LOST,
            Condition::ResetRequired => HEALTH_RESET_REQUIRED,
            Condition::Unknown | Condition::NoDevice => HEALTH_UNKNOWN,
        },
        numa_node: identity.numa_node.map_or(-1, i32::from),
        minor: identity.minor.unwrap_or(0),
        mig_enabled: narrow(device, Metric::MigEnabled),
        power_limit_mw: narrow(device, Metric::PowerLimit),
        last_xid,
        energy_mj: device.metrics[Metric::Energy].unwrap_or(0),
        last_active_boottime_ns,
        idle_since_boottime_ns,
        xid_count: before.xid_count.saturating_add(xids.count),
        app_xid_count: before.app_xid_count.saturating_add(xids.from_applications),
        last_xid_boottime_ns,
        uuid: identity.uuid,
        name: identity.name,
        pci_address: identity.pci_address,
        _reserved: Default::default(),
    }
}

/// A GPU's history follows its UUID, because indices can change between sessions.
fn history(device: &Device, index: usize, previous: &[DeviceInfo]) -> DeviceInfo {
    let uuid = device.identity.uuid;
    let same_index = previous.get(index).filter(|info| info.uuid == uuid || info.uuid.is_empty());
    let moved = || previous.iter().find(|info| info.uuid == uuid && !uuid.is_empty());
    same_index.filter(|info| info.health != HEALTH_NO_DEVICE).or_else(moved).copied().unwrap_or_default()
}

fn narrow(device: &Device, metric: Metric) -> u32 {
    device.metrics[metric].and_then(|value| value.try_into().ok()).unwrap_or(0)
}
