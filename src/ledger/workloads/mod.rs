//! Which cgroups are pods, jobs, containers and units, what each was allocated, and what it did on each GPU.

mod bills;
mod charge;
mod claims;
mod endings;
mod errors;
mod grants;

pub use endings::FinalBills;
pub(super) use errors::{lately_on, mark_hit};

use super::cards::Cards;
use super::cgroups::CgroupTree;
use super::processes::ProcessLedger;
use super::shares::Shares;
use super::span::Span;
use super::workload::Workload;
use crate::model::{
    Allocations, Bill, CgroupId, Ending, ErrorReport, GpuId, GpuSet, GpuState, HostFacts, LogState, Numbering, Pace,
    Snapshot, WorkloadName, ancestry,
};
use crate::support::clock::SECOND;
use bills::Stake;
use charge::{GpuUse, Step};
use claims::Inventory;
use grants::Findings;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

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
    pub findings: Findings,
    /// Those whose records the latest step has outdated. None stands for all.
    pub changed: Option<BTreeSet<CgroupId>>,
    /// Those that had a GPU process at the latest step.
    active: BTreeSet<CgroupId>,
    all_changed_at_ns: u64,
    /// A workload has ended, or has opened another GPU, which may change what it is taken to have been given.
    must_allocate: bool,
    stakes: Vec<Stake>,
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
    pub(super) fn step(
        &mut self,
        tree: &mut CgroupTree,
        bills: &mut FinalBills,
        inputs: &WorkloadInputs<'_>,
        span: Span,
    ) {
        let WorkloadInputs { snapshot, host, cards, processes, shares, errors } = *inputs;
        let (now_ns, numbering) = (span.end_ns, cards.numbering());
        let is_due = span.is_gap || now_ns >= self.all_changed_at_ns + QUIET_PERIOD_NS;
        let mut is_reshaped = std::mem::replace(&mut self.numbering, *numbering) != *numbering;
        is_reshaped |= std::mem::take(&mut self.must_allocate);
        for mut account in std::mem::take(&mut tree.evicted_workloads) {
            let ending = if account.removed_at_ns.is_some() { Ending::Removed } else { Ending::Forgotten };
            bills.close(&mut account, ending);
        }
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
            merge_into_scheduled(tree, bills);
        }

        let reads_kernel_log = host.log.progress.state == LogState::Reading;
        let step = Step {
            snapshot,
            numbering,
            shares,
            span,
            in_doubt: gpus_in_doubt(snapshot, numbering, processes),
            reads_kernel_log,
        };
        let uses = uses(processes, tree, &step);
        for &(id, gpu) in uses.keys() {
            if let Some(workload) = tree.workload_mut(id).filter(|workload| workload.gpu(gpu).is_none()) {
                workload.open_gpu(gpu);
                (is_reshaped, self.must_allocate) = (true, true);
            }
        }
        for (id, workload) in tree.workloads_mut() {
            workload.charge(id, |gpu| uses.get(&(id, gpu)), &step, &mut self.stakes);
        }
        bills::settle(&mut self.stakes, tree, shares);
        for report in errors {
            errors::count_hits(report, tree, span);
            errors::blame(report, tree);
        }

        if !host.removed_cgroups.is_empty() {
            for account in tree.accounts_mut().filter(|account| account.removed_at_ns.is_some()) {
                self.must_allocate |= bills.close(account, Ending::Removed);
            }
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
        let has_grants = !reading.sources_read.is_empty() || !reading.grants.by_cgroup.is_empty();
        !Arc::ptr_eq(&known.grants, &reading.grants)
            || (&known.sources_read, &known.sources_failed) != (&reading.sources_read, &reading.sources_failed)
            || (&known.sources_hidden, &known.damaged_job_files)
                != (&reading.sources_hidden, &reading.damaged_job_files)
            || self.findings.awaits_reading && known.read_at_ns != reading.read_at_ns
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
            if !claimed.found.is_empty() || known.is_some() {
                granted.push((id, grant, indices));
                places.extend(ancestry(id, &grants.places));
            }
            claims.insert(id, claimed);
        }
        tree.keep_open(&places);
        for (id, grant, indices) in granted {
            open(tree, id, &grant.name, now_ns);
            let Some(account) = tree.account_mut(id) else { continue };
            let Some(workload) = &mut account.workload else { continue };
            workload.indices = indices;
            workload.job_file.clone_from(&grant.job_file);
            account.lacks_beginning |= is_first_reading && !workload.allocation_was_known;
        }
        self.findings = grants::assign(tree, claims, &self.allocations, &self.inventory);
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
fn merge_into_scheduled(tree: &mut CgroupTree, bills: &mut FinalBills) {
    let is_scheduled = |(_, workload): (CgroupId, &Workload)| workload.name.kind.is_scheduled();
    let unscheduled = tree.workloads().filter(|(_, workload)| !workload.name.kind.is_scheduled());
    let ids = unscheduled.map(|(account, _)| account.id);
    let parts: Vec<CgroupId> = ids.filter(|&id| tree.enclosing_workloads(id).any(is_scheduled)).collect();
    for id in parts {
        if let Some(account) = tree.account_mut(id) {
            if account.workload.as_ref().is_some_and(|workload| workload.bill != Bill::default()) {
                bills.close(account, Ending::Forgotten);
            }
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
                workload.allocation_is_known
                    && !workload.may_also_have.contains(gpu)
                    && !workload.gpu(gpu).is_some_and(|totals| totals.allows(process))
            };
            // The driver can list a process for a moment after its job has ended and lost its allocation.
            if !history.owner.has_ended && workloads.iter().all(forbids) {
                own.unallocated = own.tally.held;
            }
            for (depth, &(id, _)) in workloads.iter().enumerate() {
                let gpu_use = uses.entry((id, gpu)).or_default();
                if depth == 0 {
                    gpu_use.own.add(&own.tally);
                }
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
        for (depth, (id, _)) in tree.enclosing_workloads(*cgroup).enumerate() {
            let gpu_use = uses.entry((id, *gpu)).or_default();
            gpu_use.tally.add(joint);
            if depth == 0 {
                gpu_use.own.add(joint);
            }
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
