//! What the kernel knows about the processes that the driver lists: when each started, and its cgroup.

mod cgroups;
mod exits;
pub mod procfs;

pub use cgroups::join_host_namespace;

use crate::model::{CgroupId, CgroupPlace, HostFacts, Owner, Pid};
use crate::support::clock::{self, MILLISECOND, SECOND};
use cgroups::Cgroups;
use exits::Exits;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;

/// Moves between cgroups raise no event, so each process is looked at again: five a second, within these limits.
const RECHECK_SPACING_NS: u64 = 200 * MILLISECOND;
const RECHECK_PERIOD_NS: (u64, u64) = (SECOND, 10 * SECOND);

pub struct Owners {
    /// None outside the host's PID namespace, where a PID in /proc need not be the process that the driver means.
    host: Option<Host>,
    tracked: BTreeMap<Pid, Tracked>,
    facts: HostFacts,
}

struct Host {
    cgroups: Cgroups,
    exits: Exits,
}

#[derive(Default)]
struct Tracked {
    owner: Owner,
    /// While this is open and has not fired, the PID cannot have been reused.
    exit_watch: Option<OwnedFd>,
    /// 0 if it is to be looked up before the next snapshot.
    due_ns: u64,
}

impl Owners {
    pub fn new() -> Self {
        let host = procfs::in_host_pid_namespace().then(|| Host { cgroups: Cgroups::find(), exits: Exits::new() });
        Self { host, tracked: BTreeMap::new(), facts: HostFacts::default() }
    }

    /// Has an owner for each of these PIDs. Looks up only those that are new or whose process has ended.
    pub fn identify(&mut self, pids: impl Iterator<Item = Pid>) -> &HostFacts {
        self.follow(pids);
        if let Some(host) = &self.host {
            host.exits.for_each_ended(|pid| {
                if let Some(tracked) = self.tracked.get_mut(&pid) {
                    *tracked = Tracked { owner: Owner { has_ended: true, ..tracked.owner }, ..Tracked::default() };
                }
            });
        }
        self.look_up_those_due_by(0);
        self.facts.owners = self.tracked.iter().map(|(&pid, tracked)| (pid, tracked.owner)).collect();
        &self.facts
    }

    /// For after publishing: reading a cgroup takes a kernel lock that starting containers can hold for a long time.
    pub fn recheck(&mut self) {
        self.facts.new_cgroups.clear();
        self.facts.removed_cgroups.clear();
        self.look_up_those_due_by(clock::boot_ns());
    }

    /// Notes for the next snapshot if that cgroup is no longer in its parent, whose path `path` begins as.
    pub fn look_for_cgroup(&mut self, id: CgroupId, place: &CgroupPlace, path: &mut Vec<u8>) {
        let (Some(host), Some(_)) = (&self.host, place.parent) else { return };
        let is_there = if place.name.is_full() {
            host.cgroups.may_have_child(path, id)
        } else {
            path.extend_from_slice(place.name.bytes());
            host.cgroups.id_at(path) == Some(id)
        };
        if !is_there {
            self.facts.removed_cgroups.push(id);
        }
    }

    fn look_up_those_due_by(&mut self, time_ns: u64) {
        let Some(host) = &self.host else { return };
        let mut watches = self.tracked.values().filter(|tracked| tracked.exit_watch.is_some()).count();
        let count = self.tracked.len() as u64;
        let period_ns = (count * RECHECK_SPACING_NS).clamp(RECHECK_PERIOD_NS.0, RECHECK_PERIOD_NS.1);
        for (position, (&pid, tracked)) in
            (0..).zip(&mut self.tracked).filter(|(_, (_, tracked))| tracked.due_ns <= time_ns)
        {
            host.look_up(pid, tracked, &mut watches, &mut self.facts);
            // Processes that arrive together are spread over the period.
            let delay_ns = if tracked.due_ns == 0 { period_ns / count * (position + 1) } else { period_ns };
            // The PID of one that has ended can be given to another at any moment.
            let is_unsettled = tracked.owner.has_ended || tracked.owner.cgroup_is_in_doubt;
            // Those of one second are looked at together, while the caches are warm.
            let due_ns = ((clock::boot_ns() + delay_ns) / SECOND * SECOND).max(1);
            tracked.due_ns = if is_unsettled { 0 } else { due_ns };
        }
    }

    /// Keeps what is known of these PIDs, and nothing of the others.
    fn follow(&mut self, pids: impl Iterator<Item = Pid>) {
        let pids: BTreeSet<Pid> = pids.collect();
        self.tracked.retain(|pid, _| pids.contains(pid));
        for pid in pids {
            self.tracked.entry(pid).or_default();
        }
    }
}

impl Host {
    fn look_up(&self, pid: Pid, tracked: &mut Tracked, watches: &mut usize, facts: &mut HostFacts) {
        let owner = &mut tracked.owner;
        let outcome = self.check_start(pid, owner, &mut tracked.exit_watch, watches).and_then(|()| {
            // A process that has ended is charged to the cgroup that it was in, for as long as the driver lists it.
            if !owner.has_ended || owner.cgroup.is_none() {
                let mut buffer = [0; _];
                let path = procfs::cgroup_path(pid, &mut buffer)?.unwrap_or_default();
                let cgroup = self.cgroups.id_at(path);
                if cgroup != owner.cgroup {
                    self.cgroups.describe_ancestry(path, &mut facts.new_cgroups);
                }
                owner.cgroup = cgroup;
            }
            Ok(())
        });
        let is_gone = outcome.as_ref().is_err_and(procfs::means_gone);
        owner.has_ended |= is_gone && owner.started_at_ns.is_some();
        owner.cgroup_is_in_doubt = outcome.is_err() && !is_gone && owner.cgroup.is_none();
    }

    fn check_start(
        &self,
        pid: Pid,
        owner: &mut Owner,
        watch: &mut Option<OwnedFd>,
        watches: &mut usize,
    ) -> std::io::Result<()> {
        if watch.is_some() {
            return Ok(());
        }
        // Opened first, so that it also fires for a reuse between the reads that follow.
        let new_watch = self.exits.watch(pid, *watches);
        let stat = procfs::stat(pid)?;
        if owner.started_at_ns != Some(stat.started_at_ns) {
            *owner = Owner { started_at_ns: Some(stat.started_at_ns), name: stat.name, ..Owner::default() };
        }
        owner.has_ended |= stat.is_zombie && stat.threads <= 1;
        *watch = new_watch.filter(|_| !owner.has_ended);
        *watches += usize::from(watch.is_some());
        Ok(())
    }
}
