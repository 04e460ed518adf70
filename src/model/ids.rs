//! Numbers that name something, each with a type of its own.

use serde::{Deserialize, Serialize};
use std::fmt;

pub const MAX_GPUS: usize = 16;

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

/// A GPU's place in the maps. It is always below `MAX_GPUS`.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuSet(pub u16);

impl GpuSet {
    pub fn insert(&mut self, gpu: GpuIndex) {
        self.0 |= 1 << gpu.0;
    }

    pub fn contains(self, gpu: GpuIndex) -> bool {
        self.0 >> gpu.0 & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = GpuIndex> {
        GpuIndex::all().filter(move |&gpu| self.contains(gpu))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<GpuIndex> for GpuSet {
    fn from_iter<Gpus: IntoIterator<Item = GpuIndex>>(gpus: Gpus) -> Self {
        let mut set = Self::default();
        for gpu in gpus {
            set.insert(gpu);
        }
        set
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
        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }
    )*};
}

display_as_number!(Pid, GpuIndex, InstanceId, CgroupId, super::Xid);
