//! Turns each reading into calls of NVML.

use super::driver::{Buffers, Device, Library, Memory};
use super::error::{Error, Result};
use super::{fallback::Fallback, identity, mig::Instances, nvlink::Nvlink, samples::Sampler, xid::XidWatch};
use super::{health, partitions::Partitions, profiler::Profiler};
use crate::backend::failure::Failure;
use crate::backend::interface::{Answer, Context, GpuKey, GpuReader, Listed};
use crate::backend::reading::Reading;
use crate::ffi;
use crate::model::{Identity, Kind};
use crate::support::clock::MILLISECOND;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Reader {
    library: Arc<Library>,
    xids: Arc<XidWatch>,
    /// Set once a GPU could be opened.
    has_worked: Arc<AtomicBool>,
    profiling: bool,
    index: usize,
    gpu: Option<OpenGpu>,
}

/// A GPU's handle, with what its readings have to remember.
struct OpenGpu {
    device: Device,
    state: ReaderCache,
}

#[derive(Default)]
struct ReaderCache {
    identity: Option<Identity>,
    has_registered: bool,
    buffers: Buffers,
    profiler: Profiler,
    partitions: Partitions,
    sampler: Sampler,
    instances: Instances,
    nvlink: Nvlink,
    memory_calls: Fallback,
    instance_memory_calls: Fallback,
    temperature_calls: Fallback,
    throttle_calls: Fallback,
    fabric: health::Fabric,
}

impl Reader {
    pub fn new(
        library: Arc<Library>,
        xids: Arc<XidWatch>,
        has_worked: Arc<AtomicBool>,
        profiling: bool,
        index: usize,
    ) -> Self {
        Self { library, xids, has_worked, profiling, index, gpu: None }
    }

    fn take(&mut self, reading: Reading, context: &Context, answer: &mut Answer) -> Result<()> {
        let OpenGpu { device, state } =
            self.gpu.as_mut().ok_or(Error { call: "nvmlInit_v2", code: ffi::UNINITIALIZED })?;
        let values: &[Option<u64>] = match reading {
            Reading::Identity => return state.identify(device, answer),
            Reading::XidWatch => {
                if !state.has_registered || !self.xids.is_watching(device) {
                    self.xids.register(&self.library, GpuKey::of(&answer.identity, self.index), device)?;
                    state.has_registered = true;
                }
                return Ok(());
            }
            Reading::ComputeList => return state.list(device, Kind::Compute, context, &mut answer.listed),
            Reading::GraphicsList => return state.list(device, Kind::Graphics, context, &mut answer.listed),
            Reading::MpsList => return state.list(device, Kind::Mps, context, &mut answer.listed),
            Reading::ProcessLoad => return state.sampler.read(device, context.offset, &mut state.buffers, answer),
            Reading::MigMode => {
                state.instances.expire();
                &[Some(device.mig_mode()?)]
            }
            Reading::Utilization => {
                let rates = device.utilization()?;
                state.sampler.gpu_is_busy = rates[0] > 0;
                &rates.map(Some)
            }
            Reading::Memory => {
                let Memory { total, used, reserved } = state.memory(device, context)?;
                &[Some(total), Some(used), reserved]
            }
            Reading::Nvlink => &state.nvlink.rates(device, reading.lifetime_ns(context.interval_ns))?,
            Reading::Limits => &health::limits(device)?,
            Reading::Recovery => &health::recovery_action(device)?,
            Reading::MemoryRepairs => &health::memory_repairs(device)?,
            Reading::LinkErrors => &health::link_errors(device)?,
            Reading::LinkWidth => &[Some(device.link_width()?).filter(|&lanes| lanes > 0)],
            Reading::UnitRepairs => &[Some(device.has_repair_pending()?)],
            Reading::SramErrors => &[Some(device.is_over_sram_threshold()?)],
            Reading::UnrepairableMemory => &[Some(device.has_unrepairable_memory()?)],
            Reading::Fabric => &state.fabric.read(device)?,
            Reading::NvlinkState => &[Some(health::nvlinks_up(device)?)],
            Reading::Profiling if !self.profiling => return Err(Error { call: "GPM", code: ffi::NOT_SUPPORTED }),
            Reading::Profiling => &state.profiler.read(device, None, reading.lifetime_ns(context.interval_ns))?,
            Reading::Partitions => {
                let longest_span_ns = self.profiling.then(|| reading.lifetime_ns(context.interval_ns));
                let read_memory = |instance: &Device| read_memory(&mut state.instance_memory_calls, instance);
                let instances = state.instances.refresh(device)?;
                return state.partitions.read(device, instances, longest_span_ns, read_memory, &mut answer.partitions);
            }
            Reading::Power => &[Some(device.power()?)],
            Reading::Throttle => {
                &[Some(state.throttle_calls.call(|| device.event_reasons(), || device.throttle_reasons())?)]
            }
            Reading::Temperature => &[Some(
                state.temperature_calls.call(|| device.temperature_v1(), || device.temperature(ffi::SENSOR_GPU))?,
            )],
            Reading::SmClock => &[Some(device.clock(ffi::CLOCK_SM)?)],
            Reading::MemClock => &[Some(device.clock(ffi::CLOCK_MEMORY)?)],
            Reading::Encoder => &[Some(device.encoder()?)],
            Reading::Decoder => &[Some(device.decoder()?)],
            Reading::EccCorrected => &[Some(device.ecc(ffi::ECC_CORRECTED, ffi::ECC_VOLATILE)?)],
            Reading::EccUncorrected => &[Some(device.ecc(ffi::ECC_UNCORRECTED, ffi::ECC_VOLATILE)?)],
            Reading::Fan => &[Some(device.fan()?)],
            Reading::ComputeMode => &[Some(device.compute_mode()?)],
            Reading::PowerLimit => &[Some(device.power_limit()?)],
            Reading::Energy => &[Some(device.energy()?)],
            Reading::PcieTx => &[Some(device.pcie(ffi::PCIE_TX)?)],
            Reading::PcieRx => &[Some(device.pcie(ffi::PCIE_RX)?)],
        };
        answer.fill(reading, values);
        Ok(())
    }
}

