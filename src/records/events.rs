//! The records of gpu_events.

use crate::model::{Event, EventKind, GpuError, Numbering, Pid, ProcessSummary, Severity};
use crate::schema::{
    EVENT_CLEARED, EVENT_HEALTH, EVENT_NO_DEVICE, EVENT_PROCESS_EXIT, EVENT_PROCESS_START, EVENT_STATE, EVENT_THROTTLE,
    EVENT_XID, EventRecord, HEALTH_NUMBERS, QueuedEvent, Records, STATE_NUMBERS, XID_CLASS_NUMBERS, number_of,
};
use crate::support::{clock::Offset, text::Text};

/// The publisher adds the sequence numbers.
pub fn event_record(event: &Event, records: &Records, numbering: &Numbering) -> QueuedEvent {
    let mut record = EventRecord {
        boottime_ns: event.at_ns,
        timestamp_ns: Offset(records.meta.clock_offset_ns).to_wall(event.at_ns),
        device: EVENT_NO_DEVICE,
        source: records.status.source,
        ..EventRecord::default()
    };
    let verdict = event.gpu.as_ref().map(|gpu| gpu.verdict).unwrap_or_default();
    if let Some(gpu) = &event.gpu {
        record.device = gpu.index.map_or(EVENT_NO_DEVICE, |index| index.get() as u32);
        record.uuid = Text::new(gpu.identity.uuid.bytes());
        record.pci_address = Text::new(gpu.identity.pci_address.bytes());
        record.workload_count = gpu.workloads.len() as u32;
        record.workloads = std::array::from_fn(|place| gpu.workloads.get(place).map_or(0, |id| id.0));
        record.fault_causes = verdict.faults.bits();
        record.warnings = verdict.warnings.bits();
    }
    let record = match &event.kind {
        EventKind::Xid { error, processes } => naming(processes, of_error(error, record)),
        EventKind::Health { previous, processes } => {
            let [value, previous] = [verdict.health, *previous].map(|health| number_of(HEALTH_NUMBERS, health));
            naming(processes, EventRecord { kind: EVENT_HEALTH, value, previous, ..record })
        }
        EventKind::ThrottleBegin { reasons } => {
            EventRecord { kind: EVENT_THROTTLE, value: 1, throttle_reasons: *reasons as u32, ..record }
        }
        EventKind::ThrottleEnd { reasons, duration_ns } => {
            EventRecord { kind: EVENT_THROTTLE, throttle_reasons: *reasons as u32, duration_ns: *duration_ns, ..record }
        }
        EventKind::ProcessStart(process) => {
            about(process, numbering, EventRecord { kind: EVENT_PROCESS_START, ..record })
        }
        EventKind::ProcessExit(process) => {
            about(process, numbering, EventRecord { kind: EVENT_PROCESS_EXIT, ..record })
        }
        EventKind::Cleared => EventRecord { kind: EVENT_CLEARED, ..record },
        EventKind::State { state, previous } => EventRecord {
            kind: EVENT_STATE,
            value: number_of(STATE_NUMBERS, *state),
            previous: previous.map_or(0, |previous| number_of(STATE_NUMBERS, previous)),
            pid: records.meta.helper_pid,
            ..record
        },
    };
    let is_serious = matches!(&event.kind, EventKind::Xid { error, .. } if error.severity == Severity::Fault);
    QueuedEvent { lane: if is_serious { 0 } else { record.kind.into() }, record }
}

fn of_error(error: &GpuError, record: EventRecord) -> EventRecord {
    EventRecord {
        kind: EVENT_XID,
        value: error.xid.0,
        xid_class: number_of(XID_CLASS_NUMBERS, error.severity),
        count: error.count,
        mig_instance_plus_one: error.instance.map_or(0, |instance| u32::from(instance.0) + 1),
        pid: error.culprit.map_or(0, |culprit| culprit.pid.0),
        comm: error.culprit.map(|culprit| culprit.name).unwrap_or_default(),
        cgroup_id: error.culprit.and_then(|culprit| culprit.cgroup).unwrap_or_default().0,
        ..record
    }
}

fn naming(processes: &[Pid], mut record: EventRecord) -> EventRecord {
    record.pid_count = processes.len() as u32;
    for (place, pid) in record.pids.iter_mut().zip(processes) {
        *place = pid.0;
    }
    record
}

fn about(process: &ProcessSummary, numbering: &Numbering, record: EventRecord) -> EventRecord {
    EventRecord {
        pid: process.pid.0,
        comm: process.name,
        cgroup_id: process.cgroup.unwrap_or_default().0,
        device_mask: numbering.mask(process.gpus),
        peak_gpu_memory: process.peak_memory,
        duration_ns: process.lifetime_ns,
        ..record
    }
}
