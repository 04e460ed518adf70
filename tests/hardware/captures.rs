//! `make test-captures`: the comparison against real output of nvidia-smi, from $CAPTURES/nvidia-smi.
//!
//! The simulator is set from other parts of a capture than the comparison reads, where it has a value twice: the GPU
//! from `-q` in place of the CSV, and the processes from the default table in place of `-q`.

use super::machine::Machine;
use crate::support::{MIB, cannot_run};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A field, where `-q` has it, the simulator's setting, that setting's units in one of `-q`'s, and the NVML call.
const NUMBERS: &[(&str, &str, &str, u64, &str)] = &[
    ("sm_util_pct", "Utilization/GPU", "sm", 1, "UtilizationRates"),
    ("mem_util_pct", "Utilization/Memory", "mem", 1, "UtilizationRates"),
    ("enc_util_pct", "Utilization/Encoder", "enc", 1, "EncoderUtilization"),
    ("dec_util_pct", "Utilization/Decoder", "dec", 1, "DecoderUtilization"),
    ("mem_total", "FB Memory Usage/Total", "total", MIB, "MemoryInfo"),
    ("mem_used", "FB Memory Usage/Used", "used", MIB, "MemoryInfo"),
    ("mem_reserved", "FB Memory Usage/Reserved", "reserved", MIB, "MemoryInfo"),
    ("temp_c", "Temperature/GPU Current Temp", "temp", 1, "Temperature"),
    ("power_mw", "GPU Power Readings/Average Power Draw", "power", 1000, "PowerUsage"),
    ("power_limit_mw", "GPU Power Readings/Current Power Limit", "power_limit", 1000, "PowerLimit"),
    ("sm_clock_mhz", "Clocks/SM", "sm_clock", 1, "ClockInfo"),
    ("mem_clock_mhz", "Clocks/Memory", "mem_clock", 1, "ClockInfo"),
    ("pcie_tx_kbps", "PCI/Tx Throughput", "pcie_tx", 1, "PcieThroughput"),
    ("pcie_rx_kbps", "PCI/Rx Throughput", "pcie_rx", 1, "PcieThroughput"),
    ("ecc_corrected_total", "ECC Errors/Volatile/DRAM Correctable", "ecc_corrected", 1, "EccErrors"),
    ("ecc_uncorrected_total", "ECC Errors/Volatile/DRAM Uncorrectable", "ecc_uncorrected", 1, "EccErrors"),
    ("fan_speed_pct", "Fan Speed", "fan", 1, "FanSpeed"),
    ("minor", "Minor Number", "minor", 1, "MinorNumber"),
];

/// In the order of their bits.
const CLOCK_REASONS: [&str; 9] = [
    "Idle",
    "Applications Clocks Setting",
    "SW Power Cap",
    "HW Slowdown",
    "Sync Boost",
    "SW Thermal Slowdown",
    "HW Slowdown/HW Thermal Slowdown",
    "HW Slowdown/HW Power Brake Slowdown",
    "Display Clock Setting",
];

/// The simulator's first GPU is always here.
const SIMULATED_ADDRESS: &str = "0000000F:A0:00.0";

/// One state, "idle" or "load", of a file with one GPU.
struct Capture {
    text: String,
    state: &'static str,
}

impl Capture {
    fn section(&self, group: &str, title: &str) -> String {
        let heading = format!("# {group} :: {title}");
        let is_rule = |line: &&str| line.starts_with("####");
        let mut lines = self.text.lines().skip_while(|line| !line.starts_with(&heading));
        lines.find(is_rule).expect(&heading);
        lines.take_while(|line| !is_rule(line)).map(|line| format!("{line}\n")).collect()
    }

    /// The lines of `-q` by their paths below the GPU.
    fn details(&self) -> BTreeMap<String, String> {
        let (mut details, mut path) = (BTreeMap::new(), Vec::new());
        let text = self.section(self.state, "query (-q)");
        for line in text.lines().filter(|line| line.contains(char::is_alphabetic)) {
            let (label, value) = line.split_once(" : ").unwrap_or((line, ""));
            let depth = (label.len() - label.trim_start().len()) / 4;
            path.truncate(depth.saturating_sub(1));
            path.push(label.trim());
            details.insert(path.join("/"), value.trim().to_owned());
        }
        details
    }

