//! Learns of ended processes with one system call a tick, however many there are.

use crate::model::Pid;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::resource::{Resource, getrlimit};
use rustix::process::{self, PidfdFlags};
use std::os::fd::OwnedFd;

const MOST_WATCHES: u64 = 512;

pub struct Exits {
    epoll: Option<Epoll>,
    /// Further processes are checked through /proc, at the recheck.
    most_watches: usize,
}

impl Exits {
    pub fn new() -> Self {
        // The other half is for the driver, the maps and /proc.
        let half_the_limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft / 2);
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok();
        Self { epoll, most_watches: half_the_limit.min(MOST_WATCHES) as usize }
    }

    /// The watch lasts until the descriptor is dropped.
    pub fn watch(&self, pid: Pid, watches_open: usize) -> Option<OwnedFd> {
        let epoll = self.epoll.as_ref().filter(|_| watches_open < self.most_watches)?;
        let pidfd = process::pidfd_open(process::Pid::from_raw(pid.0.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        epoll.add(&pidfd, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, pid.0.into())).ok()?;
        Some(pidfd)
    }

    pub fn for_each_ended(&self, mut ended: impl FnMut(Pid)) {
        let Some(epoll) = &self.epoll else { return };
        let mut events = [EpollEvent::empty(); 32];
        while let Ok(count @ 1..) = epoll.wait(&mut events, EpollTimeout::ZERO) {
            for event in events.iter().take(count) {
                ended(Pid(event.data() as u32));
            }
        }
    }
}
