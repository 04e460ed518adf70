//! `--dump --format=table`: the maps for people.

use crate::model::Metric;
use crate::schema::{VALID_NUMA_NODE, VALID_XIDS};
use crate::tools::tables::{partitions, processes, summary, trouble};
use crate::tools::text::grid::{self, Table, paragraphs};
use crate::tools::text::units::{self, known, or_absent, with_unit};
use crate::tools::view::{GpuView, View};
use crate::tools::workloads::{self, NodeFiles};

pub fn render(view: &View, node: &NodeFiles, columns: usize) -> String {
    let heading = std::iter::once(summary(view)).chain(view.caveats());
    let troubles = trouble::list(view);
    let advice = troubles.iter().map(|trouble| format!("{}; {}", trouble.cause(), trouble.finding.advice.remedy));
    paragraphs(&[
        heading.flat_map(|line| grid::wrap(&line, columns)).collect(),
        advice.flat_map(|line| grid::wrap(&line, columns)).collect(),
        loads(view).folded(columns),
        profiling(view).folded(columns),
        links(view).folded(columns),
        identities(view).folded(columns),
        partitions::lines(view, columns),
        processes::lines(view, node, columns),
        workloads::table::lines(&workloads::list(view, node), columns),
    ])
}

fn loads(view: &View) -> Table<'static> {
    let titles = [">GPU", "NAME", "HEALTH", ">SM", ">MEM-IO", ">MEMORY", ">OF", ">TEMP", ">POWER", ">CAP", "THROTTLE"];
    let row = |gpu: GpuView<'_>| {
        vec![
            gpu.index_cell(),
            gpu.name(),
            known(gpu.health_cell()),
            with_unit(gpu.measured(Metric::SmUtil), "%"),
            with_unit(gpu.measured(Metric::MemUtil), "%"),
            or_absent(gpu.measured(Metric::MemUsed), units::bytes),
            or_absent(gpu.measured(Metric::MemTotal), units::bytes),
            with_unit(gpu.measured(Metric::Temperature), " C"),
            units::watts(gpu.measured(Metric::Power)),
            units::watts(gpu.measured(Metric::PowerLimit)),
            or_absent(gpu.measured(Metric::Throttle), units::throttle_reasons),
        ]
    };
    Table::new(&titles, view.gpus().map(row))
}

/// Only of the GPUs that have any.
pub fn profiling(view: &View) -> Table<'static> {
    let row = |gpu: GpuView<'_>| {
        let shares = [
            gpu.measured(Metric::SmActive),
            gpu.measured(Metric::Occupancy),
            gpu.measured(Metric::TensorActive),
            gpu.measured(Metric::DramActive),
        ];
        let cells = std::iter::once(gpu.index_cell()).chain(shares.map(|share| with_unit(share, "%")));
        shares.iter().any(Option::is_some).then(|| cells.collect())
    };
    Table::new(&[">GPU", ">SM-ACTIVE", ">OCCUPANCY", ">TENSOR", ">DRAM"], view.gpus().filter_map(row))
}

pub fn links(view: &View) -> Table<'static> {
    let titles =
        [">GPU", ">SM-CLOCK", ">MEM-CLOCK", ">PCIE-TX", ">PCIE-RX", ">NVLINK-TX", ">NVLINK-RX", ">ENC", ">DEC", ">FAN"];
    let row = |gpu: GpuView<'_>| {
        let rate = |metric| or_absent(gpu.measured(metric), units::rate);
        vec![
            gpu.index_cell(),
            with_unit(gpu.measured(Metric::SmClock), " MHz"),
            with_unit(gpu.measured(Metric::MemClock), " MHz"),
            rate(Metric::PcieTx),
            rate(Metric::PcieRx),
            rate(Metric::NvlinkTx),
            rate(Metric::NvlinkRx),
            with_unit(gpu.measured(Metric::Encoder), "%"),
            with_unit(gpu.measured(Metric::Decoder), "%"),
            with_unit(gpu.measured(Metric::Fan), "%"),
        ]
    };
    Table::new(&titles, view.gpus().map(row))
}

pub fn identities(view: &View) -> Table<'static> {
    let titles = [">GPU", "UUID", "PCI", ">NUMA", "MIG", ">IDLE", ">ECC-FIXED", ">ECC-BAD", "XIDS"];
    let row = |gpu: GpuView<'_>| {
        let info = gpu.info.copied().unwrap_or_default();
        let xids = match info.xid_count {
            0 => known((info.valid_fields & VALID_XIDS != 0).then_some(0)),
            count => format!("{count}, last Xid {} {}", info.last_xid, view.ago(info.last_xid_boottime_ns)),
        };
        vec![
            gpu.index_cell(),
            known(Some(info.uuid)),
            known(Some(info.pci_address)),
            known((info.valid_fields & VALID_NUMA_NODE != 0).then_some(info.numa_node)),
            known(gpu.measured(Metric::MigEnabled).map(|on| if on == 0 { "off" } else { "on" })),
            or_absent(view.idle_ns(info.idle_since_boottime_ns), units::duration),
            known(gpu.measured(Metric::EccCorrected)),
            known(gpu.measured(Metric::EccUncorrected)),
            xids,
        ]
    };
    Table::new(&titles, view.gpus().map(row))
}
