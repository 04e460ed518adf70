//! One frame of `--watch`, fitted to a size.

use crate::model::throttle::{HW_SLOWDOWN, HW_THERMAL, POWER_BRAKE, SW_THERMAL};
use crate::model::{MAX_GPUS, Metric};
use crate::schema::{HEALTH_OK, PACE_SLOW};
use crate::support::problem::Problem;
use crate::support::text;
use crate::tools::dump::table;
use crate::tools::text::grid::{self, Table};
use crate::tools::text::units::{self, or_absent, with_unit};
use crate::tools::text::{partitions, processes, trouble};
use crate::tools::view::{Activity, Gpu, View};
use crate::tools::workloads::NodeFiles;
use std::collections::VecDeque;

const LONGEST_HISTORY: usize = 40;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Heading,
    Warning,
    Alarm,
}

pub type Line = (Tone, String);

/// SM utilization at each frame. None where it was stale or not measured.
#[derive(Default)]
pub struct History([VecDeque<Option<u64>>; MAX_GPUS]);

impl History {
    pub fn record(&mut self, view: Option<&View>) {
        for (index, past) in self.0.iter_mut().enumerate() {
            let gpu = view.filter(|view| view.is_fresh()).and_then(|view| view.gpus().find(|gpu| gpu.index == index));
            past.push_front(gpu.and_then(|gpu| gpu.measured(Metric::SmUtil, gpu.metrics.sm_util_pct)));
            past.truncate(LONGEST_HISTORY);
        }
    }

    fn sparkline(&self, index: usize, length: usize) -> String {
        const LEVELS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
        let level = |age| {
            self.0.get(index)?.get(age)?.map(|percent: u64| LEVELS[(percent.min(100) * 8).div_ceil(100) as usize])
        };
        (0..length).rev().map(|age| level(age).unwrap_or(' ')).collect()
    }
}

pub fn frame(
    view: &Result<View, Problem>,
    node: &NodeFiles,
    history: &History,
    (columns, rows): (usize, usize),
) -> Vec<Line> {
    let mut lines = match view {
        Ok(view) => contents(view, node, history, columns, rows),
        Err(Problem { cause, remedy }) => warnings([format!("No data: {cause}"), remedy.clone()], columns),
    };
    if lines.len() > rows {
        let hidden = lines.split_off(rows.saturating_sub(1)).len();
        lines.push((Tone::Warning, format!("... {hidden} more lines; enlarge the terminal")));
    }
    lines.into_iter().map(|(tone, text)| (tone, fit(text, columns))).collect()
}

/// A number that is cut short must not pass for a smaller one.
fn fit(line: String, columns: usize) -> String {
    if grid::width(&line) <= columns { line } else { grid::clip(&line, columns.saturating_sub(1)) + "…" }
}

fn warnings(sentences: impl IntoIterator<Item = String>, columns: usize) -> Vec<Line> {
    let lines = sentences.into_iter().flat_map(|sentence| grid::wrap(&text::printable(sentence.as_bytes()), columns));
    lines.map(|line| (Tone::Warning, line)).collect()
}

fn contents(view: &View, node: &NodeFiles, history: &History, columns: usize, rows: usize) -> Vec<Line> {
    let mut lines = vec![(Tone::Plain, table::summary(view))];
    lines.extend(warnings(view.caveats(), columns));
    lines.extend(gpus(view, history, columns));
    lines.extend(troubles(view, (rows.saturating_sub(lines.len()) / 3).max(1)));

    // Processes come before partitions, which the GPUs' own lines sum up, but leave them half of a tall screen.
    let room = rows.saturating_sub(lines.len());
    let process_count = view.records.per_pid_per_device.len();
    let for_partitions = room.saturating_sub(process_count + 2).max(if room >= 12 { room / 2 } else { 0 });
    lines.extend(section(for_partitions, view.partitions().count(), |most| partitions::lines(view, most, columns)));
    let room = rows.saturating_sub(lines.len());
    lines.extend(section(room, process_count, |most| processes::lines(view, node, most, columns)));
    lines
}

/// The last line that there is room for counts the rest.
fn troubles(view: &View, room: usize) -> Vec<Line> {
    let all = trouble::list(view);
    let line = |(place, trouble): (usize, &trouble::Trouble)| {
        let hidden = if place + 1 == room { all.len() - room } else { 0 };
        let rest = if hidden > 0 { format!("({hidden} more in --gpu-health) ") } else { String::new() };
        (if trouble.finding.makes_unfit { Tone::Alarm } else { Tone::Warning }, rest + &trouble.cause())
    };
    all.iter().take(room).enumerate().map(line).collect()
}

