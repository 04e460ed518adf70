//! What the kernel knows about the processes that the driver lists: when each started, and its cgroup.

use super::cgroups::Cgroups;
use super::exits::Exits;
use super::{depth, procfs};
use crate::model::{EmptyCgroups, HostFacts, Owner, Pid};
use crate::support::clock::{self, MILLISECOND, SECOND};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

/// Moves between cgroups raise no event, so each process is looked at again: five a second, within these limits.
const RECHECK_SPACING_NS: u64 = 200 * MILLISECOND;
const RECHECK_PERIOD_NS: (u64, u64) = (SECOND, 10 * SECOND);
/// The kernel takes milliseconds to spell a path with thousands of levels.
const TOO_DEEP_RECHECK_PERIOD_NS: u64 = 60 * SECOND;
/// The CPU time that finding cgroups may take before a snapshot, and after it. The rest waits for the next tick.
const BUDGET_BEFORE_NS: u64 = 60 * MILLISECOND;
const BUDGET_AFTER_NS: u64 = 20 * MILLISECOND;

pub struct Owners {
    /// None outside the host's PID namespace, where a PID in /proc need not be the process that the driver means.
    kernel: Option<Kernel>,
    tracked: BTreeMap<Pid, Tracked>,
}

struct Kernel {
    cgroups: Cgroups,
    exits: Exits,
}

#[derive(Default)]
struct Tracked {
    owner: Owner,
    /// While this is open and has not fired, the PID cannot have been reused.
    exit_watch: Option<OwnedFd>,
    /// `owner.cgroup` is an ancestor of its real cgroup.
    is_too_deep: bool,
    /// 0 if it is to be looked up before the next snapshot.
    due_ns: u64,
}

impl Owners {
    pub fn new() -> Self {
        let kernel = procfs::in_host_pid_namespace().then(|| Kernel { cgroups: Cgroups::find(), exits: Exits::new() });
        Self { kernel, tracked: BTreeMap::new() }
    }

    /// Has an owner for each of these PIDs. Looks up only those that are new, or that have no live process.
    pub fn identify(&mut self, pids: impl Iterator<Item = Pid>, facts: &mut HostFacts) {
        self.follow(pids);
        if let Some(kernel) = &self.kernel {
            kernel.exits.for_each_ended(|pid| {
                if let Some(tracked) = self.tracked.get_mut(&pid) {
                    *tracked = Tracked { owner: Owner { has_ended: true, ..tracked.owner }, ..Tracked::default() };
                }
            });
        }
        self.look_up(|due_ns| due_ns == 0, BUDGET_BEFORE_NS, facts);
        facts.owners = self.tracked.iter().map(|(&pid, tracked)| (pid, tracked.owner)).collect();
    }

    /// For after publishing: reading a cgroup takes a kernel lock that starting containers can hold for a long time.
    pub fn recheck(&mut self, facts: &mut HostFacts) {
        facts.new_cgroups.clear();
        facts.removed_cgroups.clear();
        let now_ns = clock::boot_ns();
        self.look_up(|due_ns| (1..=now_ns).contains(&due_ns), BUDGET_AFTER_NS, facts);
    }

    /// Notes for the next snapshot which of these cgroups have been removed.
    pub fn look_for_cgroups(&mut self, families: &[EmptyCgroups], facts: &mut HostFacts) {
        if let Some(kernel) = &self.kernel {
            facts.removed_cgroups.extend(kernel.cgroups.removed_among(families));
        }
    }

    /// The most overdue come first.
    fn look_up(&mut self, is_due: impl Fn(u64) -> bool, budget_ns: u64, facts: &mut HostFacts) {
        let Some(kernel) = &self.kernel else { return };
        let mut watches = self.tracked.values().filter(|tracked| tracked.exit_watch.is_some()).count();
        let count = self.tracked.len() as u64;
        let mut due: Vec<_> = (0..).zip(&mut self.tracked).filter(|(_, (_, tracked))| is_due(tracked.due_ns)).collect();
        due.sort_by_key(|(_, (_, tracked))| tracked.due_ns);
        let mut deadline_ns = None;
        for (position, (&pid, tracked)) in due {
            let mut outcome = kernel.check_start(pid, tracked, &mut watches);
            // A process that has ended is charged to the cgroup that it was in, for as long as the driver lists it.
            if outcome.is_ok() && (!tracked.owner.has_ended || tracked.owner.cgroup.is_none()) {
                let spent_ns = clock::thread_cpu_ns();
                if spent_ns > *deadline_ns.get_or_insert(spent_ns + budget_ns) {
                    tracked.owner.cgroup_is_in_doubt |= tracked.due_ns == 0 && tracked.owner.cgroup.is_none();
                    continue;
                }
                outcome = kernel.check_cgroup(pid, tracked, facts);
            }
            tracked.note_outcome(outcome);
            tracked.due_ns = tracked.next_due_ns(position, count);
        }
    }

