//! What a workload has beyond the account of its cgroup: its name, its allocation and its totals on each GPU.

use super::tally::Usage;
use crate::model::{Bill, Ending, GpuId, GpuSet, InstanceId, WorkloadName, Xid};
use crate::support::clock::SECOND;
use serde::{Deserialize, Serialize};

/// Allocations are read no more often than this, so less time than that can always be missing.
pub(super) const NOTABLE_LOSS_NS: u64 = SECOND;

#[derive(Clone, Serialize, Deserialize)]
pub struct Workload {
    pub name: WorkloadName,
    pub first_seen_ns: u64,
    /// With a GPU process or an allocation.
    pub last_seen_ns: u64,
    pub allocation_is_known: bool,
    pub allocation_was_known: bool,
    pub allocation: AllocationTotals,
    /// The card that each index in its allocation meant when that was first read.
    pub indices: Vec<(usize, GpuId)>,
    /// Each that it was ever allocated or had a process on.
    pub gpus: Vec<GpuTotals>,
    pub bill: Bill,
    /// A release that kept no bills measured it first.
    pub bill_lacks_beginning: bool,
    /// Its bill is closed.
    pub has_ended: bool,
    /// The name of the file that last gave it its allocation, if it had one of its own.
    pub job_file: Option<String>,
    /// The GPUs that it may have been given without its showing.
    #[serde(skip)]
    pub(super) may_also_have: GpuSet,
    /// It is newer than the latest reading of the allocations, so what it holds may turn out to be allocated.
    #[serde(skip)]
    pub(super) awaits_reading: bool,
    /// Those of its GPUs for which other workloads are billed.
    #[serde(skip)]
    pub(super) passed_on: GpuSet,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GpuTotals {
    pub gpu: GpuId,
    /// As last known.
    pub is_allocated: bool,
    pub was_allocated: bool,
    pub was_used: bool,
    pub is_used_without_allocation: bool,
    pub usage: Usage,
    pub allocation: AllocationTotals,
    pub peak_memory: u64,
    /// Of the GPU, or of the partitions that the workload had.
    pub memory_size: u64,
    pub sm_active_ns: u64,
    pub sm_measured_ns: u64,
    pub throttled_ns: u64,
    pub throttle_reasons: u64,
    pub errors: ErrorCounts,
    /// It had the GPU when that got one of its latest faults.
    pub was_hit: bool,
    /// None while it has neither an allocation nor a process.
    pub counted_until_ns: Option<u64>,
    pub(super) last_used_ns: Option<u64>,
    /// Time that has passed while allocation was unknown. It counts if the allocation turns out to have lasted.
    pub unconfirmed_ns: u64,
    pub watched: Watched,
    /// It was last seen with this GPU, and let go of it while nobody could look.
    pub lacks_end: bool,
    #[serde(skip)]
    pub(super) claims: Vec<Claim>,
}

/// One allocated device on one GPU.
#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    WholeGpu,
    /// One of these partitions, which are equal in size. Only DRA leaves open which one.
    Partition(Vec<InstanceId>),
}

/// What could have been seen while a workload had a GPU. Without that, a total of 0 says nothing.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Watched {
    pub processes: bool,
    pub throttling: bool,
    pub errors: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct AllocationTotals {
    pub allocated_ns: u64,
    /// Allocated, and without a process.
    pub unused_ns: u64,
    /// Held without an allocation.
    pub unallocated_ns: u64,
}

impl AllocationTotals {
    pub(super) fn add(&mut self, other: &Self) {
        self.allocated_ns = self.allocated_ns.saturating_add(other.allocated_ns);
        self.unused_ns = self.unused_ns.saturating_add(other.unused_ns);
        self.unallocated_ns = self.unallocated_ns.saturating_add(other.unallocated_ns);
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ErrorCounts {
    pub xids: u32,
    pub last_xid: Xid,
    pub last_at_ns: u64,
    /// Those that the kernel's log blames on one of the workload's processes.
    pub caused: u32,
    pub last_caused: Xid,
}

impl Workload {
    pub fn new(name: WorkloadName, now_ns: u64) -> Self {
        Self {
            name,
            first_seen_ns: now_ns,
            last_seen_ns: now_ns,
            allocation_is_known: false,
            allocation_was_known: false,
            allocation: AllocationTotals::default(),
            indices: Vec::new(),
            gpus: Vec::new(),
            bill: Bill::default(),
            bill_lacks_beginning: false,
            has_ended: false,
            job_file: None,
            may_also_have: GpuSet::default(),
            awaits_reading: false,
            passed_on: GpuSet::default(),
        }
    }

    pub(super) fn gpu(&self, id: GpuId) -> Option<&GpuTotals> {
        self.gpus.iter().find(|totals| totals.gpu == id)
    }

    pub fn open_gpu(&mut self, id: GpuId) -> &mut GpuTotals {
        let position = self.gpus.iter().position(|totals| totals.gpu == id).unwrap_or_else(|| {
            // Most workloads have one GPU, and there can be thousands.
            self.gpus.reserve_exact(1);
            self.gpus.push(GpuTotals { gpu: id, ..GpuTotals::default() });
            self.gpus.len() - 1
        });
        &mut self.gpus[position]
    }

    pub(super) fn end(&mut self, ending: Ending) {
        self.has_ended = true;
        for totals in &mut self.gpus {
            totals.lacks_end |= totals.counted_until_ns.is_some()
                && (ending == Ending::Reboot || totals.unconfirmed_ns >= NOTABLE_LOSS_NS);
            (totals.is_allocated, totals.counted_until_ns) = (false, None);
            totals.claims.clear();
        }
    }

    pub fn lacks_end(&self) -> bool {
        self.gpus.iter().any(|totals| totals.lacks_end)
    }

    /// None says that its allocation is unknown.
    pub(super) fn allocate(&mut self, claims: Option<Vec<(GpuId, Claim)>>) {
        self.allocation_is_known = claims.is_some();
        let Some(claims) = claims else { return };
        self.allocation_was_known = true;
        for gpu in &mut self.gpus {
            gpu.claims.clear();
        }
        for (id, claim) in claims {
            self.open_gpu(id).claims.push(claim);
        }
        for gpu in &mut self.gpus {
            gpu.is_allocated = !gpu.claims.is_empty();
            gpu.was_allocated |= gpu.is_allocated;
        }
    }
}