/// As much of a table of `total` entries as fits into `room` lines.
fn section(room: usize, total: usize, table: impl FnOnce(usize) -> Vec<String>) -> Vec<Line> {
    // Beside the heading there is a blank line if all entries fit, and else the count of the rest.
    let shown = total.min(room.saturating_sub(2));
    let mut lines = Vec::new();
    if shown > 0 {
        lines.extend((shown == total).then(|| (Tone::Plain, String::new())));
        lines.extend(std::iter::once(Tone::Heading).chain(std::iter::repeat(Tone::Plain)).zip(table(shown)));
        lines.extend((shown < total).then(|| (Tone::Plain, format!("... and {} more", total - shown))));
    }
    lines
}

fn gpus(view: &View, history: &History, columns: usize) -> Vec<Line> {
    let sm_active = |gpu: &Gpu<'_>| gpu.measured_info(Metric::SmActive, |info| info.sm_active_pct);
    let is_profiled = view.gpus().any(|gpu| sm_active(&gpu).is_some());
    // These fill 80 columns, and grow with what there is beyond.
    let spare = columns.saturating_sub(80);
    let (name_width, bar_width) = (9 + (spare / 4).min(21), 5 + (spare / 8).min(15));
    let history_width = (8 + spare / 4).min(LONGEST_HISTORY);
    let has_memory_bar = !is_profiled || spare >= 24;
    let row = |gpu: Gpu<'_>| {
        let values = gpu.metrics;
        let sm = gpu.measured(Metric::SmUtil, values.sm_util_pct);
        let used = gpu.measured(Metric::MemUsed, values.mem_used);
        let memory_bar = if has_memory_bar { bar(used, values.mem_total, bar_width) + " " } else { String::new() };
        vec![
            gpu.index.to_string(),
            grid::clip(model(&table::gpu_name(&gpu)), name_width),
            match busy_partitions(view, gpu.index).filter(|_| sm.is_none()) {
                Some(count) => count,
                None => format!("{} {:>4}", bar(sm, 100, bar_width), with_unit(sm, "%")),
            },
            with_unit(sm_active(&gpu), "%"),
            history.sparkline(gpu.index, history_width),
            format!("{memory_bar}{:>8}", or_absent(used, units::bytes)),
            with_unit(gpu.measured(Metric::Temperature, values.temp_c), " C"),
            units::watts(gpu.measured(Metric::Power, values.power_mw)),
            match sickness(&gpu) {
                Some(health) => health.into(),
                None => or_absent(gpu.measured(Metric::Throttle, values.throttle_reasons), worst_first),
            },
        ]
    };
    let titles = [">GPU", "NAME", "SM", ">ACTIVE", "HISTORY", "MEMORY", ">TEMP", ">POWER", "THROTTLE"];
    let mut table = Table::new(&titles, view.gpus().map(row));
    if !is_profiled {
        table.remove("ACTIVE");
    }
    let tones = view.gpus().map(|gpu| sickness(&gpu).map_or(Tone::Plain, |_| Tone::Alarm));
    std::iter::once(Tone::Heading).chain(tones).zip(table.lines()).collect()
}

/// The name without the words that it shares with its whole family.
fn model(name: &str) -> &str {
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
    const HEAT_OR_HARDWARE: u64 = HW_SLOWDOWN | SW_THERMAL | HW_THERMAL | POWER_BRAKE;
    match (reasons & HEAT_OR_HARDWARE, reasons & !HEAT_OR_HARDWARE) {
        (0, _) | (_, 0) => units::throttle_reasons(reasons),
        (worse, others) => [worse, others].map(units::throttle_reasons).join(","),
    }
}

fn sickness(gpu: &Gpu<'_>) -> Option<&'static str> {
    gpu.info.filter(|info| info.health != HEALTH_OK || info.pace >= PACE_SLOW).map(units::health)
}

fn bar(value: Option<u64>, full: u64, width: usize) -> String {
    let Some(value) = value.filter(|_| full > 0) else { return " ".repeat(width) };
    let filled = (value.min(full) as f64 / full as f64 * width as f64).round() as usize;
    "█".repeat(filled) + &"░".repeat(width - filled)
}
