//! A process, as the driver sees it.

use super::{GpuIndex, InstanceId, Pid};

/// The driver's process lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Compute,
    Graphics,
    Mps,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds([bool; 3]);

impl Kinds {
    pub fn contains(self, kind: Kind) -> bool {
        self.0[kind as usize]
    }
}

impl FromIterator<Kind> for Kinds {
    fn from_iter<List: IntoIterator<Item = Kind>>(list: List) -> Self {
        let mut kinds = Self::default();
        for kind in list {
            kinds.0[kind as usize] = true;
        }
        kinds
    }
}

/// One process on one GPU.
#[derive(Clone, Copy, Debug, Default)]
pub struct Process {
    pub pid: Pid,
    pub gpu: GpuIndex,
    pub kinds: Kinds,
    pub instance: Option<InstanceId>,
    pub memory: Option<u64>,
    pub load: Option<Load>,
    pub sampled_at_ns: Option<u64>,
}

impl Process {
    /// Lists of processes are sorted by this.
    pub fn key(&self) -> (Pid, GpuIndex) {
        (self.pid, self.gpu)
    }
}

pub fn total_memory(entries: &[Process]) -> u64 {
    entries.iter().filter_map(|process| process.memory).fold(0, u64::saturating_add)
}

/// Percentages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub sm: u8,
    pub memory: u8,
    pub encoder: u8,
    pub decoder: u8,
}

/// Whether GPU work is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// The order makes `max` combine parts: one that is busy decides, and all must be idle.
    Idle,
    #[default]
    Unknown,
    Busy,
}
