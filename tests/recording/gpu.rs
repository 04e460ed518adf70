//! What nvidia-smi says of one GPU, in the maps' units and NVML's numbers.

use super::tree::Node;

pub struct Gpu<'a>(pub &'a Node);

pub struct Process {
    pub pid: u64,
    pub instance: Option<u64>,
    pub memory: Option<u64>,
    /// Of the letters C, G and M.
    pub kinds: String,
}

/// A field of the maps, the simulator's setting, the NVML call that gives it, and its place in the report.
#[rustfmt::skip]
pub const FIELDS: &[(&str, &str, &str, &str)] = &[
    ("sm_util_pct", "sm", "UtilizationRates", "utilization/gpu|gpu_util"),
    ("mem_util_pct", "mem", "UtilizationRates", "utilization/memory|memory_util"),
    ("enc_util_pct", "enc", "EncoderUtilization", "utilization/encoder|encoder_util"),
    ("dec_util_pct", "dec", "DecoderUtilization", "utilization/decoder|decoder_util"),
    ("mem_total", "total", "MemoryInfo", "fb_memory_usage/total"),
    ("mem_used", "used", "MemoryInfo", "fb_memory_usage/used"),
    ("mem_reserved", "reserved", "MemoryInfo_v2", "fb_memory_usage/reserved"),
    ("temp_c", "temp", "Temperature", "temperature/gpu_current_temp|gpu_temp"),
    ("power_mw", "power", "PowerUsage", "gpu_power_readings|power_readings/power_draw|average_power_draw|instant_power_draw"),
    ("power_limit_mw", "power_limit", "PowerLimit", "gpu_power_readings|power_readings/current_power_limit|enforced_power_limit"),
    ("sm_clock_mhz", "sm_clock", "GetClockInfo", "clocks/sm|sm_clock"),
    ("mem_clock_mhz", "mem_clock", "GetClockInfo", "clocks/memory|mem_clock"),
    ("pcie_tx_kbps", "pcie_tx", "PcieThroughput", "pci/tx_throughput|tx_util"),
    ("pcie_rx_kbps", "pcie_rx", "PcieThroughput", "pci/rx_throughput|rx_util"),
    ("link_width", "width", "CurrPcieLinkWidth", "pci/gpu_link_info|pci_gpu_link_info/link_width|link_widths/current|current_link_width"),
    ("max_link_width", "max_width", "MaxPcieLinkWidth", "pci/gpu_link_info|pci_gpu_link_info/link_width|link_widths/max|max_link_width"),
    ("fan_speed_pct", "fan", "FanSpeed", "fan_speed"),
    ("minor", "minor", "MinorNumber", "minor_number"),
    ("mig_enabled", "mig", "MigMode", "mig_mode/current|current_mig"),
];

pub const REMAP_PENDING: &str = "remapped_rows/pending|remapped_row_pending";
pub const REMAP_FAILED: &str = "remapped_rows/remapping_failure_occurred|remapped_row_failure";
pub const SRAM_EXCEEDED: &str = "ecc_errors/aggregate/sram_threshold_exceeded";

