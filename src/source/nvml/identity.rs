//! What a GPU is, read once for each time that it is opened.

use super::driver::Device;
use super::error::Result;
use crate::model::Identity;

/// Returns false if a part failed for a reason that may pass.
pub fn read(device: &Device) -> (Identity, bool) {
    let mut complete = true;
    let pci_address = part(device.pci_address(), &mut complete).unwrap_or_default();
    let identity = Identity {
        uuid: part(device.uuid(), &mut complete).unwrap_or_default(),
        name: part(device.name(), &mut complete).unwrap_or_default(),
        pci_address,
        minor: part(device.minor(), &mut complete).map(|minor| minor as u32),
        numa_node: part(device.numa_node(), &mut complete).flatten().or_else(|| {
            // Where there is no node the kernel writes -1, which does not parse.
            let node = std::fs::read_to_string(format!("/sys/bus/pci/devices/{pci_address}/numa_node"));
            node.ok()?.trim().parse().ok()
        }),
    };
    (identity, complete)
}

fn part<T>(result: Result<T>, complete: &mut bool) -> Option<T> {
    result.inspect_err(|error| *complete &= error.is_absent()).ok()
}
