//! Turns a row of the cadence table into driver calls.

use super::cadence::{Reading, Row};
use super::driver::{Buffers, Device, Memory};
use super::error::Result;
use super::{fallback::Fallback, mig::Instances, nvlink::Nvlink, tenants::Tenants};
use crate::ffi;
use crate::model::{Metric, Metrics};
use crate::source::Tick;

/// A GPU's handle, with what its readings have to remember.
pub struct Reader {
    pub device: Device,
    pub tenants: Tenants,
    instances: Instances,
    nvlink: Nvlink,
    memory_calls: Fallback,
    instance_memory_calls: Fallback,
    temperature_calls: Fallback,
    throttle_calls: Fallback,
}

impl Reader {
    pub fn new(device: Device) -> Self {
        Self {
            device,
            tenants: Tenants::default(),
            instances: Instances::default(),
            nvlink: Nvlink::default(),
            memory_calls: Fallback::default(),
            instance_memory_calls: Fallback::default(),
            temperature_calls: Fallback::default(),
            throttle_calls: Fallback::default(),
        }
    }

    /// Changes nothing on failure.
    pub fn take(&mut self, row: &Row, tick: &Tick, buffers: &mut Buffers, metrics: &mut Metrics) -> Result<()> {
        let device = &self.device;
        let mig_enabled = metrics[Metric::MigEnabled] == Some(1);
        let mut store = |values: &[Option<u64>]| {
            row.fills.iter().zip(values).for_each(|(&metric, &value)| metrics[metric] = value);
        };
        let single = match row.reading {
            Reading::Utilization => return device.utilization().map(|rates| store(&rates.map(Some))),
            Reading::Memory => {
                let Memory { total, used, reserved } = self.memory(mig_enabled)?;
                store(&[Some(total), Some(used), reserved]);
                return Ok(());
            }
            Reading::Nvlink => return self.nvlink.rates(device).map(|rates| store(&rates)),
            Reading::List(kind) => {
                return self.tenants.replace_list(kind, |listed| match device.list_processes(kind, buffers, listed) {
                    Err(error) if Instances::is_needed_after(error, mig_enabled) => {
                        self.instances.list(device, kind, buffers, listed)
                    }
                    outcome => outcome,
                });
            }
            Reading::ProcessLoad => {
                let next_look_ns = row.period_in_ticks(tick) * tick.interval_ns;
                return self.tenants.read_loads(device, tick, next_look_ns, buffers);
            }
            Reading::MigMode => {
                self.instances.expire();
                device.mig_mode()
            }
            Reading::Power => device.power(),
            Reading::Throttle => self.throttle_calls.call(|| device.event_reasons(), || device.throttle_reasons()),
            Reading::Temperature => {
                self.temperature_calls.call(|| device.temperature_v1(), || device.temperature(ffi::SENSOR_GPU))
            }
            Reading::SmClock => device.clock(ffi::CLOCK_SM),
            Reading::MemClock => device.clock(ffi::CLOCK_MEMORY),
            Reading::Encoder => device.encoder(),
            Reading::Decoder => device.decoder(),
            Reading::EccCorrected => device.ecc(ffi::ECC_CORRECTED, ffi::ECC_VOLATILE),
            Reading::EccUncorrected => device.ecc(ffi::ECC_UNCORRECTED, ffi::ECC_VOLATILE),
            Reading::Fan => device.fan(),
            Reading::ComputeMode => device.compute_mode(),
            Reading::PowerLimit => device.power_limit(),
            Reading::Energy => device.energy(),
            Reading::PcieTx => device.pcie(ffi::PCIE_TX),
            Reading::PcieRx => device.pcie(ffi::PCIE_RX),
        };
        single.map(|value| store(&[Some(value)]))
    }

    /// Marks as not measured whatever this row had measured.
    pub fn forget(&mut self, row: &Row, metrics: &mut Metrics) {
        row.fills.iter().for_each(|&metric| metrics[metric] = None);
        match row.reading {
            Reading::List(kind) => self.tenants.forget_list(kind),
            Reading::ProcessLoad => self.tenants.forget_loads(),
            Reading::Nvlink => self.nvlink.restart(),
            _ => {}
        }
    }

    fn memory(&mut self, mig_enabled: bool) -> Result<Memory> {
        let read = |calls: &mut Fallback, device: &Device| calls.call(|| device.memory_v2(), || device.memory_v1());
        match read(&mut self.memory_calls, &self.device) {
            Err(error) if Instances::is_needed_after(error, mig_enabled) => {
                let sum = self.instances.memory(&self.device, |device| read(&mut self.instance_memory_calls, device));
                sum?.ok_or(error)
            }
            outcome => outcome,
        }
    }
}
