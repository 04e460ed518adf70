//! What NVIDIA's driver says must be done before a GPU works again.

/// As the driver numbers it. 0 is none, 3 drains peer-to-peer traffic and 5 recovers the IMEX domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecoveryAction(pub u64);

impl RecoveryAction {
    const RESET: Self = Self(1);
    const REBOOT_NODE: Self = Self(2);
    const DRAIN_AND_RESET: Self = Self(4);
    const RESET_BUS: Self = Self(6);
    const REBOOT_SYSTEM: Self = Self(7);

    /// A reboot resets the GPU too.
    pub fn needs_reset(self) -> bool {
        matches!(self, Self::RESET | Self::DRAIN_AND_RESET | Self::RESET_BUS) || self.needs_reboot()
    }

    pub fn needs_reboot(self) -> bool {
        matches!(self, Self::REBOOT_NODE | Self::REBOOT_SYSTEM)
    }
}
