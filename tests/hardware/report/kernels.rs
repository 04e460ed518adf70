//! What a GPU reads under a kernel that only polls, as in a hung collective, and under one that works.

use crate::bridge::{Bridge, Snapshot};
use crate::{Outcome, child::Child, document::Finding, load::Load};
use std::collections::BTreeMap;
use std::time::Duration;

const FIELDS: [(&str, &str); 5] = [
    ("gpu_device", "sm_util_pct"),
    ("gpu_device", "mem_util_pct"),
    ("gpu_device", "power_mw"),
    ("gpu_device_info", "sm_active_pct"),
    ("gpu_device_info", "dram_active_pct"),
];

pub fn run(bridge: &Bridge) -> Outcome<Finding> {
    let (spinning, working) = (medians(bridge, "spinning")?, medians(bridge, "working")?);
    let mut details = format!("{:28}{:>10}{:>10}\n", "median of", "spinning", "working");
    for (subject, value) in &spinning {
        details += &format!("{subject:28}{value:>10}{:>10}\n", working.get(subject).map_or("-".into(), u64::to_string));
    }
    Ok(Finding { summary: "the readings under two kernels on CUDA's first device".into(), details })
}

/// Of the later half, because power is a mean over about a second.
fn medians(bridge: &Bridge, kind: &str) -> Outcome<BTreeMap<String, u64>> {
    let options = bridge.options;
    let _load = Load::start(options, &[kind])?;
    let duration = Duration::from_secs(options.window.as_secs().div_ceil(4));
    let mut probe = Child::spawn(&mut bridge.probe(duration))?;
    if !probe.finish(duration + options.patience)? {
        return Err(probe.with_last_words("failed"));
    }
    let snapshots: Vec<Snapshot> = probe.stdout().lines().filter_map(Snapshot::parse).collect();
    let mut readings: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for snapshot in &snapshots[snapshots.len() / 2..] {
        for (map, field) in FIELDS {
            for record in snapshot.records(map).iter().filter(|record| record[field].is_u64()) {
                readings.entry(format!("GPU {} {field}", record["device"])).or_default().extend(record[field].as_u64());
            }
        }
    }
    readings.values_mut().for_each(|values| values.sort_unstable());
    Ok(readings.into_iter().map(|(subject, values)| (subject, values[values.len() / 2])).collect())
}
