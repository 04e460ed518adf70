//! A process, as the driver and the kernel each see it.

use super::{CgroupId, GpuIndex, InstanceId, Pid};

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

/// What the kernel says about a PID.
#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    pub started_at_ns: Option<u64>,
    pub cgroup: Option<CgroupId>,
    /// The driver can go on listing a process that has ended. The rest is then as it last was.
    pub has_ended: bool,
    /// It is in some cgroup, which could not be found out just now.
    pub cgroup_is_in_doubt: bool,
}
