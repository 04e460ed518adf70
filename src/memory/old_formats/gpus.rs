//! The cards, from the slots of gpu_device_info.

use super::third::{OldCheckpoint, SavedGpu};
use super::unless_zero;
use crate::ledger::{Cards, GpuHistory, Presence, XidHistory};
use crate::model::{Fault, GpuId, Identity, Set, Vendor, Warning, Xid};
use crate::records::verdict_of;
use crate::schema::{DeviceInfo, HEALTH_NO_DEVICE, STATE_RELEASED, VALID_MINOR, VALID_NUMA_NODE};

/// Returns the card in each slot.
pub fn restore(old: &OldCheckpoint, cards: &mut Cards) -> Vec<GpuId> {
    let in_use = old.device_info.iter().rposition(|info| info.health != HEALTH_NO_DEVICE).map_or(0, |last| last + 1);
    let mut ids = Vec::new();
    for (info, saved) in old.device_info.iter().zip(&old.gpus).take(in_use) {
        let is_missing = verdict_of(info).faults.contains(Fault::Missing);
        let id = cards.add(identity(info), if is_missing { Presence::Missing } else { Presence::Counted });
        if let Some(history) = cards.get_mut(id) {
            fill(history, info, saved, old.stepped_at_ns);
            // Format 3 took a release for a reset.
            history.health.was_reset &= old.status.state != STATE_RELEASED;
        }
        ids.push(id);
    }
    ids
}

fn identity(info: &DeviceInfo) -> Identity {
    let is_valid = |bit: u64| info.valid_fields & bit != 0;
    Identity {
        vendor: Vendor::with_number(info.vendor),
        uuid: info.uuid,
        name: info.name,
        pci_address: info.pci_address,
        minor: is_valid(VALID_MINOR).then_some(info.minor),
        numa_node: info.numa_node.try_into().ok().filter(|_| is_valid(VALID_NUMA_NODE)),
        ..Identity::default()
    }
}

fn fill(history: &mut GpuHistory, info: &DeviceInfo, saved: &SavedGpu, stepped_at_ns: u64) {
    history.last_active_ns = unless_zero(info.last_active_boottime_ns);
    history.xids = XidHistory {
        count: info.xid_count,
        from_applications: info.app_xid_count,
        last: Xid(info.last_xid),
        last_at_ns: info.last_xid_boottime_ns,
    };
    let health = &mut history.health;
    health.verdict = verdict_of(info);
    health.past_faults = Set::from_bits(info.past_fault_causes);
    health.last_fault_at_ns = info.last_fault_boottime_ns;
    health.was_reset = saved.flags & SavedGpu::WAS_RESET != 0;
    health.energy = (saved.flags & SavedGpu::HAS_ENERGY != 0).then_some(saved.energy_mj);
    health.uncorrected = (saved.flags & SavedGpu::HAS_UNCORRECTED_ERRORS != 0).then_some(saved.uncorrected_errors);
    health.logged_fault = Some(Xid(saved.logged_fault)).filter(|xid| xid.0 != 0);
    (health.logged_action, health.read_action) = (saved.logged_action, saved.read_action);
    (health.widest_link, health.most_nvlinks) = (saved.widest_link, saved.most_nvlinks);
    health.replays.rose_at_ns = unless_zero(saved.replays_rose_at_ns);
    health.nvlink_errors.rose_at_ns = unless_zero(saved.nvlink_errors_rose_at_ns);
    // Format 2 did not write down when the Xid came.
    let if_warned = health.verdict.warnings.contains(Warning::Xid).then_some(stepped_at_ns);
    health.last_warning_xid_ns = unless_zero(info.last_warning_xid_boottime_ns).or(if_warned);
}
