//! The pods, jobs, containers and units, as the daemon publishes them in `gpu_workload`.

mod advice;
mod allocation;
pub mod command;
pub mod findings;
mod json;
mod report;
mod select;
pub mod table;

pub use crate::host::names::{Identity, identify};
pub use crate::host::node_files::NodeFiles;
pub use allocation::{Allocation, NodeAllocation};
pub use select::find;

use super::activity::Activity;
use super::view::{View, if_valid};
use crate::host::names::{self, Part};
use crate::model::{Bill, CgroupId, WorkloadName, run_id};
use crate::records::workload_name;
use crate::schema::{
    CGROUP_ESTIMATED, CGROUP_LACKS_BEGINNING, CGROUP_VALID_ENERGY, CgroupTotals, PID_VALID_MEMORY, Records,
    WORKLOAD_LACKS_END, WORKLOAD_VALID_THROTTLING, WORKLOAD_VALID_XIDS, WorkloadRecord,
};
use crate::support::sorted;
use std::cmp::Reverse;
use std::collections::BTreeMap;

pub struct Workload<'a> {
    pub identity: WorkloadName,
    pub path: String,
    pub totals: CgroupTotals,
    pub record: &'a WorkloadRecord,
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
    fn new(view: &'a View, record: &'a WorkloadRecord) -> Self {
        let path = path_of(&view.records, record.cgroup_id);
        // The record's totals differ from the tree's only by rounding, and are exactly the sums of its GPUs'.
        let totals = CgroupTotals {
            cgroup_id: record.cgroup_id,
            held_ns: record.held_ns,
            busy_ns: record.busy_ns,
            unjudged_ns: record.unjudged_ns,
            unobserved_ns: record.unobserved_ns,
            energy_mj: record.energy_mj,
            ..path.last().map(|&&cgroup| cgroup).unwrap_or_default()
        };
        Self {
            identity: workload_name(record),
            path: names::spell(&directory_names(&path)),
            totals,
            record,
            allocation: Allocation::of(record),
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

    pub fn unused_ns(&self) -> Option<u64> {
        self.allocation?.unused_ns
    }

    /// None for a count of 0 where no error would have been seen.
    pub fn if_errors_watched<Count: Default + PartialEq>(&self, count: Count) -> Option<Count> {
        (self.has(WORKLOAD_VALID_XIDS) || count != Count::default()).then_some(count)
    }

    /// None for a time of 0 where the driver does not tell.
    pub fn if_throttling_watched(&self, time_ns: u64) -> Option<u64> {
        (self.has(WORKLOAD_VALID_THROTTLING) || time_ns > 0).then_some(time_ns)
    }

    pub fn bill(&self) -> Bill {
        let record = self.record;
        Bill {
            allocated_ns: record.billed_allocated_ns,
            unallocated_ns: record.billed_unallocated_ns,
            busy_ns: record.billed_busy_ns,
            wasted_ns: record.billed_wasted_ns,
            unknown_ns: record.billed_unknown_ns,
            energy_uj: self.energy_mj().map(|_| record.billed_energy_mj.saturating_mul(1000)),
        }
    }

    pub fn run_id(&self) -> String {
        run_id(CgroupId(self.record.cgroup_id), self.record.first_seen_boottime_ns)
    }

    /// It had a GPU before the bridge first saw it.
    pub fn lacks_beginning(&self) -> bool {
        self.has(CGROUP_LACKS_BEGINNING)
    }

    /// It let go of a GPU while the bridge could not look.
    pub fn lacks_end(&self) -> bool {
        self.has(WORKLOAD_LACKS_END)
    }

    fn has(&self, bit: u32) -> bool {
        self.record.valid_fields & bit != 0
    }

    /// Allocated and unused, or held and idle.
    fn all_waste_ns(&self) -> Option<u64> {
        let unused_ns = self.unused_ns().filter(|&unused_ns| unused_ns > 0);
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

/// The workload that this cgroup is or lies in. None if the maps have none.
pub fn identity_of(view: &View, node: &NodeFiles, cgroup_id: u64) -> Option<Identity> {
    let path = path_of(&view.records, cgroup_id);
    let (position, record) = workloads_on(view, &path).next()?;
    Some(Identity::within(workload_name(record), position, &directory_names(&path), node))
}

/// The workloads on that path with their positions, the innermost first.
fn workloads_on<'a>(view: &'a View, path: &[&CgroupTotals]) -> impl Iterator<Item = (usize, &'a WorkloadRecord)> {
    let cgroups = path.iter().enumerate().rev();
    cgroups.filter_map(|(position, cgroup)| Some((position, sorted::find(&view.records.workloads, cgroup.cgroup_id)?)))
}

fn directory_names(path: &[&CgroupTotals]) -> Vec<String> {
    path.iter().map(|cgroup| cgroup.name.to_string()).collect()
}

/// The most wasteful first.
pub fn list<'a>(view: &'a View, node: &NodeFiles) -> Vec<Workload<'a>> {
    let records = view.records.workloads.iter().filter(|_| view.status().is_some());
    let mut found: BTreeMap<u64, Workload<'a>> =
        records.map(|(id, record)| (*id, Workload::new(view, record))).collect();
    for (id, _) in &view.records.cgroup_tree {
        let path = path_of(&view.records, *id);
        let mut on_path = workloads_on(view, &path);
        let Some((position, innermost)) = on_path.next() else { continue };
        if let Some(workload) = found.get_mut(&innermost.cgroup_id) {
            let seen = Identity::within(workload.identity.clone(), position, &directory_names(&path), node);
            workload.identity = seen.workload;
            workload.parts.extend(seen.part.filter(|part| !workload.parts.contains(part)));
        }
        for (_, outer) in on_path {
            found.entry(outer.cgroup_id).and_modify(|outer| outer.has_nested = true);
        }
    }
    let mut name_counts: BTreeMap<String, usize> = BTreeMap::new();
    for workload in found.values() {
        *name_counts.entry(workload.identity.name()).or_default() += 1;
    }
    let mut workloads: Vec<_> = found.into_values().collect();
    for workload in &mut workloads {
        workload.has_namesake = name_counts.get(&workload.identity.name()) > Some(&1);
    }
    workloads.sort_by_key(|workload| Reverse((workload.all_waste_ns(), workload.totals.held_ns)));
    workloads
}

#[cfg(test)]
mod tests;
