//! Says what a cgroup path belongs to, from the shapes that kubelet, the container runtimes, Slurm and systemd give it.

use super::NodeFiles;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pod,
    Job,
    Container,
    Unit,
    /// None of those.
    Cgroup,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pod => "pod",
            Self::Job => "job",
            Self::Container => "container",
            Self::Unit => "unit",
            Self::Cgroup => "cgroup",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Identity {
    pub kind: Kind,
    /// The pod's UID, the job's number or SLUID, the container's id, the unit's name, or the path.
    pub id: String,
    /// A pod's namespace and name.
    pub pod: Option<(String, String)>,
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
    pub fn name(&self) -> String {
        match (&self.pod, self.kind) {
            (Some((namespace, name)), _) => format!("{namespace}/{name}"),
            (None, Kind::Container) => self.id.chars().take(SHORT_ID).collect(),
            (None, _) => self.id.clone(),
        }
    }

    /// The names of units and paths say themselves what they are.
    pub fn label(&self) -> String {
        match (self.kind, &self.part) {
            (Kind::Unit | Kind::Cgroup, _) => self.name(),
            (Kind::Job, Some(step)) => format!("job {}.{}", self.id, step.id),
            (kind, _) => format!("{} {}", kind.word(), self.name()),
        }
    }
}

/// As many digits of an id as docker and crictl print.
const SHORT_ID: usize = 12;

/// `path` has the directories' names from the top down; the root's is empty. Where workloads nest, as with a cluster
/// inside a container, the innermost of the most telling kind wins.
pub fn identify(path: &[String], node: &NodeFiles) -> Identity {
    let innermost = |kind, recognise: &dyn Fn(usize) -> Option<String>| {
        (0..path.len())
            .rev()
            .find_map(|position| Some(Identity { kind, id: recognise(position)?, pod: None, position, part: None }))
    };
    if let Some(mut pod) = innermost(Kind::Pod, &|at| pod_uid(&path[at])) {
        let container = path[pod.position..].iter().find_map(|name| container_id(name));
        let logged = container.and_then(|id| node.container(id));
        pod.pod = node.pod(&pod.id).or(logged.map(|logged| &logged.pod)).cloned();
        pod.part = container.map(|id| Part { id: id.into(), name: logged.map(|logged| logged.name.clone()) });
        return pod;
    }
    if let Some(mut job) = innermost(Kind::Job, &|at| job_id(&path[..at], &path[at])) {
        let step = path.get(job.position + 1).and_then(|name| name.strip_prefix("step_"));
        job.part = step.map(|id| Part { id: id.into(), name: None });
        return job;
    }
    innermost(Kind::Container, &|at| container_id(&path[at]).map(String::from))
        .or_else(|| innermost(Kind::Unit, &|at| unit_name(&path[at])))
        .unwrap_or_else(|| Identity {
            kind: Kind::Cgroup,
            id: spell(path),
            pod: None,
            position: path.len().saturating_sub(1),
            part: None,
        })
}

/// It starts with a slash only if it starts at the root.
pub fn spell(path: &[String]) -> String {
    if path == [""] { "/".into() } else { path.join("/") }
}

/// Whether a directory of this name is there to hold workloads, rather than to be one.
pub fn only_groups(name: &str) -> bool {
    const PARENTS: [&str; 8] = ["", "kubepods", "burstable", "besteffort", "docker", "crio", "libpod_parent", "slurm"];
    let is_manager = name.ends_with("slurmstepd.scope") || name.starts_with("user@");
    pod_uid(name).is_none() && (PARENTS.contains(&name) || name.ends_with(".slice") || is_manager)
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
        return Some(id).filter(|id| id.len() >= SHORT_ID && is_hex(id));
    }
    let name = name.strip_suffix(".scope").unwrap_or(name);
    let prefixes = ["cri-containerd-", "crio-", "docker-", "libpod-", "nerdctl-"];
    let id = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    (id.len() == 64 && is_hex(id)).then_some(id)
}

/// `job_<number>`, or since Slurm 26.05 the SLUID: an s and 13 digits of Crockford's base 32.
fn job_id(above: &[String], name: &str) -> Option<String> {
    if let Some(number) = name.strip_prefix("job_") {
        let is_number = !number.is_empty() && number.bytes().all(|digit| digit.is_ascii_digit());
        return (is_number && above.iter().any(|name| name.contains("slurm"))).then(|| number.into());
    }
    let digits = name.strip_prefix('s')?;
    let is_sluid =
        digits.len() == 13 && digits.bytes().all(|digit| digit.is_ascii_digit() || digit.is_ascii_uppercase());
    (is_sluid && above.last()?.ends_with("slurmstepd.scope")).then(|| name.into())
}

/// systemd puts _ before a name that could clash with one of the kernel's files.
fn unit_name(name: &str) -> Option<String> {
    (name.ends_with(".service") || name.ends_with(".scope")).then(|| name.strip_prefix('_').unwrap_or(name).into())
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|digit| digit.is_ascii_hexdigit())
}
