//! What the node knows: processes, cgroups and their names, the kernel log, and allocations.

mod allocation;
mod cgroups;
mod depth;
mod exits;
pub mod expected_gpus;
pub mod kernel_log;
pub mod names;
pub mod node_files;
mod owners;
pub mod pci;
pub mod procfs;
mod workloads;

pub use cgroups::{Cgroups, cgroup_v1_problem, join_host_namespace};
pub use workloads::{NodeReader, NodeReading};

use crate::model::{EmptyCgroups, HealthRules, HostFacts, LogFacts, LogProgress, Pid};
use kernel_log::KernelLog;
use owners::Owners;
use std::path::Path;
use workloads::Workloads;

/// Gathers the facts for each snapshot.
pub struct Host {
    pub kernel_log: Option<KernelLog>,
    owners: Owners,
    workloads: Workloads,
    facts: HostFacts,
    has_warned_of_v1: bool,
}

impl Host {
    /// `log_progress` is how far an earlier daemon has read the kernel log.
    pub fn new(kernel_log: Option<&Path>, log_progress: LogProgress) -> Self {
        let mut kernel_log = kernel_log.map(KernelLog::open);
        if let Some(log) = &mut kernel_log {
            log.read_history(log_progress);
        }
        let (workloads, facts) = Default::default();
        Self { kernel_log, owners: Owners::new(), workloads, facts, has_warned_of_v1: false }
    }

    /// The facts have an owner for each of these PIDs, and for each that the kernel log blames.
    pub fn gather(
        &mut self,
        pids: impl Iterator<Item = Pid>,
        node: Option<NodeReading>,
        rules: &HealthRules,
    ) -> &mut HostFacts {
        let log = self.kernel_log.as_mut().map_or_else(LogFacts::default, KernelLog::take_facts);
        // A bystander that a line merely names must not become a workload.
        let blaming = log.errors.iter().filter(|error| rules.blames_process(error.line.xid, &error.line.details));
        let named = blaming.filter_map(|error| Some(error.line.details.process?.pid));
        self.owners.identify(pids.chain(named), &mut self.facts);
        self.facts.log = log;
        self.workloads.update(node, &mut self.facts);
        if self.facts.needs_cgroup_v2 && !std::mem::replace(&mut self.has_warned_of_v1, true) {
            log::warn!("{}", cgroup_v1_problem());
        }
        &mut self.facts
    }

    /// For after publishing, because it can be slow. What it finds is in the next facts.
    pub fn recheck(&mut self, empty_cgroups: &[EmptyCgroups]) {
        self.owners.recheck(&mut self.facts);
        self.owners.look_for_cgroups(empty_cgroups, &mut self.facts);
    }
}
