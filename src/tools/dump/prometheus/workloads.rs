//! The metrics of pods, jobs, containers and units.

use super::exposition::{Exposition, Labels, Unit::*, family};
use super::gpus;
use crate::tools::text::units;
use crate::tools::view::View;
use crate::tools::workloads::{self, NodeFiles, Workload};

pub fn add(out: &mut Exposition, view: &View, node: &NodeFiles) {
    for workload in workloads::list(view, node) {
        let identity = &workload.identity;
        // A unit that was restarted has the name of its earlier cgroup, which is still in the map.
        let labels = Labels::default()
            .with("kind", identity.kind.word())
            .with("workload", &identity.name())
            .with("cgroup_id", &workload.totals.cgroup_id.to_string());
        let mut details = labels.with("id", &identity.id).with("cgroup_path", &workload.path);
        if let Some((namespace, name)) = &identity.pod {
            // Scrapers in a cluster put their own "namespace" and "pod" on every series.
            details = details.with("pod_namespace", namespace).with("pod_name", name);
        }
        out.add(family("workload_info", Same, "What the workload is."), &details, Some(1));
        for index in units::set_bits(workload.totals.device_mask) {
            let labels = gpus::identify(&labels, view, index as usize);
            out.add(family("workload_gpu_info", Same, "A GPU that it holds."), &labels, Some(1));
        }
        figures(out, &labels, &workload);
    }
}

fn figures(out: &mut Exposition, labels: &Labels, workload: &Workload<'_>) {
    let totals = workload.totals;
    let mut add = |name, unit, help, value| out.add(family(name, unit, help), labels, value);
    add("workload_processes", Same, "Its processes that hold a GPU.", Some(totals.process_count.into()));
    add("workload_memory_used_bytes", Same, "Its GPU memory.", workload.memory);
    add("workload_idle_seconds", Nano, "How long it has been idle; 0 while busy.", workload.activity.idle_ns());
    add("workload_held_seconds_total", Nano, "GPU time held.", Some(totals.held_ns));
    add("workload_busy_seconds_total", Nano, "GPU time held in which its work ran.", Some(totals.busy_ns));
    add(
        "workload_unjudged_seconds_total",
        Nano,
        "GPU time held, seen neither busy nor idle.",
        Some(totals.unjudged_ns),
    );
    add("workload_unobserved_seconds_total", Nano, "GPU time perhaps held, unseen.", Some(totals.unobserved_ns));
    add("workload_energy_joules_total", Milli, "Its share of its GPUs' energy.", workload.energy_mj());
}
