//! `--workloads` for people.

use super::{Workload, allocation};
use crate::host::cgroup_v1_problem;
use crate::support::text;
use crate::tools::text::grid::paragraphs;
use crate::tools::text::grid::{self, Table};
use crate::tools::text::units::{self, or_absent};
use crate::tools::view::View;

pub fn render(view: &View, workloads: &[Workload<'_>], columns: usize) -> String {
    let mut notes = view.caveats();
    if workloads.is_empty() {
        notes.push("No workload is known to have held a GPU.".into());
    }
    if view.records.status.needs_cgroup_v2 != 0 {
        notes.push(format!("Incomplete: {}.", cgroup_v1_problem()));
    }
    notes.extend(allocation::notes(view, workloads));
    if workloads.iter().any(Workload::is_estimated) {
        notes.push("~ marks an estimate: MPS clients share their server's busy time and energy equally.".into());
    }
    if workloads.iter().any(|workload| workload.lacks_beginning() || workload.lacks_end()) {
        notes.push("+ marks totals that are too low: the bridge did not see their beginning or their end.".into());
    }
    let unplaced = view.records.pid_info.iter().filter(|(_, info)| info.cgroup_id == 0).count();
    if unplaced > 0 {
        notes.push(format!("Left out: {} whose cgroup is unknown.", text::counted(unplaced, "process", "processes")));
    }
    if let dropped @ 1.. = view.records.status.dropped_cgroups as usize {
        notes.push(format!("Left out: {} for which the map has no room.", text::counted(dropped, "cgroup", "cgroups")));
    }
    paragraphs(&[notes.iter().flat_map(|note| grid::wrap(note, columns)).collect(), lines(workloads, columns)])
}

pub fn lines(workloads: &[Workload<'_>], columns: usize) -> Vec<String> {
    #[rustfmt::skip]
    let titles = [
        "WORKLOAD", "USER", "ACCOUNT", "ALLOCATED", "GPUS", ">MEMORY", ">HELD", ">BUSY", ">WASTED", ">UNUSED", ">UNKNOWN", ">ENERGY",
        "CAUSED", "NOW",
    ];
    let row = |workload: &Workload<'_>| {
        let Workload { identity, totals, allocation, .. } = workload;
        let or_more = if workload.lacks_beginning() || workload.lacks_end() { "+" } else { "" };
        vec![
            workload.label() + if workload.has_nested { " (with all below)" } else { "" },
            or_absent(identity.user.as_ref(), String::clone),
            or_absent(identity.account.as_ref(), String::clone),
            allocation.map_or("?".into(), |allocation| units::gpu_list(allocation.gpus)),
            units::gpu_list(totals.device_mask),
            or_absent(workload.memory.filter(|_| totals.process_count > 0), units::bytes),
            units::gpu_time(totals.held_ns) + or_more,
            or_absent(workload.busy_pct(), |pct| format!("{}{pct}%", if workload.is_estimated() { "~" } else { "" })),
            or_absent(workload.wasted_ns(), units::gpu_time),
            or_absent(workload.unused_ns(), units::gpu_time),
            units::gpu_time(workload.unknown_ns()),
            or_absent(workload.energy_mj(), units::energy),
            match totals.caused_xid_count {
                0 => units::ABSENT.into(),
                1 => format!("Xid {}", totals.last_caused_xid),
                count => format!("Xid {} +{}", totals.last_caused_xid, count - 1),
            },
            match totals.empty_since_boottime_ns {
                _ if workload.is_removed() => "ended".into(),
                0 => units::activity(workload.activity),
                _ => "no process".into(),
            },
        ]
    };
    let mut table = Table::new(&titles, workloads.iter().map(row));
    if workloads.iter().all(|workload| workload.unknown_ns() <= workload.totals.held_ns / 100) {
        table.remove("UNKNOWN");
    }
    if workloads.iter().all(|workload| workload.identity.user.is_none()) {
        table.remove("USER");
    }
    if workloads.iter().all(|workload| workload.identity.account.is_none()) {
        table.remove("ACCOUNT");
    }
    if workloads.iter().all(|workload| workload.allocation.is_none()) {
        table.remove("ALLOCATED");
        table.remove("UNUSED");
    }
    if workloads.iter().all(|workload| workload.totals.caused_xid_count == 0) {
        table.remove("CAUSED");
    }
    table.stacked(columns)
}
