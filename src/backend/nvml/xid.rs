//! Xid events, the driver's reports of GPU errors. All of a session's GPUs share one event set.

use super::driver::{Device, EventSet, Library};
use super::error::{Error, Result};
use crate::backend::interface::{DriverXid, GpuKey};
use crate::ffi;
use crate::support::lock;
use std::sync::{Arc, Mutex};

/// A new set loses the events that wait in the old one, so a few failures are put up with.
const FAILURES_BEFORE_A_NEW_SET: u32 = 10;

/// Its lock is never held across a call, because any call can hang.
#[derive(Default)]
pub struct XidWatch(Mutex<Watch>);

#[derive(Default)]
struct Watch {
    set: Option<Arc<EventSet>>,
    /// They outlive a GPU's failure, because the Xid that explains it may still be on its way.
    registered: Vec<(Device, GpuKey)>,
    failures_in_a_row: u32,
    /// Why the last set was given up.
    given_up: Option<Error>,
}

impl XidWatch {
    pub fn is_watching(&self, device: &Device) -> bool {
        lock(&self.0).registered.iter().any(|(known, _)| known == device)
    }

    pub fn register(&self, library: &Arc<Library>, gpu: GpuKey, device: &Device) -> Result<()> {
        let existing = lock(&self.0).set.clone();
        let created = existing.map_or_else(|| EventSet::new(library).map(Arc::new), Ok)?;
        let set = lock(&self.0).set.get_or_insert_with(|| created.clone()).clone();
        let outcome = set.watch_xids(device);
        let mut watch = lock(&self.0);
        let is_current = watch.set.as_ref().is_some_and(|current| Arc::ptr_eq(current, &set));
        match outcome {
            Ok(()) if is_current => {
                watch.registered.retain(|(known_device, known_gpu)| known_device != device && *known_gpu != gpu);
                watch.registered.push((device.clone(), gpu));
            }
            // nvml.h: after this the set is in an undefined state. It is freed once the lock is released.
            Err(error) if is_current && error.code == ffi::UNKNOWN => *watch = Watch::default(),
            _ => {}
        }
        outcome
    }

    pub fn next(&self) -> Result<Option<DriverXid>> {
        let (set, given_up) = {
            let watch = lock(&self.0);
            (watch.set.clone(), watch.given_up)
        };
        let Some(set) = set else { return given_up.map_or(Ok(None), Err) };
        let answer = set.take();
        let mut watch = lock(&self.0);
        match answer {
            Ok(event) => {
                watch.failures_in_a_row = 0;
                let Some(event) = event else { return Ok(None) };
                let source = watch.registered.iter().find(|(device, _)| event.is_from(device));
                Ok(source.map(|&(_, gpu)| DriverXid { gpu, xid: event.xid(), process: None }))
            }
            Err(error) => {
                watch.failures_in_a_row += 1;
                // One lost GPU can fail every wait. The GPUs that still work register again, with a new set.
                if watch.failures_in_a_row >= FAILURES_BEFORE_A_NEW_SET {
                    *watch = Watch { given_up: Some(error), ..Watch::default() };
                }
                Err(error)
            }
        }
    }
}
