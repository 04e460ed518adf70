//! What the kernel knows about the processes that the driver lists: when each started, and its cgroup.

mod cgroups;
mod exits;
pub mod procfs;

use crate::model::{Owner, Pid, Snapshot};
use crate::support::clock::{self, MILLISECOND, SECOND};
use cgroups::Cgroups;
use exits::Exits;
use std::os::fd::OwnedFd;

/// Moves between cgroups raise no event, so each process is looked at again: five a second, within these limits.
const RECHECK_SPACING_NS: u64 = 200 * MILLISECOND;
const RECHECK_PERIOD_NS: (u64, u64) = (SECOND, 10 * SECOND);

pub struct Owners {
    /// None outside the host's PID namespace, where a PID in /proc need not be the process that the driver means.
    host: Option<Host>,
    /// Sorted by PID.
    tracked: Vec<Tracked>,
    previous: Vec<Tracked>,
}

struct Host {
    cgroups: Cgroups,
    exits: Exits,
}

#[derive(Default)]
struct Tracked {
    pid: Pid,
    owner: Owner,
    /// While this is open and has not fired, the PID cannot have been reused.
    exit_watch: Option<OwnedFd>,
    /// The start time of a process that was seen to end. It stays in /proc until its parent collects it.
    ended: Option<u64>,
    /// 0 until it has been looked up.
    due_ns: u64,
}

impl Owners {
    pub fn new() -> Self {
        let host = procfs::in_host_pid_namespace().then(|| Host { cgroups: Cgroups::find(), exits: Exits::new() });
        Self { host, tracked: Vec::new(), previous: Vec::new() }
    }

    /// Fills in `snapshot.owners`, looking up only the PIDs that are new or whose process has ended.
    pub fn identify(&mut self, snapshot: &mut Snapshot) {
        self.follow(snapshot);
        if let Some(host) = &self.host {
            host.exits.for_each_ended(|pid| {
                if let Ok(position) = self.tracked.binary_search_by_key(&pid, |tracked| tracked.pid) {
                    let ended = self.tracked[position].owner.started_at_ns;
                    self.tracked[position] = Tracked { pid, ended, ..Tracked::default() };
                }
            });
        }
        self.look_up_those_due_by(0);
        snapshot.owners.clear();
        snapshot.owners.extend(self.tracked.iter().map(|tracked| (tracked.pid, tracked.owner)));
    }

    /// For after publishing: reading a cgroup takes a kernel lock that starting containers can hold for a long time.
    pub fn recheck(&mut self) {
        self.look_up_those_due_by(clock::boot_ns());
    }

    fn look_up_those_due_by(&mut self, time_ns: u64) {
        let Some(host) = &self.host else { return };
        let mut watches = self.tracked.iter().filter(|tracked| tracked.exit_watch.is_some()).count();
        let count = self.tracked.len() as u64;
        let period_ns = (count * RECHECK_SPACING_NS).clamp(RECHECK_PERIOD_NS.0, RECHECK_PERIOD_NS.1);
        for (position, tracked) in (0..).zip(&mut self.tracked).filter(|(_, tracked)| tracked.due_ns <= time_ns) {
            host.look_up(tracked, &mut watches);
            // Processes that arrive together are spread over the period.
            let delay_ns = if tracked.due_ns == 0 { period_ns / count * (position + 1) } else { period_ns };
            tracked.due_ns = clock::boot_ns() + delay_ns;
        }
    }

    /// Keeps what is known of PIDs that are still listed, and nothing of the others.
    fn follow(&mut self, snapshot: &Snapshot) {
        std::mem::swap(&mut self.tracked, &mut self.previous);
        let mut previous = self.previous.drain(..).peekable();
        for entries in snapshot.processes.chunk_by(|one, other| one.pid == other.pid) {
            let pid = entries[0].pid;
            while previous.next_if(|known| known.pid < pid).is_some() {}
            self.tracked
                .push(previous.next_if(|known| known.pid == pid).unwrap_or(Tracked { pid, ..Tracked::default() }));
        }
    }
}

impl Host {
    fn look_up(&self, tracked: &mut Tracked, watches: &mut usize) {
        if tracked.exit_watch.is_none() {
            // Opened first, so that it also fires for a reuse between the reads below.
            let watch = self.exits.watch(tracked.pid, *watches);
            tracked.owner.started_at_ns = procfs::start_time_ns(tracked.pid).filter(|&at| Some(at) != tracked.ended);
            tracked.exit_watch = watch.filter(|_| tracked.owner.started_at_ns.is_some());
            *watches += usize::from(tracked.exit_watch.is_some());
        }
        tracked.owner.cgroup = tracked.owner.started_at_ns.and_then(|_| self.cgroups.id_of(tracked.pid));
    }
}
