//! The GPUs on the PCI bus. They are there whether or not a driver is, and nothing here touches one.

use crate::model::{Identity, PciAddress, Vendor};
use crate::support::text::Text;
use std::fs;
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::{Path, PathBuf};

const DEVICES: &str = "/sys/bus/pci/devices";

#[derive(Clone, Debug, PartialEq)]
pub struct PciGpu {
    pub address: PciAddress,
    pub vendor: Vendor,
    pub is_integrated: bool,
    pub driver: Option<String>,
}

impl PciGpu {
    /// As far as the bus tells it.
    pub fn identity(&self) -> Identity {
        let pci_address = Text::new(self.address.to_string().as_bytes());
        Identity { vendor: Some(self.vendor), pci_address, ..Identity::default() }
    }

    /// It is meant for a virtual machine, and no longer this one's.
    pub fn is_passed_through(&self) -> bool {
        self.driver
            .as_ref()
            .is_some_and(|driver| driver.contains("vfio") || driver == "pci-stub" || driver == "pciback")
    }

    /// Its driver works, or may, but is none that the bridge can read. CUDA cannot use a card that nouveau has taken.
    pub fn has_other_driver(&self) -> bool {
        let ours = ["nvidia", "amdgpu", "i915", "xe", "nouveau"];
        self.driver.as_deref().is_some_and(|driver| !ours.contains(&driver))
    }
}

pub fn directory(address: PciAddress) -> PathBuf {
    Path::new(DEVICES).join(address.to_string())
}

/// Sorted by address.
pub fn all_gpus() -> Vec<PciGpu> {
    let devices = fs::read_dir(DEVICES).into_iter().flatten().flatten();
    let mut gpus: Vec<PciGpu> =
        devices.filter_map(|device| describe(PciAddress::parse(device.file_name().as_bytes())?)).collect();
    gpus.sort_by_key(|gpu| gpu.address);
    gpus
}

/// The cards that a verdict on this machine is about: not integrated graphics, and not those of virtual machines.
pub fn discrete_gpus() -> Vec<PciGpu> {
    all_gpus().into_iter().filter(|gpu| !gpu.is_integrated && !gpu.is_passed_through()).collect()
}

/// A number that changes whenever a driver is bound to a card, because the link to it is then made anew.
pub fn driver_bindings() -> u64 {
    let links =
        discrete_gpus().into_iter().filter_map(|gpu| directory(gpu.address).join("driver").symlink_metadata().ok());
    links.fold(0, |sum, link| sum.wrapping_add(link.ino()))
}

/// None if no GPU is at that address.
pub fn describe(address: PciAddress) -> Option<PciGpu> {
    let device = directory(address);
    let number =
        |file| u32::from_str_radix(fs::read_to_string(device.join(file)).ok()?.trim().strip_prefix("0x")?, 16).ok();
    let (maker, class) = (number("vendor")?, number("class")? >> 16);
    let vendor = Vendor::ALL.iter().copied().find(|vendor| vendor.makes_gpu(maker, class))?;
    // An SR-IOV function is a slice of a card that is counted already.
    if device.join("physfn").is_symlink() {
        return None;
    }
    let link = device.join("driver");
    Some(PciGpu {
        address,
        vendor,
        is_integrated: number("device").is_some_and(|id| is_integrated(vendor, id as u16, address)),
        driver: fs::read_link(&link).ok().and_then(|driver| Some(driver.file_name()?.display().to_string())),
    })
}

/// Whether it is the graphics of a CPU or of a server's board. The ids tell that without a driver.
pub fn is_integrated(vendor: Vendor, device_id: u16, address: PciAddress) -> bool {
    const DEVICE_2_OF_BUS_0: u16 = 2;
    match vendor {
        // Its chips with shared memory, such as GB10, are bought as accelerators.
        Vendor::Nvidia => false,
        // Every card since 2012 has an id in this range, and so has the MI300A. No other APU does.
        Vendor::Amd => !(0x6600..0x9000).contains(&device_id),
        // A virtual machine may put a card where the CPU's graphics would be: Ponte Vecchio, DG1, Alchemist, Battlemage.
        Vendor::Intel => {
            address.location >> 3 == DEVICE_2_OF_BUS_0 && !matches!(device_id >> 8, 0x0b | 0x49 | 0x56 | 0xe2)
        }
    }
}

#[test]
fn cards_are_told_from_integrated_graphics() {
    let cases = [
        (Vendor::Amd, 0x74a1, "0000:05:00.0", false), // MI300X
        (Vendor::Amd, 0x74a0, "0000:01:00.0", false), // MI300A
        (Vendor::Amd, 0x6617, "0000:01:00.0", false), // R7 240
        (Vendor::Amd, 0x7550, "0000:03:00.0", false), // RX 9070
        (Vendor::Amd, 0x15bf, "0000:64:00.0", true),  // Phoenix
        (Vendor::Amd, 0x9874, "0000:00:01.0", true),  // Carrizo
        (Vendor::Amd, 0x515e, "0000:01:03.0", true),  // ES1000, on server boards
        (Vendor::Intel, 0x9a49, "0000:00:02.0", true),
        (Vendor::Intel, 0x56a5, "0000:00:02.0", false),
        (Vendor::Intel, 0xe20b, "0000:0b:00.0", false),
        (Vendor::Nvidia, 0x2e12, "000f:01:00.0", false),
    ];
    for (vendor, id, address, expected) in cases {
        assert_eq!(is_integrated(vendor, id, PciAddress::parse(address.as_bytes()).unwrap()), expected, "{id:x}");
    }
}
