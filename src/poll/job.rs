//! Work that calls a driver. A job owns all that it needs, so any thread can run it and be left behind with it.

use super::listener::Listening;
use super::request::Request;
use super::workers::WorkerId;
use crate::backend::interface::{Backend, Opened, Unavailable};

pub struct Job {
    /// Which supervisor it comes back to.
    pub(super) owner: usize,
    pub(super) work: Work,
}

pub(super) enum Work {
    Open(Box<dyn Backend>, Option<Box<Result<Opened, Unavailable>>>),
    /// Dropping the last part of a session shuts it down.
    Close(Vec<Box<dyn Send>>),
    Listen(Box<Listening>),
    /// The id finds the GPU again, whatever its index is by then.
    Read(WorkerId, Box<Request>),
}

impl Job {
    pub(super) fn run(&mut self) {
        match &mut self.work {
            Work::Open(backend, outcome) => *outcome = Some(Box::new(backend.open())),
            Work::Close(parts) => parts.clear(),
            Work::Listen(listening) => listening.run(),
            Work::Read(_, request) => request.run(),
        }
    }
}
