//! Which cards on the PCI bus this process must be able to read. If it cannot, they or their driver are at fault.

use super::pci::{self, PciGpu};
use crate::model::Vendor;
use crate::support::clock::SECOND;
use nix::unistd::{AccessFlags, eaccess};
use std::{env, fs};

/// How often the daemon searches the bus. A server has hundreds of devices, which takes a few milliseconds.
pub const BUS_SEARCH_NS: u64 = 30 * SECOND;

pub fn expected_gpus(vendors: &[Vendor]) -> Vec<PciGpu> {
    let mut cards = pci::discrete_gpus();
    cards.retain(|card| vendors.contains(&card.vendor) && !card.has_other_driver());
    // The other vendors are read through sysfs, which every container has.
    let needs_node = |card: &PciGpu| card.driver.as_deref() == Some("nvidia");
    let needed = cards.iter().filter(|card| needs_node(card)).count();
    if needed > 0 && was_given_fewer_nodes_than(needed) {
        cards.retain(|card| !needs_node(card));
    }
    cards
}

/// The host's /dev is the kernel's, and a container gets one of its own.
pub fn is_in_container() -> bool {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let topmost = mounts.lines().rfind(|mount| mount.split(' ').nth(1) == Some("/dev"));
    topmost.and_then(|mount| mount.split(' ').nth(2)) != Some("devtmpfs") || env::var_os(GIVEN_GPUS).is_some()
}

/// What a container has asked NVIDIA's toolkit for.
const GIVEN_GPUS: &str = "NVIDIA_VISIBLE_DEVICES";

fn was_given_fewer_nodes_than(needed: usize) -> bool {
    let is_node = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        name.to_str().and_then(|name| name.strip_prefix("nvidia")).is_some_and(|minor| minor.parse::<u8>().is_ok())
    };
    let nodes: Vec<fs::DirEntry> = fs::read_dir("/dev").into_iter().flatten().flatten().filter(is_node).collect();
    // A device cgroup answers this too, and no GPU is opened for it.
    let usable = nodes.iter().filter(|node| eaccess(&node.path(), AccessFlags::R_OK).is_ok()).count();
    // The toolkit gives no node for a card that had failed before the container was made.
    let asked_for_all = usable > 0 && env::var_os(GIVEN_GPUS).is_some_and(|given| given == "all");
    usable < needed && !asked_for_all && (usable < nodes.len() || is_in_container())
}
