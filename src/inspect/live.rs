//! One frame of `--watch`, fitted to a size.

use super::units::{self, or_absent, with_unit};
use super::view::{Gpu, View};
use super::{grid, table};
use crate::model::{MAX_GPUS, Metric};
use crate::schema::{HEALTH_OK, PACE_SLOW};
use crate::support::problem::Problem;
use crate::support::text;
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

pub fn frame(view: &Result<View, Problem>, history: &History, (columns, rows): (usize, usize)) -> Vec<Line> {
    let mut lines = match view {
        Ok(view) => contents(view, history, columns, rows),
        Err(Problem { cause, remedy }) => [format!("No data: {cause}"), remedy.clone()]
            .map(|line| (Tone::Warning, text::printable(line.as_bytes())))
            .into(),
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

fn contents(view: &View, history: &History, columns: usize, rows: usize) -> Vec<Line> {
    let mut lines = vec![(Tone::Plain, table::summary(view))];
    lines.extend(view.caveats().into_iter().map(|caveat| (Tone::Warning, caveat)));
    lines.extend(gpus(view, history, columns));

    // A blank line and a heading come first, and the count of the rest takes the place of one entry.
    let (room, total) = (rows.saturating_sub(lines.len() + 2), view.records.per_pid_per_device.len());
    let shown = if total <= room { total } else { room.saturating_sub(1) };
    if shown > 0 {
        lines.push((Tone::Plain, String::new()));
        let tones = std::iter::once(Tone::Heading).chain(std::iter::repeat(Tone::Plain));
        lines.extend(tones.zip(table::processes(view, shown)));
        lines.extend((shown < total).then(|| (Tone::Plain, format!("... and {} more", total - shown))));
    }
    lines
}

fn gpus(view: &View, history: &History, columns: usize) -> Vec<Line> {
    // These fill 80 columns, and grow with what there is beyond.
    let spare = columns.saturating_sub(80);
    let (name_width, bar_width) = (9 + (spare / 3).min(21), 5 + (spare / 8).min(15));
    let history_width = (8 + spare / 4).min(LONGEST_HISTORY);
    let row = |gpu: Gpu<'_>| {
        let values = gpu.metrics;
        let sm = gpu.measured(Metric::SmUtil, values.sm_util_pct);
        let used = gpu.measured(Metric::MemUsed, values.mem_used);
        vec![
            gpu.index.to_string(),
            grid::clip(table::gpu_name(&gpu).trim_start_matches("NVIDIA "), name_width),
            format!("{} {:>4}", bar(sm, 100, bar_width), with_unit(sm, "%")),
            history.sparkline(gpu.index, history_width),
            format!("{} {:>8}", bar(used, values.mem_total, bar_width), or_absent(used, units::bytes)),
            with_unit(gpu.measured(Metric::Temperature, values.temp_c), " C"),
            units::watts(gpu.measured(Metric::Power, values.power_mw)),
            match sickness(&gpu) {
                Some(health) => health.into(),
                None => or_absent(gpu.measured(Metric::Throttle, values.throttle_reasons), units::throttle_reasons),
            },
        ]
    };
    let titles = [">GPU", "NAME", "SM", "HISTORY", "MEMORY", ">TEMP", ">POWER", "THROTTLE"];
    let tones = view.gpus().map(|gpu| sickness(&gpu).map_or(Tone::Plain, |_| Tone::Alarm));
    std::iter::once(Tone::Heading).chain(tones).zip(grid::lay_out(&titles, view.gpus().map(row))).collect()
}

fn sickness(gpu: &Gpu<'_>) -> Option<&'static str> {
    gpu.info.filter(|info| info.health != HEALTH_OK || info.pace >= PACE_SLOW).map(units::health)
}

fn bar(value: Option<u64>, full: u64, width: usize) -> String {
    let Some(value) = value.filter(|_| full > 0) else { return " ".repeat(width) };
    let filled = (value.min(full) as f64 / full as f64 * width as f64).round() as usize;
    "█".repeat(filled) + &"░".repeat(width - filled)
}
