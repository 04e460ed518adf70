//! One frame of `--watch` into a pipe or file. Scripts may read it, so its columns stay as they are.

use super::cells;
use super::history::History;
use crate::model::Metric;
use crate::support::{problem::Problem, text};
use crate::tools::tables::{partitions, processes, summary, trouble};
use crate::tools::text::grid::{self, Table};
use crate::tools::text::units::{self, or_absent, with_unit};
use crate::tools::view::{GpuView, View};
use crate::tools::workloads::NodeFiles;

const COLUMNS: usize = 120;
const NAME_WIDTH: usize = 19;
const BAR_WIDTH: usize = 10;
const HISTORY_WIDTH: usize = 18;

pub fn frame(view: &Result<View, Problem>, node: &NodeFiles, history: &History) -> String {
    let sections = match view {
        Ok(view) => {
            let troubles = wrapped(trouble::list(view).iter().map(trouble::Trouble::cause).collect());
            vec![
                [vec![summary(view)], wrapped(view.caveats()), gpus(view, history), troubles].concat(),
                partitions::lines(view, COLUMNS),
                processes::lines(view, node, COLUMNS),
            ]
        }
        Err(Problem { cause, remedy }) => vec![wrapped(vec![format!("No data: {cause}"), remedy.clone()])],
    };
    grid::paragraphs(&sections).lines().map(|line| grid::fit(line, COLUMNS) + "\n").collect::<String>() + "\n"
}

fn wrapped(sentences: Vec<String>) -> Vec<String> {
    sentences.iter().flat_map(|sentence| grid::wrap(&text::printable(sentence.as_bytes()), COLUMNS)).collect()
}

fn gpus(view: &View, history: &History) -> Vec<String> {
    let row = |gpu: GpuView<'_>| {
        let used = gpu.measured(Metric::MemUsed);
        vec![
            gpu.index_cell(),
            grid::clip(cells::model(&gpu.name()), NAME_WIDTH),
            cells::load(view, &gpu, BAR_WIDTH),
            with_unit(gpu.measured(Metric::SmActive), "%"),
            history.sparkline(gpu.index, HISTORY_WIDTH),
            format!("{}{:>8}", cells::bar(used, gpu.metrics.mem_total, BAR_WIDTH), or_absent(used, units::bytes)),
            with_unit(gpu.measured(Metric::Temperature), " C"),
            units::watts(gpu.measured(Metric::Power)),
            cells::sickness(&gpu).map_or_else(|| cells::throttling(&gpu), String::from),
        ]
    };
    let titles = [">GPU", "NAME", "SM", ">ACTIVE", "HISTORY", "MEMORY", ">TEMP", ">POWER", "THROTTLE"];
    let mut table = Table::new(&titles, view.gpus().map(row));
    if view.gpus().all(|gpu| gpu.measured(Metric::SmActive).is_none()) {
        table.remove("ACTIVE");
    }
    table.lines()
}
