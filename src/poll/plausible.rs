//! Drops readings that contradict what their GPU says of itself. A small overshoot is real, and stays.

use crate::model::{Metric, Metrics, Process};

/// A metric, its limit, and how many percent of the limit it can really reach.
const LIMITS: [(Metric, Metric, u64); 4] = [
    // Overclocking goes beyond the highest clock in the GPU's own table.
    (Metric::SmClock, Metric::MaxSmClock, 150),
    (Metric::MemClock, Metric::MaxMemClock, 150),
    // Power spikes, and lags behind a limit that has just been lowered.
    (Metric::Power, Metric::PowerLimit, 400),
    (Metric::LinkWidth, Metric::MaxLinkWidth, 100),
];

/// What is fit to publish.
pub fn metrics(read: &Metrics) -> Metrics {
    let mut metrics = *read;
    for (metric, limit, most_pct) in LIMITS {
        metrics[metric] = read[metric].filter(|&value| is_within(value, read[limit], most_pct));
    }
    // Power is often worked out from the energy counter, and never the other way round.
    if read[Metric::Power].is_some() && metrics[Metric::Power].is_none() {
        metrics[Metric::Energy] = None;
    }
    for (metric, profiled) in [(Metric::PcieTx, Metric::ProfiledPcieTx), (Metric::PcieRx, Metric::ProfiledPcieRx)] {
        // No link so far carries 16 GiB/s a lane.
        let capacity = read[Metric::MaxLinkWidth].map(|lanes| lanes.saturating_mul(16 << 20));
        metrics[metric] = read[profiled].or(read[metric]).filter(|&rate| is_within(rate, capacity, 100));
    }
    metrics
}

pub fn process(process: &Process, gpu: &Metrics) -> Process {
    // A partitioned GPU may tell only of the partitions that we can see.
    let total = gpu[Metric::MemTotal].filter(|_| gpu[Metric::MigEnabled] != Some(1));
    Process { memory: process.memory.filter(|&memory| is_within(memory, total, 110)), ..*process }
}

fn is_within(value: u64, limit: Option<u64>, most_pct: u64) -> bool {
    limit.is_none_or(|limit| limit == 0 || u128::from(value) * 100 <= u128::from(limit) * u128::from(most_pct))
}
