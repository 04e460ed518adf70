//! Learns of ended processes with one system call a tick, however many there are.

use crate::model::Pid;
use crate::support::sys;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use std::os::fd::OwnedFd;

/// Half of the usual limit on open files. Further processes are checked through /proc, at the recheck.
const MOST_WATCHES: usize = 512;

pub struct Exits(Option<Epoll>);

impl Exits {
    pub fn new() -> Self {
        Self(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok())
    }

    /// The watch lasts until the descriptor is dropped.
    pub fn watch(&self, pid: Pid, watches_open: usize) -> Option<OwnedFd> {
        let epoll = self.0.as_ref().filter(|_| watches_open < MOST_WATCHES)?;
        let pidfd = sys::open_pidfd(pid.0).ok()?;
        epoll.add(&pidfd, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, pid.0.into())).ok()?;
        Some(pidfd)
    }

    pub fn for_each_ended(&self, mut ended: impl FnMut(Pid)) {
        let Some(epoll) = &self.0 else { return };
        let mut events = [EpollEvent::empty(); 32];
        while let Ok(count @ 1..) = epoll.wait(&mut events, EpollTimeout::ZERO) {
            events.iter().take(count).for_each(|event| ended(Pid(event.data() as u32)));
        }
    }
}
