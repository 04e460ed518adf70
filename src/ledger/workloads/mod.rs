//! The bill of each pod, job, container and unit: what it was allocated, what it held and what it used.
//!
//! A workload is a cgroup of the tree, and lasts as long as its entry there.

mod accounts;
mod claims;

pub use accounts::{ErrorCounts, GpuAccount, WorkloadAccount};

use super::cgroups::CgroupTree;
use super::gpus::GpuHistory;
use super::processes::ProcessLedger;
use super::shares::Shares;
use super::span::Span;
use super::witnesses::Sighting;
use crate::model::*;
use crate::support::clock::SECOND;
use accounts::{Presence, Step};
use claims::Inventory;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The totals of workloads without a GPU process are published this often.
const QUIET_PERIOD_NS: u64 = SECOND;
/// An error can end a process before it is reported.
const MEETS_ERRORS_FOR_NS: u64 = SECOND;

#[derive(Default)]
pub struct WorkloadLedger {
    accounts: BTreeMap<CgroupId, Box<WorkloadAccount>>,
    /// The reading that the accounts follow.
    pub allocations: Allocations,
    /// What its names were matched against.
    inventory: Inventory,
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

/// The other parts of the ledger, after their own step.
pub(super) struct Surroundings<'a> {
    pub gpus: &'a [GpuHistory],
    pub processes: &'a ProcessLedger,
    pub shares: &'a Shares,
    pub sightings: &'a [Sighting],
    pub cgroups: &'a mut CgroupTree,
}

impl WorkloadLedger {
    pub fn restore(accounts: impl Iterator<Item = WorkloadAccount>) -> Self {
        Self { accounts: accounts.map(|account| (account.id, Box::new(account))).collect(), ..Self::default() }
    }

    /// By id.
    pub fn accounts(&self) -> impl Iterator<Item = &WorkloadAccount> {
        self.accounts.values().map(Box::as_ref)
    }

    pub fn get(&self, id: CgroupId) -> Option<&WorkloadAccount> {
        self.accounts.get(&id).map(Box::as_ref)
    }

    /// The workloads that this cgroup is or lies in, the innermost first.
    pub fn enclosing(&self, cgroup: CgroupId, tree: &CgroupTree) -> impl Iterator<Item = &WorkloadAccount> {
        tree.ancestry(cgroup).filter_map(|cgroup| self.get(cgroup.id))
    }

    pub(super) fn step(&mut self, snapshot: &Snapshot, host: &HostFacts, around: Surroundings<'_>, span: Span) {
        let Surroundings { gpus, processes, shares, sightings, cgroups } = around;
        let now_ns = span.end_ns;
        let is_due = span.is_gap || now_ns >= self.all_changed_at_ns + QUIET_PERIOD_NS;
        let mut is_reshaped = self.follow_gpus(gpus);
        for (cgroup, name) in &host.new_workloads {
            is_reshaped |= self.open(*cgroup, name, now_ns);
        }
        if is_reshaped || self.has_news(&host.allocations, is_due, gpus, snapshot) {
            self.allocations = host.allocations.clone();
            self.inventory = Inventory::of(gpus, &snapshot.partitions);
            self.allocate(cgroups, now_ns);
            is_reshaped = true;
        }
        self.allocations.read_at_ns = host.allocations.read_at_ns;
        if is_reshaped || is_due {
            self.close_accounts(cgroups);
        }

        let step = Step { snapshot, shares, span, in_doubt: gpus_in_doubt(snapshot, processes) };
        let presences = self.presences(processes, cgroups, &step);
        for &(id, index) in presences.keys() {
            if let Some(account) = self.accounts.get_mut(&id).filter(|account| account.gpu(index).is_none()) {
                account.open_gpu(index);
                is_reshaped = true;
            }
        }
        self.charge(&presences, gpus, cgroups, &step);
        for sighting in sightings {
            self.count_error(sighting, now_ns);
            self.blame(sighting, cgroups, gpus);
        }

        let active: BTreeSet<_> = presences.keys().map(|&(id, _)| id).collect();
        let changed = &std::mem::replace(&mut self.active, active) | &self.active;
        self.changed = (!is_due && !is_reshaped && sightings.is_empty()).then_some(changed);
        if self.changed.is_none() {
            self.all_changed_at_ns = now_ns;
        }
    }

