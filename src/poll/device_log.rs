//! What the log says about reading one GPU. It outlives sessions, so that a fault which ends them stays quiet too.

use super::gpu::Gpu;
use crate::backend::failure::Failure;
use crate::model::{GpuIndex, Pace, card_identity};
use crate::support::change_log::ChangeLog;
use log::{info, warn};

#[derive(Default)]
pub struct DeviceLog {
    unreadable: ChangeLog<bool>,
    slow: ChangeLog<bool>,
    missed_reading: ChangeLog<Option<Failure>>,
}

impl DeviceLog {
    pub fn report(&mut self, index: GpuIndex, gpu: &Gpu, pace: Pace, driver_is_slow: bool) {
        let card = || card_identity(&gpu.identity.uuid, &gpu.identity.pci_address);
        // A driver that is slow as a whole gets one line, not one for each GPU.
        let is_slow = pace == Pace::Hung || pace == Pace::Slow && !driver_is_slow;
        // Between sessions nothing is known, which is no news.
        if (is_slow || gpu.is_served() && pace != Pace::Slow) && self.slow.should_log(&is_slow) {
            match is_slow {
                true => warn!(
                    "GPU {index} is slow or hung, and is left out while its answers come too late; \
                     look at the driver's lines in dmesg, or raise --poll-interval{}",
                    card()
                ),
                false => info!("GPU {index} answers in time again"),
            }
        }
        if (gpu.failure().is_some() || gpu.is_served()) && self.unreadable.should_log(&gpu.failure().is_some()) {
            match gpu.failure() {
                Some(failure) => warn!("{}{}", failure.problem(&format!("GPU {index} cannot be read")), card()),
                None => info!("GPU {index} is readable again"),
            }
        }
        if let Some(missed) = gpu.open().map(|readings| readings.values.cadence.missed_reading())
            && self.missed_reading.should_log(&missed)
        {
            match missed {
                Some(failure) => warn!("{}{}", failure.problem(&format!("GPU {index} is missing a reading")), card()),
                None => info!("GPU {index} gives all its readings again"),
            }
        }
    }
}
