//! The verdict on a GPU.

use super::{Doubt, Fault, Member, Warning, Xid};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    #[default]
    NoDevice,
    Ok,
    Faulted,
    Lost,
    ResetRequired,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub health: Health,
    pub faults: Set<Fault>,
    pub warnings: Set<Warning>,
    /// As last read.
    pub recovery_action: u8,
    /// The latest that faulted the GPU, even if that is over.
    pub fault_xid: Xid,
    /// The latest of the class warning. Its time is 0 if that is not known.
    pub warning_xid: Xid,
    pub warning_xid_at_ns: u64,
    /// With any of these, a health of `Ok` is only the lack of bad news. They are found anew at every step.
    #[serde(skip)]
    pub doubts: Set<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Set<Of>(u32, #[serde(skip)] PhantomData<Of>);

impl<Of> Default for Set<Of> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

impl<Of: Member> Set<Of> {
    /// As the maps have it. Unknown bits are dropped.
    pub fn from_bits(bits: u32) -> Self {
        Self(bits, PhantomData).iter().collect()
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    pub fn contains(self, member: Of) -> bool {
        self.0 & member.bit() != 0
    }

    pub fn set(&mut self, member: Of, is_present: bool) {
        self.0 = if is_present { self.0 | member.bit() } else { self.0 & !member.bit() };
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0, PhantomData)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0, PhantomData)
    }

    pub fn iter(self) -> impl Iterator<Item = Of> {
        Of::ALL.iter().copied().filter(move |&member| self.contains(member))
    }
}

impl<Of: Member> FromIterator<Of> for Set<Of> {
    fn from_iter<Members: IntoIterator<Item = Of>>(members: Members) -> Self {
        Self(members.into_iter().fold(0, |bits, member| bits | member.bit()), PhantomData)
    }
}
