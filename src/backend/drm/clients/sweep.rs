//! Searches other processes' descriptors for DRM nodes, a little at each tick.
//!
//! A descriptor takes some 5 µs to examine, so a round over all of a large host's takes many seconds. Two things make
//! up for that. A process that has had no CPU time cannot have opened anything. And a new descriptor gets the lowest
//! free number, so a *glance* at the numbers that were free finds it. A *look* at all of them finds the rest.

use super::holders::Holders;
use crate::backend::drm::files::Directory;
use crate::model::Pid;
use crate::support::clock::{self, SECOND};
use crate::support::lock;
use std::sync::Arc;

/// From the start of one round to that of the next, at least.
const ROUND_NS: u64 = SECOND;
/// Processes can share their descriptors, so even one that has not run gets a look now and then.
const LONGEST_TRUST_NS: u64 = 60 * SECOND;
const FREE_NUMBERS: usize = 4;
const MOST_PER_GLANCE: u32 = 64;

#[derive(Clone, Copy, Default)]
struct Process {
    pid: Pid,
    is_in_this_round: bool,
    /// Its CPU time before the latest glance and look.
    cpu_at_glance: Option<u64>,
    cpu_at_look: Option<u64>,
    looked_at_ns: u64,
    free: FreeNumbers,
}

/// The lowest gaps among a process's descriptors, and the number after its last.
#[derive(Clone, Copy, Default)]
struct FreeNumbers {
    gaps: [Option<u32>; FREE_NUMBERS],
    end: u32,
}

impl FreeNumbers {
    /// They come in ascending order.
    fn note_used(&mut self, fd: u32) {
        for (gap, number) in self.gaps.iter_mut().filter(|gap| gap.is_none()).zip(self.end..fd) {
            *gap = Some(number);
        }
        self.end = fd.saturating_add(1);
    }

    fn lowest(self) -> impl Iterator<Item = u32> {
        self.gaps.into_iter().flatten().chain(self.end..self.end.saturating_add(MOST_PER_GLANCE))
    }
}

/// A directory of numbers that is read a few at a time.
#[derive(Default)]
struct Listing {
    directory: Option<Directory>,
    /// The next is last.
    batch: Vec<u32>,
}

impl Listing {
    fn next(&mut self) -> Option<u32> {
        while self.batch.is_empty() {
            let listed = self.directory.as_ref()?.list_some(&mut |name, _| self.batch.extend(name.parse::<u32>()));
            self.batch.reverse();
            if !listed.unwrap_or(false) {
                self.directory = None;
            }
        }
        self.batch.pop()
    }
}

pub struct Sweep {
    holders: Arc<Holders>,
    /// Sorted by PID.
    processes: Vec<Process>,
    pids: Listing,
    glances_due_ns: u64,
    /// The process that is being looked at, or was last in this round, with what is known of it so far.
    looking_at: Option<Process>,
    descriptors: Listing,
    look_count: u64,
    looks_due_ns: u64,
}

impl Sweep {
    pub fn new(holders: Arc<Holders>) -> Self {
        Self {
            holders,
            processes: Vec::new(),
            pids: Listing::default(),
            glances_due_ns: 0,
            looking_at: None,
            descriptors: Listing::default(),
            look_count: 0,
            looks_due_ns: 0,
        }
    }

    /// Glances and looks each get half, and what the other leaves.
    pub fn run(&mut self, budget_ns: u64) {
        let started_ns = clock::boot_ns();
        let has_time = |share_ns| clock::boot_ns() < started_ns + share_ns;
        while has_time(budget_ns / 2) && self.check_next_process() {}
        while has_time(budget_ns) && self.continue_scan() {}
        while has_time(budget_ns) && self.check_next_process() {}
    }

