//! `--workloads --format=json`.

use super::{Kind, Part, Workload};
use crate::tools::dump::json;
use crate::tools::text::json_object::Object;
use crate::tools::text::units;
use crate::tools::view::{Activity, View};

pub fn document(view: &View, workloads: &[Workload<'_>]) -> Object {
    let mut document = json::caveats(view);
    document.add_list("workloads", workloads.iter().map(object));
    document
}

fn object(workload: &Workload<'_>) -> Object {
    let Workload { identity, totals, .. } = workload;
    let parts_of = |kind| workload.parts.iter().filter(move |_| identity.kind == kind);
    let (namespace, pod) = identity.pod.clone().unzip();
    let activity = match workload.activity {
        Activity::Unknown => "unknown",
        Activity::Busy => "busy",
        Activity::Idle { .. } => "idle",
    };
    let mut object = Object::default();
    object
        .add("kind", identity.kind.word())
        .add("name", identity.name())
        .add("id", identity.id.as_str())
        .add("namespace", namespace)
        .add("pod", pod)
        .add_list("containers", parts_of(Kind::Pod).map(container))
        .add_list("steps", parts_of(Kind::Job).map(|step| step.id.as_str()))
        .add("cgroup_id", totals.cgroup_id)
        .add("cgroup_path", workload.path.as_str())
        .add("has_nested", workload.has_nested)
        .add("removed", workload.is_removed())
        .add_list("gpus", units::set_bits(totals.device_mask))
        .add("process_count", totals.process_count)
        .add("used_gpu_memory_total", workload.memory)
        .add("peak_gpu_memory", Some(totals.peak_gpu_memory).filter(|&peak| peak > 0))
        .add("activity", activity)
        .add("idle_ns", workload.activity.idle_ns())
        .add("held_ns", totals.held_ns)
        .add("busy_ns", totals.busy_ns)
        .add("unjudged_ns", totals.unjudged_ns)
        .add("unobserved_ns", totals.unobserved_ns)
        .add("wasted_ns", workload.wasted_ns())
        .add("busy_pct", workload.busy_pct())
        .add("energy_mj", workload.energy_mj());
    object
}

fn container(part: &Part) -> Object {
    let mut object = Object::default();
    object.add("id", part.id.as_str()).add("name", part.name.as_deref());
    object
}
