//! What the kernel says about processes and cgroups.

use super::{CgroupId, Pid};
use crate::support::text::Text;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct HostFacts {
    pub owners: BTreeMap<Pid, Owner>,
    /// Each cgroup that a process has been found in since the last snapshot, and its ancestors.
    pub new_cgroups: BTreeMap<CgroupId, CgroupPlace>,
    pub removed_cgroups: Vec<CgroupId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Owner {
    pub started_at_ns: Option<u64>,
    pub name: Text<16>,
    pub cgroup: Option<CgroupId>,
    /// The driver can go on listing a process that has ended. The rest is then as it last was.
    pub has_ended: bool,
    /// It is in some cgroup, which could not be found out just now.
    pub cgroup_is_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CgroupPlace {
    /// None at the top of what can be seen.
    pub parent: Option<CgroupId>,
    /// The root's is 0.
    pub level: u16,
    pub name: Text<96>,
}
