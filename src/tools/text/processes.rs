//! The table of processes, which `--dump` and `--watch` share.

use super::grid::Table;
use super::units::{self, known, or_absent, with_unit};
use crate::host::procfs;
use crate::model::Pid;
use crate::schema::*;
use crate::support::{clock::Offset, text};
use crate::tools::dump::table::ago;
use crate::tools::view::View;
use crate::tools::workloads::{NodeFiles, identify, path_of};
use std::cmp::Reverse;

/// The `most` entries with the most memory.
pub fn lines(view: &View, node: &NodeFiles, most: usize, columns: usize) -> Vec<String> {
    let titles = [">PID", "NAME", ">GPU", "KIND", ">MEMORY", ">PEAK", ">SM", ">SAMPLED", "NOW", "WORKLOAD"];
    let mut entries: Vec<_> = view.records.per_pid_per_device.iter().collect();
    entries.sort_by_key(|(_, entry)| Reverse(entry.used_gpu_memory));
    let row = |(key, entry): &(u64, PidMetrics)| {
        let (pid, index) = split_pid_device_key(*key);
        let info = view.pid_info(pid);
        let measured = |bit, value: u64| {
            Some(value).filter(|_| value != 0 || info.is_none_or(|info| info.valid_fields & bit != 0))
        };
        let sampled_ns =
            Offset(view.records.meta.clock_offset_ns).to_boot(entry.timestamp_ns).filter(|_| entry.timestamp_ns != 0);
        let letters = [(KIND_COMPUTE, "C"), (KIND_GRAPHICS, "G"), (KIND_MPS, "M")];
        let kinds = |info: &PidInfo| letters.map(|(kind, letter)| if info.kinds & kind != 0 { letter } else { "" });
        // 0 is a legal id too.
        let is_in_partition = entry.mig_instance != 0 || view.partitions().any(|partition| partition.device == index);
        vec![
            pid.to_string(),
            known(is_still(view, pid).then(|| procfs::name(Pid(pid))).flatten().map(|name| text::printable(&name))),
            if is_in_partition { format!("{index}:{}", entry.mig_instance) } else { index.to_string() },
            known(info.map(|info| kinds(info).concat())),
            or_absent(measured(PID_VALID_MEMORY, entry.used_gpu_memory), units::bytes),
            or_absent(info.and_then(|info| measured(PID_VALID_MEMORY, info.peak_gpu_memory)), units::bytes),
            with_unit(measured(PID_VALID_UTILIZATION, entry.sm_util_pct.into()), "%"),
            or_absent(sampled_ns, |at_ns| ago(view, at_ns)),
            or_absent(info.map(|info| view.activity(info.activity, info.idle_since_boottime_ns)), units::activity),
            known(cgroup_path(view, pid).map(|path| identify(&path, node).label())),
        ]
    };
    let table = Table::new(&titles, entries.into_iter().take(most).map(row));
    table.squeezed(columns, &["SAMPLED", "PEAK", "KIND", "NOW", "NAME"])
}

/// Whether the PID in our /proc is the process that the maps mean. In old data it may have been reused.
fn is_still(view: &View, pid: u32) -> bool {
    let started_ns =
        procfs::stat(Pid(pid)).ok().map(|stat| stat.started_at_ns).filter(|_| procfs::in_host_pid_namespace());
    started_ns.is_some_and(|started_ns| started_ns <= view.records.meta.last_update_boottime_ns)
}

/// The Go daemon knows no cgroups, so there /proc has to tell.
fn cgroup_path(view: &View, pid: u32) -> Option<Vec<String>> {
    let path = view.pid_info(pid).map(|info| path_of(&view.records, info.cgroup_id)).unwrap_or_default();
    if !path.is_empty() {
        return Some(path.iter().map(|cgroup| cgroup.name.to_string()).collect());
    }
    let path = is_still(view, pid).then(|| procfs::cgroup_path(Pid(pid), &mut [0; _]).ok()?.map(text::printable))??;
    Some(path.trim_end_matches('/').split('/').map(String::from).collect())
}
