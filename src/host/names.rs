//! Says what a cgroup path belongs to, from the shapes that kubelet, the container runtimes, Slurm and systemd give it.

use super::node_files::NodeFiles;
use crate::model::{SHORT_CONTAINER_ID, WorkloadKind, WorkloadName, is_sluid};
use std::path::Path;

/// With several slurmd on a machine, the node's name comes before it.
const SLURM_SCOPE: &str = "slurmstepd.scope";

#[derive(Debug, PartialEq)]
pub struct Identity {
    pub workload: WorkloadName,
    /// Which directory of the path is the workload's own.
    pub position: usize,
    /// The pod's container or the job's step that the path leads on to.
    pub part: Option<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub id: String,
    pub name: Option<String>,
}

impl Identity {
    /// The workload at that position of the path, with the part of it that the path leads on to.
    pub fn within(mut workload: WorkloadName, position: usize, path: &[String], node: &NodeFiles) -> Self {
        let part = match workload.kind {
            WorkloadKind::Pod => {
                let container = path.iter().skip(position).find_map(|name| container_id(name));
                let logged = container.and_then(|id| node.container(id));
                let logged_pod = node.pod(&workload.id).or(logged.map(|logged| &logged.pod));
                workload.pod = workload.pod.or_else(|| logged_pod.cloned());
                container.map(|id| Part { id: id.into(), name: logged.map(|logged| logged.name.clone()) })
            }
            WorkloadKind::Job => {
                let step = path.get(position + 1).and_then(|name| name.strip_prefix("step_"));
                step.map(|id| Part { id: id.into(), name: None })
            }
            _ => None,
        };
        Self { workload, position, part }
    }

    /// The workload's label, with a job's step.
    pub fn label(&self) -> String {
        match (self.workload.kind, &self.part) {
            (WorkloadKind::Job, Some(step)) => format!("{}.{}", self.workload.label(), step.id),
            _ => self.workload.label(),
        }
    }
}

/// `path` has the directories' names from the top down; the root's is empty. Workloads can nest, as with Slurm inside a
/// pod or a cluster inside a container. The innermost pod or job wins, then the innermost container, then unit.
pub fn identify(path: &[String], node: &NodeFiles) -> Identity {
    let innermost = |recognise: &dyn Fn(usize) -> Option<WorkloadName>| {
        (0..path.len()).rev().find_map(|position| Some((recognise(position)?, position)))
    };
    let (workload, position) = innermost(&|at| pod_or_job(&path[..at], &path[at]))
        .or_else(|| innermost(&|at| Some(WorkloadName::new(WorkloadKind::Container, container_id(&path[at])?))))
        .or_else(|| innermost(&|at| Some(WorkloadName::new(WorkloadKind::Unit, unit_name(&path[at])?))))
        .unwrap_or_else(|| (WorkloadName::new(WorkloadKind::Cgroup, spell(path)), path.len().saturating_sub(1)));
    Identity::within(workload, position, path, node)
}

/// The pod or job whose own cgroup has that path.
pub fn pod_or_job_at(path: &Path) -> Option<WorkloadName> {
    let names: Vec<String> = path.iter().map(|name| name.to_string_lossy().into_owned()).collect();
    let (name, above) = names.split_last()?;
    pod_or_job(above, name)
}

/// Where Slurm keeps its jobs under cgroup v2.
pub fn is_in_slurms_scope(path: &Path) -> bool {
    path.parent().and_then(Path::to_str).is_some_and(|parent| parent.ends_with(SLURM_SCOPE))
}

fn pod_or_job(above: &[String], name: &str) -> Option<WorkloadName> {
    // A container that containerd has named after its pod's slice is a part of that pod.
    let is_own = |uid: &String| above.last().and_then(|parent| pod_uid(parent)).as_ref() != Some(uid);
    let pod = pod_uid(name).filter(is_own).map(|uid| WorkloadName::new(WorkloadKind::Pod, uid));
    pod.or_else(|| job_id(above, name).map(|id| WorkloadName::new(WorkloadKind::Job, id)))
}

/// It starts with a slash only if it starts at the root.
pub fn spell(path: &[String]) -> String {
    if path == [""] { "/".into() } else { path.join("/") }
}

/// `pod<UID>` with the cgroupfs driver; `kubepods-<class>-pod<UID>.slice`, with _ for -, with the systemd driver.
fn pod_uid(name: &str) -> Option<String> {
    let uid = match name.split_once(".slice") {
        Some((slice, _)) if slice.contains("kubepods-") => slice.rsplit_once("-pod")?.1.replace('_', "-"),
        _ => name.strip_prefix("pod")?.to_owned(),
    };
    // A static pod has a hash without dashes.
    let digits = uid.replace('-', "");
    (digits.len() == 32 && is_hex(&digits)).then_some(uid)
}

/// `<ID>` or `<runtime>-<ID>` with the cgroupfs driver, and `<runtime>-<ID>.scope` with the systemd driver.
fn container_id(name: &str) -> Option<&str> {
    // A containerd that is not set to kubelet's systemd driver takes its slice:prefix:id for one name, which is so
    // long that the map has only the start of the id.
    if let Some((_, id)) = name.split_once(".slice:cri-containerd:") {
        return Some(id).filter(|id| id.len() >= SHORT_CONTAINER_ID && is_hex(id));
    }
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let prefixes = ["cri-containerd-", "crio-", "docker-", "libpod-", "nerdctl-"];
    let id = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    (id.len() == 64 && is_hex(id)).then_some(id)
}

/// `job_<number>`, or since Slurm 26.05 the SLUID.
fn job_id(above: &[String], name: &str) -> Option<String> {
    // Users can make any cgroup below their own systemd.
    if above.iter().any(|name| name.starts_with("user@")) {
        return None;
    }
    let is_in_scope = above.last()?.ends_with(SLURM_SCOPE);
    if let Some(number) = name.strip_prefix("job_") {
        let is_number = !number.is_empty() && number.bytes().all(|digit| digit.is_ascii_digit());
        let top = above.iter().rfind(|name| !name.starts_with("uid_"))?;
        return (is_number && (is_in_scope || top == "slurm" || top.starts_with("slurm_"))).then(|| number.into());
    }
    (is_sluid(name) && is_in_scope).then(|| name.into())
}

/// systemd puts _ before a name that could clash with one of the kernel's files.
fn unit_name(name: &str) -> Option<String> {
    (name.ends_with(".service") || name.ends_with(".scope")).then(|| name.strip_prefix('_').unwrap_or(name).into())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|digit| digit.is_ascii_hexdigit())
}
