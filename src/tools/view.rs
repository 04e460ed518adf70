//! One reading of the pinned maps, and what can be concluded from it.

use super::activity::Activity;
use super::text::units;
use crate::backend::Mock;
use crate::maps::directory::{self, Idle};
use crate::maps::{MapSet, contents, open_pinned, privilege};
use crate::model::{Metric, Verdict, Warning, fresh_for_ns};
use crate::records::{verdict_of, workload_name};
use crate::schema::{
    ACTIVITY_BUSY, ACTIVITY_IDLE, DeviceInfo, DeviceMetrics, GpuRecords, HEALTH_NO_DEVICE, HEALTH_OK, HEALTH_UNKNOWN,
    PACE_SLOW, PartitionRecord, PidInfo, Records, SOURCE_MOCK, STATE_PUBLISHING, STATE_RECOVERING, STATE_RELEASED,
    STATE_RELEASING, STATE_STOPPED, STATE_WAITING, Status, WORKLOAD_DEVICE_HIT, WorkloadDevice, spec,
};
use crate::support::{clock, problem::Problem, sorted};
use serde_json::json;
use std::path::Path;
use std::{io, thread, time::Duration};

pub struct View {
    pub records: Records,
    /// The names of the maps that are not pinned.
    pub missing: Vec<&'static str>,
    pub now_ns: u64,
    /// A daemon that waits for its first GPU writes no map, so they show what the one before it left.
    pub is_writer_waiting: bool,
}

impl View {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        directory::examine(path)?;
        let maps = open_pinned(path)?;
        if let Some(missing) = spec::V1.iter().find(|spec| maps.newest(spec).is_none()) {
            let cause = format!("{} is not pinned in {}", missing.name, path.display());
            return Err(match directory::writer(path) {
                Some(writer) => {
                    Problem::new(cause, format!("the bridge (PID {}) has no GPU yet; see its log", writer.pid))
                }
                None => Problem::new(cause, "start gpu-ebpf-bridge, or pass the --pin-dir that it uses"),
            });
        }
        let records = read_between_snapshots(&maps).map_err(|error| privilege::explain("read the maps", &error))?;
        let missing = spec::ALL.iter().filter(|spec| maps.newest(spec).is_none()).map(|spec| spec.name).collect();
        let mut view = Self { missing, ..Self::of(records) };
        view.is_writer_waiting =
            !view.is_fresh() && directory::writer(path).is_some_and(|writer| writer.idle == Some(Idle::Waiting));
        Ok(view)
    }

    pub fn of(records: Records) -> Self {
        Self { records, missing: Vec::new(), now_ns: clock::boot_ns(), is_writer_waiting: false }
    }

    /// None if nothing was ever published, or the stamp lies in the future.
    pub fn age_ns(&self) -> Option<u64> {
        let stamp = self.records.meta.last_update_boottime_ns;
        self.now_ns.checked_sub(stamp).filter(|_| stamp != 0)
    }

    pub fn status(&self) -> Option<&Status> {
        self.records.has_status().then_some(&self.records.status)
    }

    /// The same rule as the C header's, and a daemon that said that it has no data is believed at once.
    pub fn is_fresh(&self) -> bool {
        let limit_ns = fresh_for_ns(self.status().map_or(0, |status| status.poll_interval_ns));
        self.age_ns().is_some_and(|age_ns| age_ns <= limit_ns)
            && self.status().is_none_or(|status| status.state == STATE_PUBLISHING)
    }

    pub fn is_mock(&self) -> bool {
        // The Go daemon does not say, but its mock always has these PIDs and this memory.
        let looks_mocked = || {
            self.records.per_pid.iter().map(|entry| entry.0).eq(Mock::DEFAULT_PIDS)
                && self.records.devices[0].mem_total == Mock::DEVICE_MEMORY
        };
        self.status().map_or_else(looks_mocked, |status| status.source == SOURCE_MOCK)
    }

    /// Why the data is not fresh.
    pub fn staleness(&self) -> Option<String> {
        let age = match self.age_ns() {
            _ if self.is_fresh() => return None,
            Some(age_ns) => format!("last updated {} ago", units::duration(age_ns)),
            None => "never updated".into(),
        };
        let reason = match self.status().map(|status| status.state) {
            _ if self.is_writer_waiting => "the bridge is waiting for a GPU",
            Some(STATE_WAITING) => "the bridge is waiting for a GPU",
            Some(STATE_RELEASED) => "the bridge has released the GPUs",
            Some(STATE_RELEASING) => "the bridge is releasing the GPUs, and the driver has not let go yet",
            Some(STATE_RECOVERING) if self.records.device_info.iter().any(|info| info.pace >= PACE_SLOW) => {
                "the bridge cannot read any GPU, because the driver is stuck or slow"
            }
            Some(STATE_RECOVERING) => "the bridge cannot read any GPU",
            Some(STATE_STOPPED) => "the bridge has stopped",
            _ => "the bridge is stuck, slow or gone",
        };
        Some(format!("{age}; {reason}"))
    }

    pub fn caveats(&self) -> Vec<String> {
        let mock = self.is_mock().then(|| "MOCK data: no GPU was measured".into());
        mock.into_iter().chain(self.staleness().map(|why| format!("STALE data: {why}"))).collect()
    }

    /// What every JSON document starts with.
    pub fn caveats_in_json(&self) -> serde_json::Value {
        json!({"mock": self.is_mock(), "stale": !self.is_fresh(), "age_ns": self.age_ns()})
    }

    pub fn ago(&self, boot_ns: u64) -> String {
        units::duration(self.now_ns.saturating_sub(boot_ns)) + " ago"
    }

    /// Every GPU that there is something to say about.
    pub fn gpus(&self) -> impl Iterator<Item = GpuView<'_>> {
        let slots = self.records.devices.iter().zip(&self.records.device_info).enumerate();
        let gpus = slots.map(|(index, (metrics, info))| GpuView {
            index,
            is_counted: index < self.records.meta.n_devices as usize,
            is_fresh: self.is_fresh(),
            metrics,
            info: self.status().map(|_| info),
        });
        gpus.filter(|gpu| gpu.metrics.timestamp_ns != 0 || gpu.info.is_some_and(|info| info.health != HEALTH_NO_DEVICE))
    }

    /// The workloads that had this GPU when it got the faults that it has.
    pub fn workloads_hit(&self, gpu: &GpuView<'_>) -> Vec<String> {
        let has_faults = gpu.info.is_some_and(|info| info.fault_causes != 0);
        let is_hit =
            |on: &&WorkloadDevice| has_faults && on.device as usize == gpu.index && on.flags & WORKLOAD_DEVICE_HIT != 0;
        let hit = self.records.workload_devices.iter().map(|(_, on)| on).filter(is_hit);
        hit.filter_map(|on| self.workload_label(on.cgroup_id)).collect()
    }

    pub fn workload_label(&self, cgroup_id: u64) -> Option<String> {
        Some(workload_name(sorted::find(&self.records.workloads, cgroup_id)?).label())
    }

    /// How long something has been seen idle. Nobody has looked since the stamp.
    pub fn idle_ns(&self, since_ns: u64) -> Option<u64> {
        (since_ns != 0).then(|| self.records.meta.last_update_boottime_ns.saturating_sub(since_ns))
    }

    /// `activity` is a GPU_ACTIVITY_*.
    pub fn activity(&self, activity: impl Into<u32>, idle_since_ns: u64) -> Activity {
        match u16::try_from(activity.into()) {
            _ if !self.is_fresh() => Activity::Unknown,
            Ok(ACTIVITY_BUSY) => Activity::Busy,
            Ok(ACTIVITY_IDLE) => {
                self.idle_ns(idle_since_ns).map_or(Activity::Unknown, |for_ns| Activity::Idle { for_ns })
            }
            _ => Activity::Unknown,
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = &PartitionRecord> {
        self.records.partitions.iter().filter(|_| self.status().is_some()).map(|(_, partition)| partition)
    }

    pub fn pid_info(&self, pid: u32) -> Option<&PidInfo> {
        self.status().and_then(|_| sorted::find(&self.records.pid_info, pid))
    }
}

pub struct GpuView<'a> {
    /// Its slot. That is its index only if it is counted; otherwise it may have been a healthy card's.
    pub index: usize,
    pub is_counted: bool,
    is_fresh: bool,
    pub metrics: &'a DeviceMetrics,
    /// None under the Go daemon.
    pub info: Option<&'a DeviceInfo>,
}

