//! GPM, the profiling counters of Hopper and later: metrics come from the difference of two samples.

use super::{Answer, Device, Error, Library, Result, ffi};
use crate::model::InstanceId;
use std::sync::Arc;

pub struct GpmSample {
    library: Arc<Library>,
    handle: ffi::GpmSample,
}

impl GpmSample {
    pub fn new(device: &Device) -> Result<Self> {
        let mut support = ffi::GpmSupport { version: ffi::GPM_SUPPORT_V1, is_supported: 0 };
        let answer = call!(device.library, gpm_support(device.handle, &mut support))?;
        if support.is_supported != 1 {
            return Err(Error { call: answer.0, code: ffi::NOT_SUPPORTED });
        }
        let mut handle = ffi::GpmSample::default();
        let answer = call!(device.library, gpm_allocate(&mut handle))?;
        answer.accept((handle != ffi::GpmSample::default()).then(|| Self { library: device.library.clone(), handle }))
    }

    pub fn take(&mut self, device: &Device, instance: Option<InstanceId>) -> Result<()> {
        match instance {
            None => call!(self.library, gpm_sample(device.handle, self.handle)),
            Some(id) => call!(self.library, gpm_instance_sample(device.handle, id.0.into(), self.handle)),
        }
        .map(drop)
    }

    /// Each request is a metric's id and its highest possible value. A metric can fail alone, or be NaN.
    pub fn metrics_since<const N: usize>(&self, older: &Self, requests: [(u32, f64); N]) -> Result<[Option<f64>; N]> {
        let mut request = ffi::GpmRequest {
            version: ffi::GPM_REQUEST_V1,
            count: N as u32,
            older: older.handle,
            newer: self.handle,
            metrics: [ffi::GpmMetric::default(); _],
        };
        for (metric, (id, _)) in request.metrics.iter_mut().zip(requests) {
            *metric = ffi::GpmMetric { id, result: ffi::UNKNOWN, ..*metric };
        }
        call!(self.library, gpm_metrics(&mut request))?;
        Ok(std::array::from_fn(|place| {
            let metric = request.metrics.get(place).filter(|metric| metric.result == ffi::SUCCESS)?;
            Some(metric.value).filter(|value| (0.0..=requests[place].1).contains(value))
        }))
    }
}

impl Drop for GpmSample {
    fn drop(&mut self) {
        // Nothing more can be done for a sample that will not go.
        let _ = call!(self.library, gpm_free(self.handle));
    }
}