    /// Gives each account the index that its GPU has now. Returns whether any has changed.
    fn follow_gpus(&mut self, gpus: &[GpuHistory]) -> bool {
        let uuids = || gpus.iter().map(|gpu| &gpu.identity.uuid);
        if self.inventory.uuids().eq(uuids()) {
            return false;
        }
        let all_accounts = self.accounts.values_mut().flat_map(|account| &mut account.gpus);
        for account in all_accounts.filter(|account| !account.uuid.is_empty()) {
            account.index = uuids().position(|uuid| *uuid == account.uuid).and_then(GpuIndex::new);
        }
        true
    }

    /// Returns whether that was news.
    fn open(&mut self, id: CgroupId, name: &WorkloadName, now_ns: u64) -> bool {
        let before = self.get(id).map(|account| account.name.clone());
        let account =
            self.accounts.entry(id).or_insert_with(|| Box::new(WorkloadAccount::new(id, name.clone(), now_ns)));
        account.name.learn(name);
        before.as_ref() != Some(&account.name)
    }

    fn has_news(&self, reading: &Allocations, is_due: bool, gpus: &[GpuHistory], snapshot: &Snapshot) -> bool {
        let known = &self.allocations;
        let has_grants = !reading.grants.by_cgroup.is_empty();
        !Arc::ptr_eq(&known.grants, &reading.grants)
            || (&known.sources_read, &known.sources_failed) != (&reading.sources_read, &reading.sources_failed)
            || self.awaits_reading && known.read_at_ns != reading.read_at_ns
            || is_due && has_grants && self.inventory != Inventory::of(gpus, &snapshot.partitions)
    }

    /// Matches the grants with the node's GPUs, and tells every account what it has.
    fn allocate(&mut self, tree: &mut CgroupTree, now_ns: u64) {
        let grants = Arc::clone(&self.allocations.grants);
        let mut claims = BTreeMap::new();
        let mut places = BTreeMap::new();
        for (&id, grant) in &grants.by_cgroup {
            let claimed = self.inventory.claims(&grant.devices);
            if claimed.as_ref().is_some_and(|claimed| !claimed.is_empty()) || self.accounts.contains_key(&id) {
                self.open(id, &grant.name, now_ns);
                places.extend(ancestry(id, &grants.places));
            }
            claims.insert(id, claimed);
        }
        self.has_unmatched_grant = claims.values().any(Option::is_none);
        tree.keep_open(&places);
        self.awaits_reading = false;
        for account in self.accounts.values_mut() {
            let is_covered = self.allocations.covers(&account.name);
            let is_too_new = self.allocations.read_at_ns <= account.first_seen_ns && !account.allocation_was_known;
            self.awaits_reading |= is_covered && is_too_new;
            let otherwise = || (is_covered && !is_too_new).then(Vec::new);
            account.allocate(claims.remove(&account.id).unwrap_or_else(otherwise));
        }
    }

    /// Drops those that the tree has forgotten, and those that have turned out to be parts of a job.
    fn close_accounts(&mut self, tree: &CgroupTree) {
        let is_over = |account: &&WorkloadAccount| {
            let is_scheduled = |account: &WorkloadAccount| account.name.kind.is_scheduled();
            tree.account(account.id).is_none()
                || !is_scheduled(account) && self.enclosing(account.id, tree).any(is_scheduled)
        };
        let over: Vec<_> = self.accounts().filter(is_over).map(|account| account.id).collect();
        for id in over {
            self.accounts.remove(&id);
        }
    }

