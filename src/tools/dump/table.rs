//! `--dump --format=table`: the maps for people.

use crate::model::Metric;
use crate::schema::*;
use crate::support::text;
use crate::tools::text::grid::{self, Table};
use crate::tools::text::units::{self, known, or_absent, with_unit};
use crate::tools::text::{partitions, processes, trouble};
use crate::tools::view::{Gpu, View};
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
        partitions::lines(view, usize::MAX, columns),
        processes::lines(view, node, usize::MAX, columns),
        workloads::table::lines(&workloads::list(view, node), columns),
    ])
}

/// With a blank line between those that are not empty.
pub fn paragraphs(sections: &[Vec<String>]) -> String {
    let sections = sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n");
    sections.collect::<Vec<_>>().join("\n")
}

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

pub fn gpu_name(gpu: &Gpu<'_>) -> String {
    known(gpu.info.map(|info| info.name))
}

fn loads(view: &View) -> Table<'static> {
    let titles = [">GPU", "NAME", "HEALTH", ">SM", ">MEM-IO", ">MEMORY", ">OF", ">TEMP", ">POWER", ">CAP", "THROTTLE"];
    let row = |gpu: Gpu<'_>| {
        let values = gpu.metrics;
        vec![
            gpu.index.to_string(),
            gpu_name(&gpu),
            known(gpu.info.map(units::health)),
            with_unit(gpu.measured(Metric::SmUtil, values.sm_util_pct), "%"),
            with_unit(gpu.measured(Metric::MemUtil, values.mem_util_pct), "%"),
            or_absent(gpu.measured(Metric::MemUsed, values.mem_used), units::bytes),
            or_absent(gpu.measured(Metric::MemTotal, values.mem_total), units::bytes),
            with_unit(gpu.measured(Metric::Temperature, values.temp_c), " C"),
            units::watts(gpu.measured(Metric::Power, values.power_mw)),
            units::watts(gpu.measured_info(Metric::PowerLimit, |info| info.power_limit_mw)),
            or_absent(gpu.measured(Metric::Throttle, values.throttle_reasons), units::throttle_reasons),
        ]
    };
    Table::new(&titles, view.gpus().map(row))
}

/// Only of the GPUs that have any.
fn profiling(view: &View) -> Table<'static> {
    let row = |gpu: Gpu<'_>| {
        let shares = [
            gpu.measured_info(Metric::SmActive, |info| info.sm_active_pct),
            gpu.measured_info(Metric::Occupancy, |info| info.sm_occupancy_pct),
            gpu.measured_info(Metric::TensorActive, |info| info.tensor_active_pct),
            gpu.measured_info(Metric::DramActive, |info| info.dram_active_pct),
        ];
        let cells = std::iter::once(gpu.index.to_string()).chain(shares.map(|share| with_unit(share, "%")));
        shares.iter().any(Option::is_some).then(|| cells.collect())
    };
    Table::new(&[">GPU", ">SM-ACTIVE", ">OCCUPANCY", ">TENSOR", ">DRAM"], view.gpus().filter_map(row))
}

fn links(view: &View) -> Table<'static> {
    let titles =
        [">GPU", ">SM-CLOCK", ">MEM-CLOCK", ">PCIE-TX", ">PCIE-RX", ">NVLINK-TX", ">NVLINK-RX", ">ENC", ">DEC", ">FAN"];
    let row = |gpu: Gpu<'_>| {
        let values = gpu.metrics;
        let rate = |metric, value: u64| or_absent(gpu.measured(metric, value), units::rate);
        vec![
            gpu.index.to_string(),
            with_unit(gpu.measured(Metric::SmClock, values.sm_clock_mhz), " MHz"),
            with_unit(gpu.measured(Metric::MemClock, values.mem_clock_mhz), " MHz"),
            rate(Metric::PcieTx, values.pcie_tx_kbps),
            rate(Metric::PcieRx, values.pcie_rx_kbps),
            rate(Metric::NvlinkTx, values.nvlink_tx_kbps),
            rate(Metric::NvlinkRx, values.nvlink_rx_kbps),
            with_unit(gpu.measured(Metric::Encoder, values.enc_util_pct), "%"),
            with_unit(gpu.measured(Metric::Decoder, values.dec_util_pct), "%"),
            with_unit(gpu.measured(Metric::Fan, values.fan_speed_pct), "%"),
        ]
    };
    Table::new(&titles, view.gpus().map(row))
}

fn identities(view: &View) -> Table<'static> {
    let titles = [">GPU", "UUID", "PCI", ">NUMA", "MIG", ">IDLE", ">ECC-FIXED", ">ECC-BAD", "XIDS"];
    let row = |gpu: Gpu<'_>| {
        let info = gpu.info.copied().unwrap_or_default();
        let xids = match info.xid_count {
            0 => known((info.valid_fields & VALID_XIDS != 0).then_some(0)),
            count => format!("{count}, last Xid {} {}", info.last_xid, ago(view, info.last_xid_boottime_ns)),
        };
        vec![
            gpu.index.to_string(),
            known(Some(info.uuid)),
            known(Some(info.pci_address)),
            known((info.valid_fields & VALID_NUMA_NODE != 0).then_some(info.numa_node)),
            known(gpu.measured(Metric::MigEnabled, info.mig_enabled).map(|on| if on == 0 { "off" } else { "on" })),
            or_absent(view.idle_ns(info.idle_since_boottime_ns), units::duration),
            known(gpu.measured(Metric::EccCorrected, gpu.metrics.ecc_corrected_total)),
            known(gpu.measured(Metric::EccUncorrected, gpu.metrics.ecc_uncorrected_total)),
            xids,
        ]
    };
    Table::new(&titles, view.gpus().map(row))
}

pub fn ago(view: &View, boot_ns: u64) -> String {
    units::duration(view.now_ns.saturating_sub(boot_ns)) + " ago"
}
