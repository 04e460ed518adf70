//! Xid events: the driver's reports of GPU errors.

use super::driver::{EventSet, Session};
use super::slot::Slot;
use crate::ffi;
use crate::model::{GpuState, MAX_GPUS};
use crate::support::clock::{self, SECOND};
use std::rc::Rc;

/// The Xids that NVIDIA's own device plugin does not hold against a GPU.
const APPLICATION_FAULTS: [u32; 6] = [13, 31, 43, 45, 68, 109];
/// A storm is worked off over several ticks.
const MOST_PER_TICK: usize = 4096;
const RETRY_NS: u64 = 5 * SECOND;
const RETRY_UNSUPPORTED_NS: u64 = 300 * SECOND;

pub fn is_application_fault(xid: u32) -> bool {
    APPLICATION_FAULTS.contains(&xid)
}

#[derive(Default)]
pub struct XidWatch {
    set: Option<EventSet>,
    retry_at_ns: [u64; MAX_GPUS],
}

impl XidWatch {
    /// Registers each open GPU that is not being watched.
    pub fn enrol(&mut self, session: &Rc<Session>, slots: &[Slot], devices: &mut [GpuState], now_ns: u64) {
        for (index, slot) in slots.iter().enumerate() {
            let due = !devices[index].xids_watched && self.retry_at_ns[index] <= now_ns;
            let Some(gpu) = slot.gpu.as_ref().filter(|_| due) else { continue };
            let set = self.set.take().map_or_else(|| EventSet::new(session), Ok);
            match set.and_then(|set| self.set.insert(set).watch_xids(&gpu.reader.device)) {
                Ok(()) => devices[index].xids_watched = true,
                Err(error) => {
                    self.retry_at_ns[index] = now_ns + if error.is_absent() { RETRY_UNSUPPORTED_NS } else { RETRY_NS };
                    // nvml.h: after this the set is in an undefined state.
                    if error.code == ffi::UNKNOWN {
                        self.set = None;
                        devices.iter_mut().for_each(|device| device.xids_watched = false);
                    }
                }
            }
        }
    }

    /// Counts waiting events until `until_ns`, and tells `seen` each one's device index and Xid.
    pub fn drain(&self, slots: &[Slot], devices: &mut [GpuState], until_ns: u64, mut seen: impl FnMut(usize, u32)) {
        let Some(set) = &self.set else { return };
        for _ in 0..MOST_PER_TICK {
            // An error here is a lost GPU's, which its own readings report.
            let Ok(Some(event)) = set.take() else { return };
            let now_ns = clock::boot_ns();
            if let Some(index) =
                slots.iter().position(|slot| slot.last_handle.as_ref().is_some_and(|gpu| event.is_from(gpu)))
            {
                let xids = &mut devices[index].new_xids;
                xids.count += 1;
                xids.from_applications += u64::from(is_application_fault(event.xid()));
                (xids.last, xids.last_at_ns) = (crate::model::Xid(event.xid()), now_ns);
                seen(index, event.xid());
            }
            if now_ns >= until_ns {
                return;
            }
        }
    }
}
