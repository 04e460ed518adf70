//! Turns `--pid`, `--workload` or neither into the workloads to trace.

use super::processes::{self, CgroupFinder};
use crate::flags::{Options, Selection};
use crate::trace::Subject;
use gpu_ebpf_bridge::common::{Problem, procfs};
use gpu_ebpf_bridge::reader::{NamedWorkload, Reading};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// With all below it.
    Cgroup(u64),
    /// With its descendants.
    Process(u32),
}

#[derive(Clone)]
pub struct Target {
    pub subject: Subject,
    pub scope: Scope,
}

impl Target {
    fn of_workload(workload: NamedWorkload) -> Self {
        let NamedWorkload { kind, name, id, label, cgroup_id, .. } = workload;
        Self { subject: Subject { kind, name, id, label, cgroup_id: Some(cgroup_id) }, scope: Scope::Cgroup(cgroup_id) }
    }

    fn of_process(pid: u32) -> Self {
        let name = processes::name(pid).to_string();
        let label = format!("{name} (PID {pid})");
        let subject = Subject { kind: "process", name, id: pid.to_string(), label, cgroup_id: None };
        Self { subject, scope: Scope::Process(pid) }
    }

    pub fn has(&self, pid: u32, cgroups: &mut CgroupFinder) -> bool {
        match self.scope {
            Scope::Cgroup(id) => cgroups.cgroups_of(pid).contains(&id),
            Scope::Process(ancestor) => processes::lineage(pid).any(|pid| pid == ancestor),
        }
    }
}

/// Empty if no workload holds a GPU.
pub fn find(options: &Options) -> Result<Vec<Target>, Problem> {
    if !procfs::in_host_pid_namespace() {
        return Err(Problem::new(
            "not in the host's PID namespace, so the job's processes cannot be found",
            procfs::PID_NAMESPACE_REMEDY,
        ));
    }
    let view = Reading::take(&options.pin_dir)?;
    let targets = select(options, &view, &mut CgroupFinder::new())?;
    match view.staleness().filter(|_| targets.is_empty()) {
        Some(why) => {
            let cause = format!("it is unknown who holds a GPU, because the bridge's data is stale: {why}");
            Err(Problem::new(cause, "run gpu-ebpf-bridge --check"))
        }
        None => Ok(targets),
    }
}

fn select(options: &Options, view: &Reading, cgroups: &mut CgroupFinder) -> Result<Vec<Target>, Problem> {
    let host_path = options.host_path.as_deref();
    let holding =
        view.workloads(host_path).into_iter().filter(|workload| workload.process_count > 0 && !workload.is_root);
    let holding: Vec<Target> = holding.map(Target::of_workload).collect();
    match &options.selection {
        Selection::Pid(pid) => Ok(vec![by_pid(*pid, &holding, view, cgroups)?]),
        Selection::Workload(name) => Ok(vec![named(view.workload_called(name, host_path)?)?]),
        Selection::All => Ok(with_loose_processes(holding, view, cgroups)),
    }
}

fn by_pid(tid: u32, holding: &[Target], view: &Reading, cgroups: &mut CgroupFinder) -> Result<Target, Problem> {
    let pid = processes::process_of(tid).ok_or_else(|| {
        Problem::new(
            format!("there is no process {tid}"),
            "give its PID on the host, as gpu-ebpf-bridge --watch shows it",
        )
    })?;
    let workload_at = |&id: &u64| holding.iter().find(|target| target.scope == Scope::Cgroup(id));
    let target =
        cgroups.cgroups_of(pid).iter().find_map(workload_at).cloned().unwrap_or_else(|| Target::of_process(pid));
    // Stale maps may lack it for no fault of its own. The report then says that they are stale.
    if view.staleness().is_none() && !view.gpu_pids().any(|pid| target.has(pid, cgroups)) {
        return Err(Problem::new(
            format!("{} holds no GPU, and neither does a descendant or its workload", target.subject.label),
            "name the process that uses the GPU or one of its ancestors, or leave out --pid",
        ));
    }
    Ok(target)
}

fn named(workload: NamedWorkload) -> Result<Target, Problem> {
    if workload.process_count == 0 {
        let cause = format!("{} has no process on a GPU now", workload.label);
        return Err(Problem::new(cause, "gpu-ebpf-bridge --report says how it used its GPUs"));
    }
    Ok(Target::of_workload(workload))
}

/// Adds the GPU processes that are in no workload, each with its descendants.
fn with_loose_processes(mut targets: Vec<Target>, view: &Reading, cgroups: &mut CgroupFinder) -> Vec<Target> {
    let is_loose =
        |&pid: &u32| processes::process_of(pid).is_some() && !targets.iter().any(|target| target.has(pid, cgroups));
    let loose: Vec<u32> = view.gpu_pids().filter(is_loose).collect();
    let is_topmost = |&&pid: &&u32| !processes::lineage(pid).skip(1).any(|ancestor| loose.contains(&ancestor));
    targets.extend(loose.iter().filter(is_topmost).map(|&pid| Target::of_process(pid)));
    targets
}
