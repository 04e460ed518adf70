//! What is remembered of each process, by PID and start time.

use super::idle::IdleWatch;
use super::shares::Shares;
use super::span::Span;
use crate::model::{
    Activity, Culprit, EventKind, GpuId, GpuSet, GpuState, Load, Metric, NamedProcess, Numbering, Owner, Pid, Process,
    ProcessSummary, Snapshot, total_memory,
};
use crate::support::{clock::SECOND, sorted};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

/// The kernel's line about an error can come after the process that it killed has gone.
const DEPARTED_ARE_KEPT_NS: u64 = 60 * SECOND;
const MOST_DEPARTED: usize = 4096;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ProcessHistory {
    pub pid: Pid,
    pub owner: Owner,
    pub peak_memory: u64,
    /// Where the driver lists it now.
    pub listed_on: GpuSet,
    /// Where it was when that GPU's processes could last be listed. It may still be there.
    pub unseen_on: GpuSet,
    pub ever_on: GpuSet,
    /// Samples from before this time are of an earlier process with the same PID.
    pub born_ns: u64,
    pub first_seen_ns: u64,
    /// It was on its GPU when the daemon first looked, so its beginning was not seen.
    pub was_found_running: bool,
    /// It is known from maps that had no events, so the next step gives it its start.
    #[serde(skip)]
    pub lacks_start_event: bool,
    #[serde(skip)]
    pub watch: IdleWatch,
    #[serde(skip)]
    pub busy_pct: Option<u8>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ProcessLedger {
    /// Sorted by PID.
    histories: Vec<ProcessHistory>,
    /// The time of each entry's latest sample, which a new session does not have. Sorted by PID.
    samples: Vec<(Pid, GpuId, u64)>,
    /// With the time at which each left, the newest last.
    departed: VecDeque<(u64, Culprit)>,
    /// The driver's entries, corrected by what is remembered. Sorted by key.
    #[serde(skip)]
    entries: Vec<Process>,
    /// As they were before the latest step.
    #[serde(skip)]
    earlier_histories: Vec<ProcessHistory>,
    #[serde(skip)]
    starts_and_exits: Vec<EventKind>,
    /// The GPUs whose processes this daemon has listed at least once.
    #[serde(skip)]
    ever_listed: GpuSet,
}

impl ProcessLedger {
    /// Both must be sorted by PID.
    pub fn new(histories: Vec<ProcessHistory>, samples: Vec<(Pid, GpuId, u64)>) -> Self {
        Self { histories, samples, ..Self::default() }
    }

    /// Each process with its entries, by PID. One that is only remembered as unseen has no entries.
    pub fn all(&self) -> impl Iterator<Item = (&ProcessHistory, &[Process])> {
        let mut rest = &self.entries[..];
        self.histories.iter().map(move |history| (history, take_those_of(history.pid, &mut rest, |entry| entry.pid)))
    }

    pub fn listed(&self) -> impl Iterator<Item = (&ProcessHistory, &[Process])> {
        self.all().filter(|(_, entries)| !entries.is_empty())
    }

    pub fn entries(&self) -> &[Process] {
        &self.entries
    }

    pub fn histories(&self) -> impl Iterator<Item = &ProcessHistory> {
        self.histories.iter()
    }

    pub(super) fn has_mps_servers_name(&self, pid: Pid) -> bool {
        history_of(pid, &self.histories)
            .is_some_and(|history| history.owner.name.bytes().starts_with(b"nvidia-cuda-mps"))
    }

    /// Whether a process with that PID was on a GPU at the step before.
    pub(super) fn was_known(&self, pid: Pid) -> bool {
        history_of(pid, &self.earlier_histories).is_some()
    }

    /// Adds the cgroup to a process that the kernel has named. `owner` is what has that PID now.
    pub(super) fn culprit(&self, named: NamedProcess, owner: Option<&Owner>) -> Culprit {
        let pid = named.pid;
        let of_owner = |owner: &Owner| Culprit { pid, name: owner.name, cgroup: owner.cgroup };
        let departed = || self.departed.iter().rev().map(|(_, known)| *known).find(|known| known.pid == pid);
        let known = history_of(pid, &self.histories).map(|history| of_owner(&history.owner)).or_else(departed);
        let known = known.unwrap_or_else(|| of_owner(owner.unwrap_or(&Owner::default())));
        Culprit { name: if named.name.is_empty() { known.name } else { named.name }, ..known }
    }

    /// At the latest step or the one before, since a fault can take its processes with it. Most memory first.
    pub(super) fn lately_on(&self, gpu: GpuId) -> Vec<Pid> {
        let both = self.earlier_histories.iter().chain(self.histories.iter());
        let on_it = both.filter(|history| history.possibly_on().contains(gpu));
        let peaks: BTreeMap<Pid, u64> = on_it.map(|history| (history.pid, history.peak_memory)).collect();
        let mut pids: Vec<Pid> = peaks.keys().copied().collect();
        pids.sort_by_key(|pid| Reverse(peaks[pid]));
        pids
    }

    pub(super) fn forget_gpu(&mut self, gpu: GpuId) {
        for history in &mut self.histories {
            history.ever_on = history.ever_on.without(GpuSet::from_iter([gpu]));
        }
    }

    pub(super) fn step(&mut self, snapshot: &Snapshot, numbering: &Numbering, owners: &[(Pid, Owner)]) {
        let now_ns = snapshot.taken_at_ns;
        let those = |is_known: bool| -> GpuSet {
            let gpus = numbering.iter().filter(|(index, _)| snapshot.gpus[index.get()].processes_known == is_known);
            gpus.map(|(_, id)| id).collect()
        };
        let (listed_now, silent) = (those(true), those(false));
        let earlier = mem::replace(&mut self.histories, Vec::with_capacity(owners.len()));
        let earlier_samples = mem::take(&mut self.samples);
        self.entries.clear();
        let exit_of = |history: &ProcessHistory| {
            (!history.lacks_start_event).then(|| EventKind::ProcessExit(history.summary(now_ns)))
        };
        let left = earlier.iter().filter(|history| sorted::find(owners, history.pid).is_none());
        self.starts_and_exits.extend(left.filter_map(exit_of));
        let (mut later_entries, mut later_samples) = (&snapshot.processes[..], &earlier_samples[..]);
        for &(pid, owner) in owners {
            let listed = take_those_of(pid, &mut later_entries, |process| process.pid);
            let listed_on: GpuSet = listed.iter().filter_map(|process| numbering.id(process.gpu)).collect();
            let before = history_of(pid, &earlier);
            let same = before.filter(|history| history.is_of(&owner));
            let mut history = same.copied().unwrap_or(ProcessHistory {
                pid,
                born_ns: if before.is_some() { now_ns } else { owner.started_at_ns.unwrap_or(0) },
                first_seen_ns: now_ns,
                was_found_running: !listed_on.without(self.ever_listed).is_empty(),
                ..ProcessHistory::default()
            });
            if history.owner.started_at_ns.is_none() && self.ever_listed.is_empty() {
                // After a restart, nothing shows that such a PID is still the same process.
                history.peak_memory = 0;
            }
            history.update(owner, listed_on, silent);
            history.peak_memory = history.peak_memory.max(total_memory(listed));

            let is_there = !history.possibly_on().is_empty();
            if same.is_none() || !is_there {
                self.starts_and_exits.extend(before.and_then(exit_of));
            }
            if (same.is_none() || mem::take(&mut history.lacks_start_event)) && is_there {
                self.starts_and_exits.push(EventKind::ProcessStart(history.summary(now_ns)));
            }
            if is_there {
                self.histories.push(history);
            }
            let own_samples = take_those_of(pid, &mut later_samples, |sample| sample.0);
            for process in listed {
                let gpu = numbering.id(process.gpu);
                let before_ns = own_samples.iter().find(|sample| Some(sample.1) == gpu).map(|sample| sample.2);
                let entry = corrected(process, before_ns, history.born_ns, &snapshot.gpus[process.gpu.get()]);
                self.samples.extend(gpu.zip(entry.sampled_at_ns).map(|(gpu, at_ns)| (pid, gpu, at_ns)));
                self.entries.push(entry);
            }
        }
        self.ever_listed = self.ever_listed.union(listed_now);
        self.earlier_histories = earlier;
        self.remember_departures(now_ns);
    }

    fn remember_departures(&mut self, now_ns: u64) {
        for kind in &self.starts_and_exits {
            if let EventKind::ProcessExit(ProcessSummary { pid, name, cgroup, .. }) = *kind {
                self.departed.push_back((now_ns, Culprit { pid, name, cgroup }));
            }
        }
        let too_old = self.departed.partition_point(|(left_ns, _)| left_ns + DEPARTED_ARE_KEPT_NS < now_ns);
        self.departed.drain(..too_old.max(self.departed.len().saturating_sub(MOST_DEPARTED)));
    }

    pub(super) fn judge(&mut self, shares: &Shares, span: Span) {
        let mut rest = &self.entries[..];
        for history in &mut self.histories {
            let entries = take_those_of(history.pid, &mut rest, |entry| entry.pid);
            history.busy_pct = shares.busy_pct(entries).filter(|_| history.unseen_on.is_empty());
            let seen = entries.iter().map(|process| shares.activity_of(process));
            let unseen = (!history.unseen_on.is_empty()).then_some(Activity::Unknown);
            history.watch.step(seen.chain(unseen).max().unwrap_or_default(), span);
        }
    }

    pub(super) fn take_starts_and_exits(&mut self) -> Vec<EventKind> {
        mem::take(&mut self.starts_and_exits)
    }
}

impl ProcessHistory {
    fn is_of(&self, owner: &Owner) -> bool {
        match (self.owner.started_at_ns, owner.started_at_ns) {
            (Some(before), Some(now)) => before == now,
            // There was no process with that PID, unless looking for it failed.
            (None, Some(_)) => self.owner.cgroup_is_in_doubt,
            (_, None) => true,
        }
    }

    fn possibly_on(&self) -> GpuSet {
        self.listed_on.union(self.unseen_on)
    }

    fn update(&mut self, owner: Owner, listed_on: GpuSet, silent: GpuSet) {
        if owner.started_at_ns.is_some() || self.owner.started_at_ns.is_none() {
            self.owner = owner;
        } else {
            // An earlier daemon knew it, and the kernel no longer does.
            self.owner.has_ended |= !owner.cgroup_is_in_doubt;
        }
        let may_be_on_it = |gpu: &GpuId| silent.contains(*gpu) && !self.owner.has_ended;
        self.unseen_on = self.possibly_on().without(listed_on).iter().filter(may_be_on_it).collect();
        self.listed_on = listed_on;
        self.ever_on = self.ever_on.union(listed_on);
    }

    pub fn summary(&self, now_ns: u64) -> ProcessSummary {
        ProcessSummary {
            pid: self.pid,
            name: self.owner.name,
            cgroup: self.owner.cgroup,
            gpus: self.ever_on,
            peak_memory: self.peak_memory,
            lifetime_ns: now_ns.saturating_sub(self.first_seen_ns),
        }
    }
}

fn corrected(process: &Process, earlier_sample_ns: Option<u64>, born_ns: u64, gpu: &GpuState) -> Process {
    let is_its_own = |at_ns: &u64| *at_ns >= born_ns;
    let is_inherited = process.sampled_at_ns.is_some_and(|at_ns| !is_its_own(&at_ns));
    Process {
        sampled_at_ns: process.sampled_at_ns.max(earlier_sample_ns).filter(is_its_own),
        load: process.load.map(|load| if is_inherited { Load::default() } else { at_most_as_busy_as(gpu, load) }),
        ..*process
    }
}

/// A process's samples are averages over a second or more, which hide stalls that the GPU's own figure shows.
fn at_most_as_busy_as(gpu: &GpuState, load: Load) -> Load {
    let unless_idle = |metric, percent: u8| if gpu.metrics[metric] == Some(0) { 0 } else { percent };
    Load {
        sm: gpu.metrics[Metric::SmUtil].map_or(load.sm, |busy_pct| busy_pct.min(load.sm.into()) as u8),
        memory: unless_idle(Metric::SmUtil, load.memory),
        encoder: unless_idle(Metric::Encoder, load.encoder),
        decoder: unless_idle(Metric::Decoder, load.decoder),
    }
}

/// `histories` must be sorted by PID.
fn history_of(pid: Pid, histories: &[ProcessHistory]) -> Option<&ProcessHistory> {
    histories.get(histories.binary_search_by_key(&pid, |history| history.pid).ok()?)
}

/// For one pass through a list that is sorted by PID. Leaves in `rest` what comes after that process's items.
fn take_those_of<'a, Item>(pid: Pid, rest: &mut &'a [Item], pid_of: impl Fn(&Item) -> Pid) -> &'a [Item] {
    let (reached, later) = rest.split_at(rest.iter().take_while(|item| pid_of(item) <= pid).count());
    *rest = later;
    &reached[reached.iter().take_while(|item| pid_of(item) < pid).count()..]
}
