//! `--workloads --format=json`.

use super::{Kind, Workload};
use crate::tools::dump::json::caveats;
use crate::tools::text::units;
use crate::tools::view::{Activity, View};
use serde_json::{Value, json};

pub fn document(view: &View, workloads: &[Workload<'_>]) -> Value {
    let mut document = caveats(view);
    document["workloads"] = workloads.iter().map(object).collect();
    document
}

fn object(workload: &Workload<'_>) -> Value {
    let Workload { identity, totals, .. } = workload;
    let parts_of = |kind| workload.parts.iter().filter(move |_| identity.kind == kind);
    let (namespace, pod) = identity.pod.clone().unzip();
    let activity = match workload.activity {
        Activity::Unknown => "unknown",
        Activity::Busy => "busy",
        Activity::Idle { .. } => "idle",
    };
    json!({
        "kind": identity.kind.word(),
        "name": identity.name(),
        "id": identity.id,
        "namespace": namespace,
        "pod": pod,
        "containers": Value::from_iter(parts_of(Kind::Pod).map(|part| json!({"id": part.id, "name": part.name}))),
        "steps": Value::from_iter(parts_of(Kind::Job).map(|step| step.id.as_str())),
        "cgroup_id": totals.cgroup_id,
        "cgroup_path": workload.path,
        "has_nested": workload.has_nested,
        "removed": workload.is_removed(),
        "gpus": Value::from_iter(units::set_bits(totals.device_mask)),
        "process_count": totals.process_count,
        "used_gpu_memory_total": workload.memory,
        "peak_gpu_memory": Some(totals.peak_gpu_memory).filter(|&peak| peak > 0),
        "activity": activity,
        "idle_ns": workload.activity.idle_ns(),
        "held_ns": totals.held_ns,
        "busy_ns": totals.busy_ns,
        "unjudged_ns": totals.unjudged_ns,
        "unobserved_ns": totals.unobserved_ns,
        "wasted_ns": workload.wasted_ns(),
        "busy_pct": workload.busy_pct(),
        "energy_mj": workload.energy_mj(),
    })
}
