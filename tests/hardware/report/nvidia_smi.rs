//! Reads nvidia-smi. No one of its outputs has every field.

use crate::readings::{ENERGY_RATE, MIB, Owner, Readings};
use crate::recording::{gpu::Gpu, tree::Node};
use crate::{Outcome, child::Child, comparison::VendorTool, health};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

type Decode = fn(&str) -> Option<Value>;

/// A field, its names in `--query-gpu` from newest to oldest, and how to read it. The name may hold commas, so is last.
const COLUMNS: &[(&str, &[&str], Decode)] = &[
    ("uuid", &["uuid"], text),
    ("pci_address", &["pci.bus_id"], pci_address),
    ("driver_version", &["driver_version"], text),
    ("sm_util_pct", &["utilization.gpu"], quantity),
    ("mem_util_pct", &["utilization.memory"], quantity),
    ("enc_util_pct", &["utilization.encoder"], quantity),
    ("dec_util_pct", &["utilization.decoder"], quantity),
    ("mem_total", &["memory.total"], quantity),
    ("mem_used", &["memory.used"], quantity),
    ("mem_reserved", &["memory.reserved"], quantity),
    ("temp_c", &["temperature.gpu"], quantity),
    ("power_mw", &["power.draw"], quantity),
    ("power_limit_mw", &["enforced.power.limit"], quantity),
    ("sm_clock_mhz", &["clocks.current.sm"], quantity),
    ("mem_clock_mhz", &["clocks.current.memory"], quantity),
    ("throttle_reasons", &["clocks_event_reasons.active", "clocks_throttle_reasons.active"], bits),
    ("ecc_corrected_total", &["ecc.errors.corrected.volatile.total"], quantity),
    ("ecc_uncorrected_total", &["ecc.errors.uncorrected.volatile.total"], quantity),
    ("fan_speed_pct", &["fan.speed"], quantity),
    ("compute_mode", &["compute_mode"], mode),
    ("mig_enabled", &["mig.mode.current"], mode),
    ("name", &["name"], text),
];

pub struct NvidiaSmi {
    patience: Duration,
    /// Those that this version knows, since a single unknown name fails a whole query.
    columns: Vec<(&'static str, &'static str, Decode)>,
    /// The KiB that NVLink had carried at the last look.
    link_totals: BTreeMap<(Owner, &'static str), (u64, Instant)>,
    evidence: String,
}

impl NvidiaSmi {
    pub fn new(patience: Duration) -> Outcome<Self> {
        let mut tool = Self { patience, columns: Vec::new(), link_totals: BTreeMap::new(), evidence: String::new() };
        tool.query("index")??;
        for &(field, names, decode) in COLUMNS {
            for name in names {
                if tool.query(name)?.is_ok() {
                    tool.columns.push((field, name, decode));
                    break;
                }
            }
        }
        Ok(tool)
    }

    fn ask(&self, arguments: &[&str]) -> Outcome<Outcome<String>> {
        ask(arguments, self.patience)
    }

    fn query(&self, names: &str) -> Outcome<Outcome<String>> {
        self.ask(&[&format!("--query-gpu={names}"), "--format=csv,noheader"])
    }

    fn read_columns(&self, csv: &str, readings: &mut Readings) {
        for line in csv.lines() {
            let mut cells = line.splitn(1 + self.columns.len(), ", ").map(str::trim);
            let Some(Ok(gpu)) = cells.next().map(str::parse) else { continue };
            for (&(field, _, decode), cell) in self.columns.iter().zip(cells) {
                put(readings, Owner::Gpu(gpu), field, decode(cell));
            }
        }
    }

    fn read_link_rates(&mut self, text: &str, now: Instant, readings: &mut Readings) {
        for (key, total) in link_totals(text) {
            if let Some((before, then)) = self.link_totals.insert(key, (total, now))
                && let Some(carried) = total.checked_sub(before)
            {
                readings.insert(key, ((carried as f64 / (now - then).as_secs_f64()) as u64).into());
            }
        }
    }
}

impl VendorTool for NvidiaSmi {
    fn name(&self) -> &'static str {
        "nvidia-smi"
    }

