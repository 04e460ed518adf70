//! What a cgroup or a workload has on the GPUs at one step, and the GPU time that this comes to.

use super::energy::part_of;
use super::processes::ProcessHistory;
use super::shares::{Shares, Units, WHOLE};
use super::span::Span;
use crate::model::{Activity, GpuSet, Process};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// None if there is no GPU process, not even an unseen one.
    pub activity: Option<Activity>,
    pub process_count: u32,
    pub gpus: GpuSet,
    pub memory: u64,
    pub lacks_memory: bool,
    pub held: Units,
    pub unjudged: Units,
    /// Those on which it has all the processes, and so is judged by the unit's own figure.
    pub judged_as_one: Units,
    pub unobserved: Units,
    pub busy: u64,
    pub energy_uj: Option<u64>,
    pub is_estimated: bool,
    pub was_found_running: bool,
}

/// Totals that only grow.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub held_ns: u64,
    pub busy_ns: u64,
    pub unjudged_ns: u64,
    pub unobserved_ns: u64,
    /// None if none was measured.
    pub energy_uj: Option<u64>,
}

impl Tally {
    pub fn count_process(&mut self, history: &ProcessHistory, entries: &[Process], shares: &Shares, span: Span) {
        self.add(&Self {
            activity: Some(history.watch.activity),
            process_count: u32::from(!entries.is_empty()),
            gpus: history.listed_on,
            lacks_memory: !history.unseen_on.is_empty(),
            unobserved: shares.whole_gpus(history.unseen_on),
            was_found_running: history.was_found_running,
            ..Self::default()
        });
        for process in entries {
            self.count_entry(history, process, shares, span);
        }
    }

    pub fn count_entry(&mut self, history: &ProcessHistory, process: &Process, shares: &Shares, span: Span) {
        self.memory = self.memory.saturating_add(process.memory.unwrap_or(0));
        self.lacks_memory |= process.memory.is_none();
        // Nothing shows that a newcomer was there for the time that has just passed.
        if history.first_seen_ns == span.end_ns {
            return;
        }
        let share = shares.of(process);
        if span.is_gap || !share.is_observed {
            return self.unobserved.add(share.unit);
        }
        self.held.add(share.unit);
        if !share.is_judged {
            self.unjudged.add(share.unit);
        }
        self.busy += share.busy;
        self.energy_uj = sum(self.energy_uj, share.energy_uj);
        self.is_estimated |= share.is_estimated;
    }

    pub fn add(&mut self, other: &Self) {
        self.activity = self.activity.max(other.activity);
        self.process_count += other.process_count;
        self.gpus = self.gpus.union(other.gpus);
        self.memory = self.memory.saturating_add(other.memory);
        self.lacks_memory |= other.lacks_memory;
        self.held.add(other.held);
        self.unjudged.add(other.unjudged);
        self.judged_as_one.add(other.judged_as_one);
        self.unobserved.add(other.unobserved);
        self.busy += other.busy;
        self.energy_uj = sum(self.energy_uj, other.energy_uj);
        self.is_estimated |= other.is_estimated;
        self.was_found_running |= other.was_found_running;
    }

    pub fn usage(&self, shares: &Shares, span: Span) -> Usage {
        let time_of = |fraction: u64| part_of(span.length_ns, fraction, WHOLE);
        let (held_ns, busy_ns) = (time_of(shares.size_of(self.held)), time_of(self.busy));
        let unjudged_ns = time_of(shares.size_of(self.unjudged.without(self.judged_as_one)));
        Usage {
            held_ns,
            busy_ns,
            unjudged_ns: unjudged_ns.min(held_ns.saturating_sub(busy_ns)),
            unobserved_ns: time_of(shares.size_of(self.unobserved.without(self.held))),
            energy_uj: self.energy_uj,
        }
    }

    /// Of all that it holds. None if any of that is unknown.
    pub fn busy_pct(&self, shares: &Shares) -> Option<u8> {
        let is_known = self.unjudged.without(self.judged_as_one).is_empty() && self.unobserved.is_empty();
        let held = Some(shares.size_of(self.held)).filter(|&held| is_known && held > 0)?;
        Some(((self.busy * 100 + held / 2) / held).min(100) as u8)
    }
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        self.held_ns = self.held_ns.saturating_add(other.held_ns);
        self.busy_ns = self.busy_ns.saturating_add(other.busy_ns);
        self.unjudged_ns = self.unjudged_ns.saturating_add(other.unjudged_ns);
        self.unobserved_ns = self.unobserved_ns.saturating_add(other.unobserved_ns);
        self.energy_uj = sum(self.energy_uj, other.energy_uj);
    }
}

fn sum(one: Option<u64>, other: Option<u64>) -> Option<u64> {
    one.or(other).map(|_| one.unwrap_or(0).saturating_add(other.unwrap_or(0)))
}
