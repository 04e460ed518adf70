//! Adds one step to a workload's totals on each of its GPUs.

use super::bills::{Basis, Stake};
use crate::ledger::energy::part_of;
use crate::ledger::shares::{Shares, Units, WHOLE};
use crate::ledger::span::Span;
use crate::ledger::tally::Tally;
use crate::ledger::workload::{AllocationTotals, Claim, GpuTotals, NOTABLE_LOSS_NS, Workload};
use crate::model::{
    Bill, CgroupId, GpuId, GpuIndex, GpuSet, Metric, Numbering, Partition, Process, Snapshot, throttle,
};

/// What a workload does on one GPU at one step.
#[derive(Clone, Copy, Default)]
pub(super) struct GpuUse {
    pub tally: Tally,
    /// Where it has a process, however new.
    pub units: Units,
    /// The part of `tally.held` that it is known not to have been allocated.
    pub unallocated: Units,
    pub own: OwnUse,
}

/// The part of a tally that is not of a workload inside this one.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnUse {
    held: Units,
    busy: u64,
    energy_uj: Option<u64>,
}

impl OwnUse {
    pub fn add(&mut self, tally: &Tally) {
        self.held.add(tally.held);
        self.busy += tally.busy;
        self.energy_uj = [self.energy_uj, tally.energy_uj].into_iter().flatten().reduce(u64::saturating_add);
    }
}

/// What one step adds to a workload's totals on one GPU.
struct Charge<'a> {
    allocation: AllocationTotals,
    workload: CgroupId,
    bill: &'a mut Bill,
    stakes: &'a mut Vec<Stake>,
}

/// What one step knows of the whole node.
pub(super) struct Step<'a> {
    pub snapshot: &'a Snapshot,
    pub numbering: &'a Numbering,
    pub shares: &'a Shares,
    pub span: Span,
    /// GPUs that may have a process whose workload is not known.
    pub in_doubt: GpuSet,
    pub reads_kernel_log: bool,
}

impl Workload {
    pub(super) fn charge<'a>(
        &mut self,
        id: CgroupId,
        use_of: impl Fn(GpuId) -> Option<&'a GpuUse>,
        step: &Step<'_>,
        stakes: &mut Vec<Stake>,
    ) {
        let only_reserves = self.name.reserves_for_others();
        for totals in &mut self.gpus {
            let (gpu_use, earlier_stakes) = (use_of(totals.gpu), stakes.len());
            let mut charge =
                Charge { allocation: AllocationTotals::default(), workload: id, bill: &mut self.bill, stakes };
            totals.charge(gpu_use, self.allocation_is_known, &mut charge, step);
            let mut added = charge.allocation;
            if only_reserves {
                added.unused_ns = 0;
            }
            if self.awaits_reading || self.passed_on.contains(totals.gpu) {
                stakes.truncate(earlier_stakes);
            }
            totals.allocation.add(&added);
            self.allocation.add(&added);
            if gpu_use.is_some() || totals.is_allocated && self.allocation_is_known {
                self.last_seen_ns = step.span.end_ns;
            }
        }
    }
}

impl GpuTotals {
    pub(super) fn allows(&self, process: &Process) -> bool {
        self.claims.iter().any(|claim| match (claim, process.instance) {
            (Claim::Partition(candidates), Some(instance)) => candidates.contains(&instance),
            _ => true,
        })
    }

    fn charge(
        &mut self,
        gpu_use: Option<&GpuUse>,
        allocation_is_known: bool,
        charge: &mut Charge<'_>,
        step: &Step<'_>,
    ) {
        let now_ns = step.span.end_ns;
        let is_counting = self.is_allocated || gpu_use.is_some();
        let since_ns = std::mem::replace(&mut self.counted_until_ns, is_counting.then_some(now_ns));
        let span =
            Span { length_ns: since_ns.map_or(step.span.length_ns, |ns| now_ns.saturating_sub(ns)), ..step.span };
        self.is_used_without_allocation = gpu_use.is_some_and(|gpu_use| !gpu_use.unallocated.is_empty());
        if since_ns.is_some() && !self.is_allocated {
            let in_gap_ns = if span.is_gap && !is_counting { span.length_ns } else { 0 };
            self.lacks_end |= self.unconfirmed_ns.max(in_gap_ns) >= NOTABLE_LOSS_NS;
        }
        let Some(index) = step.numbering.index(self.gpu).filter(|_| is_counting) else {
            self.unconfirmed_ns = 0;
            return;
        };
        let step = &Step { span, ..*step };
        self.watched.errors |= step.snapshot.gpus[index.get()].xids_watched || step.reads_kernel_log;
        if let Some(gpu_use @ GpuUse { own, .. }) = gpu_use {
            charge.allocation.unallocated_ns = part_of(span.length_ns, step.shares.size_of(gpu_use.unallocated), WHOLE);
            self.charge_use(index, gpu_use, step);
            charge.bill.add_work(part_of(span.length_ns, own.busy, WHOLE), own.energy_uj);
            for unit in own.held.iter() {
                charge.stakes.push(Stake { basis: Basis::Held, ..self.stake(charge.workload, index, unit, step) });
            }
        }
        if !self.is_allocated {
            self.unconfirmed_ns = 0;
        } else if !allocation_is_known {
            self.unconfirmed_ns = self.unconfirmed_ns.saturating_add(span.length_ns);
            // Nobody else may be billed for what this one will be, if its allocation has lasted.
            let whole_gpu = self.stake(charge.workload, index, step.shares.unit_of(index, None), step);
            charge.stakes.push(Stake { time_ns: 0, watched_ns: 0, ..whole_gpu });
        } else if since_ns.is_some() {
            // Nothing shows that a new allocation was there for the time that has just passed.
            self.charge_allocation(index, gpu_use.map(|gpu_use| gpu_use.units), charge, step);
        }
    }

