//! The metrics of pods, jobs, containers and units.

use super::exposition::{
    Exposition, Labels,
    Unit::{Milli, Nano, Same},
    family,
};
use super::gpus;
use crate::schema::ALLOCATION_SOURCE_BITS;
use crate::support::clock::Offset;
use crate::tools::text::units;
use crate::tools::view::View;
use crate::tools::workloads::{self, NodeAllocation, NodeFiles, Workload};

/// No namespace can have this name.
const NO_TEAM: &str = "(none)";

pub fn add(out: &mut Exposition, view: &View, node: &NodeFiles) {
    for workload in workloads::list(view, node) {
        let identity = &workload.identity;
        let (namespace, pod_name) = identity.pod.as_ref().map_or(("", ""), |(namespace, name)| (namespace, name));
        // A unit that was restarted has the name of its earlier cgroup, which is still in the map.
        let labels = Labels::default()
            .with("kind", identity.kind.word())
            .with("workload", &identity.name())
            .with("cgroup_id", &workload.totals.cgroup_id.to_string())
            // Scrapers in a cluster put their own "namespace" and "pod" on every series.
            .with("pod_namespace", namespace);
        let details = labels.with("id", &identity.id).with("cgroup_path", &workload.path).with("pod_name", pod_name);
        let owner = |labels: &Labels| {
            let labels = labels.with("run", &workload.run_id()).with("team", identity.team().unwrap_or(NO_TEAM));
            labels.with("user", identity.user.as_deref().unwrap_or_default())
        };
        let details = owner(&details)
            .with("account", identity.account.as_deref().unwrap_or_default())
            .with("job_number", identity.job_number.as_deref().unwrap_or_default());
        out.add(family("workload_info", Same, "What the workload is."), &details, Some(1));
        let mut add_gpus = |name, help, mask| {
            for index in units::set_bits(mask) {
                out.add(family(name, Same, help), &gpus::identify(&labels, view, index as usize), Some(1));
            }
        };
        add_gpus("workload_gpu_info", "A GPU that it holds.", workload.totals.device_mask);
        if let Some(allocation) = workload.allocation {
            add_gpus("workload_allocated_gpu_info", "A GPU that it is allocated.", allocation.gpus);
            add_gpus(
                "workload_unallocated_gpu_info",
                "A GPU that it holds without an allocation.",
                allocation.used_without,
            );
        }
        figures(out, &labels, &workload);
        bill(out, &owner(&Labels::default()), &workload, Offset(view.records.meta.clock_offset_ns));
    }
    node_allocation(out, view);
}

fn node_allocation(out: &mut Exposition, view: &View) {
    let Some(status) = view.status() else { return };
    for (source, bit) in ALLOCATION_SOURCE_BITS {
        let is_present = (status.allocation_sources | status.allocation_failures) & bit != 0;
        out.add(
            family("allocation_source_up", Same, "1 if this source of allocations can be used."),
            &Labels::default().with("source", source.word()),
            is_present.then_some((status.allocation_sources & bit != 0).into()),
        );
    }
    let NodeAllocation { allocated, unknown, .. } = NodeAllocation::of(view);
    for gpu in view.gpus().filter(|gpu| unknown >> gpu.index & 1 == 0) {
        out.add(
            family("gpu_allocated", Same, "1 if it, or a part of it, is allocated to a running workload."),
            &gpus::identify(&Labels::default(), view, gpu.index),
            Some((allocated >> gpu.index & 1).into()),
        );
    }
}

fn bill(out: &mut Exposition, labels: &Labels, workload: &Workload<'_>, offset: Offset) {
    let (bill, start_ns) = (workload.bill(), offset.to_wall(workload.record.first_seen_boottime_ns));
    out.add(family("workload_start_timestamp_seconds", Nano, "When it was first seen."), labels, Some(start_ns));
    for (name, time_ns) in bill.times() {
        let help = "GPU time on its bill, where a shared GPU is divided.";
        out.add(family("workload_billed_seconds_total", Nano, help), &labels.with("use", name), Some(time_ns));
    }
    out.add(family("workload_billed_joules_total", Milli, "Energy on its bill."), labels, bill.energy_mj());
}

fn figures(out: &mut Exposition, labels: &Labels, workload: &Workload<'_>) {
    let Workload { totals, allocation, record, .. } = workload;
    let mut add = |name, unit, help, value| out.add(family(name, unit, help), labels, value);
    let help = "1 if it had a GPU before the bridge first saw it, so that its totals are too low.";
    add("workload_lacks_beginning", Same, help, Some(workload.lacks_beginning().into()));
    add("workload_processes", Same, "Its processes that hold a GPU.", Some(totals.process_count.into()));
    add("workload_memory_used_bytes", Same, "Its GPU memory.", workload.memory);
    add("workload_idle_seconds", Nano, "How long it has been idle; 0 while busy.", workload.activity.idle_ns());
    add("workload_held_seconds_total", Nano, "GPU time held.", Some(totals.held_ns));
    add("workload_busy_seconds_total", Nano, "GPU time held in which its work ran.", Some(totals.busy_ns));
    let help = "Unknown GPU time: held, but the driver did not say whether it was busy.";
    add("workload_unjudged_seconds_total", Nano, help, Some(totals.unjudged_ns));
    let help = "Unknown GPU time: perhaps held, while the bridge could not look.";
    add("workload_unobserved_seconds_total", Nano, help, Some(totals.unobserved_ns));
    add("workload_energy_joules_total", Milli, "Its share of its GPUs' energy.", workload.energy_mj());
    if let Some(allocation) = allocation {
        add("workload_allocated_seconds_total", Nano, "GPU time allocated.", Some(allocation.allocated_ns));
        add("workload_unused_seconds_total", Nano, "GPU time allocated, with no process.", allocation.unused_ns);
        let help = "GPU time held without an allocation.";
        add("workload_unallocated_seconds_total", Nano, help, Some(allocation.used_without_ns));
    }
    add(
        "workload_xids_total",
        Same,
        "Xids on its GPUs while it had them.",
        workload.if_errors_watched(record.xid_count.into()),
    );
    add("workload_caused_xids_total", Same, "Xids that its own processes caused.", Some(totals.caused_xid_count));
}
