//! Tells each workload which GPUs it has, which others it may have, or that this is unknown.

use super::claims::{Claims, Inventory};
use crate::ledger::cgroups::CgroupTree;
use crate::ledger::workload::{Claim, Workload};
use crate::model::{AllocationSource, Allocations, CgroupId, GpuId, GpuSet, WorkloadKind};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Findings {
    /// A running workload was given a device that cannot be matched with one of this node's.
    pub has_unmatched_grant: bool,
    /// A source that cannot be seen may have given out a GPU.
    pub has_hidden_source: bool,
    /// The GPUs that someone may have been given without its showing.
    pub in_doubt: GpuSet,
    /// A workload is too new for the reading to say that it has no allocation.
    pub(super) awaits_reading: bool,
}

pub(super) fn assign(
    tree: &mut CgroupTree,
    mut claims: BTreeMap<CgroupId, Claims>,
    reading: &Allocations,
    inventory: &Inventory,
) -> Findings {
    let hidden = gpus_of_hidden_sources(reading, inventory);
    let has_unmatched_grant = claims.values().any(|claims| claims.has_unmatched);
    let in_doubt = if has_unmatched_grant { inventory.gpus() } else { hidden };
    let mut findings =
        Findings { has_unmatched_grant, has_hidden_source: !hidden.is_empty(), in_doubt, awaits_reading: false };
    let reservers = tree.workloads().filter(|(_, workload)| workload.name.reserves_for_others());
    let reserved: Vec<(GpuId, Claim)> =
        reservers.filter_map(|(account, _)| claims.get(&account.id)).flat_map(|claims| claims.found.clone()).collect();
    let mut borrowed = Vec::new();

    for (id, workload) in tree.workloads_mut().filter(|(_, workload)| !workload.has_ended) {
        let own = claims.remove(&id);
        let is_pod = workload.name.kind == WorkloadKind::Pod;
        let is_covered = reading.covers(&workload.name, workload.job_file.as_ref());
        let is_too_new = reading.read_at_ns <= workload.first_seen_ns && !workload.allocation_was_known;
        let has_unmatched = own.as_ref().is_some_and(|own| own.has_unmatched);
        workload.awaits_reading = is_covered && is_too_new && own.is_none();
        findings.awaits_reading |= workload.awaits_reading;
        workload.may_also_have = match () {
            () if has_unmatched || !is_covered => inventory.gpus(),
            () if is_pod => hidden,
            () => GpuSet::default(),
        };
        if workload.name.kind.is_scheduled() {
            findings.in_doubt = findings.in_doubt.union(workload.may_also_have);
        }
        let mut found = own.map(|own| own.found).or_else(|| (is_covered && !is_too_new).then(Vec::new));
        if let Some(found) = found.as_mut().filter(|found| is_pod && found.is_empty()) {
            found.extend(reserved.iter().filter(|(gpu, _)| has_opened(workload, *gpu)).cloned());
            borrowed.extend(found.iter().map(|&(gpu, _)| gpu));
        }
        let may_have_some = has_unmatched || uses_one_that_it_may_have(workload);
        workload.allocate(found.filter(|found| !found.is_empty() || !may_have_some));
    }
    note_what_is_passed_on(tree, borrowed.into_iter().collect());
    findings
}

fn has_opened(workload: &Workload, gpu: GpuId) -> bool {
    workload.gpu(gpu).is_some_and(|totals| totals.was_used)
}

fn uses_one_that_it_may_have(workload: &Workload) -> bool {
    workload
        .gpus
        .iter()
        .any(|totals| totals.was_used && !totals.was_allocated && workload.may_also_have.contains(totals.gpu))
}

/// Where one of kubelet's files is read, so that there is a kubelet, and the other cannot be seen.
fn gpus_of_hidden_sources(reading: &Allocations, inventory: &Inventory) -> GpuSet {
    let is_only = |read, hidden| reading.sources_read.contains(&read) && reading.sources_hidden.contains(&hidden);
    if is_only(AllocationSource::DevicePlugins, AllocationSource::Dra) {
        // A GPU is given out by a device plugin or by DRA, and never by both.
        let registered = inventory.claims(&reading.grants.registered, &[]).found;
        inventory.gpus().without(registered.into_iter().map(|(gpu, _)| gpu).collect())
    } else if is_only(AllocationSource::Dra, AllocationSource::DevicePlugins) {
        inventory.gpus()
    } else {
        GpuSet::default()
    }
}

/// A pod is not billed for a GPU that it has given to a job inside it, or has reserved for pods that use it.
fn note_what_is_passed_on(tree: &mut CgroupTree, borrowed: GpuSet) {
    let mut inside: BTreeMap<CgroupId, GpuSet> = BTreeMap::new();
    for (account, workload) in tree.workloads() {
        let allocated: GpuSet =
            workload.gpus.iter().filter(|totals| totals.is_allocated).map(|totals| totals.gpu).collect();
        for (outer, _) in tree.enclosing_workloads(account.id).skip(1) {
            let passed_on = inside.entry(outer).or_default();
            *passed_on = passed_on.union(allocated);
        }
    }
    for (id, workload) in tree.workloads_mut() {
        workload.passed_on =
            if workload.name.reserves_for_others() { borrowed } else { inside.remove(&id).unwrap_or_default() };
    }
}
