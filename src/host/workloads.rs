//! Names the workloads that GPU processes are in, and passes on who has been allocated which GPU.

use super::allocation::{AllocationReader, ChangeDetector};
use super::names;
use super::node_files::NodeFiles;
use crate::model::{Allocations, CgroupId, CgroupPlace, HostFacts, NodePaths, WorkloadKind, WorkloadName, ancestry};
use crate::support::change_log::ChangeLog;
use crate::support::clock::{self, SECOND};
use log::{debug, warn};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

/// An older reading is no longer believed.
const READING_LASTS_NS: u64 = 5 * SECOND;

/// Reads the node's files, which can be slow or block. It must not run on the poll thread.
pub struct NodeReader {
    host_root: Option<PathBuf>,
    allocations: AllocationReader,
    log_directories: Vec<(PathBuf, ChangeDetector)>,
    names: Arc<NodeFiles>,
}

pub struct NodeReading {
    allocations: Allocations,
    names: Arc<NodeFiles>,
}

#[derive(Default)]
pub struct Workloads {
    names: Arc<NodeFiles>,
    /// The paths of processes' cgroups that are in a pod whose name is not known yet.
    unnamed: BTreeMap<CgroupId, Vec<(CgroupId, String)>>,
    stuck_log: ChangeLog<bool>,
}

impl Workloads {
    /// Fills in the workloads and allocations of `facts`, whose owners and new cgroups must be up to date.
    pub fn update(&mut self, reading: Option<NodeReading>, facts: &mut HostFacts) {
        facts.new_workloads.clear();
        let in_use =
            |facts: &HostFacts| facts.owners.iter().filter_map(|(_, owner)| owner.cgroup).collect::<BTreeSet<_>>();
        if let Some(reading) = reading {
            facts.allocations = reading.allocations;
            if !Arc::ptr_eq(&self.names, &reading.names) {
                self.names = reading.names;
                for path in std::mem::take(&mut self.unnamed).into_values() {
                    facts.new_workloads.extend(self.name(path));
                }
            }
            if !self.unnamed.is_empty() {
                let in_use = in_use(facts);
                self.unnamed.retain(|cgroup, _| in_use.contains(cgroup));
            }
        }
        if !facts.new_cgroups.is_empty() {
            for cgroup in in_use(facts) {
                facts.new_workloads.extend(self.name(path_of(cgroup, &facts.new_cgroups)));
            }
        }
        self.withdraw_if_old(&mut facts.allocations);
    }

    /// The workload that this path leads into. None for an empty path.
    fn name(&mut self, path: Vec<(CgroupId, String)>) -> Option<(CgroupId, WorkloadName)> {
        let &(cgroup, _) = path.last()?;
        let directories: Vec<String> = path.iter().map(|(_, name)| name.clone()).collect();
        let found = names::identify(&directories, &self.names);
        let &(own_cgroup, _) = path.get(found.position)?;
        if found.workload.kind == WorkloadKind::Pod && found.workload.pod.is_none() {
            self.unnamed.insert(cgroup, path);
        }
        Some((own_cgroup, found.workload))
    }

    fn withdraw_if_old(&mut self, allocations: &mut Allocations) {
        let is_stuck = allocations.read_at_ns != 0 && clock::boot_ns() > allocations.read_at_ns + READING_LASTS_NS;
        if is_stuck && (!allocations.sources_read.is_empty() || allocations.damaged_job_files.is_some()) {
            allocations.sources_failed.append(&mut allocations.sources_read);
            allocations.grants = Arc::default();
            allocations.damaged_job_files = None;
        }
        if self.stuck_log.should_log(&(is_stuck && !allocations.sources_failed.is_empty())) && is_stuck {
            warn!("allocation is unknown: reading its files has taken over 5 s; look for a file system that hangs");
        }
    }
}

/// From the top down. Empty if `places` lacks that cgroup.
fn path_of(cgroup: CgroupId, places: &BTreeMap<CgroupId, CgroupPlace>) -> Vec<(CgroupId, String)> {
    let mut path: Vec<_> = ancestry(cgroup, places).map(|(id, place)| (id, place.name.to_string())).collect();
    path.reverse();
    path
}

impl NodeReader {
    pub fn new(paths: &NodePaths) -> Self {
        let directories = NodeFiles::directories(paths.host_root.as_deref());
        let allocations = AllocationReader::new(paths);
        debug!("looking for allocations in {}", allocations.places());
        Self {
            host_root: paths.host_root.clone(),
            allocations,
            log_directories: directories.map(|directory| (directory, ChangeDetector::default())).collect(),
            names: Arc::default(),
        }
    }

    pub fn read(&mut self) -> NodeReading {
        let mut names_changed = false;
        for (directory, changes) in &mut self.log_directories {
            names_changed |= changes.has_changed(directory.metadata().ok().as_ref());
        }
        if names_changed {
            self.names = Arc::new(NodeFiles::read(self.host_root.as_deref()));
        }
        NodeReading { allocations: self.allocations.read(&self.names, names_changed), names: self.names.clone() }
    }
}