    fn column(&self, heading: &str) -> String {
        let csv = self.section(self.state, "query-gpu");
        let (headings, row) = csv.split_once('\n').unwrap();
        headings.split(", ").zip(row.split(", ")).find(|cell| cell.0 == heading).expect(heading).1.into()
    }

    fn install(&self, machine: &Machine) {
        let address = &self.details()["PCI/Bus Id"];
        for (answer, title) in [("q", "query (-q)"), ("csv", "query-gpu")] {
            machine.answer(answer, &self.section(self.state, title).replace(address, SIMULATED_ADDRESS));
        }
        machine.answer("pmon", &self.first_sample());
        machine.answer("topo", &self.section("capabilities", "topo -m"));
    }

    /// What `pmon -c 1` would have printed.
    fn first_sample(&self) -> String {
        let mut seen = BTreeSet::new();
        let text = self.section(self.state, "pmon");
        let lines: Vec<&str> = text.lines().filter(|line| seen.insert(line.split_whitespace().nth(1))).collect();
        lines.join("\n")
    }
}

/// A scenario, and the subjects that it gives a value.
#[derive(Default)]
struct Card {
    scenario: String,
    subjects: BTreeSet<String>,
    /// Added to numbers, in nvidia-smi's units. With any but 0, each value is made wrong.
    error: u64,
}

impl Card {
    fn of(capture: &Capture, error: u64) -> Self {
        let mut card = Self { error, ..Self::default() };
        card.add_gpu(capture);
        card.add_processes(capture);
        card
    }

    fn set(&mut self, field: &str, line: String) {
        self.scenario += &(line + "\n");
        self.subjects.insert(format!("GPU 0 {field}"));
    }

    fn lack(&mut self, call: &str) {
        self.scenario += &format!("fault call={call} code=3\n");
    }

    /// A percentage must stay one, or the bridge would reject it.
    fn percent(&self, value: u64) -> u64 {
        (value + self.error) % 101
    }

    fn add_gpu(&mut self, capture: &Capture) {
        let mut details = capture.details();
        // Power can fall by tens of watts between two commands. This column is from the moment of power.draw.
        details.insert("GPU Power Readings/Average Power Draw".into(), capture.column("power.draw.average [W]"));
        for &(field, path, setting, scale, call) in NUMBERS {
            let Ok(value) = details[path].split(' ').next().unwrap().parse::<f64>() else {
                self.lack(call);
                continue;
            };
            let value = match field {
                _ if field.ends_with("_pct") => self.percent(value as u64),
                _ if field.ends_with("_kbps") => value as u64 + self.error * 100_000,
                _ => (value * scale as f64).round() as u64 + self.error * scale,
            };
            self.set(field, format!("gpu {setting}={value}"));
        }

        let flip = self.error.min(1);
        let is_active = |reason| details[&format!("Clocks Event Reasons/{reason}")] == "Active";
        let reasons: u64 =
            CLOCK_REASONS.iter().enumerate().map(|(bit, reason)| u64::from(is_active(reason)) << bit).sum();
        self.set("throttle_reasons", format!("gpu throttle={}", reasons ^ flip));
        let mode =
            ["Default", "", "Prohibited", "Exclusive_Process"].iter().position(|&mode| mode == details["Compute Mode"]);
        self.set("compute_mode", format!("gpu compute_mode={}", mode.unwrap() as u64 ^ (3 * flip)));

        let mark = "x".repeat(flip as usize);
        self.set("name", format!("gpu name={}{mark}", details["Product Name"].replace(' ', "%20")));
        self.set("uuid", format!("gpu uuid={}{mark}", details["GPU UUID"]));
        self.set("driver_version", format!("driver version={}{mark}", details["Driver Version"]));
        self.set("pci_address", String::new());
        match details["MIG Mode/Current"].as_str() {
            "N/A" => self.lack("MigMode"),
            mode => self.set("mig_enabled", format!("gpu mig={}", u8::from(mode == "Enabled"))),
        }

        let lanes = details["PCI/GPU Link Info/Link Width/Current"].trim_end_matches('x');
        self.scenario += &format!("gpu width={lanes}\n");

        let topology = capture.section("capabilities", "topo -m");
        let row = topology.lines().find(|line| line.starts_with("GPU0")).unwrap();
        let node: u64 = row.split_whitespace().nth_back(1).unwrap().parse().unwrap();
        self.set("numa_node", format!("gpu numa={}", node + flip));
        // No capture has the NVLink counters.
        self.scenario += "gpu nvlinks=-1 energy_since_ms=1\n";
    }

