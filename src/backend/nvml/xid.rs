//! Xid events, the driver's reports of GPU errors. All of a session's GPUs share one event set.

use super::driver::{Device, EventSet, Library};
use super::error::Result;
use crate::ffi;
use crate::model::{MAX_GPUS, Xid};
use crate::support::lock;
use std::sync::{Arc, Mutex};

/// Its lock is never held across a call, because any call can hang.
#[derive(Default)]
pub struct XidWatch(Mutex<Watch>);

#[derive(Default)]
struct Watch {
    set: Option<Arc<EventSet>>,
    /// By index. They outlive a GPU's failure, because the Xid that explains it may still be on its way.
    registered: [Option<Device>; MAX_GPUS],
}

impl XidWatch {
    pub fn is_watching(&self, index: usize) -> bool {
        lock(&self.0).registered.get(index).is_some_and(Option::is_some)
    }

    pub fn register(&self, library: &Arc<Library>, index: usize, device: &Device) -> Result<()> {
        let existing = lock(&self.0).set.clone();
        let created = existing.map_or_else(|| EventSet::new(library).map(Arc::new), Ok)?;
        let set = lock(&self.0).set.get_or_insert_with(|| created.clone()).clone();
        let outcome = set.watch_xids(device);
        let mut watch = lock(&self.0);
        let is_current = watch.set.as_ref().is_some_and(|current| Arc::ptr_eq(current, &set));
        match outcome {
            Ok(()) if is_current => {
                // After a new enumeration, the same GPU may have another index.
                for (place, known) in watch.registered.iter_mut().enumerate() {
                    known.take_if(|known| known == device);
                    if place == index {
                        *known = Some(device.clone());
                    }
                }
            }
            // nvml.h: after this the set is in an undefined state. It is freed once the lock is released.
            Err(error) if is_current && error.code == ffi::UNKNOWN => *watch = Watch::default(),
            _ => {}
        }
        outcome
    }

    pub fn take(&self) -> Option<(usize, Xid)> {
        let set = lock(&self.0).set.clone()?;
        // An error here is a lost GPU's, which its own readings report.
        let event = set.take().ok()??;
        let index =
            lock(&self.0).registered.iter().position(|known| known.as_ref().is_some_and(|gpu| event.is_from(gpu)));
        Some((index?, event.xid()))
    }
}
