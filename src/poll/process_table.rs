//! The processes on one GPU: the lists say who exists, and the samples only add how busy each is.

use crate::backend::interface::{Answer, Listed, Sample};
use crate::model::{Kind, Load, Pid, Process};
use crate::support::clock::MILLISECOND;

/// "No sample" cannot be told from "idle". A load stands until its sample would be older than this at the next look.
const LOAD_LIFETIME_NS: u64 = 1900 * MILLISECOND;

#[derive(Default)]
pub struct ProcessTable {
    /// The latest answer of each kind of list.
    lists: [Vec<Listed>; 3],
    /// Sorted by PID. The merge fills in their GPU.
    processes: Vec<Process>,
}

impl ProcessTable {
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// Returns whether a PID is new.
    pub fn replace_list(&mut self, kind: Kind, entries: &[Listed]) -> bool {
        if self.lists[kind as usize] == entries {
            return false;
        }
        self.lists[kind as usize] = entries.to_vec();
        let mut listed = self.lists.concat();
        listed.sort_unstable_by_key(|entry| (entry.pid, entry.instance));
        let previous = std::mem::take(&mut self.processes);
        let mut any_new = false;
        for entries in listed.chunk_by(|one, other| one.pid == other.pid) {
            let pid = entries[0].pid;
            let known = previous.binary_search_by_key(&pid, |known| known.pid).ok().map(|position| previous[position]);
            any_new |= known.is_none();
            self.processes.push(Process {
                pid,
                kinds: entries.iter().map(|entry| entry.kind).collect(),
                instance: entries.iter().find_map(|entry| entry.instance),
                memory: memory_of(entries),
                ..known.unwrap_or_default()
            });
        }
        any_new
    }

    pub fn forget_loads(&mut self) {
        for process in &mut self.processes {
            process.load = None;
        }
    }

    /// `next_look_ns` is when samples will be taken again.
    pub fn take_samples(&mut self, answer: &Answer, next_look_ns: u64) {
        let has_lapsed =
            |process: &Process| process.sampled_at_ns.is_none_or(|at_ns| next_look_ns > at_ns + LOAD_LIFETIME_NS);
        let without_sample = (!answer.samples_may_be_missing).then(Load::default);
        for process in &mut self.processes {
            if process.load.is_none() || has_lapsed(process) {
                process.load = without_sample;
            }
        }
        for sample in &answer.samples {
            if let Sample::Unusable { pid } = *sample
                && let Some(process) = self.find(pid).filter(|process| has_lapsed(process))
            {
                process.load = None;
            }
            if let Sample::Idle { pid } = *sample
                && let Some(process) = self.find(pid)
            {
                process.load = Some(Load::default());
            }
        }
        for sample in &answer.samples {
            // One reply can hold several samples of a PID, in any order.
            if let Sample::Taken { pid, at_ns, load } = *sample
                && let Some(process) = self.find(pid).filter(|process| process.sampled_at_ns <= Some(at_ns))
            {
                process.load = Some(load);
                process.sampled_at_ns = Some(at_ns);
            }
        }
    }

    fn find(&mut self, pid: Pid) -> Option<&mut Process> {
        let position = self.processes.binary_search_by_key(&pid, |process| process.pid).ok()?;
        self.processes.get_mut(position)
    }
}

/// Each list reports a process's whole memory, so lists are not added up. Distinct MIG instances are.
fn memory_of(entries: &[Listed]) -> Option<u64> {
    let (mut whole_gpu, mut instances) = (None, None);
    for same_instance in entries.chunk_by(|one, other| one.instance == other.instance) {
        let memory = same_instance.iter().filter_map(|entry| entry.memory).max();
        match (same_instance[0].instance, memory) {
            (None, _) => whole_gpu = memory,
            (Some(_), Some(memory)) => instances = Some(memory.saturating_add(instances.unwrap_or(0))),
            (Some(_), None) => {}
        }
    }
    whole_gpu.max(instances)
}
