//! Pods, jobs, containers and units, and the GPUs that a scheduler has given them.

use super::{CgroupId, InstanceId};
use crate::support::text::Text;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

/// As many digits of a container's id as docker and crictl print.
pub const SHORT_CONTAINER_ID: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WorkloadKind {
    Pod,
    Job,
    Container,
    Unit,
    /// None of those.
    Cgroup,
}

impl WorkloadKind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pod => "pod",
            Self::Job => "job",
            Self::Container => "container",
            Self::Unit => "unit",
            Self::Cgroup => "cgroup",
        }
    }

    /// Containers and units inside such a workload are parts of it, and no workloads of their own.
    pub fn is_scheduled(self) -> bool {
        matches!(self, Self::Pod | Self::Job)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkloadName {
    pub kind: WorkloadKind,
    /// The pod's UID, the job's number or SLUID, the container's id, the unit's name, or the path.
    pub id: String,
    /// A pod's namespace and name.
    pub pod: Option<(String, String)>,
    /// For a job whose id is a SLUID.
    pub job_number: Option<String>,
    /// Whose job it is, and who pays for it.
    pub user: Option<String>,
    pub account: Option<String>,
}

impl WorkloadName {
    pub fn new(kind: WorkloadKind, id: impl Into<String>) -> Self {
        Self { kind, id: id.into(), pod: None, job_number: None, user: None, account: None }
    }

    pub fn name(&self) -> String {
        match (&self.pod, self.kind) {
            (Some((namespace, name)), _) => format!("{namespace}/{name}"),
            (None, WorkloadKind::Container) => self.id.chars().take(SHORT_CONTAINER_ID).collect(),
            (None, _) => self.id.clone(),
        }
    }

    /// The name with its kind. The names of units and paths say themselves what they are.
    pub fn label(&self) -> String {
        match self.kind {
            WorkloadKind::Unit | WorkloadKind::Cgroup => self.name(),
            kind => format!("{} {}", kind.word(), self.name()),
        }
    }

    /// Who gets the bill.
    pub fn team(&self) -> Option<&str> {
        let namespace = self.pod.as_ref().map(|(namespace, _)| namespace);
        self.account.as_ref().or(namespace).or(self.user.as_ref()).map(String::as_str)
    }

    /// KAI and Run:ai let such a pod take a GPU, and then put other pods on it behind kubelet's back.
    pub fn reserves_for_others(&self) -> bool {
        let pod = self.pod.as_ref();
        pod.is_some_and(|(namespace, name)| namespace.ends_with("reservation") && name.starts_with("gpu-reservation-"))
    }

    /// Adds what another sighting of the same cgroup tells. A name that was once known is never lost.
    pub fn learn(&mut self, other: &Self) {
        if other.kind.is_scheduled() && !self.kind.is_scheduled() {
            *self = other.clone();
        }
        self.pod = self.pod.take().or_else(|| other.pod.clone());
        self.job_number = self.job_number.take().or_else(|| other.job_number.clone());
        self.user = self.user.take().or_else(|| other.user.clone());
        self.account = self.account.take().or_else(|| other.account.clone());
    }
}

/// Slurm's unique id of a job's run: an s and 13 digits of Crockford's base 32.
pub fn is_sluid(text: &str) -> bool {
    let is_digit = |digit: u8| digit.is_ascii_digit() || digit.is_ascii_uppercase();
    text.strip_prefix('s').is_some_and(|digits| digits.len() == 13 && digits.bytes().all(is_digit))
}

/// Where the names of pods and the allocations are read from. The other paths lie inside `host_root`.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePaths {
    pub host_root: Option<PathBuf>,
    pub kubelet_dir: PathBuf,
    /// The directory of dcgm-exporter's flag of that name.
    pub hpc_job_mapping_dir: Option<PathBuf>,
}

