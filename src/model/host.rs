//! What the node knows: processes, cgroups and their names, the kernel log, and allocations.

use super::{Allocations, CgroupId, CgroupPlace, GpuId, GpuIndex, Identity, LogFacts, Pid, WorkloadName};
use crate::support::text::Text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct HostFacts {
    /// Sorted by PID.
    pub owners: Vec<(Pid, Owner)>,
    /// Each cgroup that a process has been found in since the last snapshot, and its ancestors.
    pub new_cgroups: BTreeMap<CgroupId, CgroupPlace>,
    pub removed_cgroups: Vec<CgroupId>,
    /// A GPU process has been found whose job or pod shows only in cgroup v1.
    pub needs_cgroup_v2: bool,
    /// The workloads that the new cgroups lie in, and those whose names have become known.
    pub new_workloads: Vec<(CgroupId, WorkloadName)>,
    pub allocations: Allocations,
    pub log: LogFacts,
    /// For the known cards that no driver counts. One that is not listed is not on the PCI bus.
    pub uncounted_cards: BTreeMap<GpuId, OnBus>,
    /// The cards that the drivers should count. Empty unless the bus has been searched for this snapshot.
    pub cards_on_bus: Vec<Identity>,
    /// The cards that `--clear-faults` has named. The index counts only for one that has never told who it is.
    pub cleared_cards: Vec<(Identity, GpuIndex)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnBus {
    ForThisHost,
    /// It is bound to vfio-pci, for a virtual machine.
    PassedThrough,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Owner {
    pub started_at_ns: Option<u64>,
    pub name: Text<16>,
    pub cgroup: Option<CgroupId>,
    /// The driver can go on listing a process that has ended. The rest is then as it last was.
    pub has_ended: bool,
    /// It is in some cgroup, which could not be found out just now.
    pub cgroup_is_in_doubt: bool,
}

/// Cgroups of one parent that have no GPU process, and so may have been removed.
pub struct EmptyCgroups {
    /// With a final slash.
    pub parent_path: Vec<u8>,
    pub children: Vec<(CgroupId, Text<96>)>,
}
