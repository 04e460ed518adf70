//! The pods, jobs, containers and units, from `gpu_workload` and `gpu_cgroup_tree`.
//!
//! An older daemon writes only the tree, so the tools can also pick the workloads out of that.

mod advice;
mod allocation;
pub mod command;
mod json;
mod report;
mod select;
pub mod table;

pub use crate::host::names::{Identity, identify};
pub use crate::host::node_files::NodeFiles;
pub use allocation::{Allocation, gpus_of_nobody};
pub use select::find;

use super::activity::Activity;
use super::view::{View, if_valid};
use crate::host::names::{self, Part};
use crate::model::WorkloadName;
use crate::records::workload_name;
use crate::schema::*;
use crate::support::sorted;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub struct Workload<'a> {
    pub identity: WorkloadName,
    pub path: String,
    pub totals: CgroupTotals,
    /// None if only an older daemon has seen it.
    pub record: Option<&'a WorkloadRecord>,
    /// None if it is unknown.
    pub allocation: Option<Allocation>,
    pub activity: Activity,
    /// None if it is incomplete or stale.
    pub memory: Option<u64>,
    /// A pod's containers or a job's steps.
    pub parts: Vec<Part>,
    /// Its totals include those of other workloads, as the root's do when a GPU process runs there.
    pub has_nested: bool,
    has_namesake: bool,
}

impl<'a> Workload<'a> {
    fn new(view: &'a View, identity: WorkloadName, path: String, cgroup: &CgroupTotals) -> Self {
        let record = sorted::find(&view.records.workloads, cgroup.cgroup_id);
        // The record's totals differ from the tree's only by rounding, and are exactly the sums of its GPUs'.
        let totals = record.map_or(*cgroup, |record| CgroupTotals {
            held_ns: record.held_ns,
            busy_ns: record.busy_ns,
            unjudged_ns: record.unjudged_ns,
            unobserved_ns: record.unobserved_ns,
            energy_mj: record.energy_mj,
            ..*cgroup
        });
        Self {
            identity,
            path,
            totals,
            record,
            allocation: record.and_then(Allocation::of),
            activity: view.activity(totals.activity, totals.idle_since_boottime_ns),
            memory: if_valid(totals.valid_fields, PID_VALID_MEMORY, totals.used_gpu_memory_total)
                .filter(|_| view.is_fresh()),
            parts: Vec::new(),
            has_nested: false,
            has_namesake: false,
        }
    }

    /// The time held that was seen to be busy or seen to be idle, if there is any.
    fn judged_ns(&self) -> Option<u64> {
        self.totals.held_ns.checked_sub(self.totals.unjudged_ns).filter(|&judged_ns| judged_ns > 0)
    }

    pub fn busy_pct(&self) -> Option<u64> {
        advice::percent(self.totals.busy_ns, self.judged_ns()?)
    }

    pub fn wasted_ns(&self) -> Option<u64> {
        self.judged_ns().map(|judged_ns| judged_ns.saturating_sub(self.totals.busy_ns))
    }

    pub fn unknown_ns(&self) -> u64 {
        self.totals.unjudged_ns.saturating_add(self.totals.unobserved_ns)
    }

    pub fn energy_mj(&self) -> Option<u64> {
        if_valid(self.totals.valid_fields, CGROUP_VALID_ENERGY, self.totals.energy_mj)
    }

    /// Allocated and unused, or held and idle.
    fn all_waste_ns(&self) -> Option<u64> {
        let unused_ns = self.allocation.map(|allocation| allocation.unused_ns).filter(|&unused_ns| unused_ns > 0);
        [self.wasted_ns(), unused_ns].into_iter().flatten().reduce(u64::saturating_add)
    }

    /// What tells it from others of its name, such as the earlier run of a job that was requeued.
    fn suffix(&self) -> String {
        if self.has_namesake { format!("@{}", self.totals.cgroup_id) } else { String::new() }
    }

    /// As `--report` takes it.
    pub fn unique_name(&self) -> String {
        self.identity.name() + &self.suffix()
    }

    pub fn label(&self) -> String {
        self.identity.label() + &self.suffix()
    }

    /// Whether some of its busy time is an equal share of an MPS server's.
    pub fn is_estimated(&self) -> bool {
        self.totals.valid_fields & CGROUP_ESTIMATED != 0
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

/// The workload that this cgroup is or lies in. None if the map does not have the cgroup.
pub fn identity_of(view: &View, node: &NodeFiles, cgroup_id: u64) -> Option<Identity> {
    let path = path_of(&view.records, cgroup_id);
    (!path.is_empty()).then(|| identify_path(view, node, &path))
}

/// The daemon's name comes first: it outlasts a pod's logs, and knows the jobs of any scheduler.
fn identify_path(view: &View, node: &NodeFiles, path: &[&CgroupTotals]) -> Identity {
    let by_shape = identify(&directory_names(path), node);
    let published = |position: usize| {
        let workload = workload_name(sorted::find(&view.records.workloads, path.get(position)?.cgroup_id)?);
        Some(Identity { workload, position, part: None })
    };
    let job_or_pod = (0..path.len()).rev().filter_map(published).find(|found| found.workload.kind.is_scheduled());
    match job_or_pod {
        Some(mut found) if found.position == by_shape.position => {
            found.workload.learn(&by_shape.workload);
            Identity { part: by_shape.part, ..found }
        }
        Some(found) if found.position > by_shape.position || !by_shape.workload.kind.is_scheduled() => found,
        _ => by_shape,
    }
}

fn directory_names(path: &[&CgroupTotals]) -> Vec<String> {
    path.iter().map(|cgroup| cgroup.name.to_string()).collect()
}

/// The most wasteful first.
pub fn list<'a>(view: &'a View, node: &NodeFiles) -> Vec<Workload<'a>> {
    let mut found: BTreeMap<u64, Workload<'a>> = BTreeMap::new();
    let mut enclosing = BTreeSet::new();
    let published = view.records.workloads.iter().filter(|_| view.status().is_some()).map(|(id, _)| *id);
    for id in holders(view).into_iter().chain(published) {
        let path = path_of(&view.records, id);
        let Identity { workload: name, position, part } = identify_path(view, node, &path);
        let Some(own_path) = path.get(..=position) else { continue };
        enclosing.extend(path[..position].iter().map(|cgroup| cgroup.cgroup_id));
        let cgroup = path[position];
        let workload = found
            .entry(cgroup.cgroup_id)
            .or_insert_with(|| Workload::new(view, name.clone(), names::spell(&directory_names(own_path)), cgroup));
        // The log of one container may be gone, while that of another still names the pod.
        workload.identity.learn(&name);
        if let Some(part) = part.filter(|part| !workload.parts.contains(part)) {
            workload.parts.push(part);
        }
    }
    let mut name_counts: BTreeMap<String, usize> = BTreeMap::new();
    for workload in found.values() {
        *name_counts.entry(workload.identity.name()).or_default() += 1;
    }
    let mut workloads: Vec<_> = found.into_values().collect();
    for workload in &mut workloads {
        workload.has_nested = enclosing.contains(&workload.totals.cgroup_id);
        workload.has_namesake = name_counts.get(&workload.identity.name()) > Some(&1);
    }
    workloads.sort_by_key(|workload| Reverse((workload.all_waste_ns(), workload.totals.held_ns)));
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
