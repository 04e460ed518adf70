//! Finds the cgroups of the workloads that the files name, wherever kubelet or Slurm keeps them.
//!
//! Entries outlive their pods, so one counts only while its cgroup has a process. inotify tells when to look again.

use super::entry::Entry;
use crate::host::cgroups::Cgroups;
use crate::host::names;
use crate::model::{Grant, Grants, WorkloadKind, WorkloadName};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use std::collections::{HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The search is breadth first, so what tenants create inside their own cgroups comes last.
const DEEPEST_LEVEL: usize = 16;
const MOST_DIRECTORIES: usize = 20_000;

pub struct Survey {
    pub grants: Grants,
    /// Why a running workload may have been overlooked.
    pub problem: Option<String>,
    /// Some entry has no running workload, and a new cgroup may be the one.
    awaits_cgroups: bool,
    /// The names of the directories that were found.
    found_names: HashSet<OsString>,
    /// None if a watch could not be set, as when the user's share of them is used up.
    watcher: Option<Inotify>,
}

/// The entries by what their cgroups are recognised by.
#[derive(Default)]
struct Wanted<'a> {
    pods: HashMap<&'a str, Vec<&'a Entry>>,
    jobs: HashMap<&'a str, Vec<&'a Entry>>,
    paths: HashMap<&'a Path, Vec<&'a Entry>>,
}

impl Survey {
    pub fn run(entries: &[&Entry], cgroups: &Cgroups) -> Self {
        let flags = InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC;
        let mut survey = Self {
            grants: Grants::default(),
            problem: None,
            awaits_cgroups: false,
            found_names: HashSet::new(),
            watcher: Inotify::init(flags).ok(),
        };
        match cgroups.widest_view() {
            Some(top) => survey.search(Wanted::of(entries), top, cgroups),
            None => survey.problem = Some("no cgroup v2 hierarchy can be seen".into()),
        }
        survey
    }

    pub fn is_outdated(&self) -> bool {
        let Some(watcher) = &self.watcher else { return true };
        let mut events = std::iter::from_fn(|| watcher.read_events().ok()).flatten();
        events.any(|event| match event.name {
            Some(_) if event.mask.contains(AddWatchFlags::IN_CREATE) => self.awaits_cgroups,
            // The kernel drops the change to cgroup.events if the cgroup is removed at once.
            Some(name) => self.found_names.contains(&name),
            None => !event.mask.contains(AddWatchFlags::IN_IGNORED),
        })
    }

    /// `top` is a cgroup's path and its directory.
    fn search(&mut self, mut wanted: Wanted<'_>, top: (PathBuf, PathBuf), cgroups: &Cgroups) {
        let mut queue = VecDeque::from([top]);
        let (mut seen, mut last_resorts) = (0, Vec::new());
        while let Some((path, directory)) = queue.pop_front().filter(|_| !wanted.is_empty()) {
            self.watch(&directory, AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE);
            let children = fs::read_dir(&directory).into_iter().flatten().flatten();
            for child in children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir())) {
                seen += 1;
                if seen > MOST_DIRECTORIES {
                    self.problem = Some(format!("the search for their cgroups ended after {MOST_DIRECTORIES}"));
                    self.awaits_cgroups = true;
                    return;
                }
                let path = path.join(child.file_name());
                let name = wanted.name_at(&path);
                // Only Slurm inside a pod puts one allocated workload into another.
                let may_hold_more = name.is_none() || !wanted.jobs.is_empty() || !wanted.paths.is_empty();
                if let Some(name) = name.filter(|_| self.is_running(&child)) {
                    // A namesake must not take the place of the job in Slurm's own scope.
                    if name.kind == WorkloadKind::Job
                        && !wanted.paths.contains_key(&*path)
                        && !names::is_in_slurms_scope(&path)
                    {
                        last_resorts.push((name, path.clone()));
                    } else {
                        self.add(wanted.take(name, &path), &path, cgroups);
                    }
                }
                if may_hold_more && path.components().count() <= DEEPEST_LEVEL {
                    queue.push_back((path, child.path()));
                }
            }
        }
        self.awaits_cgroups |= !wanted.is_empty();
        for (name, path) in last_resorts {
            self.add(wanted.take(name, &path), &path, cgroups);
        }
    }

    fn is_running(&mut self, cgroup: &DirEntry) -> bool {
        let events = cgroup.path().join("cgroup.events");
        self.watch(&events, AddWatchFlags::IN_MODIFY);
        self.found_names.insert(cgroup.file_name());
        fs::read_to_string(events).is_ok_and(|text| text.lines().any(|line| line == "populated 1"))
    }

    fn add(&mut self, grant: Option<Grant>, path: &Path, cgroups: &Cgroups) {
        let Some(grant) = grant else { return };
        let pod_slice = cgroups.pod_slice_of(path);
        let path = pod_slice.as_deref().unwrap_or(path).as_os_str().as_bytes();
        match cgroups.id_at(path) {
            Some(id) => {
                cgroups.describe_ancestry(path, &mut self.grants.places);
                self.grants.by_cgroup.insert(id, grant);
            }
            None => self.awaits_cgroups = true,
        }
    }

    fn watch(&mut self, path: &Path, events: AddWatchFlags) {
        self.watcher.take_if(|watcher| watcher.add_watch(path, events).is_err());
    }
}

impl<'a> Wanted<'a> {
    fn of(entries: &[&'a Entry]) -> Self {
        let mut wanted = Self::default();
        for &entry in entries {
            let name = &entry.workload;
            match (&entry.cgroup_path, name.kind) {
                (Some(path), _) => wanted.paths.entry(path).or_default().push(entry),
                (None, WorkloadKind::Pod) => wanted.pods.entry(&name.id).or_default().push(entry),
                (None, _) => {
                    for id in [&name.id].into_iter().chain(&name.job_number) {
                        wanted.jobs.entry(id).or_default().push(entry);
                    }
                }
            }
        }
        wanted
    }

    fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.jobs.is_empty() && self.paths.is_empty()
    }

    /// The workload whose own cgroup this is, if an entry names it.
    fn name_at(&self, path: &Path) -> Option<WorkloadName> {
        if let Some(entries) = self.paths.get(path) {
            return Some(entries.first()?.workload.clone());
        }
        let name = names::pod_or_job_at(path)?;
        let by_id = if name.kind == WorkloadKind::Pod { &self.pods } else { &self.jobs };
        by_id.contains_key(name.id.as_str()).then_some(name)
    }

    /// All that the entries give to that workload.
    fn take(&mut self, mut name: WorkloadName, path: &Path) -> Option<Grant> {
        let by_id = if name.kind == WorkloadKind::Pod { &mut self.pods } else { &mut self.jobs };
        let entries = self.paths.remove(path).or_else(|| by_id.remove(name.id.as_str()))?;
        for entry in &entries {
            name.learn(&entry.workload);
            // Slurm names a job's cgroup by its number or by its SLUID, so the other is not to be found.
            let WorkloadName { id, job_number, .. } = &entry.workload;
            if let Some(number) = job_number {
                self.jobs.remove(id.as_str());
                self.jobs.remove(number.as_str());
                name.job_number = Some(number.clone()).filter(|number| *number != name.id);
            }
        }
        let devices = entries.iter().flat_map(|entry| entry.devices.iter().cloned()).collect();
        Some(Grant { name, devices, job_file: entries.iter().find_map(|entry| entry.job_file.clone()) })
    }
}
