//! Ctrl-C and SIGTERM, as something to wait for.

use gpu_ebpf_bridge::common::Problem;
use gpu_ebpf_bridge::common::clock::MILLISECOND;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use std::os::fd::AsFd;

pub struct StopSignals(SignalFd);

impl StopSignals {
    pub fn catch() -> Result<Self, Problem> {
        let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
        let caught = signals.thread_block().and_then(|()| SignalFd::new(&signals));
        caught.map(Self).map_err(|error| Problem::unexpected("catch signals", error))
    }

    /// Once one has come, this stays true.
    pub fn come_within(&self, patience_ns: u64) -> bool {
        let timeout = PollTimeout::try_from(patience_ns / MILLISECOND).unwrap_or(PollTimeout::MAX);
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], timeout).is_ok_and(|ready| ready > 0)
    }
}
