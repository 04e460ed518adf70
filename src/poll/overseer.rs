//! Helps a poll thread that is late: one that is stuck in a driver gets a stand-in, and one that gets no time on its
//! CPU is moved off it.

use super::relay::Relay;
use crate::host::procfs;
use crate::support::clock::{self, MILLISECOND};
use crate::support::{change_log::ChangeLog, sys};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid as Thread;
use std::sync::Arc;

const SECOND_LOOK_NS: u64 = 50 * MILLISECOND;

pub struct Overseer {
    relay: Arc<Relay>,
    /// The deadline that the poll thread had missed at the last look, and its CPU time then.
    last_look: Option<(u64, u64)>,
    moves: u64,
    log: ChangeLog<u64>,
}

impl Overseer {
    pub fn new(relay: Arc<Relay>) -> Self {
        relay.note_free_thread();
        Self { relay, last_look: None, moves: 0, log: ChangeLog::default() }
    }

    pub fn on_alarm(&mut self) {
        let (due_ns, now_ns) = (self.relay.due_ns(), clock::boot_ns());
        if now_ns < due_ns {
            // Not the whole way: this could overwrite an earlier alarm that the poll thread is setting just now.
            return sys::set_alarm((due_ns - now_ns).min(20 * SECOND_LOOK_NS));
        }
        sys::set_alarm(SECOND_LOOK_NS);
        if !self.relay.start_stand_in() && self.is_starved(due_ns) && self.move_poll_thread().is_ok() {
            self.moves += 1;
            if self.log.should_log(&self.moves) {
                log::warn!("the poll thread got no time on its CPU, and was moved; keep real-time tasks off one CPU");
            }
        }
    }

    /// It takes two looks, because after a pause of the whole machine every thread is late.
    fn is_starved(&mut self, due_ns: u64) -> bool {
        let stat = procfs::stat_of_own_thread(self.relay.poll_thread()).ok().filter(|stat| stat.is_runnable);
        let look = stat.map(|stat| (due_ns, stat.cpu_time_ns));
        look.is_some() && std::mem::replace(&mut self.last_look, look) == look
    }

    /// Allows it every CPU but its own. It settles on one before it next writes.
    fn move_poll_thread(&self) -> nix::Result<()> {
        let thread = self.relay.poll_thread();
        let (home, mut others) = (sched_getaffinity(thread)?, sched_getaffinity(Thread::from_raw(0))?);
        for cpu in (0..CpuSet::count()).filter(|&cpu| home.is_set(cpu) == Ok(true)) {
            others.unset(cpu)?;
        }
        sched_setaffinity(thread, &others)
    }
}
