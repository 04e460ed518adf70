//! The makers of GPUs, in one table. docs/development.md says how to add one.

use super::header::{VENDOR_AMD, VENDOR_INTEL, VENDOR_NVIDIA};
use serde::{Deserialize, Serialize};

/// A row is `Variant = HEADER_CONSTANT, "name in flags and metrics", "name in sentences", PCI vendor id, PCI classes;`.
macro_rules! vendors {
    ($($vendor:ident = $number:ident, $word:literal, $title:literal, $pci_id:literal, $classes:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum Vendor { $($vendor = $number,)* }

        impl Vendor {
            pub const ALL: &[Self] = &[$(Self::$vendor,)*];

            pub fn word(self) -> &'static str {
                match self { $(Self::$vendor => $word,)* }
            }

            pub fn title(self) -> &'static str {
                match self { $(Self::$vendor => $title,)* }
            }

            pub fn makes_gpu(self, pci_vendor: u32, pci_class: u32) -> bool {
                match self { $(Self::$vendor => pci_vendor == $pci_id && $classes.contains(&pci_class),)* }
            }
        }
    };
}

const DISPLAY: u32 = 0x03;
const ACCELERATOR: u32 = 0x12;

vendors! {
    Nvidia = VENDOR_NVIDIA, "nvidia", "NVIDIA", 0x10de, [DISPLAY, ACCELERATOR];
    Amd = VENDOR_AMD, "amd", "AMD", 0x1002, [DISPLAY, ACCELERATOR];
    // Its accelerators are no GPUs.
    Intel = VENDOR_INTEL, "intel", "Intel", 0x8086, [DISPLAY];
}

impl Vendor {
    pub fn with_number(number: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|&vendor| vendor as u8 == number)
    }
}
