//! The GPUs on the PCI bus. They are there whether or not a driver is.

use crate::model::Vendor;
use std::fs;
use std::path::Path;

pub struct PciGpu {
    pub address: String,
    pub vendor: Vendor,
    pub driver: Option<String>,
}

/// Without those that have been passed through to virtual machines.
pub fn gpus() -> Vec<PciGpu> {
    let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten();
    let gpus = devices.filter_map(|device| describe(&device.path()));
    gpus.filter(|gpu| gpu.driver.as_ref().is_none_or(|driver| !driver.contains("vfio"))).collect()
}

fn describe(device: &Path) -> Option<PciGpu> {
    let number =
        |file| u32::from_str_radix(fs::read_to_string(device.join(file)).ok()?.trim().strip_prefix("0x")?, 16).ok();
    let name = |path: &Path| Some(path.file_name()?.display().to_string());
    let (maker, class) = (number("vendor")?, number("class")? >> 16);
    Some(PciGpu {
        address: name(device)?,
        vendor: Vendor::ALL.iter().copied().find(|vendor| vendor.makes_gpu(maker, class))?,
        driver: fs::read_link(device.join("driver")).ok().and_then(|driver| name(&driver)),
    })
}
