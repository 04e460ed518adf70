//! Picks the pods, jobs, containers and units out of `gpu_cgroup_tree`.

pub mod command;
mod json;
mod names;
mod node_files;
pub mod table;

pub use names::{Identity, Kind, identify};
pub use node_files::NodeFiles;

use super::view::{Activity, View, if_valid};
use crate::schema::*;
use crate::support::sorted;
use names::Part;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub struct Workload<'a> {
    pub identity: Identity,
    pub path: String,
    pub totals: &'a CgroupTotals,
    pub activity: Activity,
    /// None if it is incomplete or stale.
    pub memory: Option<u64>,
    /// A pod's containers or a job's steps.
    pub parts: Vec<Part>,
    /// Its totals include those of other workloads, as the root's do when a GPU process runs there.
    pub has_nested: bool,
}

impl Workload<'_> {
    /// The time held that was seen to be busy or seen to be idle, if there is any.
    fn judged_ns(&self) -> Option<u64> {
        self.totals.held_ns.checked_sub(self.totals.unjudged_ns).filter(|&judged_ns| judged_ns > 0)
    }

    pub fn busy_pct(&self) -> Option<u64> {
        self.judged_ns().map(|judged_ns| (self.totals.busy_ns as f64 * 100.0 / judged_ns as f64).round() as u64)
    }

    pub fn wasted_ns(&self) -> Option<u64> {
        self.judged_ns().map(|judged_ns| judged_ns.saturating_sub(self.totals.busy_ns))
    }

    pub fn energy_mj(&self) -> Option<u64> {
        if_valid(self.totals.valid_fields, CGROUP_VALID_ENERGY, self.totals.energy_mj)
    }

    pub fn is_removed(&self) -> bool {
        self.totals.removed_boottime_ns != 0
    }
}

/// The cgroup's ancestors from the top down, and then itself. Empty if the map does not have it.
pub fn path_of(records: &Records, id: u64) -> Vec<&CgroupTotals> {
    let find = |id| sorted::find(&records.cgroup_tree, id);
    // Asking for a lower level also ends a loop in a damaged map.
    let parent = |child: &&CgroupTotals| find(child.parent_id).filter(|parent| parent.level < child.level);
    let mut path: Vec<_> = std::iter::successors(find(id), parent).collect();
    path.reverse();
    path
}

/// The most wasteful first.
pub fn list<'a>(view: &'a View, node: &NodeFiles) -> Vec<Workload<'a>> {
    let mut found: BTreeMap<u64, Workload<'a>> = BTreeMap::new();
    let mut enclosing = BTreeSet::new();
    for id in holders(view) {
        let path = path_of(&view.records, id);
        let names: Vec<String> = path.iter().map(|cgroup| cgroup.name.to_string()).collect();
        let mut identity = identify(&names, node);
        let (position, part) = (identity.position, identity.part.take());
        let totals = path[position];
        enclosing.extend(path[..position].iter().map(|cgroup| cgroup.cgroup_id));
        let pod = identity.pod.clone();
        let workload = found.entry(totals.cgroup_id).or_insert_with(|| Workload {
            identity,
            path: names::spell(&names[..=position]),
            totals,
            activity: view.activity(totals.activity, totals.idle_since_boottime_ns),
            memory: if_valid(totals.valid_fields, PID_VALID_MEMORY, totals.used_gpu_memory_total)
                .filter(|_| view.is_fresh()),
            parts: Vec::new(),
            has_nested: false,
        });
        // The log of one container may be gone, while that of another still names the pod.
        if pod.is_some() {
            workload.identity.pod = pod;
        }
        if let Some(part) = part.filter(|part| !workload.parts.contains(part)) {
            workload.parts.push(part);
        }
    }
    let mut workloads: Vec<_> = found.into_values().collect();
    for workload in &mut workloads {
        workload.has_nested = enclosing.contains(&workload.totals.cgroup_id);
    }
    workloads.sort_by_key(|workload| Reverse((workload.wasted_ns(), workload.totals.held_ns)));
    workloads
}

/// The cgroups that have GPU processes of their own, or once had.
fn holders(view: &View) -> Vec<u64> {
    let tree = if view.status().is_some() { &view.records.cgroup_tree[..] } else { &[] };
    let mut processes_below: BTreeMap<u64, u64> = BTreeMap::new();
    for (_, cgroup) in tree {
        *processes_below.entry(cgroup.parent_id).or_default() += u64::from(cgroup.process_count);
    }
    let is_holder = |(id, cgroup): &&(u64, CgroupTotals)| match processes_below.get(id) {
        Some(&below) => u64::from(cgroup.process_count) > below,
        // A slice keeps its totals after the last of its children has been forgotten.
        None => cgroup.process_count > 0 || !names::only_groups(&cgroup.name.to_string()),
    };
    tree.iter().filter(is_holder).map(|(id, _)| *id).collect()
}

#[cfg(test)]
mod tests;
