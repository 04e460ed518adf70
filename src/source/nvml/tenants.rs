//! The processes on one GPU: the lists say who exists, and the samples only add how busy each is.

use super::driver::{Buffers, Device, Listed};
use super::error::Result;
use crate::ffi::ProcessSample;
use crate::model::{GpuIndex, InstanceId, Kind, Load, Process};
use crate::source::Tick;
use crate::support::clock::{self, MILLISECOND};

/// The driver samples as rarely as once a second, so a shorter look back would often find nothing.
const LOOK_BACK_NS: u64 = 1200 * MILLISECOND;
/// "No sample" cannot be told from "idle". A load stands until its sample would be older than this at the next look.
const LOAD_LIFETIME_NS: u64 = 1900 * MILLISECOND;
/// The driver's idea of the wall clock may run a little ahead of ours.
const CLOCK_TOLERANCE_NS: u64 = 50 * MILLISECOND;

#[derive(Default)]
pub struct Tenants {
    /// The latest answer of each of the three lists.
    listed: Vec<Listed>,
    lists_changed: bool,
    /// Sorted by PID.
    processes: Vec<Process>,
    previous: Vec<Process>,
}

impl Tenants {
    pub fn processes(&self) -> &[Process] {
        &self.processes
    }

    /// Replaces one list with what `read` appends. If that fails, the list stays as it was.
    pub fn replace_list(&mut self, kind: Kind, read: impl FnOnce(&mut Vec<Listed>) -> Result<()>) -> Result<()> {
        let old = self.listed.len();
        read(&mut self.listed).inspect_err(|_| self.listed.truncate(old))?;
        let mut positions = 0..;
        self.listed.retain(|entry| positions.next() >= Some(old) || entry.kind != kind);
        self.lists_changed = true;
        Ok(())
    }

    pub fn forget_list(&mut self, kind: Kind) {
        self.listed.retain(|entry| entry.kind != kind);
        self.lists_changed = true;
    }

    pub fn forget_loads(&mut self) {
        self.processes.iter_mut().for_each(|process| process.load = None);
    }

    /// Merges the lists into one entry for each PID. Returns whether a PID is new.
    pub fn merge_lists(&mut self, device: u8) -> bool {
        if !std::mem::take(&mut self.lists_changed) {
            return false;
        }
        self.listed.sort_unstable_by_key(|entry| (entry.pid, entry.mig_instance));
        std::mem::swap(&mut self.processes, &mut self.previous);
        self.processes.clear();
        let (mut previous, mut any_new) = (self.previous.iter().peekable(), false);
        for entries in self.listed.chunk_by(|one, other| one.pid == other.pid) {
            let pid = entries[0].pid;
            while previous.next_if(|known| known.pid < pid).is_some() {}
            let known = previous.next_if(|known| known.pid == pid);
            any_new |= known.is_none();
            self.processes.push(Process {
                pid,
                gpu: GpuIndex::new(device.into()).unwrap_or_default(),
                kinds: entries.iter().map(|entry| entry.kind).collect(),
                instance: entries.iter().find_map(|entry| entry.mig_instance).map(InstanceId),
                memory: memory_of(entries),
                ..known.copied().unwrap_or_default()
            });
        }
        any_new
    }

    pub fn read_loads(&mut self, device: &Device, tick: &Tick, next_look_ns: u64, buffers: &mut Buffers) -> Result<()> {
        if self.processes.is_empty() {
            return Ok(());
        }
        let since_ns = clock::boot_ns().saturating_sub(LOOK_BACK_NS);
        let samples = device.process_samples(tick.offset.to_wall(since_ns) / 1000, buffers)?;
        let now_ns = clock::boot_ns();
        for process in &mut self.processes {
            let expired = |sampled_ns: u64| now_ns.saturating_add(next_look_ns) > sampled_ns + LOAD_LIFETIME_NS;
            if process.load.is_none() || process.sampled_at_ns.is_none_or(expired) {
                process.load = Some(Load::default());
            }
        }
        for sample in samples {
            let sampled_ns = sample.wall_us.checked_mul(1000).and_then(|wall_ns| tick.offset.to_boot(wall_ns));
            let sampled_ns = sampled_ns.filter(|at_ns| (since_ns..=now_ns + CLOCK_TOLERANCE_NS).contains(at_ns));
            let position = self.processes.binary_search_by_key(&sample.pid, |process| process.pid.0);
            let (Some(sampled_ns), Some(load), Ok(position)) = (sampled_ns, load_of(sample), position) else {
                continue;
            };
            let process = &mut self.processes[position];
            // One reply can hold several samples of a PID, in any order.
            if process.sampled_at_ns <= Some(sampled_ns) {
                (process.load, process.sampled_at_ns) = (Some(load), Some(sampled_ns.min(now_ns)));
            }
        }
        Ok(())
    }
}

/// Each list reports a process's whole memory, so lists are not added up. Distinct MIG instances are.
fn memory_of(entries: &[Listed]) -> Option<u64> {
    let (mut whole_gpu, mut instances) = (None, None);
    for same_instance in entries.chunk_by(|one, other| one.mig_instance == other.mig_instance) {
        let memory = same_instance.iter().filter_map(|entry| entry.memory).max();
        match (same_instance[0].mig_instance, memory) {
            (None, _) => whole_gpu = memory,
            (Some(_), Some(memory)) => instances = Some(instances.unwrap_or(0) + memory),
            (Some(_), None) => {}
        }
    }
    whole_gpu.max(instances)
}

fn load_of(sample: &ProcessSample) -> Option<Load> {
    let percentages = [sample.sm, sample.memory, sample.encoder, sample.decoder];
    let [sm, memory, encoder, decoder] = percentages.map(|percent| percent as u8);
    percentages.iter().all(|&percent| percent <= 100).then_some(Load { sm, memory, encoder, decoder })
}
