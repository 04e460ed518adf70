//! The table of processes.

use crate::host::procfs;
use crate::model::Pid;
use crate::schema::{
    KIND_COMPUTE, KIND_GRAPHICS, KIND_MPS, PID_VALID_MEMORY, PID_VALID_UTILIZATION, PidInfo, PidMetrics,
    split_pid_device_key,
};
use crate::support::{clock::Offset, text};
use crate::tools::text::grid::Table;
use crate::tools::text::units::{self, known, or_absent, with_unit};
use crate::tools::view::View;
use crate::tools::workloads::{NodeFiles, identify, identity_of};
use std::cmp::Reverse;

/// One process on one GPU.
pub struct Row<'a> {
    view: &'a View,
    pub pid: u32,
    gpu: u32,
    entry: &'a PidMetrics,
    info: Option<&'a PidInfo>,
}

/// Those with the most memory come first.
pub fn rows(view: &View) -> Vec<Row<'_>> {
    let entries = view.records.per_pid_per_device.iter().map(|(key, entry)| (split_pid_device_key(*key), entry));
    let mut rows: Vec<_> =
        entries.map(|((pid, gpu), entry)| Row { view, pid, gpu, entry, info: view.pid_info(pid) }).collect();
    rows.sort_by_key(|row| Reverse(row.entry.used_gpu_memory));
    rows
}

pub fn lines(view: &View, node: &NodeFiles, columns: usize) -> Vec<String> {
    let titles = [">PID", "NAME", ">GPU", "KIND", ">MEMORY", ">PEAK", ">SM", ">SAMPLED", "NOW", "WORKLOAD"];
    let cells = |row: Row<'_>| {
        let name = row.live_pid().and_then(procfs::name).map(|name| text::printable(&name));
        let peak = row.info.and_then(|info| row.measured(PID_VALID_MEMORY, info.peak_gpu_memory));
        let sampled_at = Some(row.entry.timestamp_ns).filter(|&wall_ns| wall_ns != 0);
        let sampled_ns = sampled_at.and_then(|wall_ns| Offset(view.records.meta.clock_offset_ns).to_boot(wall_ns));
        vec![
            row.pid.to_string(),
            known(name),
            row.place(),
            row.kinds(),
            row.memory(),
            or_absent(peak, units::bytes),
            row.load(),
            or_absent(sampled_ns, |at_ns| view.ago(at_ns)),
            row.activity(),
            row.workload(node),
        ]
    };
    let table = Table::new(&titles, rows(view).into_iter().map(cells));
    table.squeezed(columns, &["SAMPLED", "PEAK", "KIND", "NOW", "NAME"])
}

impl Row<'_> {
    /// None unless the PID in our /proc is the process that the maps mean.
    pub fn live_pid(&self) -> Option<Pid> {
        is_still(self.view, self.pid).then_some(Pid(self.pid))
    }

    pub fn place(&self) -> String {
        // 0 is a legal id too.
        let is_in_partition =
            self.entry.mig_instance != 0 || self.view.partitions().any(|partition| partition.device == self.gpu);
        if is_in_partition { format!("{}:{}", self.gpu, self.entry.mig_instance) } else { self.gpu.to_string() }
    }

    pub fn memory(&self) -> String {
        or_absent(self.measured(PID_VALID_MEMORY, self.entry.used_gpu_memory), units::bytes)
    }

    pub fn load(&self) -> String {
        with_unit(self.measured(PID_VALID_UTILIZATION, self.entry.sm_util_pct.into()), "%")
    }

    pub fn activity(&self) -> String {
        or_absent(self.info.map(|info| self.view.activity(info.activity, info.idle_since_boottime_ns)), units::activity)
    }

    pub fn workload(&self, node: &NodeFiles) -> String {
        known(workload_label(self.view, node, self.pid))
    }

    fn kinds(&self) -> String {
        let letters = [(KIND_COMPUTE, "C"), (KIND_GRAPHICS, "G"), (KIND_MPS, "M")];
        let kinds = |info: &PidInfo| letters.map(|(kind, letter)| if info.kinds & kind != 0 { letter } else { "" });
        known(self.info.map(|info| kinds(info).concat()))
    }

    fn measured(&self, bit: u32, value: u64) -> Option<u64> {
        Some(value).filter(|_| value != 0 || self.info.is_none_or(|info| info.valid_fields & bit != 0))
    }
}

/// In old data the PID may have been reused.
fn is_still(view: &View, pid: u32) -> bool {
    let started_ns =
        procfs::stat(Pid(pid)).ok().map(|stat| stat.started_at_ns).filter(|_| procfs::in_host_pid_namespace());
    started_ns.is_some_and(|started_ns| started_ns <= view.records.meta.last_update_boottime_ns)
}

/// The Go daemon knows no cgroups, so there /proc has to tell.
fn workload_label(view: &View, node: &NodeFiles, pid: u32) -> Option<String> {
    if let Some(identity) = view.pid_info(pid).and_then(|info| identity_of(view, node, info.cgroup_id)) {
        return Some(identity.label());
    }
    let path = is_still(view, pid).then(|| procfs::cgroup_path(Pid(pid), &mut [0; _]).ok()?.map(text::printable))??;
    let names: Vec<String> = path.trim_end_matches('/').split('/').map(String::from).collect();
    Some(identify(&names, node).label())
}
