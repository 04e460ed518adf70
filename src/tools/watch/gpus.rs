//! The screen's table of GPUs, and what is wrong with them.

use super::cells;
use super::history::{History, LONGEST_HISTORY};
use super::line::{self, Line, Tone};
use crate::model::Metric;
use crate::tools::tables::trouble;
use crate::tools::text::grid::{self, Table};
use crate::tools::text::units::{known, or_absent, with_unit};
use crate::tools::text::verdict::Weight;
use crate::tools::view::{GpuView, View};

pub fn table(view: &View, history: &History, columns: usize) -> Vec<Line> {
    // These fill 80 columns, and grow with what there is beyond.
    let spare = columns.saturating_sub(80);
    let (name_width, bar_width) = (8 + (spare / 5).min(22), (spare / 7).min(20));
    let history_width = (7 + spare / 4).min(LONGEST_HISTORY);
    let row = |gpu: GpuView<'_>| {
        let (used, total) = (gpu.measured(Metric::MemUsed), gpu.measured(Metric::MemTotal));
        let gibibytes =
            |bytes: u64| format!("{:.*}", usize::from(bytes < 100 << 30), bytes as f64 / f64::from(1 << 30));
        let memory = out_of(used.map(gibibytes), total.map(gibibytes), "GiB");
        let watts = |metric| gpu.measured(metric).map(|milliwatts| ((milliwatts + 500) / 1000).to_string());
        vec![
            gpu.index_cell(),
            whole_words(cells::model(&gpu.name()), name_width),
            known(gpu.health_cell()),
            cells::load(view, &gpu, bar_width),
            with_unit(gpu.measured(Metric::SmActive), "%"),
            history.sparkline(gpu.index, history_width),
            format!("{}{memory:>13}", cells::bar(used, total.unwrap_or(0), bar_width)),
            with_unit(gpu.measured(Metric::Temperature), " C"),
            out_of(watts(Metric::Power), watts(Metric::PowerLimit), "W"),
            cells::throttling(&gpu),
        ]
    };
    let titles = [">GPU", "NAME", "HEALTH", ">SM", ">ACTIVE", "HISTORY", ">MEMORY", ">TEMP", ">POWER", "THROTTLE"];
    let mut table = Table::new(&titles, view.gpus().map(row));
    if table.width() > columns || view.gpus().all(|gpu| gpu.measured(Metric::SmActive).is_none()) {
        table.remove("ACTIVE");
    }
    // The line is cut at the edge, so only the first throttle reason has to fit.
    let longest = |cell: fn(&str) -> &str| view.gpus().map(|gpu| cell(&cells::throttling(&gpu)).len()).max();
    let kept = longest(|reasons| reasons.split(',').next().unwrap_or(reasons)).unwrap_or(0).max("THROTTLE".len());
    if table.width() > columns + longest(|reasons| reasons).unwrap_or(0).saturating_sub(kept) {
        table.remove("HISTORY");
    }
    let tones = view.gpus().map(|gpu| cells::sickness(&gpu).map_or(Tone::Plain, |_| Tone::Alarm));
    std::iter::once(Tone::Heading).chain(tones).zip(table.lines()).collect()
}

pub fn troubles(view: &View, with_remedies: bool, columns: usize) -> Vec<Line> {
    let lines = |trouble: trouble::Trouble| {
        let tone = if trouble.finding.weight == Weight::Unfit { Tone::Alarm } else { Tone::Warning };
        let remedy = if with_remedies { format!("; {}", trouble.finding.advice.remedy) } else { String::new() };
        line::sentence(tone, &(trouble.cause() + &remedy), columns)
    };
    trouble::list(view).into_iter().flat_map(lines).collect()
}

fn out_of(part: Option<String>, whole: Option<String>, unit: &str) -> String {
    or_absent(part, |part| format!("{part}{} {unit}", whole.map(|whole| format!("/{whole}")).unwrap_or_default()))
}

/// "A100-SXM4-80GB" becomes "A100", and not "A100-SXM".
fn whole_words(name: &str, columns: usize) -> String {
    let ends = name.match_indices([' ', '-']).map(|(end, _)| end).chain([name.len()]);
    let longest = ends.map(|end| &name[..end]).rfind(|start| grid::width(start) <= columns);
    longest.map_or_else(|| grid::fit(name, columns), String::from)
}