impl GpuReader for Reader {
    fn open(&mut self) -> std::result::Result<(), Failure> {
        self.gpu = Some(OpenGpu { device: self.library.device(self.index as u32)?, state: ReaderCache::default() });
        self.has_worked.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn read(&mut self, reading: Reading, context: &Context, answer: &mut Answer) -> std::result::Result<(), Failure> {
        Ok(self.take(reading, context, answer)?)
    }

    fn nameplate(&self) -> Vec<(&'static str, String)> {
        self.gpu.as_ref().map(|gpu| identity::nameplate(&gpu.device)).unwrap_or_default()
    }

    fn waits_ns(&self, reading: Reading) -> u64 {
        // The driver counts bytes for this long.
        if matches!(reading, Reading::PcieTx | Reading::PcieRx) { 20 * MILLISECOND } else { 0 }
    }
}

impl ReaderCache {
    fn identify(&mut self, device: &Device, answer: &mut Answer) -> Result<()> {
        let (identity, failure) = self.identity.map_or_else(|| identity::read(device), |known| (known, None));
        answer.identity = identity;
        if let Some(error) = failure {
            return Err(error);
        }
        self.identity = Some(identity);
        Ok(())
    }

    fn list(&mut self, device: &Device, kind: Kind, context: &Context, listed: &mut Vec<Listed>) -> Result<()> {
        match device.list_processes(kind, &mut self.buffers, listed) {
            Err(error) if Instances::is_needed_after(error, context.is_partitioned) => {
                self.instances.list(device, kind, &mut self.buffers, listed)
            }
            outcome => outcome,
        }
    }

    fn memory(&mut self, device: &Device, context: &Context) -> Result<Memory> {
        match read_memory(&mut self.memory_calls, device) {
            Err(error) if Instances::is_needed_after(error, context.is_partitioned) => {
                let sum =
                    self.instances.memory(device, |instance| read_memory(&mut self.instance_memory_calls, instance));
                sum?.ok_or(error)
            }
            outcome => outcome,
        }
    }
}

fn read_memory(calls: &mut Fallback, device: &Device) -> Result<Memory> {
    calls.call(|| device.memory_v2(), || device.memory_v1())
}
