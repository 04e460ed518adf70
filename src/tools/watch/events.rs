//! The screen's list of events, the newest first.

use super::line::{Line, Tone};
use crate::schema::EventRecord;
use crate::support::clock;
use crate::tools::events::follower::{Follower, pinned_ring};
use crate::tools::events::json;
use crate::tools::text::{grid::Table, units};
use crate::tools::view::View;
use crate::tools::workloads::NodeFiles;
use serde_json::Value;
use std::path::Path;

/// A storm must not hold up the frame.
const MOST_READ: usize = 10_000;

pub fn table(pin_dir: &Path, view: &View, node: &NodeFiles) -> Vec<Line> {
    let Some(mut follower) = pinned_ring(pin_dir).map(Follower::new) else { return Vec::new() };
    let events = std::iter::from_fn(|| Some(follower.next().ok()??.event));
    let events: Vec<EventRecord> = events.take(MOST_READ).collect();
    let (tones, rows): (Vec<_>, Vec<_>) = events.iter().rev().map(|event| row(event, view, node)).unzip();
    std::iter::once(Tone::Heading).chain(tones).zip(Table::new(&["TIME", ">GPU", "EVENT"], rows).lines()).collect()
}

fn row(record: &EventRecord, view: &View, node: &NodeFiles) -> (Tone, Vec<String>) {
    let event = json::event(record, Some(view), node);
    let word = |key: &str| words(&event[key]);
    let workload = event["workload"].as_str().map(|label| format!(" in {label}")).unwrap_or_default();
    let process = format!("{} (PID {}){workload}", event["comm"].as_str().unwrap_or("a process"), word("pid"));
    let lasted = units::duration(record.duration_ns);
    let (tone, sentence) = match word("event").as_str() {
        "xid" => {
            let tone = if word("severity") == "fault" { Tone::Alarm } else { Tone::Warning };
            let repeats = if record.count > 1 { format!(", {} times", record.count) } else { String::new() };
            match record.pid {
                0 => (tone, word("cause") + &repeats),
                _ => (tone, format!("Xid {}{repeats}, caused by {process}", record.value)),
            }
        }
        "health" => {
            let tone = if word("health") == "ok" { Tone::Plain } else { Tone::Alarm };
            let reasons: Vec<String> =
                ["causes", "warnings"].map(word).into_iter().filter(|it| !it.is_empty()).collect();
            (tone, format!("health is {}: {}", word("health"), reasons.join(", ")).trim_end_matches(": ").into())
        }
        "throttle" if word("phase") == "end" => {
            (Tone::Plain, format!("was throttled for {lasted}: {}", word("reasons")))
        }
        "throttle" => (Tone::Plain, format!("is throttled: {}", word("reasons"))),
        "process_start" => (Tone::Plain, format!("started: {process}")),
        "process_exit" => (Tone::Plain, format!("ended after {lasted}: {process}")),
        "state" => (Tone::Plain, format!("the bridge is {}", word("state"))),
        kind => (Tone::Plain, kind.into()),
    };
    (tone, vec![clock::rfc3339_seconds(record.timestamp_ns).to_string(), units::known(Some(word("gpu"))), sentence])
}

fn words(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(words).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}
