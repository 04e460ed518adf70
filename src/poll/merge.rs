//! Gives every backend's GPUs their places, and writes the snapshot. Nothing else does either.

use super::device_log::DeviceLog;
use super::plausible;
use super::supervisor::Supervisor;
use super::ticker::Tick;
use crate::model::{GpuIndex, GpuState, MAX_GPUS, Partition, Process, Snapshot, XidReport};
use crate::support::clock::SECOND;

/// After this, a GPU whose events cannot be collected no longer counts as watched.
const LONGEST_LISTENING_NS: u64 = 3 * SECOND;

#[derive(Default)]
pub struct Merge {
    pub snapshot: Snapshot,
    logs: [DeviceLog; MAX_GPUS],
}

impl Merge {
    pub fn write_snapshot(&mut self, supervisors: &mut [Supervisor], tick: &Tick, now_ns: u64) {
        let snapshot = &mut self.snapshot;
        snapshot.read_at_ns = None;
        let earlier_count = std::mem::take(&mut snapshot.gpu_count);
        if earlier_count != supervisors.iter().map(|supervisor| supervisor.gpu_count).sum::<u32>() {
            // The indices may now mean other GPUs, of which "readable again" would be false.
            self.logs = Default::default();
        }
        snapshot.failed_calls = 0;
        snapshot.stretch_pct = 100;
        snapshot.processes.clear();
        snapshot.partitions.clear();
        snapshot.xids.clear();
        let mut versions = supervisors.iter().map(|supervisor| supervisor.driver_version);
        snapshot.driver_version = versions.find(|version| !version.is_empty()).unwrap_or_default();
        for supervisor in supervisors {
            self.add(supervisor, tick, now_ns);
        }
        let snapshot = &mut self.snapshot;
        for vacated in snapshot.gpus.iter_mut().take(earlier_count as usize).skip(snapshot.gpu_count as usize) {
            *vacated = GpuState::default();
        }
        snapshot.processes.sort_unstable_by_key(Process::key);
    }

    fn add(&mut self, supervisor: &mut Supervisor, tick: &Tick, now_ns: u64) {
        let snapshot = &mut self.snapshot;
        let first = snapshot.gpu_count as usize;
        snapshot.gpu_count += supervisor.gpu_count;
        snapshot.failed_calls += supervisor.slots.iter().map(|slot| slot.failed_calls).sum::<u64>();
        let is_listening =
            supervisor.listening_since_ns.is_none_or(|since_ns| now_ns < since_ns + LONGEST_LISTENING_NS);
        let places = (first..snapshot.gpu_count as usize).map_while(GpuIndex::new);
        for (gpu, slot) in places.zip(&mut supervisor.slots) {
            let state = &mut snapshot.gpus[gpu.get()];
            if let Some(read_at_ns) = slot.publish(state, tick, now_ns) {
                snapshot.read_at_ns = Some(snapshot.read_at_ns.map_or(read_at_ns, |oldest| oldest.min(read_at_ns)));
                let stretch_pct = slot.stretch_pct(tick, now_ns);
                snapshot.stretch_pct = snapshot.stretch_pct.max(stretch_pct);
            }
            state.xids_watched &= is_listening;
            snapshot.processes.extend(
                slot.processes().iter().map(|process| Process { gpu, ..plausible::process(process, &state.metrics) }),
            );
            snapshot.partitions.extend(slot.partitions().iter().map(|partition| Partition { gpu, ..*partition }));
            self.logs[gpu.get()].report(gpu, slot, state.pace);
        }
        for (index, xid, count, at_ns) in supervisor.xids.drain(..) {
            snapshot.xids.extend(GpuIndex::new(first + index).map(|gpu| XidReport { gpu, xid, count, at_ns }));
        }
    }
}
