//! The verdict on a GPU.

use super::Xid;
use std::marker::PhantomData;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    NoDevice,
    Ok,
    Faulted,
    Lost,
    ResetRequired,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    pub health: Health,
    pub faults: Set<Fault>,
    pub warnings: Set<Warning>,
    /// As last read.
    pub recovery_action: u8,
    /// The latest that faulted the GPU, even if that is over.
    pub fault_xid: Xid,
}

/// An enum of at most 32 values.
pub trait Member: Copy + 'static {
    const ALL: &[Self];

    fn position(self) -> u32;
    /// A word for tables and JSON.
    fn name(self) -> &'static str;
}

macro_rules! members {
    ($type:ident { $($variant:ident: $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type { $($variant,)* }

        impl Member for $type {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            fn position(self) -> u32 {
                self as u32
            }

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

members!(Fault {
    Xid: "xid",
    RecoveryAction: "recovery-action",
    UncorrectedEcc: "uncorrected-ecc",
    RemapFailure: "remap-failure",
    RetiredPages: "retired-pages",
    Fabric: "fabric",
    ResetRequired: "reset-required",
    Lost: "lost",
    Missing: "missing",
});

members!(Warning {
    Xid: "xid",
    RecoveryAction: "recovery-action",
    RemapPending: "remap-pending",
    Fabric: "fabric",
    LinkWidth: "link-width",
    PcieReplays: "pcie-replays",
    NvlinkErrors: "nvlink-errors",
    PowerBrake: "power-brake",
    HardwareSlowdown: "hw-slowdown",
    BusyWithoutProcess: "busy-without-process",
    ProcessesUnknown: "processes-unknown",
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Set<Of>(u32, PhantomData<Of>);

impl<Of> Default for Set<Of> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

impl<Of: Member> Set<Of> {
    pub fn contains(self, member: Of) -> bool {
        self.0 >> member.position() & 1 == 1
    }

    pub fn set(&mut self, member: Of, is_present: bool) {
        self.0 = self.0 & !(1 << member.position()) | u32::from(is_present) << member.position();
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0, PhantomData)
    }

    pub fn iter(self) -> impl Iterator<Item = Of> {
        Of::ALL.iter().copied().filter(move |&member| self.contains(member))
    }
}

impl<Of: Member> FromIterator<Of> for Set<Of> {
    fn from_iter<Members: IntoIterator<Item = Of>>(members: Members) -> Self {
        Self(members.into_iter().fold(0, |bits, member| bits | 1 << member.position()), PhantomData)
    }
}
