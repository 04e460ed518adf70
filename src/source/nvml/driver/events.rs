use super::{Answer, Device, Error, Result, Session, ffi};
use std::rc::Rc;

pub struct EventSet {
    session: Rc<Session>,
    handle: ffi::EventSet,
}

pub struct Event(ffi::Event);

impl EventSet {
    pub fn new(session: &Rc<Session>) -> Result<Self> {
        let mut handle = ffi::EventSet::default();
        let answer = call!(session, create_events(&mut handle))?;
        answer.accept((handle != ffi::EventSet::default()).then(|| Self { session: session.clone(), handle }))
    }

    pub fn watch_xids(&self, device: &Device) -> Result<()> {
        call!(self.session, register_events(device.handle, ffi::EVENT_XID, self.handle)).map(drop)
    }

    /// Does not wait.
    pub fn take(&self) -> Result<Option<Event>> {
        let mut event = ffi::Event::default();
        match call!(self.session, wait_for_event(self.handle, &mut event, 0)) {
            Err(Error { code: ffi::TIMEOUT, .. }) => Ok(None),
            answer => answer?.accept((event.kind == ffi::EVENT_XID).then_some(Event(event))).map(Some),
        }
    }
}

impl Drop for EventSet {
    fn drop(&mut self) {
        // Nothing more can be done for a set that will not go.
        let _ = call!(self.session, free_events(self.handle));
    }
}

impl Event {
    pub fn is_from(&self, device: &Device) -> bool {
        self.0.device == device.handle
    }

    pub fn xid(&self) -> u32 {
        const UNKNOWN_XID: u32 = 999;
        self.0.data.try_into().unwrap_or(UNKNOWN_XID)
    }
}
