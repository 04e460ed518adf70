//! Which cgroups are pods, jobs, containers and units, what each was allocated, and what it did on each GPU.

mod claims;
mod errors;
mod totals;

pub(super) use errors::{lately_on, mark_hit};
pub use totals::{AllocationTotals, ErrorCounts, GpuTotals, Workload};

use super::cards::Cards;
use super::cgroups::CgroupTree;
use super::errors::ErrorReport;
use super::processes::ProcessLedger;
use super::shares::Shares;
use super::span::Span;
use crate::model::{
    Allocations, CgroupId, GpuId, GpuSet, GpuState, HostFacts, Numbering, Pace, Snapshot, WorkloadName, ancestry,
};
use crate::support::clock::SECOND;
use claims::Inventory;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use totals::{GpuUse, Step};

/// The totals of workloads without a GPU process are published this often.
const QUIET_PERIOD_NS: u64 = SECOND;

/// The workloads themselves are in the tree's accounts. None of this needs to outlast the daemon.
#[derive(Default)]
pub struct WorkloadTracker {
    /// The reading that the workloads follow.
    pub allocations: Allocations,
    /// What its names were matched against.
    inventory: Inventory,
    numbering: Numbering,
    /// A running workload was given only devices that this node is not known to have.
    pub has_unmatched_grant: bool,
    /// Those whose records the latest step has outdated. None stands for all.
    pub changed: Option<BTreeSet<CgroupId>>,
    /// Those that had a GPU process at the latest step.
    active: BTreeSet<CgroupId>,
    all_changed_at_ns: u64,
    /// A workload is too new for the reading to say that it has no allocation.
    awaits_reading: bool,
}

/// The ledger's own parts have had their step.
pub(super) struct WorkloadInputs<'a> {
    pub snapshot: &'a Snapshot,
    pub host: &'a HostFacts,
    pub cards: &'a Cards,
    pub processes: &'a ProcessLedger,
    pub shares: &'a Shares,
    pub errors: &'a [ErrorReport],
}

impl WorkloadTracker {
    pub(super) fn step(&mut self, tree: &mut CgroupTree, inputs: &WorkloadInputs<'_>, span: Span) {
        let WorkloadInputs { snapshot, host, cards, processes, shares, errors } = *inputs;
        let (now_ns, numbering) = (span.end_ns, cards.numbering());
        let is_due = span.is_gap || now_ns >= self.all_changed_at_ns + QUIET_PERIOD_NS;
        let mut is_reshaped = std::mem::replace(&mut self.numbering, *numbering) != *numbering;
        for (cgroup, name) in &host.new_workloads {
            is_reshaped |= open(tree, *cgroup, name, now_ns);
        }
        if is_reshaped || self.has_news(&host.allocations, is_due, cards, snapshot) {
            let is_first_reading = self.allocations.read_at_ns == 0;
            self.allocations = host.allocations.clone();
            self.inventory = Inventory::of(cards, &snapshot.partitions);
            self.allocate(tree, is_first_reading, now_ns);
            is_reshaped = true;
        }
        self.allocations.read_at_ns = host.allocations.read_at_ns;
        if is_reshaped {
            merge_into_scheduled(tree);
        }

        let step = Step { snapshot, numbering, shares, span, in_doubt: gpus_in_doubt(snapshot, numbering, processes) };
        let uses = uses(processes, tree, &step);
        for &(id, gpu) in uses.keys() {
            if let Some(workload) = tree.workload_mut(id).filter(|workload| workload.gpu(gpu).is_none()) {
                workload.open_gpu(gpu);
                is_reshaped = true;
            }
        }
        for (id, workload) in tree.workloads_mut() {
            workload.charge(|gpu| uses.get(&(id, gpu)), &step);
        }
        for report in errors {
            errors::count_hits(report, tree, span);
            errors::blame(report, tree);
        }

        let active: BTreeSet<_> = uses.keys().map(|&(id, _)| id).collect();
        let changed = &std::mem::replace(&mut self.active, active) | &self.active;
        self.changed = (!is_due && !is_reshaped && errors.is_empty()).then_some(changed);
        if self.changed.is_none() {
            self.all_changed_at_ns = now_ns;
        }
    }

    fn has_news(&self, reading: &Allocations, is_due: bool, cards: &Cards, snapshot: &Snapshot) -> bool {
        let known = &self.allocations;
        let has_grants = !reading.grants.by_cgroup.is_empty();
        !Arc::ptr_eq(&known.grants, &reading.grants)
            || (&known.sources_read, &known.sources_failed) != (&reading.sources_read, &reading.sources_failed)
            || self.awaits_reading && known.read_at_ns != reading.read_at_ns
            || is_due && has_grants && self.inventory != Inventory::of(cards, &snapshot.partitions)
    }

