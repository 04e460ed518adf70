//! What is remembered of each process, by PID and start time.

use crate::model::{Owner, Pid, Process, Snapshot, total_memory};
use crate::support::sorted::Cursor;
use std::mem;

#[derive(Clone, Copy, Default)]
pub struct ProcessHistory {
    pub owner: Owner,
    pub peak_memory: u64,
}

#[derive(Default)]
pub struct ProcessLedger {
    /// Sorted.
    histories: Vec<(Pid, ProcessHistory)>,
    /// The driver's entries, completed from what is remembered. Sorted by key.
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

    /// Each process with its entries, of which there is at least one.
    pub fn iter(&self) -> impl Iterator<Item = (&ProcessHistory, &[Process])> {
        self.histories.iter().map(|(_, history)| history).zip(by_pid(&self.entries))
    }

    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub fn step(&mut self, snapshot: &Snapshot) {
        mem::swap(&mut self.histories, &mut self.earlier_histories);
        mem::swap(&mut self.entries, &mut self.earlier_entries);
        self.histories.clear();
        self.entries.clear();
        let mut owners = Cursor(&snapshot.owners);
        let mut earlier = self.earlier_histories.iter().zip(by_pid(&self.earlier_entries)).peekable();
        for listed in by_pid(&snapshot.processes) {
            let pid = listed[0].pid;
            let owner = owners.seek(pid).copied().unwrap_or_default();
            while earlier.next_if(|((known, _), _)| *known < pid).is_some() {}
            // Another start time means another process.
            let same =
                earlier.next_if(|((known, was), _)| *known == pid && was.owner.started_at_ns == owner.started_at_ns);
            let (peak, remembered) = same.map_or((0, &[][..]), |((_, was), entries)| (was.peak_memory, entries));
            self.histories.push((pid, ProcessHistory { owner, peak_memory: peak.max(total_memory(listed)) }));
            for process in listed {
                // A new session has no sample of an idle process.
                let before = remembered.iter().find(|entry| entry.gpu == process.gpu);
                let sampled_at_ns = process.sampled_at_ns.max(before.and_then(|entry| entry.sampled_at_ns));
                let sampled_at_ns = sampled_at_ns.filter(|&at_ns| Some(at_ns) >= owner.started_at_ns);
                self.entries.push(Process { sampled_at_ns, ..*process });
            }
        }
    }
}

fn by_pid(entries: &[Process]) -> impl Iterator<Item = &[Process]> {
    entries.chunk_by(|one, other| one.pid == other.pid)
}