    fn read(&mut self) -> Outcome<Readings> {
        // Many cards refuse these four.
        let profile = self.ask(&["dmon", "-c", "2", "--gpm-metrics", "2,3,5,10"])?.unwrap_or_default();
        let topology = self.ask(&["topo", "-m"])?.unwrap_or_default();
        let monitor = self.ask(&["pmon", "-c", "1"])?.unwrap_or_default();
        let links = self.ask(&["nvlink", "-gt", "d"])?.unwrap_or_default();
        let links_read = Instant::now();
        let details = self.ask(&["-q"])??;
        // Last, and so nearest in time to the bridge's snapshot.
        let names: Vec<&str> = self.columns.iter().map(|(_, name, _)| *name).collect();
        let csv = self.query(&format!("index,{}", names.join(",")))??;

        let mut readings = Readings::new();
        self.read_columns(&csv, &mut readings);
        self.read_link_rates(&links, links_read, &mut readings);
        read_details(&details, &mut readings);
        read_health(&details, &mut readings);
        read_profile(&profile, &mut readings);
        read_monitor(&monitor, &mut readings);
        read_topology(&topology, &mut readings);

        // A process's name is its command line, which can hold anything.
        let details: Vec<&str> = details.lines().filter(|line| labelled(line).0 != "Name").collect();
        self.evidence =
            format!("index, {}\n{csv}\n{topology}\n{profile}\n{links}\n{}", names.join(", "), details.join("\n"));
        Ok(readings)
    }

    fn evidence(&self) -> String {
        self.evidence.clone()
    }
}

/// The outer error is for no answer at all, and the inner one for a refusal.
pub fn ask(arguments: &[&str], patience: Duration) -> Outcome<Outcome<String>> {
    let mut child = Child::spawn(Command::new("nvidia-smi").args(arguments))?;
    let succeeded = child.finish(patience)?;
    Ok(if succeeded { Ok(child.stdout()) } else { Err(child.with_last_words(&format!("refused {}", arguments[0]))) })
}

fn put(readings: &mut Readings, owner: Owner, field: &'static str, value: Option<Value>) {
    if let Some(value) = value {
        readings.insert((owner, field), value);
    }
}

fn labelled(line: &str) -> (&str, &str) {
    let (label, value) = line.split_once(':').unwrap_or((line, ""));
    (label.trim(), value.trim())
}

/// `-q`, which names a GPU by its address, and lists graphics processes too.
fn read_details(text: &str, readings: &mut Readings) {
    let (mut gpu, mut pid, mut instance) = (None, None, None);
    for line in text.lines() {
        if let Some(address) = line.strip_prefix("GPU ").and_then(pci_address) {
            gpu = index_at(&address, readings);
            instance = None;
        }
        let Some(gpu) = gpu else { continue };
        match labelled(line) {
            ("Minor Number", value) => put(readings, Owner::Gpu(gpu), "minor", quantity(value)),
            ("Tx Throughput", value) => put(readings, Owner::Gpu(gpu), "pcie_tx_kbps", quantity(value)),
            ("Rx Throughput", value) => put(readings, Owner::Gpu(gpu), "pcie_rx_kbps", quantity(value)),
            ("GPU instance ID", value) => instance = amount(value),
            ("Process ID", value) => pid = amount(value),
            ("Used GPU Memory", value) => {
                let Some(pid) = pid.take() else { continue };
                // A process is listed once for each MIG instance that it uses.
                let owner = Owner::Process { gpu, pid };
                let earlier = |field| readings.get(&(owner, field)).and_then(Value::as_u64);
                let memory = amount(value).map(|bytes| bytes.saturating_add(earlier("used_gpu_memory").unwrap_or(0)));
                let lowest = instance.into_iter().chain(earlier("mig_instance")).min();
                put(readings, owner, "used_gpu_memory", memory.map(Value::from));
                put(readings, owner, "mig_instance", lowest.map(Value::from));
            }
            _ => {}
        }
    }
}

fn index_at(address: &Value, readings: &Readings) -> Option<u64> {
    readings.iter().find_map(|(key, value)| match key {
        (Owner::Gpu(gpu), "pci_address") if value == address => Some(*gpu),
        _ => None,
    })
}

fn read_health(details: &str, readings: &mut Readings) {
    let report = Node::parse(details).unwrap_or_default();
    for gpu in report.gpus().into_iter().map(Gpu) {
        let Some(index) = pci_address(gpu.bus_id()).and_then(|address| index_at(&address, readings)) else { continue };
        let owner = Owner::Gpu(index);
        for (field, value) in health::of_report(&gpu) {
            put(readings, owner, field, value);
        }
        // Volta and later have an energy counter. nvidia-smi does not show it.
        if !matches!(gpu.0.text("product_architecture"), None | Some("Kepler" | "Maxwell" | "Pascal")) {
            put(readings, owner, ENERGY_RATE, readings.get(&(owner, "power_mw")).cloned());
        }
    }
}

/// `dmon`, whose last four columns are the profiling metrics that were asked for. Its first sample has none.
fn read_profile(text: &str, readings: &mut Readings) {
    for line in text.lines().filter(|_| text.contains("GPM")) {
        let Some(gpu) = line.split_whitespace().next().and_then(amount) else { continue };
        let last_first = ["dram_active_pct", "tensor_active_pct", "sm_occupancy_pct", "sm_active_pct"];
        for (field, cell) in last_first.into_iter().zip(line.split_whitespace().rev()) {
            put(readings, Owner::Gpu(gpu), field, quantity(cell));
        }
    }
}

