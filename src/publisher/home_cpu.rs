//! Keeps the writing thread on one CPU.
//!
//! Each CPU that writes to an LRU map takes 128 of its free nodes and keeps them. After 32 different CPUs none are
//! left, and the kernel evicts live entries without reporting anything.

use log::warn;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct HomeCpu {
    number: usize,
    /// Exactly that CPU, once the thread has been bound to it.
    bound_to: Option<CpuSet>,
    has_warned: bool,
}

impl HomeCpu {
    pub fn preferring(number: u32) -> Self {
        Self { number: number as usize, bound_to: None, has_warned: false }
    }

    pub fn number(&self) -> u32 {
        self.number as u32
    }

    /// A change of cpuset rewrites the thread's affinity. The home moves only if it is no longer allowed.
    pub fn return_to_it(&mut self) {
        if let Err(error) = self.bind()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn!("cannot stay on one CPU: {error}; allow sched_setaffinity, or the kernel may evict per-PID entries");
        }
    }

    fn bind(&mut self) -> nix::Result<()> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        if self.bound_to != Some(allowed) {
            let mut candidates = [self.number].into_iter().chain(0..CpuSet::count());
            self.number = candidates.find(|&cpu| allowed.is_set(cpu) == Ok(true)).ok_or(nix::Error::EINVAL)?;
            let mut only = CpuSet::new();
            only.set(self.number)?;
            sched_setaffinity(THIS_THREAD, &only)?;
            self.bound_to = Some(only);
        }
        Ok(())
    }
}
