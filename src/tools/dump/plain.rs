//! `--dump`: the format that scripts written for the Go daemon read.

use crate::schema::{Records, split_pid_device_key};
use serde::Serialize;
use serde_json::json;

pub fn render(records: &Records) -> String {
    let devices = records.devices.iter().enumerate().filter(|(_, device)| device.timestamp_ns != 0);
    let per_device = records.per_pid_per_device.iter().map(|(key, entry)| (split_pid_device_key(*key), entry));
    let sections: [(&str, String); 4] = [
        ("gpu_meta", line("", &records.meta)),
        ("gpu_device", devices.map(|(index, device)| line(&format!("[device {index}] "), device)).collect()),
        ("gpu_per_pid", records.per_pid.iter().map(|(pid, totals)| line(&format!("[pid {pid}] "), totals)).collect()),
        (
            "gpu_per_pid_per_device",
            per_device.map(|((pid, index), entry)| line(&format!("[pid {pid} dev {index}] "), entry)).collect(),
        ),
    ];
    sections.iter().map(|(name, lines)| format!("# {name}\n{lines}\n")).collect()
}

fn line(label: &str, record: &impl Serialize) -> String {
    let record = json!(record);
    let fields = record.as_object().into_iter().flatten().map(|(name, value)| format!("{}:{value}", go_name(name)));
    format!("  {label}{{{}}}\n", fields.collect::<Vec<_>>().join(" "))
}

fn go_name(c_name: &str) -> String {
    // Go's code generator keeps the underscore after a single letter.
    if c_name == "n_devices" {
        return "N_devices".into();
    }
    let capitalize = |word: &str| word.split_at_checked(1).map(|(initial, rest)| initial.to_uppercase() + rest);
    c_name.split('_').filter_map(capitalize).collect()
}
