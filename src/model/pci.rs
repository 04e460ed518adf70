//! Where a device is on the PCI bus.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PciAddress {
    pub domain: u32,
    /// The bus, then five bits of device and three of function.
    pub location: u16,
}

impl PciAddress {
    /// Without a function, as NVIDIA logs it, it is function 0.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(text).ok()?.split([':', '.']).chain(["0"]);
        let mut part = |most| u32::from_str_radix(parts.next()?, 16).ok().filter(|&number| number <= most);
        let [domain, bus, device, function] = [part(u32::MAX)?, part(0xff)?, part(0x1f)?, part(7)?];
        Some(Self { domain, location: (bus << 8 | device << 3 | function) as u16 })
    }

    /// As a person may write it: lspci leaves out a domain of 0.
    pub fn parse_short(text: &str) -> Option<Self> {
        Self::parse(if text.matches(':').count() == 1 { format!("0:{text}") } else { text.into() }.as_bytes())
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, location } = self;
        write!(out, "{domain:04x}:{:02x}:{:02x}.{}", location >> 8, location >> 3 & 0x1f, location & 7)
    }
}