    /// Keeps what is known of these PIDs, and nothing of the others.
    fn follow(&mut self, pids: impl Iterator<Item = Pid>) {
        let mut pids: Vec<Pid> = pids.collect();
        pids.sort();
        pids.dedup();
        if self.tracked.keys().eq(&pids) {
            return;
        }
        self.tracked.retain(|pid, _| pids.binary_search(pid).is_ok());
        for pid in pids {
            self.tracked.entry(pid).or_default();
        }
    }
}

impl Tracked {
    fn note_outcome(&mut self, outcome: io::Result<()>) {
        let owner = &mut self.owner;
        let is_gone = outcome.as_ref().is_err_and(procfs::means_gone);
        owner.has_ended |= is_gone && owner.started_at_ns.is_some();
        owner.cgroup_is_in_doubt = outcome.is_err() && !is_gone && owner.cgroup.is_none();
    }

    /// It is at that position among `count` processes.
    fn next_due_ns(&self, position: u64, count: u64) -> u64 {
        // A PID without a live process can be given to a new one at any moment.
        if self.owner.has_ended || self.owner.started_at_ns.is_none() || self.owner.cgroup_is_in_doubt {
            return 0;
        }
        let period_ns = match self.is_too_deep {
            true => TOO_DEEP_RECHECK_PERIOD_NS,
            false => (count * RECHECK_SPACING_NS).clamp(RECHECK_PERIOD_NS.0, RECHECK_PERIOD_NS.1),
        };
        // Processes that arrive together are spread over the period.
        let delay_ns = if self.due_ns == 0 { period_ns / count * (position + 1) } else { period_ns };
        // Those of one second are looked at together, while the caches are warm.
        ((clock::boot_ns() + delay_ns) / SECOND * SECOND).max(1)
    }
}

impl Kernel {
    fn check_start(&self, pid: Pid, tracked: &mut Tracked, watches: &mut usize) -> io::Result<()> {
        if tracked.exit_watch.is_some() {
            return Ok(());
        }
        // Opened first, so that it also fires for a reuse between the reads that follow.
        let new_watch = self.exits.watch(pid, *watches);
        let stat = procfs::stat(pid)?;
        let owner = &mut tracked.owner;
        if owner.started_at_ns != Some(stat.started_at_ns) {
            *owner = Owner { started_at_ns: Some(stat.started_at_ns), name: stat.name, ..Owner::default() };
        }
        owner.has_ended |= stat.is_zombie && stat.threads <= 1;
        tracked.exit_watch = new_watch.filter(|_| !owner.has_ended);
        *watches += usize::from(tracked.exit_watch.is_some());
        Ok(())
    }

    fn check_cgroup(&self, pid: Pid, tracked: &mut Tracked, facts: &mut HostFacts) -> io::Result<()> {
        let (path, is_too_deep) = match procfs::cgroup_lines(pid, &mut [0; _]) {
            Ok(lines) => {
                facts.needs_cgroup_v2 |= self.cgroups.is_absent() || procfs::has_job_only_in_v1(lines);
                let whole = procfs::unified_path(lines).unwrap_or_default();
                let path = depth::within_limit(whole);
                (path.to_vec(), path.len() < whole.len())
            }
            Err(error) if matches!(error.kind(), io::ErrorKind::InvalidFilename | io::ErrorKind::FileTooLarge) => {
                (self.cgroups.ancestor_of_overlong_paths(), true)
            }
            Err(error) => return Err(error),
        };
        let cgroup = self.cgroups.id_at(&path);
        if cgroup != tracked.owner.cgroup {
            self.cgroups.describe_ancestry(&path, &mut facts.new_cgroups);
        }
        tracked.owner.cgroup = cgroup;
        tracked.is_too_deep = is_too_deep;
        Ok(())
    }
}
