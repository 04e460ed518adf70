//! What the maps say about GPUs, processes and workloads, as plain values for gpu-stalls.

use crate::model::{Metric, throttle};
use crate::schema::{PACE_HELD, PARTITION_VALID_SM_ACTIVE_PCT, PidMetrics, spec, split_pid_device_key};
use crate::support::problem::Problem;
use crate::tools::view::{GpuView, View, if_valid};
use crate::tools::workloads::{self, NodeFiles, Workload};
use std::collections::BTreeMap;
use std::path::Path;

/// One consistent reading of the pinned maps.
pub struct Reading(View);

/// A whole GPU, or one of its partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub gpu: u32,
    pub instance: Option<u32>,
}

/// A GPU or partition that some process holds.
pub struct HeldUnit {
    pub unit: Unit,
    /// Or why it is unknown.
    pub busy_pct: Result<u64, &'static str>,
    /// The throttle reasons that slow a GPU against its user's will.
    pub slowed_by: u64,
    pub holders: Vec<Holder>,
}

pub struct Holder {
    pub pid: u32,
    /// The driver sees it working on this unit.
    pub is_working: bool,
}

pub struct NamedWorkload {
    pub kind: &'static str,
    pub name: String,
    pub id: String,
    pub label: String,
    pub cgroup_id: u64,
    pub process_count: u32,
    /// The root cgroup, which stands for the whole machine.
    pub is_root: bool,
}

impl Reading {
    pub fn take(pin_dir: &Path) -> Result<Self, Problem> {
        let view = View::read(pin_dir)?;
        if view.missing.contains(&spec::GPU_PID_INFO.name) {
            return Err(Problem::new(
                "the daemon that pinned these maps does not publish gpu_pid_info",
                "run this project's gpu-ebpf-bridge in its place",
            ));
        }
        Ok(Self(view))
    }

    /// Why the data is not fresh.
    pub fn staleness(&self) -> Option<String> {
        self.0.staleness()
    }

    pub fn is_mock(&self) -> bool {
        self.0.is_mock()
    }

    pub fn gpu_pids(&self) -> impl Iterator<Item = u32> {
        self.0.records.per_pid.iter().map(|&(pid, _)| pid)
    }

    pub fn held_units(&self) -> Vec<HeldUnit> {
        let mut holders: BTreeMap<Unit, Vec<Holder>> = BTreeMap::new();
        for (key, entry) in &self.0.records.per_pid_per_device {
            let holder = Holder { pid: split_pid_device_key(*key).0, is_working: entry.sm_util_pct > 0 };
            holders.entry(self.unit_of(entry)).or_default().push(holder);
        }
        let held = |(unit, holders): (Unit, Vec<Holder>)| {
            let gpu = self.0.gpus().find(|gpu| gpu.index == unit.gpu as usize)?;
            let reasons = gpu.measured(Metric::Throttle).unwrap_or(0);
            let slowed_by = reasons & (throttle::POWER_CAP | throttle::HEAT_OR_SUPPLY);
            Some(HeldUnit { unit, busy_pct: self.busy_pct(&gpu, unit), slowed_by, holders })
        };
        holders.into_iter().filter_map(held).collect()
    }

    /// `host_path` is where the host's files are, for the names of pods.
    pub fn workloads(&self, host_path: Option<&Path>) -> Vec<NamedWorkload> {
        workloads::list(&self.0, &NodeFiles::read(host_path)).iter().map(NamedWorkload::of).collect()
    }

    /// Takes the names that `--report` takes.
    pub fn workload_called(&self, name: &str, host_path: Option<&Path>) -> Result<NamedWorkload, Problem> {
        workloads::find(&workloads::list(&self.0, &NodeFiles::read(host_path)), name).map(NamedWorkload::of)
    }

    fn unit_of(&self, entry: &PidMetrics) -> Unit {
        let gpu = u32::from(entry.gpu_device);
        let is_partitioned = self.0.records.device_info.get(gpu as usize).is_some_and(|info| info.mig_enabled == 1);
        Unit { gpu, instance: is_partitioned.then_some(entry.mig_instance.into()) }
    }

    fn busy_pct(&self, gpu: &GpuView<'_>, unit: Unit) -> Result<u64, &'static str> {
        if gpu.metrics.timestamp_ns == 0 || gpu.info.is_some_and(|info| info.pace == PACE_HELD) {
            return Err("the GPU did not answer");
        }
        let Some(instance) = unit.instance else {
            return gpu.measured(Metric::SmUtil).ok_or("its driver reports no utilization");
        };
        let partition = self.0.partitions().find(|found| (found.device, found.instance) == (unit.gpu, instance));
        partition
            .and_then(|found| if_valid(found.valid_fields, PARTITION_VALID_SM_ACTIVE_PCT, found.sm_active_pct))
            .ok_or("under MIG, utilization needs the profiling counters of Hopper or later")
    }
}

impl NamedWorkload {
    fn of(workload: &Workload<'_>) -> Self {
        Self {
            kind: workload.identity.kind.word(),
            name: workload.identity.name(),
            id: workload.identity.id.clone(),
            label: workload.label(),
            cgroup_id: workload.totals.cgroup_id,
            process_count: workload.totals.process_count,
            is_root: workload.totals.level == 0,
        }
    }
}
