//! One device index within a session: its GPU is opened, dropped when it fails, and tried again.

use super::driver::{self, Session};
use super::error::{Error, Next};
use super::gpu::{Context, Gpu};
use crate::model::{Condition, GpuState};
use crate::support::{backoff::Backoff, clock};
use std::rc::Rc;

pub struct Slot {
    pub index: u8,
    pub gpu: Option<Gpu>,
    /// Outlives the GPU's failure, because the Xid that explains it may still be on its way.
    pub last_handle: Option<driver::Device>,
    /// Why there is no GPU.
    pub error: Option<Error>,
    retry: Backoff,
    has_worked: bool,
}

impl Slot {
    pub fn open(session: &Rc<Session>, index: u8) -> Self {
        let mut slot =
            Self { index, gpu: None, last_handle: None, error: None, retry: Backoff::default(), has_worked: false };
        slot.reopen(session);
        slot
    }

    /// Returns whether the device was read afresh.
    pub fn poll(&mut self, session: &Rc<Session>, context: &mut Context<'_>, device: &mut GpuState) -> bool {
        if self.gpu.is_none() && self.retry.due_ns <= context.tick.started_ns {
            self.reopen(session);
            *context.failed_calls += u64::from(self.gpu.is_none());
        }
        match self.gpu.as_mut().map(|gpu| gpu.poll(context, device)) {
            Some(Ok(false)) => return false,
            Some(Ok(true)) => {
                (self.error, self.retry, self.has_worked) = (None, Backoff::default(), true);
                return true;
            }
            Some(Err(error)) => self.fail(error),
            None => {}
        }
        device.go_dark(self.error.map_or(Condition::Unknown, Error::condition));
        false
    }

    /// A GPU that never worked in this session does not count, or it would end every session.
    pub fn wants_new_session(&self) -> bool {
        self.has_worked && self.error.is_some_and(|error| error.next() == Next::NewSession)
    }

    fn reopen(&mut self, session: &Rc<Session>) {
        match session.device(self.index.into()) {
            Ok(device) => (self.last_handle, self.gpu) = (Some(device.clone()), Some(Gpu::new(self.index, device))),
            Err(error) => self.fail(error),
        }
    }

    fn fail(&mut self, error: Error) {
        (self.gpu, self.error) = (None, Some(error));
        self.retry.postpone(clock::boot_ns());
    }
}
