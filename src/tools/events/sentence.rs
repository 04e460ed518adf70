//! An event in words, for `--events --format=table` and for `--watch`.

use crate::model::card_identity;
use crate::schema::EventRecord;
use crate::support::text;
use crate::tools::text::units;
use serde_json::Value;

/// `event` is what `json::event` made of the record.
pub fn sentence(record: &EventRecord, event: &Value) -> String {
    let word = |key: &str| words(&event[key]);
    let workload = event["workload"].as_str().map(|label| format!(" in {label}")).unwrap_or_default();
    let process = format!("{} (PID {}){workload}", event["comm"].as_str().unwrap_or("a process"), word("pid"));
    let lasted = units::duration(record.duration_ns);
    match word("event").as_str() {
        "xid" => {
            let repeats = if record.count > 1 { format!(", {} times", record.count) } else { String::new() };
            match record.pid {
                0 => word("cause") + &repeats + &victims(record, event, word("severity") == "fault"),
                _ => format!("Xid {}{repeats}, caused by {process}", record.value),
            }
        }
        "health" => {
            let reasons: Vec<String> =
                ["causes", "warnings"].map(word).into_iter().filter(|it| !it.is_empty()).collect();
            let change = format!("health is {}: {}", word("health"), reasons.join(", "));
            change.trim_end_matches(": ").to_owned() + &victims(record, event, record.fault_causes != 0)
        }
        "throttle" if word("phase") == "end" => format!("was throttled for {lasted}: {}", word("reasons")),
        "throttle" => format!("is throttled: {}", word("reasons")),
        "process_start" => format!("started: {process}"),
        "process_exit" => format!("ended after {lasted}: {process}"),
        "cleared" => format!("was cleared with --clear-faults{}", card_identity(&record.uuid, &record.pci_address)),
        "state" => format!("the bridge is {}", word("state")),
        kind => kind.into(),
    }
}

/// For a fault: the workloads that it hit, and the card.
fn victims(record: &EventRecord, event: &Value, is_fault: bool) -> String {
    if !is_fault {
        return String::new();
    }
    let mut hit: Vec<String> = event["workloads"].as_array().into_iter().flatten().map(words).collect();
    let unnamed = (record.workload_count as usize).saturating_sub(hit.len());
    hit.extend((unnamed > 0).then(|| text::counted(unnamed, "other workload", "other workloads")));
    let hit = if hit.is_empty() { String::new() } else { format!("; that hit {}", hit.join(", ")) };
    format!("{hit}{}", card_identity(&record.uuid, &record.pci_address))
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