    /// Returns whether there may be more to do.
    fn check_next_process(&mut self) -> bool {
        if self.pids.directory.is_none() {
            if !begin_round(&mut self.glances_due_ns) {
                return false;
            }
            self.pids.directory = self.holders.proc.below(".").ok();
        }
        match self.pids.next() {
            Some(pid) if pid == std::process::id() => {}
            Some(pid) => self.glance(Pid(pid)),
            None => self.forget_ended_processes(),
        }
        true
    }

    fn glance(&mut self, pid: Pid) {
        let position = self.position(pid).unwrap_or_else(|position| {
            self.processes.insert(position, Process { pid, ..Process::default() });
            position
        });
        let process = &mut self.processes[position];
        process.is_in_this_round = true;
        if !has_run(pid, &mut process.cpu_at_glance) {
            return;
        }
        let Ok(descriptors) = self.holders.proc.below(&format!("{pid}/fd")) else { return };
        let is_free = |&fd: &u32| !self.holders.examine(&descriptors, pid, fd, self.look_count);
        let lowest_free = process.free.lowest().filter(is_free).take(FREE_NUMBERS).min();
        // Until its first look, which can be many seconds away, each glance goes on from just below where this one ended.
        if process.cpu_at_look.is_none() {
            let reached = lowest_free.unwrap_or(process.free.end.saturating_add(MOST_PER_GLANCE));
            process.free.end = reached.saturating_sub(FREE_NUMBERS as u32);
        }
    }

    fn forget_ended_processes(&mut self) {
        self.processes.retain_mut(|process| std::mem::take(&mut process.is_in_this_round));
        lock(&self.holders.list).retain(|holder| self.position(holder.pid).is_ok());
    }

    /// Returns whether there may be more to do.
    fn continue_scan(&mut self) -> bool {
        let Some(process) = &mut self.looking_at else {
            self.looking_at = begin_round(&mut self.looks_due_ns).then(Process::default);
            return self.looking_at.is_some();
        };
        if self.descriptors.directory.is_none() {
            let previous = process.pid;
            self.begin_scan_after(previous);
        } else if let (Some(fd), Some(descriptors)) = (self.descriptors.next(), &self.descriptors.directory) {
            self.holders.examine(descriptors, process.pid, fd, self.look_count);
            process.free.note_used(fd);
        } else {
            let process = *process;
            self.finish_scan(&process);
        }
        true
    }

    fn begin_scan_after(&mut self, previous: Pid) {
        let next = self.processes.partition_point(|process| process.pid <= previous);
        self.looking_at = self.processes.get(next).map(|process| Process { pid: process.pid, ..Process::default() });
        let (Some(process), now_ns) = (self.processes.get_mut(next), clock::boot_ns()) else { return };
        if has_run(process.pid, &mut process.cpu_at_look) || now_ns > process.looked_at_ns + LONGEST_TRUST_NS {
            process.looked_at_ns = now_ns;
            self.look_count += 1;
            self.descriptors.directory = self.holders.proc.below(&format!("{}/fd", process.pid)).ok();
        }
    }

    fn finish_scan(&mut self, looked_at: &Process) {
        if let Ok(position) = self.position(looked_at.pid) {
            self.processes[position].free = looked_at.free;
        }
        lock(&self.holders.list).retain(|holder| holder.pid != looked_at.pid || holder.seen_at_look == self.look_count);
    }

    fn position(&self, pid: Pid) -> Result<usize, usize> {
        self.processes.binary_search_by_key(&pid, |process| process.pid)
    }
}

fn begin_round(due_ns: &mut u64) -> bool {
    let now_ns = clock::boot_ns();
    let is_due = now_ns >= *due_ns;
    if is_due {
        *due_ns = now_ns + ROUND_NS;
    }
    is_due
}

/// Whether its CPU time has moved, or cannot be told.
fn has_run(pid: Pid, cpu_ns: &mut Option<u64>) -> bool {
    let time = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(pid.0 as i32)).and_then(|clock| clock.now());
    let now_ns = time.ok().map(|time| std::time::Duration::from(time).as_nanos() as u64);
    std::mem::replace(cpu_ns, now_ns) != now_ns || now_ns.is_none()
}