impl GpuView<'_> {
    /// "GPU 3", or "the GPU at 0000:3b:00.0" if it has no index.
    pub fn title(&self) -> String {
        match self.info.filter(|_| !self.is_counted) {
            Some(info) => format!("the GPU at {}", info.pci_address),
            None => format!("GPU {}", self.index),
        }
    }

    pub fn index_cell(&self) -> String {
        units::known(self.is_counted.then_some(self.index))
    }

    /// A `GPU_HEALTH_*`, by the same rule as the C header's `gpu_device_health()`.
    pub fn health(&self) -> Option<u32> {
        let info = self.info?;
        let is_unproven = info.health == HEALTH_OK && (info.doubts != 0 || !self.is_fresh);
        Some(if is_unproven { HEALTH_UNKNOWN } else { info.health })
    }

    pub fn health_cell(&self) -> Option<&'static str> {
        Some(units::health(self.health()?, self.info?.pace))
    }

    pub fn verdict(&self) -> Option<Verdict> {
        let mut verdict = verdict_of(self.info?);
        if self.metrics.timestamp_ns == 0 {
            // Nothing at all can be read of it, which its health says already.
            verdict.warnings.set(Warning::ProcessesUnknown, false);
        }
        Some(verdict)
    }

    /// Without `gpu_device_info`, a zero counts only where every GPU has the metric.
    pub fn measured(&self, metric: Metric) -> Option<u64> {
        use Metric::{ComputeMode, MemUsed, MemUtil, SmUtil, Throttle};
        let records = GpuRecords { device: *self.metrics, info: self.info.copied().unwrap_or_default() };
        let (value, is_valid) = records.field(metric)?;
        let is_universal = matches!(metric, SmUtil | MemUtil | MemUsed | Throttle | ComputeMode);
        (is_valid || self.info.is_none() && (value != 0 || is_universal)).then_some(value)
    }

    pub fn name(&self) -> String {
        units::known(self.info.map(|info| info.name))
    }
}

/// `value`, if `fields` has that valid bit.
pub fn if_valid(fields: u32, bit: u32, value: impl Into<u64>) -> Option<u64> {
    (fields & bit != 0).then(|| value.into())
}

/// A daemon that was killed while writing leaves the sequence odd for good, so this gives up in the end.
fn read_between_snapshots(maps: &MapSet) -> io::Result<Records> {
    for _ in 0..20 {
        let sequence = || contents::single::<Status>(maps, spec::GPU_STATUS).map(|status| status.sequence);
        let before = sequence()?;
        let records = contents::read_records(maps)?;
        if !records.has_status() || (sequence()? == before && before % 2 == 0) {
            return Ok(records);
        }
        thread::sleep(Duration::from_millis(1));
    }
    contents::read_records(maps)
}
