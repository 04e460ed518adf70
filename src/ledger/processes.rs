//! What is remembered of each process, by PID and start time.

use crate::model::{Condition, GpuIndex, GpuSet, Load, Owner, Pid, Process, Snapshot, total_memory};
use crate::support::sorted::Cursor;
use std::mem;

#[derive(Clone, Copy, Default)]
pub struct ProcessHistory {
    pub owner: Owner,
    pub peak_memory: u64,
    /// Where the driver lists it now.
    pub listed_on: GpuSet,
    /// Where it was when that GPU's processes could last be listed. It may still be there.
    pub unseen_on: GpuSet,
    /// Samples from before this time are of an earlier process with the same PID.
    pub born_ns: u64,
}

#[derive(Default)]
pub struct ProcessLedger {
    /// Sorted.
    histories: Vec<(Pid, ProcessHistory)>,
    /// The driver's entries, corrected by what is remembered. Sorted by key.
    entries: Vec<Process>,
    /// Working space.
    earlier_histories: Vec<(Pid, ProcessHistory)>,
    earlier_entries: Vec<Process>,
}

impl ProcessLedger {
    /// Both lists must be sorted, and have the same PIDs.
    pub fn restore(histories: Vec<(Pid, ProcessHistory)>, entries: Vec<Process>) -> Self {
        Self { histories, entries, ..Self::default() }
    }

    pub fn histories(&self) -> &[(Pid, ProcessHistory)] {
        &self.histories
    }

    /// Each listed process with its entries, of which there is at least one.
    pub fn listed(&self) -> impl Iterator<Item = (&ProcessHistory, &[Process])> {
        let histories = self.histories.iter().map(|(_, history)| history);
        histories.filter(|history| !history.listed_on.is_empty()).zip(by_pid(&self.entries))
    }

    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    /// The processes that this snapshot lacks only because their GPU says nothing.
    pub fn unseen_in(&self, snapshot: &Snapshot) -> impl Iterator<Item = Pid> {
        let silent = silent_gpus(snapshot);
        let unseen = self.histories.iter().filter(move |(_, history)| !history.possibly_on(silent).is_empty());
        unseen.map(|(pid, _)| *pid)
    }

    pub fn step(&mut self, snapshot: &Snapshot, owners: &[(Pid, Owner)]) {
        mem::swap(&mut self.histories, &mut self.earlier_histories);
        mem::swap(&mut self.entries, &mut self.earlier_entries);
        self.histories.clear();
        self.entries.clear();
        let silent = silent_gpus(snapshot);
        let mut earlier_histories = Cursor(&self.earlier_histories);
        let (mut listed, mut earlier_entries) = (&snapshot.processes[..], &self.earlier_entries[..]);
        for &(pid, owner) in owners {
            let listed = take_entries_of(pid, &mut listed);
            let earlier = earlier_histories.seek(pid);
            let same = earlier.filter(|was| was.is_of(&owner));
            let born_ns = if earlier.is_some() { snapshot.taken_at_ns } else { owner.started_at_ns.unwrap_or(0) };
            let mut history = same.copied().unwrap_or(ProcessHistory { born_ns, ..ProcessHistory::default() });
            let listed_on: GpuSet = listed.iter().map(|process| process.gpu).collect();
            history.unseen_on = GpuSet(if owner.has_ended { 0 } else { history.possibly_on(silent).0 & !listed_on.0 });
            history.listed_on = listed_on;
            history.peak_memory = history.peak_memory.max(total_memory(listed));
            // After a restart, the kernel no longer knows a process that has ended and is still listed.
            if owner.started_at_ns.is_some() || same.is_none() {
                history.owner = owner;
            }
            if !history.listed_on.is_empty() || !history.unseen_on.is_empty() {
                self.histories.push((pid, history));
            }
            let remembered = take_entries_of(pid, &mut earlier_entries);
            self.entries.extend(listed.iter().map(|process| corrected(process, remembered, history.born_ns)));
        }
    }
}

impl ProcessHistory {
    fn is_of(&self, owner: &Owner) -> bool {
        match (self.owner.started_at_ns, owner.started_at_ns) {
            (Some(before), Some(now)) => before == now,
            _ => true,
        }
    }

    fn possibly_on(&self, among: GpuSet) -> GpuSet {
        GpuSet((self.listed_on.0 | self.unseen_on.0) & among.0)
    }
}

fn corrected(process: &Process, remembered: &[Process], born_ns: u64) -> Process {
    let is_its_own = |at_ns: &u64| *at_ns >= born_ns;
    // A new session has no sample of an idle process.
    let before = remembered.iter().find(|entry| entry.gpu == process.gpu).and_then(|entry| entry.sampled_at_ns);
    let is_inherited = process.sampled_at_ns.is_some_and(|at_ns| !is_its_own(&at_ns));
    Process {
        sampled_at_ns: process.sampled_at_ns.max(before).filter(is_its_own),
        load: process.load.map(|load| if is_inherited { Load::default() } else { load }),
        ..*process
    }
}

fn silent_gpus(snapshot: &Snapshot) -> GpuSet {
    let is_silent = |gpu: &GpuIndex| {
        let state = &snapshot.gpus[gpu.get()];
        state.condition != Condition::NoDevice && !state.processes_known
    };
    GpuIndex::all().filter(is_silent).collect()
}

/// Advances a sorted list past that PID.
fn take_entries_of<'a>(pid: Pid, rest: &mut &'a [Process]) -> &'a [Process] {
    let start = rest.iter().take_while(|process| process.pid < pid).count();
    let length = rest[start..].iter().take_while(|process| process.pid == pid).count();
    let (entries, after) = rest[start..].split_at(length);
    *rest = after;
    entries
}

fn by_pid(entries: &[Process]) -> impl Iterator<Item = &[Process]> {
    entries.chunk_by(|one, other| one.pid == other.pid)
}
