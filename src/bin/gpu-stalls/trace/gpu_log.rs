//! What the bridge said of one workload's GPUs while the trace ran.

use gpu_ebpf_bridge::reader::{HeldUnit, Unit};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Default)]
pub struct UnitLog {
    pub pids: BTreeSet<u32>,
    /// Those that the driver has seen working here.
    pub working_pids: BTreeSet<u32>,
    pub is_shared: bool,
    /// When each sample was taken, and the busy percentage if it was known.
    pub samples: Vec<(u64, Option<u8>)>,
    pub throttled_samples: usize,
    pub throttle_reasons: u64,
    pub why_unknown: Option<String>,
}

impl UnitLog {
    /// From 0 to 1. None unless it was measured for at least half of the time.
    pub fn idle_share(&self) -> Option<f64> {
        self.idle_share_in(&(0..u64::MAX))
    }

    pub fn idle_share_in(&self, span: &Range<u64>) -> Option<f64> {
        let known: Vec<f64> = self.idle_readings(span).collect();
        let all = self.samples.iter().filter(|(at_ns, _)| span.contains(at_ns)).count();
        (known.len() * 2 >= all).then(|| mean(known)).flatten()
    }

    pub fn idle_readings(&self, span: &Range<u64>) -> impl Iterator<Item = f64> {
        self.samples.iter().filter(|(at_ns, _)| span.contains(at_ns)).filter_map(|&(_, busy_pct)| idle_share(busy_pct))
    }

    /// The first reading from then on.
    pub fn idle_share_at(&self, at_ns: u64) -> Option<f64> {
        idle_share(self.samples.get(self.samples.partition_point(|sample| sample.0 < at_ns))?.1)
    }

    pub fn throttled_share(&self) -> f64 {
        self.throttled_samples as f64 / self.samples.len().max(1) as f64
    }
}

fn idle_share(busy_pct: Option<u8>) -> Option<f64> {
    busy_pct.map(|busy_pct| 1.0 - f64::from(busy_pct) / 100.0)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

#[derive(Default)]
pub struct GpuLog {
    pub units: BTreeMap<Unit, UnitLog>,
    pub why_unknown: Option<String>,
    pub is_mock: bool,
}

impl GpuLog {
    /// `pids` are the workload's processes that hold a GPU.
    pub fn sample(&mut self, held: &[HeldUnit], pids: &BTreeSet<u32>, now_ns: u64) {
        for HeldUnit { unit, busy_pct, slowed_by, holders } in held {
            let (own, others): (Vec<_>, Vec<_>) = holders.iter().partition(|holder| pids.contains(&holder.pid));
            if own.is_empty() {
                continue;
            }
            let log = self.units.entry(*unit).or_default();
            log.pids.extend(own.iter().map(|holder| holder.pid));
            log.working_pids.extend(own.iter().filter(|holder| holder.is_working).map(|holder| holder.pid));
            log.is_shared |= others.iter().any(|holder| holder.is_working);
            log.throttled_samples += usize::from(*slowed_by != 0);
            log.throttle_reasons |= slowed_by;
            log.samples.push((now_ns, busy_pct.ok().map(|busy_pct| busy_pct.min(100) as u8)));
            if let Err(why) = busy_pct {
                log.why_unknown = Some((*why).into());
            }
        }
    }

    /// For a sample that could not be taken.
    pub fn miss(&mut self, now_ns: u64, why: String) {
        for log in self.units.values_mut() {
            log.samples.push((now_ns, None));
            log.why_unknown = Some(why.clone());
        }
        self.why_unknown = Some(why);
    }

    /// The mean over the GPUs that were measured.
    pub fn idle_share(&self) -> Option<f64> {
        mean(self.units.values().filter_map(UnitLog::idle_share))
    }

    /// The GPUs that a process feeds. Ranks often keep a context on each other's GPUs too.
    pub fn used_by(&self, pid: u32) -> impl Iterator<Item = (&Unit, &UnitLog)> {
        let works = move |pid: u32| self.units.values().any(|log| log.working_pids.contains(&pid));
        self.units.iter().filter(move |(_, log)| match log.working_pids.is_empty() {
            true => log.pids.contains(&pid) && (!works(pid) || log.pids.iter().all(|&other| works(other))),
            false => log.working_pids.contains(&pid),
        })
    }
}
