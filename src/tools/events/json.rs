//! The lines of `--events`.

use crate::model::{Fault, Member, Set, Warning, Xid};
use crate::schema::{
    EVENT_CLEARED, EVENT_HEALTH, EVENT_NO_DEVICE, EVENT_PROCESS_EXIT, EVENT_PROCESS_START, EVENT_STATE, EVENT_THROTTLE,
    EVENT_XID, EventRecord, Records, SOURCE_MOCK, STATE_PUBLISHING, STATE_RECOVERING, STATE_RELEASED, STATE_RELEASING,
    STATE_STOPPED, STATE_WAITING, XID_CLASS_NUMBERS, name_of,
};
use crate::support::clock;
use crate::tools::text::json::append;
use crate::tools::text::{units, verdict};
use crate::tools::view::View;
use crate::tools::workloads::{NodeFiles, identity_of, path_of};
use serde_json::{Value, json};

const KINDS: [(&str, u32); 7] = [
    ("xid", EVENT_XID),
    ("health", EVENT_HEALTH),
    ("throttle", EVENT_THROTTLE),
    ("process_start", EVENT_PROCESS_START),
    ("process_exit", EVENT_PROCESS_EXIT),
    ("state", EVENT_STATE),
    ("cleared", EVENT_CLEARED),
];

const STATES: [(&str, u32); 6] = [
    ("publishing", STATE_PUBLISHING),
    ("waiting", STATE_WAITING),
    ("released", STATE_RELEASED),
    ("recovering", STATE_RECOVERING),
    ("stopped", STATE_STOPPED),
    ("releasing", STATE_RELEASING),
];

pub fn missed(lane: usize, count: u64) -> Value {
    json!({
        "event": "missed",
        "time": clock::rfc3339(clock::wall_ns()).to_string(),
        "kind": name_of(&KINDS, (lane as u32).max(EVENT_XID)),
        "count": count,
    })
}

pub fn event(event: &EventRecord, view: Option<&View>, node: &NodeFiles) -> Value {
    let mut line = json!({
        "event": name_of(&KINDS, event.kind).unwrap_or("unknown"),
        "time": clock::rfc3339(event.timestamp_ns.cast_signed()).to_string(),
        "sequence": event.sequence,
    });
    if event.source == SOURCE_MOCK {
        line["mock"] = json!(true);
    }
    if event.kind != EVENT_STATE {
        let index = Some(event.device).filter(|&device| device != EVENT_NO_DEVICE);
        append(
            &mut line,
            json!({"gpu": index, "uuid": event.uuid.to_string(), "pci_address": event.pci_address.to_string()}),
        );
    }
    let details = match event.kind {
        EVENT_XID => xid(event),
        EVENT_HEALTH => health(event),
        EVENT_THROTTLE => throttle(event),
        EVENT_PROCESS_START | EVENT_PROCESS_EXIT => process(event),
        EVENT_STATE => state(event),
        EVENT_CLEARED => {
            json!({"causes": names::<Fault>(event.fault_causes)})
        }
        _ => json!({}),
    };
    append(&mut line, details);
    if matches!(event.kind, EVENT_XID | EVENT_PROCESS_START | EVENT_PROCESS_EXIT) {
        append(&mut line, owner(event, view, node));
    }
    if matches!(event.kind, EVENT_XID | EVENT_HEALTH) {
        line["process_count"] = json!(event.pid_count);
        line["pids"] = event.pids.into_iter().take(event.pid_count as usize).collect();
        let label = |id| view.and_then(|view| view.workload_label(id)).unwrap_or_else(|| format!("cgroup {id}"));
        line["workload_count"] = json!(event.workload_count);
        line["workloads"] = event.workloads.into_iter().take(event.workload_count as usize).map(label).collect();
    }
    line
}

fn xid(event: &EventRecord) -> Value {
    let xid = Xid(event.value);
    let severity = name_of(XID_CLASS_NUMBERS, event.xid_class).unwrap_or(xid.severity());
    let advice = xid.advice(severity);
    json!({
        "xid": xid.0,
        "count": event.count,
        "severity": severity.name(),
        "cause": advice.cause,
        "remedy": advice.remedy,
        "mig_instance": event.mig_instance_plus_one.checked_sub(1),
    })
}

fn health(event: &EventRecord) -> Value {
    json!({
        "health": verdict::health_name(event.value),
        "previous": verdict::health_name(event.previous),
        "causes": names::<Fault>(event.fault_causes),
        "warnings": names::<Warning>(event.warnings),
    })
}

fn throttle(event: &EventRecord) -> Value {
    let reasons: Value = units::throttle_reasons(event.throttle_reasons.into()).split(',').collect();
    match event.value {
        0 => json!({"phase": "end", "reasons": reasons, "duration_ns": event.duration_ns}),
        _ => json!({"phase": "begin", "reasons": reasons}),
    }
}

/// The process that started or exited, or that caused an Xid. All null if an Xid blames nobody.
fn owner(event: &EventRecord, view: Option<&View>, node: &NodeFiles) -> Value {
    json!({
        "pid": Some(event.pid).filter(|&pid| pid != 0),
        "comm": Some(event.comm.to_string()).filter(|name| !name.is_empty()),
        "cgroup_id": Some(event.cgroup_id).filter(|&id| id != 0),
        "cgroup": view.and_then(|view| cgroup_path(&view.records, event.cgroup_id)),
        "workload": view.and_then(|view| identity_of(view, node, event.cgroup_id)).map(|found| found.workload.label()),
    })
}

fn process(event: &EventRecord) -> Value {
    let mut members = json!({"gpus": Value::from_iter(units::set_bits(event.device_mask))});
    if event.kind == EVENT_PROCESS_EXIT {
        append(&mut members, json!({"peak_gpu_memory": event.peak_gpu_memory, "lifetime_ns": event.duration_ns}));
    }
    members
}

fn state(event: &EventRecord) -> Value {
    json!({
        "state": name_of(&STATES, event.value),
        "previous": name_of(&STATES, event.previous),
        "daemon_pid": event.pid,
    })
}

fn cgroup_path(records: &Records, id: u64) -> Option<String> {
    let path = path_of(records, id);
    let names: Vec<String> = path.iter().skip(1).map(|cgroup| cgroup.name.to_string()).collect();
    (path.first()?.level == 0).then(|| format!("/{}", names.join("/")))
}

fn names<Of: Member>(bits: u32) -> Value {
    Set::<Of>::from_bits(bits).iter().map(Member::name).collect()
}
