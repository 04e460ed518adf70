//! What the screen and the plain frames both say of a GPU.

use crate::model::Metric;
use crate::model::throttle::HEAT_OR_SUPPLY;
use crate::schema::{HEALTH_OK, PACE_SLOW};
use crate::support::text;
use crate::tools::activity::Activity;
use crate::tools::text::units::{self, or_absent, with_unit};
use crate::tools::view::{GpuView, View};

pub fn load(view: &View, gpu: &GpuView<'_>, bar_width: usize) -> String {
    let sm = gpu.measured(Metric::SmUtil);
    let partitions = busy_partitions(view, gpu.index).filter(|_| sm.is_none());
    partitions.unwrap_or_else(|| format!("{}{:>4}", bar(sm, 100, bar_width), with_unit(sm, "%")))
}

pub fn throttling(gpu: &GpuView<'_>) -> String {
    or_absent(gpu.measured(Metric::Throttle), worst_first)
}

/// The name without the words that it shares with its whole family.
pub fn model(name: &str) -> &str {
    let families = ["NVIDIA ", "GeForce ", "Tesla ", "AMD ", "Instinct ", "Radeon ", "Intel "];
    families.iter().fold(name, |name, family| name.trim_start_matches(family))
}

/// Stands in for the utilization that a partitioned GPU does not have.
fn busy_partitions(view: &View, index: usize) -> Option<String> {
    let own = view.partitions().filter(|partition| partition.device as usize == index);
    let activities: Vec<_> = own.map(|part| view.activity(part.activity, part.idle_since_boottime_ns)).collect();
    let busy = activities.iter().filter(|&&activity| activity == Activity::Busy).count();
    match activities.len() {
        0 => None,
        count if activities.contains(&Activity::Unknown) => Some(text::counted(count, "part", "parts")),
        count => Some(format!("{busy}/{count} busy")),
    }
}

/// The line may be cut after the first reason, which must not be the harmless one.
fn worst_first(reasons: u64) -> String {
    match (reasons & HEAT_OR_SUPPLY, reasons & !HEAT_OR_SUPPLY) {
        (0, _) | (_, 0) => units::throttle_reasons(reasons),
        (worse, others) => [worse, others].map(units::throttle_reasons).join(","),
    }
}

pub fn sickness(gpu: &GpuView<'_>) -> Option<&'static str> {
    gpu.info.filter(|info| info.health != HEALTH_OK || info.pace >= PACE_SLOW).and(gpu.health_cell())
}

/// With a space after it, unless its width is 0.
pub fn bar(value: Option<u64>, full: u64, width: usize) -> String {
    let gap = if width > 0 { " " } else { "" };
    let Some(value) = value.filter(|_| full > 0) else { return " ".repeat(width) + gap };
    let filled = (value.min(full) as f64 / full as f64 * width as f64).round() as usize;
    "█".repeat(filled) + &"░".repeat(width - filled) + gap
}
