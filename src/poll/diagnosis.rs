//! For `--check`: takes every reading once, through the daemon's own code, and times it.

use super::budget::{Budget, least_spare_ns};
use super::gpu::Gpu;
use super::request::{Attempt, Request, Task};
use super::ticker::Tick;
use crate::backend::interface::GpuReader;
use crate::backend::reading::Reading;
use crate::model::GpuState;
use crate::support::clock::{self, SECOND};
use crate::support::problem::Problem;

#[derive(Default)]
pub struct Diagnosis {
    pub state: GpuState,
    /// Name and nanoseconds.
    pub supported: Vec<(&'static str, u64)>,
    pub unsupported: Vec<&'static str>,
    pub failures: Vec<String>,
    pub cost: Cost,
    /// Too slow for a snapshot to wait for.
    pub is_slow: bool,
}

/// The time that one or more GPUs need of each tick.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub primary_ns: u64,
    /// If all other readings were taken as often as promised.
    pub secondary_ns: u64,
}

impl Cost {
    /// How far the periods of the secondary readings must be stretched, on average: 100 if not at all.
    pub fn stretch_pct(self, interval_ns: u64) -> u64 {
        let spare_ns = interval_ns.saturating_sub(self.primary_ns).max(least_spare_ns(interval_ns));
        (self.secondary_ns.saturating_mul(100) / spare_ns).max(100)
    }
}

pub fn diagnose(reader: Box<dyn GpuReader>, index: usize, interval_ns: u64) -> Result<Diagnosis, Problem> {
    // An interval in which no answer comes too late.
    let endless_ns = 3600 * SECOND;
    let budget = Budget::new(endless_ns, 1, Vec::new());
    let mut tick = Tick { interval_ns: endless_ns, started_ns: clock::boot_ns(), budget, ..Tick::default() };
    tick.offset.remeasure();
    let (mut gpu, mut diagnosis) = (Gpu::new(), Diagnosis::default());
    gpu.attach(Request::new(reader, index));
    for subject in ["cannot be opened", "cannot be read"] {
        if let Some(task) = gpu.due_opening_or_round(clock::boot_ns()) {
            diagnosis.run(&mut gpu, task, &tick, interval_ns);
        }
        if let Some(failure) = gpu.failure() {
            return Err(failure.problem(subject));
        }
    }
    let values = gpu.open().map(|readings| &readings.values);
    let is_partitioned = values.is_some_and(|values| values.is_partitioned());
    let due = values.map(|values| values.cadence.due()).unwrap_or_default();
    for reading in due.iter().filter(|&reading| reading != Reading::Partitions || is_partitioned) {
        diagnosis.run(&mut gpu, Task::Secondary(reading), &tick, interval_ns);
    }
    gpu.publish(&mut diagnosis.state, &tick, clock::boot_ns());
    diagnosis.is_slow = diagnosis.cost.primary_ns > Budget::new(interval_ns, 1, Vec::new()).longest_wait_ns;
    Ok(diagnosis)
}

impl Diagnosis {
    fn run(&mut self, gpu: &mut Gpu, task: Task, tick: &Tick, interval_ns: u64) {
        let Some(mut request) = gpu.send(task, tick, clock::boot_ns()) else { return };
        request.run();
        for attempt in &request.attempts {
            self.note(attempt, interval_ns);
        }
        gpu.take_back(request, tick, 0, clock::boot_ns());
    }

    fn note(&mut self, attempt: &Attempt, interval_ns: u64) {
        let Attempt { reading, took_ns, result, .. } = *attempt;
        match result {
            Ok(()) => self.supported.push((reading.row().name, took_ns)),
            Err(failure) if failure.is_absent() => return self.unsupported.push(reading.row().name),
            Err(failure) => self.failures.push(failure.to_string()),
        }
        if reading.is_primary() {
            self.cost.primary_ns += took_ns;
        } else if !matches!(reading, Reading::Identity | Reading::XidWatch) {
            self.cost.secondary_ns += took_ns / (reading.period_ns(interval_ns) / interval_ns);
        }
    }
}