/// A GPU or a part of one, as a scheduler names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeviceName {
    /// Of a GPU or a MIG instance.
    Uuid(String, DevicePart),
    Index(usize, DevicePart),
    /// The N of /dev/nvidiaN.
    Minor(u32, DevicePart),
    /// It may be a network card's.
    PciAddress(String),
    /// A partition of an AMD GPU, by the N of /dev/dri/renderDN. None if sysfs does not tell.
    RenderNode(Option<u32>),
    /// It may be any GPU. With the name of its resource.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DevicePart {
    Whole,
    Instance(InstanceId),
    /// One of the MIG instances that have this profile.
    Profile(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocationSource {
    DevicePlugins,
    Dra,
    /// The project's own format.
    JobFiles,
    Jobstats,
    DcgmMapping,
}

impl AllocationSource {
    pub fn word(self) -> &'static str {
        match self {
            Self::DevicePlugins => "device-plugins",
            Self::Dra => "dra",
            Self::JobFiles => "job-files",
            Self::Jobstats => "jobstats",
            Self::DcgmMapping => "hpc-job-mapping",
        }
    }
}

/// The devices that one running workload has been given.
#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub name: WorkloadName,
    pub devices: Vec<DeviceName>,
    /// The name of the job's own file, if that is the source.
    pub job_file: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Grants {
    pub by_cgroup: BTreeMap<CgroupId, Grant>,
    /// Those cgroups and their ancestors.
    pub places: BTreeMap<CgroupId, CgroupPlace>,
    /// The devices that device plugins have to give out.
    pub registered: Vec<DeviceName>,
}

/// One reading of all the sources.
#[derive(Clone, Debug, Default)]
pub struct Allocations {
    /// When the reading began.
    pub read_at_ns: u64,
    pub sources_read: Vec<AllocationSource>,
    /// Those that are or were there, and cannot be used now.
    pub sources_failed: Vec<AllocationSource>,
    /// Those that kubelet may keep where they cannot be seen.
    pub sources_hidden: Vec<AllocationSource>,
    /// The names of the job files that cannot be used. None if their directory cannot be listed.
    pub damaged_job_files: Option<Vec<String>>,
    /// Readings share this for as long as it does not change.
    pub grants: Arc<Grants>,
}

impl Allocations {
    /// Whether that workload would be among the grants if it had been given a GPU. `job_file` is its own, if it had one.
    pub fn covers(&self, workload: &WorkloadName, job_file: Option<&String>) -> bool {
        use AllocationSource::{DcgmMapping, DevicePlugins, Dra, JobFiles, Jobstats};
        if let Some((own, damaged)) = job_file.zip(self.damaged_job_files.as_ref()) {
            return !damaged.contains(own);
        }
        let sources: &[AllocationSource] = match workload.kind {
            WorkloadKind::Pod => &[DevicePlugins, Dra],
            // The other files have only job numbers.
            WorkloadKind::Job if is_sluid(&workload.id) => &[JobFiles],
            WorkloadKind::Job => &[JobFiles, Jobstats, DcgmMapping],
            _ => &[DevicePlugins, Dra, JobFiles, Jobstats, DcgmMapping],
        };
        sources.iter().any(|source| self.sources_read.contains(source))
            && !sources.iter().any(|source| self.sources_failed.contains(source))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CgroupPlace {
    /// None at the top of what can be seen.
    pub parent: Option<CgroupId>,
    /// The root's is 0.
    pub level: u16,
    pub name: Text<96>,
}

/// That cgroup and then its ancestors, as far as `places` has them.
pub fn ancestry(
    cgroup: CgroupId,
    places: &BTreeMap<CgroupId, CgroupPlace>,
) -> impl Iterator<Item = (CgroupId, CgroupPlace)> {
    let find = |id| Some((id, *places.get(&id)?));
    std::iter::successors(find(cgroup), move |(_, child)| {
        find(child.parent?).filter(|(_, parent)| parent.level < child.level)
    })
}
