//! What a GPU is, read once for each time that it is opened.

use super::driver::Device;
use super::error::{Error, Result};
use crate::backend::failure::Failure;
use crate::model::{Identity, Vendor};
use crate::support::text::Text;

/// Also returns the failure of a part, if that may pass.
pub fn read(device: &Device) -> (Identity, Option<Error>) {
    let mut failure = None;
    let pci_address = part(device.pci_address(), &mut failure).unwrap_or_default();
    // Where there is no node the kernel writes -1, which does not parse. NVML's own answer depends on our cpuset.
    let from_sysfs = std::fs::read_to_string(format!("/sys/bus/pci/devices/{pci_address}/numa_node"));
    let from_sysfs = from_sysfs.ok().and_then(|node| node.trim().parse().ok());
    let identity = Identity {
        vendor: Some(Vendor::Nvidia),
        uuid: part(device.uuid(), &mut failure).unwrap_or_default(),
        name: part(device.name(), &mut failure).unwrap_or_default(),
        pci_address,
        minor: part(device.minor(), &mut failure).map(|minor| minor as u32),
        numa_node: from_sysfs.or_else(|| part(device.numa_node(), &mut failure).flatten()),
        ..Identity::default()
    };
    (identity, failure)
}

pub fn nameplate(device: &Device) -> Vec<(&'static str, String)> {
    let answers = [
        ("Serial number", device.serial()),
        ("Part number", device.part_number()),
        ("VBIOS", device.vbios_version()),
        ("InfoROM", device.inforom_version()),
    ];
    let spell = |answer: Result<Text<96>>| match answer {
        Ok(text) => text.to_string(),
        Err(error) => format!("unknown: {}", Failure::from(error)),
    };
    answers.map(|(label, answer)| (label, spell(answer))).into()
}

fn part<T>(result: Result<T>, failure: &mut Option<Error>) -> Option<T> {
    if let Err(error) = result
        && !error.is_absent()
    {
        *failure = Some(error);
    }
    result.ok()
}
