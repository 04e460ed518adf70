//! Profiling of one GPU or MIG instance: each sample is compared with the one before.

use super::driver::{Device, GpmSample};
use super::error::Result;
use crate::ffi;
use crate::model::InstanceId;
use crate::support::clock::{self, MILLISECOND};

/// NVML needs more than 100 ms between two samples, and a short span is noisy.
const SHORTEST_SPAN_NS: u64 = 400 * MILLISECOND;
/// Cycles are counted against a nominal clock, so a percentage can overshoot a little.
const MOST_PERCENT: f64 = 110.0;
const MOST_MIB_PER_SECOND: f64 = 1e6;

/// Percent of SMs active, of tensor activity, of occupancy and of DRAM bandwidth; then KiB/s sent and received by PCIe.
pub type Profile = [Option<u64>; 6];

#[derive(Default)]
pub struct Profiler {
    /// The older and the newer.
    samples: Option<[GpmSample; 2]>,
    older_at_ns: Option<u64>,
    latest: Profile,
}

impl Profiler {
    /// Whether the GPU has said that it can be profiled.
    pub fn has_started(&self) -> bool {
        self.samples.is_some()
    }

    /// Empty until two samples are a fitting time apart: an average over more than `longest_span_ns` is not of now.
    pub fn read(&mut self, device: &Device, instance: Option<InstanceId>, longest_span_ns: u64) -> Result<Profile> {
        let now_ns = clock::boot_ns();
        let span_ns = self.older_at_ns.map(|older_at_ns| now_ns - older_at_ns);
        if span_ns.is_some_and(|span_ns| span_ns < SHORTEST_SPAN_NS) {
            return Ok(self.latest);
        }
        let samples = match &mut self.samples {
            Some(samples) => samples,
            none => none.insert([GpmSample::new(device)?, GpmSample::new(device)?]),
        };
        samples[1].take(device, instance)?;
        samples.swap(0, 1);
        self.older_at_ns = Some(now_ns);
        self.latest = Profile::default();
        if span_ns.is_none_or(|span_ns| span_ns > longest_span_ns) {
            return Ok(self.latest);
        }
        // Not the metric for "any work ran": under MIG it is a false 0 unless the caller is an administrator.
        let requests = [
            (ffi::GPM_SM_ACTIVE, MOST_PERCENT),
            (ffi::GPM_TENSOR_ACTIVE, MOST_PERCENT),
            (ffi::GPM_OCCUPANCY, MOST_PERCENT),
            (ffi::GPM_DRAM_ACTIVE, MOST_PERCENT),
            (ffi::GPM_PCIE_TX_MIB, MOST_MIB_PER_SECOND),
            (ffi::GPM_PCIE_RX_MIB, MOST_MIB_PER_SECOND),
        ];
        let [sm, tensor, occupancy, dram, sent, received] = samples[0].metrics_since(&samples[1], requests)?;
        let [sm, tensor, occupancy, dram] = [sm, tensor, occupancy, dram].map(|value| value.map(whole_percent));
        let [sent, received] = [sent, received].map(|value| value.map(|mebibytes| (mebibytes * 1024.0) as u64));
        self.latest = [sm, tensor, occupancy, dram, sent, received];
        Ok(self.latest)
    }
}

/// A little work must not be rounded to "idle".
fn whole_percent(percent: f64) -> u64 {
    ((percent + 0.5) as u64).clamp(u64::from(percent > 0.0), 100)
}