/// `pmon`, whose columns differ between versions.
fn read_monitor(text: &str, readings: &mut Readings) {
    let headings = text.lines().find_map(|line| line.strip_prefix('#')).unwrap_or_default();
    for line in text.lines() {
        let row: BTreeMap<&str, &str> = headings.split_whitespace().zip(line.split_whitespace()).collect();
        let cell = |heading| amount(row.get(heading)?);
        let (Some(gpu), Some(pid)) = (cell("gpu"), cell("pid")) else { continue };
        for (heading, field) in
            [("sm", "sm_util_pct"), ("mem", "mem_util_pct"), ("enc", "enc_util_pct"), ("dec", "dec_util_pct")]
        {
            put(readings, Owner::Process { gpu, pid }, field, cell(heading).map(Value::from));
        }
    }
}

/// `topo -m`. Its rows have one or more tabs between cells, and a name in front that has no heading.
fn read_topology(text: &str, readings: &mut Readings) {
    let headings = text.lines().next().unwrap_or_default();
    let Some(column) = headings.split('\t').skip(1).position(|cell| cell.contains("NUMA Affinity")) else { return };
    for line in text.lines() {
        let mut cells = line.split('\t').filter(|cell| !cell.is_empty());
        if let Some(gpu) = cells.next().and_then(|name| amount(name.strip_prefix("GPU")?)) {
            put(readings, Owner::Gpu(gpu), "numa_node", cells.nth(column).and_then(quantity));
        }
    }
}

/// `nvlink -gt d`, summed over each GPU's links.
fn link_totals(text: &str) -> BTreeMap<(Owner, &'static str), u64> {
    let (mut totals, mut gpu) = (BTreeMap::new(), None);
    for line in text.lines() {
        let (label, rest) = labelled(line);
        if let Some(index) = label.strip_prefix("GPU ") {
            gpu = amount(index);
        }
        let (field, value) = match labelled(rest) {
            ("Data Tx", value) => ("nvlink_tx_kbps", value),
            ("Data Rx", value) => ("nvlink_rx_kbps", value),
            _ => continue,
        };
        if let (Some(gpu), Some(kibibytes)) = (gpu, amount(value)) {
            let total: &mut u64 = totals.entry((Owner::Gpu(gpu), field)).or_default();
            *total = total.saturating_add(kibibytes);
        }
    }
    totals
}

/// A number in the maps' unit. Whatever else stands in its place, such as "[N/A]" or "-", is no value.
fn amount(cell: &str) -> Option<u64> {
    let (number, unit) = cell.trim().split_once(' ').unwrap_or((cell.trim(), ""));
    let scale = match unit {
        "" | "%" | "MHz" | "KB/s" | "KiB" => 1,
        "W" => 1000,
        "MiB" => MIB,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * scale as f64).round() as u64)
}

fn quantity(cell: &str) -> Option<Value> {
    amount(cell).map(Value::from)
}

/// An excuse is in brackets.
fn text(cell: &str) -> Option<Value> {
    (!cell.starts_with('[')).then(|| cell.into())
}

fn bits(cell: &str) -> Option<Value> {
    u64::from_str_radix(cell.strip_prefix("0x")?, 16).ok().map(Value::from)
}

fn mode(cell: &str) -> Option<Value> {
    match cell {
        "Default" | "Disabled" => Some(0.into()),
        "Enabled" => Some(1.into()),
        "Prohibited" => Some(2.into()),
        "Exclusive_Process" => Some(3.into()),
        _ => None,
    }
}

/// As sysfs spells it.
fn pci_address(cell: &str) -> Option<Value> {
    let (domain, rest) = cell.trim().split_once(':')?;
    Some(format!("{:04x}:{}", u32::from_str_radix(domain, 16).ok()?, rest.to_ascii_lowercase()).into())
}

#[test]
fn link_rates_are_summed_for_each_gpu_and_direction() {
    let counters = |kib: u64| {
        format!(
            "GPU 3: A (UUID: B)\n\t Link 0: Data Tx: {kib} KiB\n\t Link 0: Data Rx: N/A\n\t Link 1: Data Tx: {kib} KiB"
        )
    };
    let mut tool = NvidiaSmi {
        patience: Duration::ZERO,
        columns: Vec::new(),
        link_totals: BTreeMap::new(),
        evidence: String::new(),
    };
    let (start, mut readings) = (Instant::now(), Readings::new());
    tool.read_link_rates(&counters(1000), start, &mut readings);
    assert!(readings.is_empty());
    tool.read_link_rates(&counters(7000), start + Duration::from_secs(4), &mut readings);
    assert!(readings == Readings::from([((Owner::Gpu(3), "nvlink_tx_kbps"), 3000.into())]));
}