    fn stake(&self, workload: CgroupId, gpu: GpuIndex, unit: Units, step: &Step<'_>) -> Stake {
        Stake {
            workload,
            gpu,
            basis: Basis::Allocated,
            pool: unit,
            unit,
            time_ns: step.span.length_ns,
            watched_ns: if step.span.is_gap { 0 } else { step.span.length_ns },
            may_have_unseen_process: step.in_doubt.contains(self.gpu),
        }
    }

    fn charge_use(&mut self, index: GpuIndex, gpu_use: &GpuUse, step: &Step<'_>) {
        let Step { snapshot, shares, span, .. } = *step;
        let time_of = |units: Units| part_of(span.length_ns, shares.size_of(units), WHOLE);
        let tally = &gpu_use.tally;
        self.was_used = true;
        self.last_used_ns = Some(span.end_ns);
        self.usage.add(&tally.usage(shares, span));
        self.peak_memory = self.peak_memory.max(tally.memory);
        self.note_size(index, gpu_use.units, step);

        let metrics = &snapshot.gpus[index.get()].metrics;
        let whole_gpu = (shares.unit_of(index, None), metrics[Metric::SmActive]);
        let partitions = step.partitions_of(index).map(|(unit, partition)| (unit, partition.sm_active.map(u64::from)));
        for (unit, active_pct) in partitions.chain([whole_gpu]).filter(|(unit, _)| tally.held.overlaps(*unit)) {
            let Some(active_pct) = active_pct else { continue };
            self.sm_measured_ns = self.sm_measured_ns.saturating_add(time_of(unit));
            self.sm_active_ns = self.sm_active_ns.saturating_add(part_of(time_of(unit), active_pct, 100));
        }
        self.watched.throttling |= metrics[Metric::Throttle].is_some();
        let reasons = metrics[Metric::Throttle].unwrap_or(0) & !throttle::IDLE;
        if reasons != 0 && !tally.held.is_empty() {
            self.throttled_ns = self.throttled_ns.saturating_add(time_of(tally.held));
            self.throttle_reasons |= reasons;
        }
    }

    /// `present` is where it has processes; None if it has none on this GPU, not even an unseen one.
    fn charge_allocation(&mut self, index: GpuIndex, present: Option<Units>, charge: &mut Charge<'_>, step: &Step<'_>) {
        let Step { shares, span, .. } = *step;
        let whole_gpu = shares.unit_of(index, None);
        let (mut allocated, mut unused) = (Units::default(), Units::default());
        let time_ns = span.length_ns.saturating_add(std::mem::take(&mut self.unconfirmed_ns));
        let earlier_stakes = charge.stakes.len();
        for claim in &self.claims {
            let Claim::Partition(candidates) = claim else {
                (allocated, unused) = (whole_gpu, if present.is_none() { whole_gpu } else { Units::default() });
                charge.stakes.truncate(earlier_stakes);
                charge.stakes.push(Stake { time_ns, ..self.stake(charge.workload, index, whole_gpu, step) });
                break;
            };
            // A process that is on the GPU itself is in a partition that cannot be seen, perhaps this one.
            let is_used = |unit: &Units| present.is_some_and(|on| on.overlaps(*unit) || on.overlaps(whole_gpu));
            let units = candidates.iter().map(|&instance| shares.unit_of(index, Some(instance)));
            let mut pool = Units::default();
            units.clone().for_each(|unit| pool.add(unit));
            let free = units.filter(|unit| *unit != whole_gpu && !allocated.overlaps(*unit));
            if let Some(unit) = free.max_by_key(is_used) {
                allocated.add(unit);
                charge.stakes.push(Stake { pool, time_ns, ..self.stake(charge.workload, index, unit, step) });
                unused.add(if is_used(&unit) { Units::default() } else { unit });
            }
        }
        charge.allocation.allocated_ns = part_of(time_ns, shares.size_of(allocated), WHOLE);
        if !span.is_gap && !step.in_doubt.contains(self.gpu) {
            self.watched.processes = true;
            charge.allocation.unused_ns = part_of(span.length_ns, shares.size_of(unused), WHOLE);
        }
        self.note_size(index, allocated, step);
    }

    fn note_size(&mut self, index: GpuIndex, units: Units, step: &Step<'_>) {
        let size = if units.overlaps(step.shares.unit_of(index, None)) {
            step.snapshot.gpus[index.get()].metrics[Metric::MemTotal].unwrap_or(0)
        } else {
            let partitions = step.partitions_of(index).filter(|(unit, _)| units.overlaps(*unit));
            partitions.filter_map(|(_, partition)| partition.mem_total).fold(0, u64::saturating_add)
        };
        self.memory_size = self.memory_size.max(size);
    }
}

impl Step<'_> {
    fn partitions_of(&self, gpu: GpuIndex) -> impl Iterator<Item = (Units, &Partition)> {
        let partitions = self.snapshot.partitions.iter().filter(move |partition| partition.gpu == gpu);
        let with_units =
            partitions.map(move |partition| (self.shares.unit_of(gpu, Some(partition.instance)), partition));
        with_units.filter(move |(unit, _)| *unit != self.shares.unit_of(gpu, None))
    }
}
