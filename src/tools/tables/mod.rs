//! The tables that `--dump` and `--watch` share.

pub mod partitions;
pub mod processes;
pub mod trouble;

use super::text::units;
use super::view::View;
use crate::support::text;

pub fn summary(view: &View) -> String {
    let mut parts = vec![
        text::counted(view.records.meta.n_devices as usize, "GPU", "GPUs"),
        text::counted(view.records.per_pid.len(), "process", "processes"),
    ];
    parts.extend(view.age_ns().map(|age_ns| format!("{} old", units::duration(age_ns))));
    if let Some(status) = view.status() {
        parts.push(format!("every {}", units::duration(status.poll_interval_ns)));
        parts.push(format!("driver {}", status.driver_version));
        if status.stretch_pct > 100 {
            parts.push(format!("slow readings at {}% of their periods", status.stretch_pct));
        }
        parts.extend((status.dropped_pids > 0).then(|| format!("{} processes left out", status.dropped_pids)));
    }
    parts.push(format!("PID {}", view.records.meta.helper_pid));
    parts.join(", ")
}
