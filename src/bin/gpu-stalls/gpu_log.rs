//! What the bridge said of one workload's GPUs while the trace ran.

use gpu_ebpf_bridge::common::clock;
use gpu_ebpf_bridge::reader::{HeldUnit, Reading, Unit};
use std::collections::{BTreeMap, BTreeSet};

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
    pub fn sample(&mut self, view: &Reading, pids: &BTreeSet<u32>) {
        if let Some(why) = view.staleness() {
            return self.miss(clock::boot_ns(), format!("the bridge's data is stale: {why}"));
        }
        self.is_mock |= view.is_mock();
        let mut readings = Vec::new();
        for HeldUnit { unit, busy_pct, slowed_by, holders } in view.held_units() {
            let (own, others): (Vec<_>, Vec<_>) = holders.into_iter().partition(|holder| pids.contains(&holder.pid));
            if own.is_empty() {
                continue;
            }
            let log = self.units.entry(unit).or_default();
            log.pids.extend(own.iter().map(|holder| holder.pid));
            log.working_pids.extend(own.iter().filter(|holder| holder.is_working).map(|holder| holder.pid));
            log.is_shared |= others.iter().any(|holder| holder.is_working);
            log.samples += 1;
            log.throttled_samples += u64::from(slowed_by != 0);
            log.throttle_reasons |= slowed_by;
            match busy_pct {
                Ok(busy_pct) => {
                    log.known_samples += 1;
                    log.busy_pct_sum += busy_pct;
                    readings.push(busy_pct);
                }
                Err(why) => log.why_unknown = Some(why.into()),
            }
        }
        let mean = readings.iter().sum::<u64>().checked_div(readings.len() as u64);
        self.busy_pct_over_time.push((clock::boot_ns(), mean));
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
