//! The account of one cgroup. A pod's, a job's or a unit's is that of its cgroup.

use super::idle::IdleWatch;
use super::shares::Shares;
use super::span::Span;
use super::tally::{Tally, Usage};
use super::workload::Workload;
use crate::model::{CgroupId, CgroupPlace, GpuSet, Xid};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub id: CgroupId,
    pub place: CgroupPlace,
    pub peak_memory: u64,
    pub usage: Usage,
    /// Some of its usage is its part of an MPS server's.
    pub is_estimated: bool,
    /// It already had a GPU when a daemon first saw it, so its totals are too low by an unknown amount.
    pub lacks_beginning: bool,
    pub caused_errors: u64,
    pub last_caused: Xid,
    pub empty_since_ns: Option<u64>,
    pub removed_at_ns: Option<u64>,
    /// Its name, its allocation and its totals on each GPU, if this cgroup is a workload.
    pub workload: Option<Box<Workload>>,
    #[serde(skip)]
    pub current: CurrentUse,
}

/// What a cgroup has on the GPUs at the latest step.
#[derive(Clone, Copy, Default)]
pub struct CurrentUse {
    pub busy_pct: Option<u8>,
    pub watch: IdleWatch,
    pub memory: u64,
    pub memory_is_complete: bool,
    pub process_count: u32,
    pub gpus: GpuSet,
}

impl Account {
    pub(super) fn charge(&mut self, tally: &Tally, shares: &Shares, span: Span) {
        self.usage.add(&tally.usage(shares, span));
        self.is_estimated |= tally.is_estimated;
        self.peak_memory = self.peak_memory.max(tally.memory);
        self.current = CurrentUse {
            busy_pct: tally.busy_pct(shares),
            watch: self.current.watch,
            memory: tally.memory,
            memory_is_complete: !tally.lacks_memory,
            process_count: tally.process_count,
            gpus: tally.gpus,
        };
        self.current.watch.step(tally.activity.unwrap_or_default(), span);
        if tally.activity.is_some() {
            self.empty_since_ns = None;
            self.removed_at_ns = None;
        } else {
            self.empty_since_ns.get_or_insert(span.end_ns);
        }
    }

    pub(super) fn note_removal(&mut self, now_ns: u64) {
        if self.empty_since_ns.is_some() {
            self.removed_at_ns.get_or_insert(now_ns);
        }
    }
}
