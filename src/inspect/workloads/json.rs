//! `--workloads --format=json`.

use super::{Kind, Part, Workload};
use crate::inspect::json::{self, Json};
use crate::inspect::units;
use crate::inspect::view::{Activity, View};

pub fn document(view: &View, workloads: &[Workload<'_>]) -> Json {
    let mut members = json::caveats(view);
    members.push(("workloads", Json::List(workloads.iter().map(object).collect())));
    Json::Object(members)
}

fn object(workload: &Workload<'_>) -> Json {
    let Workload { identity, totals, .. } = workload;
    let whole = |value: u64| Json::Number(value.into());
    let parts = |kind, show: fn(&Part) -> Json| {
        Json::List(workload.parts.iter().filter(|_| identity.kind == kind).map(show).collect())
    };
    let activity = match workload.activity {
        Activity::Unknown => "unknown",
        Activity::Busy => "busy",
        Activity::Idle { .. } => "idle",
    };
    Json::Object(vec![
        ("kind", Json::Text(identity.kind.word().into())),
        ("name", Json::Text(identity.name())),
        ("id", Json::Text(identity.id.clone())),
        ("namespace", Json::text(identity.pod.as_ref().map(|(namespace, _)| namespace))),
        ("pod", Json::text(identity.pod.as_ref().map(|(_, name)| name))),
        ("containers", parts(Kind::Pod, container)),
        ("steps", parts(Kind::Job, |step| Json::Text(step.id.clone()))),
        ("cgroup_id", whole(totals.cgroup_id)),
        ("cgroup_path", Json::Text(workload.path.clone())),
        ("has_nested", Json::Flag(workload.has_nested)),
        ("removed", Json::Flag(workload.is_removed())),
        ("gpus", Json::List(units::set_bits(totals.device_mask).map(|index| whole(index.into())).collect())),
        ("process_count", whole(totals.process_count.into())),
        ("used_gpu_memory_total", Json::number(workload.memory)),
        ("peak_gpu_memory", Json::number(Some(totals.peak_gpu_memory).filter(|&peak| peak > 0))),
        ("activity", Json::Text(activity.into())),
        ("idle_ns", Json::number(workload.activity.idle_ns())),
        ("held_ns", whole(totals.held_ns)),
        ("busy_ns", whole(totals.busy_ns)),
        ("unjudged_ns", whole(totals.unjudged_ns)),
        ("unobserved_ns", whole(totals.unobserved_ns)),
        ("wasted_ns", Json::number(workload.wasted_ns())),
        ("busy_pct", Json::number(workload.busy_pct())),
        ("energy_mj", Json::number(workload.energy_mj())),
    ])
}

fn container(part: &Part) -> Json {
    Json::Object(vec![("id", Json::Text(part.id.clone())), ("name", Json::text(part.name.as_ref()))])
}
