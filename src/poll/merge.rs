//! Gives every backend's GPUs their indices, and writes the snapshot. Nothing else does either.

use super::device_log::DeviceLog;
use super::plausible;
use super::supervisor::Supervisor;
use super::ticker::Tick;
use super::workers::WorkerId;
use crate::backend::interface::DriverXid;
use crate::model::{GpuIndex, GpuState, Partition, Process, Snapshot, XidReport};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Merge {
    pub snapshot: Snapshot,
    logs: BTreeMap<WorkerId, DeviceLog>,
}

impl Merge {
    pub fn write_snapshot(&mut self, supervisors: &mut [Supervisor], driver_is_slow: bool, tick: &Tick, now_ns: u64) {
        let snapshot = &mut self.snapshot;
        snapshot.read_at_ns = None;
        let earlier_count = std::mem::take(&mut snapshot.gpu_count);
        snapshot.failed_calls = supervisors.iter().map(|supervisor| supervisor.roster.failed_calls).sum();
        snapshot.is_counting =
            supervisors.iter().any(|supervisor| supervisor.is_undecided() && supervisor.roster.gpu_count == 0);
        snapshot.stretch_pct = 100;
        snapshot.processes.clear();
        snapshot.partitions.clear();
        snapshot.xids.clear();
        let mut versions = supervisors.iter().map(|supervisor| supervisor.driver_version);
        snapshot.driver_version = versions.find(|version| !version.is_empty()).unwrap_or_default();
        self.logs.retain(|&id, _| supervisors.iter().any(|supervisor| supervisor.has_gpu(|gpu| gpu.id == id)));
        for supervisor in supervisors {
            let first = self.snapshot.gpu_count as usize;
            self.snapshot.gpu_count += supervisor.roster.gpu_count;
            supervisor.roster.settle();
            self.add_gpus(supervisor, first, driver_is_slow, tick, now_ns);
            self.add_xids(supervisor, first);
        }
        let snapshot = &mut self.snapshot;
        for vacated in snapshot.gpus.iter_mut().take(earlier_count as usize).skip(snapshot.gpu_count as usize) {
            *vacated = GpuState::default();
        }
        snapshot.processes.sort_unstable_by_key(Process::key);
    }

    fn add_gpus(&mut self, supervisor: &mut Supervisor, first: usize, driver_is_slow: bool, tick: &Tick, now_ns: u64) {
        let snapshot = &mut self.snapshot;
        let events_failure = supervisor.listener.lasting_failure(tick, now_ns);
        // If the GPUs cannot be read either, that is the news.
        if supervisor.has_gpu(|gpu| gpu.is_served()) {
            supervisor.log.report_events(events_failure);
        }
        for (index, gpu) in (first..).map_while(GpuIndex::new).zip(&mut supervisor.roster.counted) {
            let state = &mut snapshot.gpus[index.get()];
            let read_at_ns = gpu.publish(state, tick, now_ns);
            state.xids_watched &= events_failure.is_none();
            self.logs.entry(gpu.id).or_default().report(index, gpu, state.pace, driver_is_slow);
            let Some(readings) = gpu.published() else { continue };
            if let Some(read_at_ns) = read_at_ns {
                snapshot.read_at_ns = Some(snapshot.read_at_ns.map_or(read_at_ns, |oldest| oldest.min(read_at_ns)));
                snapshot.stretch_pct = snapshot.stretch_pct.max(readings.stretch_pct(tick, now_ns));
            }
            let processes = readings.values.processes.processes().iter();
            snapshot
                .processes
                .extend(processes.map(|process| Process { gpu: index, ..plausible::process(process, &state.metrics) }));
            let partitions = readings.values.partitions.iter();
            snapshot.partitions.extend(partitions.map(|partition| Partition { gpu: index, ..*partition }));
        }
    }

    fn add_xids(&mut self, supervisor: &mut Supervisor, first: usize) {
        // More would take a storm that outlasts a GPU which never finishes opening.
        const MOST_WAITING: usize = 4096;
        let Supervisor { roster, listener, .. } = supervisor;
        listener.xids.retain(|heard| {
            // It may be from a GPU that has moved, and has not yet told who it is.
            let Some(index) = roster.index_of(&heard.event.gpu) else { return roster.has_unidentified() };
            let DriverXid { xid, process, .. } = heard.event;
            let report = |gpu| XidReport { gpu, xid, process, count: heard.count, at_ns: heard.at_ns };
            self.snapshot.xids.extend(GpuIndex::new(first + index).map(report));
            false
        });
        listener.xids.truncate(MOST_WAITING);
    }
}
