//! `--workloads --format=json`.

use super::{NodeAllocation, Workload};
use crate::model::WorkloadKind as Kind;
use crate::support::clock::Offset;
use crate::tools::activity::Activity;
use crate::tools::text::{json::append, units};
use crate::tools::view::View;
use serde_json::{Value, json};

pub fn document(view: &View, workloads: &[Workload<'_>]) -> Value {
    let mut document = view.caveats_in_json();
    let NodeAllocation { nobodys, unknown, .. } = NodeAllocation::of(view);
    document["unallocated_gpus"] = (nobodys != 0 || unknown == 0).then(|| indices(nobodys)).into();
    document["gpus_of_unknown_allocation"] = indices(unknown);
    document["workloads"] = workloads.iter().map(|workload| object(view, workload)).collect();
    document
}

fn indices(mask: u32) -> Value {
    units::set_bits(mask).collect()
}

pub fn object(view: &View, workload: &Workload<'_>) -> Value {
    let Workload { identity, totals, record, allocation, .. } = workload;
    let parts_of = |kind| workload.parts.iter().filter(move |_| identity.kind == kind);
    let (namespace, pod) = identity.pod.clone().unzip();
    let activity = match workload.activity {
        Activity::Unknown => "unknown",
        Activity::Busy => "busy",
        Activity::Idle { .. } => "idle",
    };
    let wall_time = |boot_ns| Offset(view.records.meta.clock_offset_ns).to_wall(boot_ns);
    let mut object = json!({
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
        "gpus": indices(totals.device_mask),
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
    });
    let from_record = json!({
        "unique_name": workload.unique_name(),
        "job_number": identity.job_number,
        "first_seen_timestamp_ns": wall_time(record.first_seen_boottime_ns),
        "last_seen_timestamp_ns": wall_time(record.last_seen_boottime_ns),
        "ever_used_gpus": indices(record.ever_used_mask),
        "allocated_gpus": allocation.map(|allocation| indices(allocation.gpus)),
        "ever_allocated_gpus": allocation.map(|allocation| indices(allocation.ever_allocated)),
        "allocated_ns": allocation.map(|allocation| allocation.allocated_ns),
        "unused_ns": workload.unused_ns(),
        "gpus_without_allocation": allocation.map(|allocation| indices(allocation.used_without)),
        "without_allocation_ns": allocation.map(|allocation| allocation.used_without_ns),
        "xid_count": workload.if_errors_watched(record.xid_count),
        "caused_xid_count": totals.caused_xid_count,
        "last_caused_xid": (totals.caused_xid_count > 0).then_some(totals.last_caused_xid),
        "estimated": workload.is_estimated(),
        "unknown_ns": workload.unknown_ns(),
        "lacks_beginning": workload.lacks_beginning(),
        "lacks_end": workload.lacks_end(),
        "user": identity.user,
        "account": identity.account,
        "team": identity.team(),
        "run": workload.run_id(),
        "bill": workload.bill().to_json(),
    });
    append(&mut object, from_record);
    object
}