    fn add_processes(&mut self, capture: &Capture) {
        let (table, sample) = (capture.section(capture.state, "nvidia-smi (default"), capture.first_sample());
        for row in table.split_once("Processes:").unwrap().1.lines() {
            let words: Vec<&str> = row.split_whitespace().collect();
            let ["|", "0", instance, _, pid, kind, .., memory, "|"] = words[..] else { continue };
            let mebibytes: u64 = memory.strip_suffix("MiB").unwrap().parse().unwrap();
            let lists = u8::from(kind.contains('C')) + 2 * u8::from(kind.contains('G'));
            let mut line = format!("process pid={pid} lists={lists} memory={}", (mebibytes + self.error) * MIB);
            let mut fields = vec!["used_gpu_memory".to_owned()];
            if let Ok(instance) = instance.parse::<u64>() {
                line += &format!(" instance={}", instance + self.error);
                fields.push("mig_instance".into());
            }
            let cells = sample.lines().find(|row| row.split_whitespace().nth(1) == Some(pid)).unwrap_or_default();
            for (setting, cell) in ["sm", "mem", "enc", "dec"].iter().zip(cells.split_whitespace().skip(3)) {
                if let Ok(percent) = cell.parse() {
                    line += &format!(" {setting}={}", self.percent(percent));
                    fields.push(format!("{setting}_util_pct"));
                }
            }
            self.scenario += &(line + "\n");
            self.subjects.extend(fields.iter().map(|field| format!("GPU 0 PID {pid} {field}")));
        }
    }
}

fn replay(capture: &Capture) {
    let right = Card::of(capture, 0);
    let machine = Machine::new(&right.scenario);
    capture.install(&machine);
    let report = machine.comparison();
    let agreed = report.subjects("agrees");
    assert!(right.subjects.iter().all(|subject| agreed.contains(&subject.as_str())), "{}", report.stdout);
    assert!(agreed.contains(&"GPU 0 fit") && agreed.contains(&"GPU 0 energy_mj_per_s"), "{}", report.stdout);
    assert_eq!(report.code, Some(0), "{}", report.stdout);
    for (label, value) in capture.details() {
        let identifies = ["Serial Number", "UUID", "PDI"].iter().any(|end| label.ends_with(end)) && value.len() > 3;
        assert!(!identifies || !report.text.contains(&format!(": {value}\n")), "{label} is not masked");
    }

    machine.driver.set(&Card::of(capture, 40).scenario);
    let report = machine.comparison();
    let unchanged = ["GPU 0 mig_enabled", "GPU 0 pci_address"];
    let changed = right.subjects.iter().filter(|subject| !unchanged.contains(&subject.as_str()));
    let differing = report.subjects("DIFFERS");
    assert!(changed.into_iter().all(|subject| differing.contains(&subject.as_str())), "{}", report.stdout);
    assert_eq!(report.code, Some(1));
    println!("{} fields agree, and {} wrong ones are caught", right.subjects.len(), report.subjects("DIFFERS").len());
}

#[test]
#[ignore = "needs captures: make test-captures CAPTURES=FOLDER"]
fn real_output_of_nvidia_smi_is_read_rightly() {
    let folder = Path::new(&std::env::var_os("CAPTURES").expect("use `make test-captures`")).join("nvidia-smi");
    if !folder.exists() {
        return cannot_run("there are no captures of nvidia-smi");
    }
    let entries = std::fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot read {folder:?}: {error}"));
    let paths = entries.map(|entry| entry.unwrap().path());
    let files: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "txt")).collect();
    assert!(!files.is_empty(), "{folder:?} has no *.txt");
    // A replay mostly waits for snapshots.
    std::thread::scope(|scope| {
        for file in &files {
            for state in ["idle", "load"] {
                let text = std::fs::read_to_string(file).unwrap();
                let thread = std::thread::Builder::new().name(format!("{} ({state})", file.display()));
                thread.spawn_scoped(scope, move || replay(&Capture { text, state })).unwrap();
            }
        }
    });
}
