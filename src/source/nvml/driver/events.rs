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
        call!(self.library, register_events(device.handle, ffi::EVENT_XID, self.handle)).map(drop)
    }

    /// Does not wait.
    pub fn take(&self) -> Result<Option<Event>> {
        let mut event = ffi::Event::default();
        match call!(self.library, wait_for_event(self.handle, &mut event, 0)) {
            Err(Error { code: ffi::TIMEOUT, .. }) => Ok(None),
            answer => answer?.accept((event.kind == ffi::EVENT_XID).then_some(Event(event))).map(Some),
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
        const UNKNOWN_XID: u32 = 999;
        Xid(self.0.data.try_into().unwrap_or(UNKNOWN_XID))
    }
}
