//! Numbers that name something, each with a type of its own.

use serde::{Deserialize, Serialize};

pub const MAX_GPUS: usize = super::header::MAX_DEVICES;

/// A process, as the host's PID namespace numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pid(pub u32);

impl Pid {
    /// The kernel's PID_MAX_LIMIT.
    pub const HIGHEST: u32 = 1 << 22;

    /// None for a number that no process can have.
    pub fn new(number: u32) -> Option<Self> {
        (1..=Self::HIGHEST).contains(&number).then_some(Self(number))
    }
}

/// A GPU's place in one snapshot and in the maps. It is always below `MAX_GPUS`, and changes when GPUs come or go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuIndex(u8);

impl GpuIndex {
    pub fn new(number: usize) -> Option<Self> {
        (number < MAX_GPUS).then_some(Self(number as u8))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..MAX_GPUS as u8).map(Self)
    }

    pub fn get(self) -> usize {
        self.0.into()
    }
}

/// One card, whatever index its driver gives it. The ledger hands these out, and all that it remembers is keyed by them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GpuId(u8);

impl GpuId {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..u64::BITS as u8).map(Self)
    }

    fn bit(self) -> u64 {
        1_u64.checked_shl(self.0.into()).unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuSet(u64);

impl GpuSet {
    pub fn contains(self, gpu: GpuId) -> bool {
        self.0 & gpu.bit() != 0
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = GpuId> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lowest = (rest != 0).then(|| GpuId(rest.trailing_zeros() as u8))?;
            rest &= !lowest.bit();
            Some(lowest)
        })
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<GpuId> for GpuSet {
    fn from_iter<Gpus: IntoIterator<Item = GpuId>>(gpus: Gpus) -> Self {
        Self(gpus.into_iter().fold(0, |bits, gpu| bits | gpu.bit()))
    }
}

/// Which card has which index at one moment: first those that the drivers count, and then those that are absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Numbering([Option<GpuId>; MAX_GPUS]);

impl Numbering {
    pub fn id(&self, index: GpuIndex) -> Option<GpuId> {
        self.0[index.get()]
    }

    pub fn index(&self, gpu: GpuId) -> Option<GpuIndex> {
        self.0.iter().position(|&known| known == Some(gpu)).and_then(GpuIndex::new)
    }

    pub fn iter(&self) -> impl Iterator<Item = (GpuIndex, GpuId)> + use<> {
        GpuIndex::all().zip(self.0).filter_map(|(index, gpu)| Some((index, gpu?)))
    }

    /// One bit for each index, as the maps have it.
    pub fn mask(&self, gpus: GpuSet) -> u32 {
        gpus.iter().filter_map(|gpu| self.index(gpu)).fold(0, |mask, index| mask | 1 << index.0)
    }
}

/// Those that come after the last index get none.
impl FromIterator<GpuId> for Numbering {
    fn from_iter<Gpus: IntoIterator<Item = GpuId>>(gpus: Gpus) -> Self {
        let mut gpus = gpus.into_iter().fuse();
        Self(std::array::from_fn(|_| gpus.next()))
    }
}

/// A part of a GPU: under MIG, the GPU instance id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct InstanceId(pub u8);

/// What `bpf_get_current_cgroup_id()` gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CgroupId(pub u64);

macro_rules! display_as_number {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, out)
            }
        }
    )*};
}

pub(super) use display_as_number;

display_as_number!(Pid, GpuIndex, InstanceId, CgroupId);
