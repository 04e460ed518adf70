//! Keeps the writing thread on one CPU, and over the maps' whole life on three at most.
//!
//! Each CPU that writes to an LRU map takes 128 of its free nodes and keeps them. After 32 different CPUs none are
//! left, and the kernel evicts live entries without reporting anything.

use crate::schema::Status;
use log::warn;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

const THIS_THREAD: Pid = Pid::from_raw(0);

pub struct HomeCpu {
    number: usize,
    /// Former homes, the latest first. Going back to one costs no nodes.
    earlier: [Option<usize>; 2],
    /// The thread's affinity before it was bound.
    allowed: CpuSet,
    /// Exactly that CPU, once the thread has been bound to it.
    bound_to: Option<CpuSet>,
    has_warned: bool,
}

impl HomeCpu {
    /// `left` is the status that an earlier daemon left in the maps, or zeros.
    pub fn continuing(left: &Status) -> Self {
        let earlier = [left.second_cpu, left.third_cpu].map(|plus_one| usize::from(plus_one).checked_sub(1));
        Self { number: left.writer_cpu as usize, earlier, allowed: CpuSet::new(), bound_to: None, has_warned: false }
    }

    pub fn noted_in(&self, status: Status) -> Status {
        let [second_cpu, third_cpu] = self.earlier.map(|cpu| cpu.map_or(0, |cpu| cpu as u16 + 1));
        Status { writer_cpu: self.number as u32, second_cpu, third_cpu, ..status }
    }

    /// A change of cpuset rewrites the thread's affinity, and so does the overseer when the thread gets no time on its
    /// CPU. The home moves only if it is no longer allowed.
    pub fn return_to_it(&mut self) {
        if let Err(error) = self.bind()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            warn!("cannot stay on one CPU: {error}; allow sched_setaffinity, or the kernel may evict per-PID entries");
        }
    }

    /// Makes the next CPU the home. That is for maps whose nodes are scattered already, and would scatter any others.
    pub fn try_next(&mut self) {
        let mut others = (self.number + 1..CpuSet::count()).chain(0..self.number);
        if let Some(next) = others.find(|&cpu| self.allowed.is_set(cpu) == Ok(true)) {
            self.move_to(next);
            // If this fails, so does the next `return_to_it`, which says so.
            let _ = self.bind_to_home();
        }
    }

    fn bind(&mut self) -> nix::Result<()> {
        let allowed = sched_getaffinity(THIS_THREAD)?;
        if self.bound_to == Some(allowed) {
            return Ok(());
        }
        self.allowed = allowed;
        let is_allowed = |cpu: &usize| allowed.is_set(*cpu) == Ok(true);
        if !is_allowed(&self.number) {
            // The kernel has just put the thread where there is room, so that CPU is the best if it can be afforded.
            let here = sched_getcpu()?;
            let is_affordable = self.earlier.contains(&None) || self.earlier.contains(&Some(here));
            let oldest_known = self.earlier.into_iter().flatten().rfind(is_allowed);
            self.move_to(if is_affordable { here } else { oldest_known.unwrap_or(here) });
        }
        self.bind_to_home()
    }

    fn bind_to_home(&mut self) -> nix::Result<()> {
        self.bound_to = None;
        let mut only = CpuSet::new();
        only.set(self.number)?;
        sched_setaffinity(THIS_THREAD, &only)?;
        self.bound_to = Some(only);
        Ok(())
    }

    fn move_to(&mut self, cpu: usize) {
        let other = self.earlier.into_iter().flatten().find(|&earlier| earlier != cpu);
        self.earlier = [Some(self.number), other];
        self.number = cpu;
    }
}