    /// Matches the grants with the node's GPUs, and tells every workload what it has.
    fn allocate(&mut self, tree: &mut CgroupTree, is_first_reading: bool, now_ns: u64) {
        let grants = Arc::clone(&self.allocations.grants);
        let (mut claims, mut places, mut granted) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for (&id, grant) in &grants.by_cgroup {
            let known = tree.workload_mut(id);
            let mut indices = known.as_ref().map(|workload| workload.indices.clone()).unwrap_or_default();
            self.inventory.resolve_indices(&grant.devices, &mut indices);
            let claimed = self.inventory.claims(&grant.devices, &indices);
            if claimed.as_ref().is_some_and(|claimed| !claimed.is_empty()) || known.is_some() {
                granted.push((id, &grant.name, indices));
                places.extend(ancestry(id, &grants.places));
            }
            claims.insert(id, claimed);
        }
        self.has_unmatched_grant = claims.values().any(Option::is_none);
        tree.keep_open(&places);
        for (id, name, indices) in granted {
            open(tree, id, name, now_ns);
            let Some(account) = tree.account_mut(id) else { continue };
            let Some(workload) = &mut account.workload else { continue };
            workload.indices = indices;
            account.lacks_beginning |= is_first_reading && !workload.allocation_was_known;
        }
        self.awaits_reading = false;
        for (id, workload) in tree.workloads_mut() {
            let is_covered = self.allocations.covers(&workload.name);
            let is_too_new = self.allocations.read_at_ns <= workload.first_seen_ns && !workload.allocation_was_known;
            self.awaits_reading |= is_covered && is_too_new;
            let otherwise = || (is_covered && !is_too_new).then(Vec::new);
            workload.allocate(claims.remove(&id).unwrap_or_else(otherwise));
        }
    }
}

/// Makes that cgroup a workload, or adds to its name. Returns whether that was news.
fn open(tree: &mut CgroupTree, id: CgroupId, name: &WorkloadName, now_ns: u64) -> bool {
    let Some(account) = tree.account_mut(id) else { return false };
    let before = account.workload.as_ref().map(|workload| workload.name.clone());
    let workload = account.workload.get_or_insert_with(|| Box::new(Workload::new(name.clone(), now_ns)));
    workload.name.learn(name);
    before.as_ref() != Some(&workload.name)
}

/// A container or a unit that turns out to lie in a pod or a job is no workload of its own.
fn merge_into_scheduled(tree: &mut CgroupTree) {
    let is_scheduled = |(_, workload): (CgroupId, &Workload)| workload.name.kind.is_scheduled();
    let unscheduled = tree.workloads().filter(|(_, workload)| !workload.name.kind.is_scheduled());
    let ids = unscheduled.map(|(account, _)| account.id);
    let parts: Vec<CgroupId> = ids.filter(|&id| tree.enclosing_workloads(id).any(is_scheduled)).collect();
    for id in parts {
        if let Some(account) = tree.account_mut(id) {
            account.workload = None;
        }
    }
}

/// A process counts for every workload that it lies in.
fn uses(processes: &ProcessLedger, tree: &CgroupTree, step: &Step<'_>) -> BTreeMap<(CgroupId, GpuId), GpuUse> {
    let mut uses: BTreeMap<_, GpuUse> = BTreeMap::new();
    let mut workloads = Vec::new();
    for (history, entries) in processes.all() {
        let Some(cgroup) = history.owner.cgroup else { continue };
        workloads.clear();
        workloads.extend(tree.enclosing_workloads(cgroup));
        for process in entries {
            let Some(gpu) = step.numbering.id(process.gpu) else { continue };
            let mut own = GpuUse { units: step.shares.unit_of(process.gpu, process.instance), ..GpuUse::default() };
            own.tally.count_entry(history, process, step.shares, step.span);
            let forbids = |(_, workload): &(CgroupId, &Workload)| {
                workload.allocation_is_known && !workload.gpu(gpu).is_some_and(|totals| totals.allows(process))
            };
            // The driver can list a process for a moment after its job has ended and lost its allocation.
            if !history.owner.has_ended && workloads.iter().all(forbids) {
                own.unallocated = own.tally.held;
            }
            for &(id, _) in &workloads {
                let gpu_use = uses.entry((id, gpu)).or_default();
                gpu_use.tally.add(&own.tally);
                gpu_use.units.add(own.units);
                gpu_use.unallocated.add(own.unallocated);
            }
        }
        for gpu in history.unseen_on.iter() {
            let unseen = step.shares.whole_gpus(GpuSet::from_iter([gpu]));
            for &(id, _) in &workloads {
                uses.entry((id, gpu)).or_default().tally.unobserved.add(unseen);
            }
        }
    }
    for (cgroup, gpu, joint) in &tree.joint_work {
        for (id, _) in tree.enclosing_workloads(*cgroup) {
            uses.entry((id, *gpu)).or_default().tally.add(joint);
        }
    }
    uses
}

/// Those on which a workload cannot be shown to have no process.
fn gpus_in_doubt(snapshot: &Snapshot, numbering: &Numbering, processes: &ProcessLedger) -> GpuSet {
    let is_unlisted = |gpu: &GpuState| !gpu.processes_known || gpu.pace != Pace::Normal;
    let unlisted = numbering.iter().filter(|(index, _)| is_unlisted(&snapshot.gpus[index.get()])).map(|(_, id)| id);
    let unplaced = processes.histories().filter(|history| history.owner.cgroup.is_none());
    unlisted.chain(unplaced.flat_map(|history| history.listed_on.iter())).collect()
}
