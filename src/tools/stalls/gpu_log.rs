//! What the bridge said of one workload's GPUs while the trace ran.

use crate::model::{Metric, throttle};
use crate::schema::*;
use crate::tools::view::{Gpu, View, if_valid};
use std::collections::{BTreeMap, BTreeSet};

/// The reasons that slow a GPU against its user's will.
const SLOWING_REASONS: u64 = throttle::POWER_CAP | throttle::HEAT_OR_SUPPLY;

/// A whole GPU, or one of its partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub gpu: u32,
    pub instance: Option<u32>,
}

#[derive(Default)]
pub struct UnitLog {
    pub pids: BTreeSet<u32>,
    /// Those that the driver has seen working here.
    pub working_pids: BTreeSet<u32>,
    pub is_shared: bool,
    pub samples: u64,
    pub known_samples: u64,
    pub busy_pct_sum: u64,
    pub throttled_samples: u64,
    pub throttle_reasons: u64,
    pub why_unknown: Option<String>,
}

impl UnitLog {
    /// From 0 to 1. None unless it was measured for at least half of the time.
    pub fn busy_share(&self) -> Option<f64> {
        (self.known_samples > 0 && self.known_samples * 2 >= self.samples)
            .then(|| self.busy_pct_sum as f64 / self.known_samples as f64 / 100.0)
    }
}

#[derive(Default)]
pub struct GpuLog {
    pub units: BTreeMap<Unit, UnitLog>,
    /// The mean over its GPUs at each sample.
    pub busy_pct_over_time: Vec<(u64, Option<u64>)>,
    pub why_unknown: Option<String>,
    pub is_mock: bool,
}

impl GpuLog {
    /// `pids` are the workload's processes that hold a GPU.
    pub fn sample(&mut self, view: &View, pids: &BTreeSet<u32>) {
        if let Some(why) = view.staleness() {
            return self.miss(view.now_ns, format!("the bridge's data is stale: {why}"));
        }
        self.is_mock |= view.is_mock();
        let mut holders: BTreeMap<Unit, Vec<(u32, &PidMetrics)>> = BTreeMap::new();
        for (key, entry) in &view.records.per_pid_per_device {
            holders.entry(unit_of(view, entry)).or_default().push((split_pid_device_key(*key).0, entry));
        }
        let mut readings = Vec::new();
        for (unit, holders) in holders {
            let (own, others): (Vec<_>, Vec<_>) = holders.into_iter().partition(|(pid, _)| pids.contains(pid));
            let Some(gpu) = view.gpus().find(|gpu| gpu.index == unit.gpu as usize).filter(|_| !own.is_empty()) else {
                continue;
            };
            let log = self.units.entry(unit).or_default();
            log.pids.extend(own.iter().map(|(pid, _)| pid));
            log.working_pids.extend(own.iter().filter(|(_, entry)| entry.sm_util_pct > 0).map(|(pid, _)| pid));
            log.is_shared |= others.iter().any(|(_, entry)| entry.sm_util_pct > 0);
            log.samples += 1;
            let reasons = gpu.measured(Metric::Throttle).unwrap_or(0) & SLOWING_REASONS;
            log.throttled_samples += u64::from(reasons != 0);
            log.throttle_reasons |= reasons;
            match busy_pct(view, &gpu, unit) {
                Ok(busy_pct) => {
                    log.known_samples += 1;
                    log.busy_pct_sum += busy_pct;
                    readings.push(busy_pct);
                }
                Err(why) => log.why_unknown = Some(why.into()),
            }
        }
        let mean = readings.iter().sum::<u64>().checked_div(readings.len() as u64);
        self.busy_pct_over_time.push((view.now_ns, mean));
    }

    /// For a sample that could not be taken.
    pub fn miss(&mut self, now_ns: u64, why: String) {
        for log in self.units.values_mut() {
            log.samples += 1;
            log.why_unknown = Some(why.clone());
        }
        self.busy_pct_over_time.push((now_ns, None));
        self.why_unknown = Some(why);
    }

    /// The mean over the GPUs that were measured.
    pub fn busy_share(&self) -> Option<f64> {
        let shares: Vec<f64> = self.units.values().filter_map(UnitLog::busy_share).collect();
        (!shares.is_empty()).then(|| shares.iter().sum::<f64>() / shares.len() as f64)
    }
}

fn unit_of(view: &View, entry: &PidMetrics) -> Unit {
    let gpu = u32::from(entry.gpu_device);
    let is_partitioned = view.records.device_info.get(gpu as usize).is_some_and(|info| info.mig_enabled == 1);
    Unit { gpu, instance: is_partitioned.then_some(entry.mig_instance.into()) }
}

fn busy_pct(view: &View, gpu: &Gpu<'_>, unit: Unit) -> Result<u64, &'static str> {
    if gpu.metrics.timestamp_ns == 0 || gpu.info.is_some_and(|info| info.pace == PACE_HELD) {
        return Err("the GPU did not answer");
    }
    let Some(instance) = unit.instance else {
        return gpu.measured(Metric::SmUtil).ok_or("its driver reports no utilization");
    };
    view.partitions()
        .find(|partition| (partition.device, partition.instance) == (unit.gpu, instance))
        .and_then(|partition| if_valid(partition.valid_fields, PARTITION_VALID_SM_ACTIVE_PCT, partition.sm_active_pct))
        .ok_or("under MIG, utilization needs the profiling counters of Hopper or later")
}
