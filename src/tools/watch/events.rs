//! The screen's list of events, the newest first.

use super::line::{Line, Tone};
use crate::schema::EventRecord;
use crate::support::clock;
use crate::tools::events::follower::{Follower, pinned_ring};
use crate::tools::events::{json, sentence::sentence};
use crate::tools::text::{grid::Table, units};
use crate::tools::view::View;
use crate::tools::workloads::NodeFiles;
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
    let tone = match event["event"].as_str() {
        Some("xid") if event["severity"] == "fault" => Tone::Alarm,
        Some("xid") => Tone::Warning,
        Some("health") if event["health"] != "ok" => Tone::Alarm,
        _ => Tone::Plain,
    };
    let time = clock::rfc3339_seconds(record.timestamp_ns).to_string();
    (tone, vec![time, units::known(event["gpu"].as_u64()), sentence(record, &event)])
}