impl Gpu<'_> {
    pub fn name(&self) -> &str {
        self.0.text("product_name").unwrap_or_default()
    }

    pub fn uuid(&self) -> &str {
        self.0.text("gpu_uuid|uuid").unwrap_or_default()
    }

    pub fn bus_id(&self) -> &str {
        self.0.text("pci/bus_id|pci_bus_id").or(self.0.text("id")).unwrap_or_default()
    }

    /// Every field of the maps that the report can have. None where it has an excuse instead.
    pub fn values(&self) -> Vec<(&'static str, Option<u64>)> {
        let worked_out = [
            ("throttle_reasons", self.throttle_reasons()),
            ("compute_mode", self.compute_mode()),
            ("ecc_corrected_total", self.ecc_errors("_correctable", "single_bit")),
            ("ecc_uncorrected_total", self.ecc_errors("_uncorrectable", "double_bit")),
            ("recovery_action", self.recovery_action()),
        ];
        FIELDS.iter().map(|&(field, .., path)| (field, self.0.number(path))).chain(worked_out).collect()
    }

    pub fn throttle_reasons(&self) -> Option<u64> {
        let names_by_bit = [
            "idle",
            "applications_clocks_setting",
            "sw_power_cap",
            "hw_slowdown",
            "sync_boost",
            "sw_thermal_slowdown",
            "hw_thermal_slowdown",
            "hw_power_brake_slowdown",
            "display_clock",
        ];
        let reasons = self.0.at("clocks_event_reasons|clocks_throttle_reasons")?.descendants();
        let is_active = |part| reasons.iter().any(|reason| reason.name.contains(part) && reason.value == "Active");
        let is_known = reasons.iter().any(|reason| reason.value.ends_with("Active"));
        is_known.then(|| (0..).zip(names_by_bit).map(|(bit, part)| u64::from(is_active(part)) << bit).sum())
    }

    pub fn compute_mode(&self) -> Option<u64> {
        self.choice("compute_mode", &["Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"])
    }

    /// Since the driver was loaded. Older GPUs give a total, and newer ones a count for each kind of memory.
    pub fn ecc_errors(&self, newer: &str, older: &str) -> Option<u64> {
        let volatile = self.0.at("ecc_errors/volatile")?;
        let parts = volatile.children.iter().filter(|part| part.name.contains(newer));
        let sum = parts.filter_map(|part| part.value.parse().ok()).reduce(u64::saturating_add);
        sum.or(volatile.number(&format!("{older}/total")))
    }

    pub fn recovery_action(&self) -> Option<u64> {
        self.choice("gpu_recovery_action", &["None", "Reset", "Reboot", "Drain P2P", "Drain and Reset"])
    }

    /// The state, the status, the summary and the mask. None if it has no fabric.
    pub fn fabric(&self) -> Option<[u64; 4]> {
        let state = self.choice("fabric/state", &["Not Started", "In Progress", "Completed"])? + 1;
        let status = if matches!(self.0.text("fabric/status"), Some("Success" | "N/A")) { 0 } else { 999 };
        let health = |name: &str, choices: &[&str]| {
            self.choice(&format!("fabric/health/{name}"), choices).map_or(0, |at| at + 1)
        };
        let flag = |name| health(name, &["True", "False"]);
        let setup = match self.0.text("fabric/health/incorrect_configuration") {
            None | Some("N/A") => 0,
            Some("None") => 1,
            Some(_) => 4,
        };
        let mask = health("bandwidth", &["Degraded", "Full"])
            | flag("route_recovery_in_progress") << 2
            | flag("route_unhealthy") << 4
            | flag("access_timeout_recovery") << 6
            | setup << 8;
        Some([state, status, health("summary", &["Healthy", "Unhealthy", "Limited Capacity"]), mask])
    }

    pub fn retired_pages(&self) -> Option<u64> {
        let count = |text: &str, xml: &str| {
            self.0
                .number(&format!("retired_pages/{text}"))
                .or(self.0.number(&format!("retired_pages/{xml}/retired_count")))
        };
        Some(
            count("single_bit_ecc", "multiple_single_bit_retirement")?
                + count("double_bit_ecc", "double_bit_retirement")?,
        )
    }

    /// The id of each MIG device's GPU instance, with its total, used and reserved memory.
    pub fn instances(&self) -> Vec<[u64; 4]> {
        let devices = self.0.descendants().into_iter().filter(|node| node.name == "mig_device");
        let describe = |device: &Node| {
            let memory = device.at("fb_memory_usage|shared_fb_memory_usage")?;
            let [total, used, reserved] = ["total", "used", "reserved"].map(|part| memory.number(part));
            Some([device.number("gpu_instance_id")?, total?, used?, reserved.unwrap_or(0)])
        };
        devices.filter_map(describe).collect()
    }

    pub fn may_be_scrubbing(&self) -> bool {
        self.0.text("persistence_mode") == Some("Disabled") && self.processes().is_empty()
    }

    /// The text has a process's lines one after another, and XML inside an element. Either way they come in one order.
    pub fn processes(&self) -> Vec<Process> {
        let (mut processes, mut instance) = (Vec::<Process>::new(), None);
        for line in self.0.at("processes").map(Node::descendants).unwrap_or_default() {
            let number = line.value.split(' ').next().and_then(|word| word.parse::<u64>().ok());
            match (line.name.as_str(), processes.last_mut()) {
                ("gpu_instance_id", _) => instance = number,
                ("process_id" | "pid", _) => {
                    processes.extend(number.map(|pid| Process { pid, instance, memory: None, kinds: String::new() }));
                }
                ("type", Some(process)) => process.kinds = line.value.clone(),
                ("used_gpu_memory" | "used_memory", Some(process)) => process.memory = number.map(|mib| mib << 20),
                _ => {}
            }
        }
        processes
    }

    fn choice(&self, path: &str, choices: &[&str]) -> Option<u64> {
        let text = self.0.text(path)?;
        choices.iter().position(|choice| choice.eq_ignore_ascii_case(text)).map(|place| place as u64)
    }
}