    /// A process counts for every workload that it lies in.
    fn presences(
        &self,
        processes: &ProcessLedger,
        tree: &CgroupTree,
        step: &Step<'_>,
    ) -> BTreeMap<(CgroupId, GpuIndex), Presence> {
        let mut presences: BTreeMap<_, Presence> = BTreeMap::new();
        let mut workloads = Vec::new();
        for (history, entries) in processes.all() {
            let Some(cgroup) = history.owner.cgroup else { continue };
            workloads.clear();
            workloads.extend(self.enclosing(cgroup, tree));
            for process in entries {
                let mut own =
                    Presence { units: step.shares.unit_of(process.gpu, process.instance), ..Presence::default() };
                own.tally.count_entry(history, process, step.shares, step.span);
                let forbids = |workload: &&WorkloadAccount| {
                    workload.allocation_is_known && !workload.gpu(process.gpu).is_some_and(|gpu| gpu.allows(process))
                };
                // The driver can list a process for a moment after its job has ended and lost its allocation.
                if !history.owner.has_ended && workloads.iter().all(forbids) {
                    own.unallocated = own.tally.held;
                }
                for workload in &workloads {
                    let presence = presences.entry((workload.id, process.gpu)).or_default();
                    presence.tally.add(&own.tally);
                    presence.units.add(own.units);
                    presence.unallocated.add(own.unallocated);
                }
            }
            for gpu in history.unseen_on.iter() {
                for workload in &workloads {
                    presences
                        .entry((workload.id, gpu))
                        .or_default()
                        .tally
                        .unobserved
                        .add(step.shares.unit_of(gpu, None));
                }
            }
        }
        for (cgroup, gpu, joint) in &tree.joint_work {
            for workload in self.enclosing(*cgroup, tree) {
                presences.entry((workload.id, *gpu)).or_default().tally.add(joint);
            }
        }
        presences
    }

    fn charge(
        &mut self,
        presences: &BTreeMap<(CgroupId, GpuIndex), Presence>,
        gpus: &[GpuHistory],
        tree: &CgroupTree,
        step: &Step<'_>,
    ) {
        let now_ns = step.span.end_ns;
        for account in self.accounts.values_mut() {
            for gpu in &mut account.gpus {
                let presence = gpu.index.and_then(|index| presences.get(&(account.id, index)));
                gpu.charge(presence, account.allocation_is_known, step);
                if presence.is_some() || gpu.is_allocated && account.allocation_is_known {
                    account.last_seen_ns = now_ns;
                }
                if let Some(history) = gpu.index.and_then(|index| gpus.get(index.get())).filter(|_| gpu.uuid.is_empty())
                {
                    gpu.uuid = history.identity.uuid;
                }
            }
            if account.first_seen_ns == now_ns {
                let of_cgroup = tree.account(account.id).map(|cgroup| cgroup.usage).unwrap_or_default();
                account.earlier = of_cgroup.minus(&account.usage());
            }
        }
    }

    fn count_error(&mut self, sighting: &Sighting, now_ns: u64) {
        let GpuError { xid, count, .. } = sighting.error;
        let all_gpus = self.accounts.values_mut().flat_map(|account| &mut account.gpus);
        for gpu in all_gpus.filter(|gpu| gpu.index == Some(sighting.gpu) && count > 0 && !sighting.is_history) {
            if gpu.is_allocated || gpu.last_used_ns.is_some_and(|at_ns| now_ns <= at_ns + MEETS_ERRORS_FOR_NS) {
                let xids = gpu.errors.xids.saturating_add(count.try_into().unwrap_or(u32::MAX));
                gpu.errors = ErrorCounts { xids, last_xid: xid, last_at_ns: sighting.at_ns, ..gpu.errors };
            }
        }
    }

    fn blame(&mut self, sighting: &Sighting, tree: &CgroupTree, gpus: &[GpuHistory]) {
        let Some(cgroup) = sighting.error.culprit.and_then(|culprit| culprit.cgroup) else { return };
        for ancestor in tree.ancestry(cgroup) {
            let Some(account) = self.accounts.get_mut(&ancestor.id) else { continue };
            let gpu = account.open_gpu(sighting.gpu);
            (gpu.uuid, gpu.was_used) = (gpus[sighting.gpu.get()].identity.uuid, true);
            let caused = gpu.errors.caused.saturating_add(sighting.blamed.try_into().unwrap_or(u32::MAX));
            let (xids, last_xid) = (gpu.errors.xids.max(caused), sighting.error.xid);
            gpu.errors = ErrorCounts { xids, last_xid, last_at_ns: sighting.at_ns, caused, last_caused: last_xid };
        }
    }
}

/// Those on which a workload cannot be shown to have no process.
fn gpus_in_doubt(snapshot: &Snapshot, processes: &ProcessLedger) -> GpuSet {
    let is_unlisted = |gpu: &GpuState| !gpu.processes_known || gpu.pace != Pace::Normal;
    let unlisted = GpuIndex::all().filter(|index| is_unlisted(&snapshot.gpus[index.get()]));
    let unplaced = processes.all().filter(|(history, _)| history.owner.cgroup.is_none());
    unlisted.chain(unplaced.flat_map(|(_, entries)| entries).map(|process| process.gpu)).collect()
}
