//! The lines of `--events`.

use crate::model::{Member, Severity, Xid};
use crate::schema::*;
use crate::support::{clock, problem::Problem};
use crate::tools::text::json_object::Object;
use crate::tools::text::{units, verdict};
use crate::tools::view::View;
use crate::tools::workloads::path_of;

const KINDS: [(&str, u32); 6] = [
    ("xid", EVENT_XID),
    ("health", EVENT_HEALTH),
    ("throttle", EVENT_THROTTLE),
    ("process_start", EVENT_PROCESS_START),
    ("process_exit", EVENT_PROCESS_EXIT),
    ("state", EVENT_STATE),
];

const STATES: [(&str, u32); 6] = [
    ("publishing", STATE_PUBLISHING),
    ("waiting", STATE_WAITING),
    ("released", STATE_RELEASED),
    ("recovering", STATE_RECOVERING),
    ("stopped", STATE_STOPPED),
    ("releasing", STATE_RELEASING),
];

pub fn missed(lane: usize, count: u64) -> Result<String, Problem> {
    let mut line = Object::default();
    line.add("event", "missed").add("time", clock::rfc3339(clock::wall_ns()).to_string());
    line.add("kind", name_of(&KINDS, (lane as u32).max(EVENT_XID))).add("count", count);
    line.into_line()
}

pub fn event(event: &EventRecord, view: Option<&View>) -> Result<String, Problem> {
    let mut line = Object::default();
    line.add("event", name_of(&KINDS, event.kind).unwrap_or("unknown"));
    line.add("time", clock::rfc3339(event.timestamp_ns.cast_signed()).to_string());
    line.add("sequence", event.sequence);
    if event.source == SOURCE_MOCK {
        line.add("mock", true);
    }
    if event.device != EVENT_NO_DEVICE {
        line.add("gpu", event.device).add("uuid", event.uuid.to_string());
    }
    match event.kind {
        EVENT_XID => add_xid(&mut line, event),
        EVENT_HEALTH => {
            line.add("health", verdict::health_name(event.value)).add("previous", verdict::health_name(event.previous));
            line.add_list("causes", names_in(FAULT_BITS, event.fault_causes).map(Member::name));
            line.add_list("warnings", names_in(WARNING_BITS, event.warnings).map(Member::name));
        }
        EVENT_THROTTLE => {
            line.add("phase", if event.value == 0 { "end" } else { "begin" });
            line.add_list("reasons", units::throttle_reasons(event.throttle_reasons.into()).split(','));
            if event.value == 0 {
                line.add("duration_ns", event.duration_ns);
            }
        }
        EVENT_PROCESS_START | EVENT_PROCESS_EXIT => add_process(&mut line, event, view),
        EVENT_STATE => {
            line.add("state", name_of(&STATES, event.value)).add("previous", name_of(&STATES, event.previous));
            line.add("daemon_pid", event.pid);
        }
        _ => {}
    }
    if matches!(event.kind, EVENT_XID | EVENT_HEALTH) {
        line.add("process_count", event.pid_count);
        line.add_list("pids", event.pids.into_iter().take(event.pid_count as usize));
    }
    line.into_line()
}

fn add_xid(line: &mut Object, event: &EventRecord) {
    let xid = Xid(event.value);
    let severity = match xid.severity() {
        Severity::Harmless => "harmless",
        Severity::Application => "application",
        Severity::Warning => "warning",
        Severity::Fault => "fault",
    };
    let advice = xid.advice();
    line.add("xid", xid.0).add("count", event.count).add("severity", severity);
    line.add("cause", advice.cause).add("remedy", advice.remedy);
}

fn add_process(line: &mut Object, event: &EventRecord, view: Option<&View>) {
    line.add("pid", event.pid).add("comm", Some(event.comm.to_string()).filter(|name| !name.is_empty()));
    line.add_list("gpus", units::set_bits(event.device_mask));
    line.add("cgroup_id", Some(event.cgroup_id).filter(|&id| id != 0));
    line.add("cgroup", view.and_then(|view| cgroup_path(&view.records, event.cgroup_id)));
    if event.kind == EVENT_PROCESS_EXIT {
        line.add("peak_gpu_memory", event.peak_gpu_memory).add("lifetime_ns", event.duration_ns);
    }
}

fn cgroup_path(records: &Records, id: u64) -> Option<String> {
    let path = path_of(records, id);
    let names: Vec<String> = path.iter().skip(1).map(|cgroup| cgroup.name.to_string()).collect();
    (path.first()?.level == 0).then(|| format!("/{}", names.join("/")))
}
