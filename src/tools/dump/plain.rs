//! `--dump`: the format that scripts written for the Go daemon read.

use crate::schema::{Record, Records, Value, split_pid_device_key};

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

fn line(label: &str, record: &impl Record) -> String {
    let fields = record.fields().into_iter().filter_map(|(name, value)| match value {
        Value::Number(number) => Some(format!("{}:{number}", go_name(name))),
        Value::Text(_) => None,
    });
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
