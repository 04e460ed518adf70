//! Divides each GPU among the workloads that have it, so that a node's bills never add up to more than its GPUs.

use crate::ledger::cgroups::CgroupTree;
use crate::ledger::energy::part_of;
use crate::ledger::shares::{Shares, Units, WHOLE};
use crate::model::{Bill, CgroupId, GpuIndex};

/// One workload's right to a GPU or a partition, for the time since the previous step.
pub(super) struct Stake {
    pub workload: CgroupId,
    pub gpu: GpuIndex,
    pub basis: Basis,
    /// The partitions of which it was given one, or else `unit` itself.
    pub pool: Units,
    pub unit: Units,
    pub time_ns: u64,
    /// The part of that time for which the unit's present load stands.
    pub watched_ns: u64,
    pub may_have_unseen_process: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    Allocated,
    /// It has a process there.
    Held,
}

pub(super) fn settle(stakes: &mut Vec<Stake>, tree: &mut CgroupTree, shares: &Shares) {
    // A monitor or a display server on a job's GPU takes nothing off the job's bill.
    let mut allocated = Units::default();
    for stake in stakes.iter().filter(|stake| stake.basis == Basis::Allocated) {
        allocated.add(stake.unit);
    }
    stakes.retain(|stake| {
        stake.basis == Basis::Allocated
            || !allocated.overlaps(stake.unit) && !allocated.overlaps(shares.unit_of(stake.gpu, None))
    });
    stakes.sort_unstable_by_key(|stake| (stake.gpu, stake.pool));
    for on_gpu in stakes.chunk_by(|one, other| one.gpu == other.gpu) {
        let parts = || {
            on_gpu.chunk_by(|one, other| one.pool == other.pool).flat_map(|sharers| {
                let count = sharers.len() as u64;
                let part = move |stake: &Stake| shares.size_of(stake.unit) * stake.pool.count().min(count) / count;
                sharers.iter().map(move |stake| (stake, part(stake)))
            })
        };
        // It is more than the whole only if a GPU was given out both whole and in partitions.
        let demand = parts().map(|(_, part)| part).sum::<u64>().max(WHOLE);
        for (stake, part) in parts() {
            if let Some(workload) = tree.workload_mut(stake.workload) {
                charge(&mut workload.bill, stake, part_of(part, WHOLE, demand), shares);
            }
        }
    }
    stakes.clear();
}

/// `part` is the stake's fraction of one GPU.
fn charge(bill: &mut Bill, stake: &Stake, part: u64, shares: &Shares) {
    let time_ns = part_of(stake.time_ns, part, WHOLE);
    let total_ns = match stake.basis {
        Basis::Allocated => &mut bill.allocated_ns,
        Basis::Held => &mut bill.unallocated_ns,
    };
    *total_ns = total_ns.saturating_add(time_ns);
    let idle = shares.idle_part(stake.unit, stake.may_have_unseen_process);
    let judged_ns = idle.map_or(0, |_| part_of(stake.watched_ns, part, WHOLE));
    bill.wasted_ns = bill.wasted_ns.saturating_add(part_of(judged_ns, idle.unwrap_or(0), WHOLE));
    bill.unknown_ns = bill.unknown_ns.saturating_add(time_ns.saturating_sub(judged_ns));
}
