//! `--dump --format=table`: the maps for people.

use super::grid;
use super::units::{self, ABSENT, or_absent, with_unit};
use super::view::{Gpu, View};
use crate::model::{Metric, Pid};
use crate::schema::*;
use crate::source::host::procfs;
use crate::support::{clock::Offset, text};
use std::cmp::Reverse;

pub fn render(view: &View) -> String {
    let mut heading = vec![summary(view)];
    heading.extend(view.caveats());
    let sections = [heading, loads(view), links(view), identities(view), processes(view, usize::MAX), cgroups(view)];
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

/// A table with no rows has no heading either.
fn section(titles: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    Some(grid::lay_out(titles, rows)).filter(|lines| lines.len() > 1).unwrap_or_default()
}

fn known(text: Option<impl ToString>) -> String {
    text.map(|text| text.to_string()).filter(|text| !text.is_empty()).unwrap_or(ABSENT.into())
}

pub fn gpu_name(gpu: &Gpu<'_>) -> String {
    known(gpu.info.map(|info| info.name))
}

fn loads(view: &View) -> Vec<String> {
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
            units::watts(gpu.info.and_then(|info| gpu.measured(Metric::PowerLimit, info.power_limit_mw))),
            or_absent(gpu.measured(Metric::Throttle, values.throttle_reasons), units::throttle_reasons),
        ]
    };
    section(&titles, view.gpus().map(row))
}

fn links(view: &View) -> Vec<String> {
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
    section(&titles, view.gpus().map(row))
}

fn identities(view: &View) -> Vec<String> {
    let titles = [">GPU", "UUID", "PCI", ">NUMA", "MIG", ">IDLE", ">ECC-FIXED", ">ECC-BAD", "XIDS"];
    let row = |gpu: Gpu<'_>| {
        let info = gpu.info.copied().unwrap_or_default();
        let idle_ns = view.records.meta.last_update_boottime_ns.saturating_sub(info.idle_since_boottime_ns);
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
            or_absent((info.idle_since_boottime_ns != 0).then_some(idle_ns), units::duration),
            known(gpu.measured(Metric::EccCorrected, gpu.metrics.ecc_corrected_total)),
            known(gpu.measured(Metric::EccUncorrected, gpu.metrics.ecc_uncorrected_total)),
            xids,
        ]
    };
    section(&titles, view.gpus().map(row))
}

fn ago(view: &View, boot_ns: u64) -> String {
    units::duration(view.now_ns.saturating_sub(boot_ns)) + " ago"
}

/// The `most` entries with the most memory.
pub fn processes(view: &View, most: usize) -> Vec<String> {
    let titles = [">PID", "NAME", ">GPU", "KIND", ">MEMORY", ">PEAK", ">SM", ">SAMPLED", "CGROUP"];
    let mut entries: Vec<_> = view.records.per_pid_per_device.iter().collect();
    entries.sort_by_key(|(_, entry)| Reverse(entry.used_gpu_memory));
    let row = |(key, entry): &(u64, PidMetrics)| {
        let (pid, index) = split_pid_device_key(*key);
        let info = view.pid_info(pid);
        let measured = |bit, value: u64| {
            Some(value).filter(|_| value != 0 || info.is_none_or(|info| info.valid_fields & bit != 0))
        };
        let sampled_ns =
            Offset(view.records.meta.clock_offset_ns).to_boot(entry.timestamp_ns).filter(|_| entry.timestamp_ns != 0);
        let letters = [(KIND_COMPUTE, "C"), (KIND_GRAPHICS, "G"), (KIND_MPS, "M")];
        let kinds = |info: &PidInfo| letters.map(|(kind, letter)| if info.kinds & kind != 0 { letter } else { "" });
        vec![
            pid.to_string(),
            known(is_still(view, pid).then(|| procfs::name(Pid(pid))).flatten().map(|name| text::printable(&name))),
            if entry.mig_instance == 0 { index.to_string() } else { format!("{index}:{}", entry.mig_instance) },
            known(info.map(|info| kinds(info).concat())),
            or_absent(measured(PID_VALID_MEMORY, entry.used_gpu_memory), units::bytes),
            or_absent(info.and_then(|info| measured(PID_VALID_MEMORY, info.peak_gpu_memory)), units::bytes),
            with_unit(measured(PID_VALID_UTILIZATION, entry.sm_util_pct.into()), "%"),
            or_absent(sampled_ns, |at_ns| ago(view, at_ns)),
            known(cgroup_path(view, pid)),
        ]
    };
    section(&titles, entries.into_iter().take(most).map(row))
}

fn cgroups(view: &View) -> Vec<String> {
    let titles = [">CGROUP-ID", ">PROCESSES", "GPUS", ">MEMORY", ">SM", "PATH"];
    let row = |(id, cgroup): &(u64, CgroupMetrics)| {
        let measured = |bit, value: u64| Some(value).filter(|_| value != 0 || cgroup.valid_fields & bit != 0);
        let mut members = view.records.pid_info.iter().filter(|(_, info)| info.cgroup_id == *id);
        vec![
            id.to_string(),
            cgroup.process_count.to_string(),
            units::bits(cgroup.device_mask.into(), &[]),
            or_absent(measured(PID_VALID_MEMORY, cgroup.used_gpu_memory_total), units::bytes),
            with_unit(measured(PID_VALID_UTILIZATION, cgroup.sm_util_pct_max.into()), "%"),
            known(members.find_map(|(pid, _)| cgroup_path(view, *pid))),
        ]
    };
    section(&titles, view.records.per_cgroup.iter().filter(|_| view.status().is_some()).map(row))
}

/// Whether the PID in our /proc is the process that the maps mean. In old data it may have been reused.
fn is_still(view: &View, pid: u32) -> bool {
    let started_ns =
        procfs::stat(Pid(pid)).ok().map(|stat| stat.started_at_ns).filter(|_| procfs::in_host_pid_namespace());
    started_ns.is_some_and(|started_ns| started_ns <= view.records.meta.last_update_boottime_ns)
}

fn cgroup_path(view: &View, pid: u32) -> Option<String> {
    is_still(view, pid).then(|| procfs::cgroup_path(Pid(pid), &mut [0; _]).ok()?.map(text::printable))?
}
