//! Finds the PCI devices of amdgpu, i915 and xe in /sys/class/drm. Nothing here touches a GPU.

use super::files::{Directory, after_key};
use crate::backend::SourceOptions;
use crate::host::pci;
use crate::model::{PciAddress, Vendor};
use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Amdgpu,
    I915,
    Xe,
}

impl Driver {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amdgpu => "amdgpu",
            Self::I915 => "i915",
            Self::Xe => "xe",
        }
    }

    pub fn vendor(self) -> Vendor {
        if self == Self::Amdgpu { Vendor::Amd } else { Vendor::Intel }
    }
}

#[derive(Clone, Copy)]
pub struct Card {
    pub address: PciAddress,
    pub driver: Driver,
    /// Vendor and device.
    pub pci_id: (u16, u16),
    /// N of cardN, which is also that node's minor. It can change when the driver is bound again.
    pub number: u32,
    pub render_minor: Option<u32>,
}

impl Card {
    pub fn is_integrated(&self) -> bool {
        pci::is_integrated(self.driver.vendor(), self.pci_id.1, self.address)
    }

    pub fn is_wanted_by(&self, options: &SourceOptions) -> bool {
        options.vendors.contains(&self.driver.vendor()) && (options.vendors_are_named || !self.is_integrated())
    }
}

/// Sorted by address. The platform cards of an MI300's partitions have none, and are left out.
pub fn find(sys: &Directory) -> io::Result<Vec<Card>> {
    let (mut cards, mut render_nodes) = (Vec::<Card>::new(), Vec::new());
    sys.list("class/drm", &mut |name, _| {
        let number_after = |prefix| name.strip_prefix(prefix)?.parse().ok();
        if let Some(card) = number_after("card").and_then(|number| describe(sys, name, number)) {
            if let Err(position) = cards.binary_search_by_key(&card.address, |card| card.address) {
                cards.insert(position, card);
            }
        } else if let Some(minor) = number_after("renderD") {
            render_nodes.extend(describe(sys, name, minor));
        }
    })?;
    for card in &mut cards {
        card.render_minor = render_nodes.iter().find(|node| node.address == card.address).map(|node| node.number);
    }
    Ok(cards)
}

pub fn has_radeon(sys: &Directory) -> bool {
    let mut is_found = false;
    let _ = sys.list("class/drm", &mut |node, _| {
        let mut buffer = [0; 4096];
        let uevent = sys.read(&format!("class/drm/{node}/device/uevent"), &mut buffer).unwrap_or_default();
        is_found |= after_key(uevent, "DRIVER=") == Some(b"radeon");
    });
    is_found
}

fn describe(sys: &Directory, node: &str, number: u32) -> Option<Card> {
    let mut buffer = [0; 4096];
    let uevent = sys.read(&format!("class/drm/{node}/device/uevent"), &mut buffer).ok()?;
    let name = after_key(uevent, "DRIVER=")?;
    let driver =
        [Driver::Amdgpu, Driver::I915, Driver::Xe].into_iter().find(|known| known.name().as_bytes() == name)?;
    let address = PciAddress::parse(after_key(uevent, "PCI_SLOT_NAME=")?)?;
    let pci_id = after_key(uevent, "PCI_ID=").and_then(parse_pci_id).unwrap_or_default();
    Some(Card { address, driver, pci_id, number, render_minor: None })
}

fn parse_pci_id(text: &[u8]) -> Option<(u16, u16)> {
    let (vendor, device) = str::from_utf8(text).ok()?.split_once(':')?;
    Some((u16::from_str_radix(vendor, 16).ok()?, u16::from_str_radix(device, 16).ok()?))
}

/// Changes when a node comes or goes. Unlike `find`, it reads no card's files.
pub fn fingerprint(sys: &Directory) -> u64 {
    let mut sum = 0u64;
    let _ = sys.list("class/drm", &mut |_, inode| sum = sum.wrapping_add(inode));
    sum
}
