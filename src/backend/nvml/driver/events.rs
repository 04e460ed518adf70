use super::{Answer, Device, Error, Library, Result, ffi};
use crate::model::Xid;
use std::sync::Arc;

pub struct EventSet {
    library: Arc<Library>,
    handle: ffi::EventSet,
}

pub struct Event(ffi::Event);

impl EventSet {
    pub fn new(library: &Arc<Library>) -> Result<Self> {
        let mut handle = ffi::EventSet::default();
        let answer = call!(library, create_events(&mut handle))?;
        answer.accept((handle != ffi::EventSet::default()).then(|| Self { library: library.clone(), handle }))
    }

    pub fn watch_xids(&self, device: &Device) -> Result<()> {
        let register = |kind: u64| call!(self.library, register_events(device.handle, kind, self.handle)).map(drop);
        register(ffi::EVENT_XID)?;
        // The worst Xids come as these. Older drivers lack them, and one bit that is not supported voids a whole call.
        for kind in [ffi::EVENT_UNAVAILABLE, ffi::EVENT_RECOVERY_ACTION] {
            register(kind).or_else(|error| {
                if error.is_absent() || error.code == ffi::INVALID_ARGUMENT { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(())
    }

    /// Does not wait.
    pub fn take(&self) -> Result<Option<Event>> {
        let mut event = ffi::Event::default();
        match call!(self.library, wait_for_event(self.handle, &mut event, 0)) {
            Err(Error { code: ffi::TIMEOUT, .. }) => Ok(None),
            answer => {
                let is_asked_for =
                    [ffi::EVENT_XID, ffi::EVENT_UNAVAILABLE, ffi::EVENT_RECOVERY_ACTION].contains(&event.kind);
                answer?.accept(is_asked_for.then_some(Event(event))).map(Some)
            }
        }
    }
}

impl Drop for EventSet {
    fn drop(&mut self) {
        // Nothing more can be done for a set that will not go.
        let _ = call!(self.library, free_events(self.handle));
    }
}

impl Event {
    pub fn is_from(&self, device: &Device) -> bool {
        self.0.device == device.handle
    }

    pub fn xid(&self) -> Xid {
        match (self.0.kind, self.0.data) {
            (ffi::EVENT_RECOVERY_ACTION, _) => Xid::RECOVERY_ACTION_CHANGED,
            (_, number @ 1..999) => Xid(number as u32),
            _ => Xid::UNKNOWN,
        }
    }
}
