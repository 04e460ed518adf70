//! Reads amd-smi, or else the older rocm-smi. They number GPUs in their own way, so a GPU is known by its address.

use crate::bridge::Snapshot;
use crate::readings::{MIB, Owner, Readings};
use crate::{Outcome, child::Child, comparison::VendorTool};
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

/// A field, the JSON pointers at which the tool may have it, and what turns its unit into the maps'.
type Place = (&'static str, &'static [&'static str], u64);

const AMD_SMI: &[Place] = &[
    ("sm_util_pct", &["/usage/gfx_activity"], 1),
    ("mem_util_pct", &["/usage/umc_activity"], 1),
    ("mem_total", &["/mem_usage/total_vram"], MIB),
    ("mem_used", &["/mem_usage/used_vram"], MIB),
    ("gtt_total", &["/mem_usage/total_gtt"], MIB),
    ("gtt_used", &["/mem_usage/used_gtt"], MIB),
    ("temp_c", &["/temperature/edge", "/temperature/hotspot"], 1),
    ("power_mw", &["/power/socket_power"], 1000),
    ("sm_clock_mhz", &["/clock/gfx_0/clk"], 1),
    ("mem_clock_mhz", &["/clock/mem_0/clk"], 1),
];

const ROCM_SMI: &[Place] = &[
    ("sm_util_pct", &["/GPU use (%)"], 1),
    ("mem_total", &["/VRAM Total Memory (B)"], 1),
    ("mem_used", &["/VRAM Total Used Memory (B)"], 1),
    ("gtt_total", &["/GTT Total Memory (B)"], 1),
    ("gtt_used", &["/GTT Total Used Memory (B)"], 1),
    ("temp_c", &["/Temperature (Sensor edge) (C)", "/Temperature (Sensor junction) (C)"], 1),
    ("power_mw", &["/Average Graphics Package Power (W)", "/Current Socket Graphics Package Power (W)"], 1000),
    ("power_limit_mw", &["/Max Graphics Package Power (W)"], 1000),
];

pub struct AmdSmi {
    name: &'static str,
    patience: Duration,
    /// The bridge's index for each address.
    indices: BTreeMap<String, u64>,
    evidence: String,
}

impl AmdSmi {
    pub fn new(patience: Duration) -> Outcome<Self> {
        let mut problems = Vec::new();
        for name in ["amd-smi", "rocm-smi"] {
            let tool = Self { name, patience, indices: BTreeMap::new(), evidence: String::new() };
            match tool.cards() {
                Ok(_) => return Ok(tool),
                Err(problem) => problems.push(problem),
            }
        }
        Err(problems.join("\n"))
    }

    fn ask(&self, arguments: &str) -> Outcome<Value> {
        let mut child = Child::spawn(Command::new(self.name).args(arguments.split(' ')).arg("--json"))?;
        child.finish(self.patience)?;
        // Warnings can come first, and the exit status is bad if a card lacks any one value.
        let output = child.stdout();
        let mut starts = output.match_indices(['[', '{']).map(|(start, _)| &output[start..]);
        let json = starts.find_map(|text| serde_json::from_str(text).ok());
        json.ok_or_else(|| child.with_last_words("gave no JSON"))
    }

    /// Each card's address, and what the tool says of it.
    fn cards(&self) -> Outcome<Vec<(Value, Value)>> {
        if self.name == "rocm-smi" {
            let cards = self.ask("--showbus --showuse --showtemp --showpower --showmaxpower --showmeminfo all")?;
            let cards = cards.as_object().into_iter().flatten();
            return Ok(cards.map(|(_, card)| (card["PCI Bus"].clone(), card.clone())).collect());
        }
        // Later versions wrap the list.
        let list = |json: Value| json.get("gpu_data").unwrap_or(&json).as_array().cloned().unwrap_or_default();
        let (addresses, metrics) = (list(self.ask("list")?), list(self.ask("metric")?));
        let address = |card: &Value| Some(addresses.iter().find(|listed| listed["gpu"] == card["gpu"])?["bdf"].clone());
        Ok(metrics.iter().map(|card| (address(card).unwrap_or_default(), card.clone())).collect())
    }
}

impl VendorTool for AmdSmi {
    fn name(&self) -> &'static str {
        self.name
    }

    fn learn_indices(&mut self, snapshot: &Snapshot) {
        let place = |info: &Value| Some((info["pci_address"].as_str()?.to_owned(), info["device"].as_u64()?));
        self.indices = snapshot.records("gpu_device_info").iter().filter_map(place).collect();
    }

    fn read(&mut self) -> Outcome<Readings> {
        let mut readings = Readings::new();
        self.evidence.clear();
        for (address, card) in self.cards()? {
            let Some(address) = address.as_str().map(str::to_ascii_lowercase) else { continue };
            self.evidence += &format!("{address}: {card}\n");
            // Partitions are listed as further functions of their card.
            let whole_card = format!("{}0", address.trim_end_matches(|digit: char| digit.is_ascii_digit()));
            if !self.indices.contains_key(&address) && self.indices.contains_key(&whole_card) {
                continue;
            }
            // A card that the bridge lacks gets an index beyond the maps, and shows as missing.
            let unused = 100 + self.indices.len() as u64;
            let gpu = Owner::Gpu(*self.indices.entry(address.clone()).or_insert(unused));
            let places = if self.name == "rocm-smi" { ROCM_SMI } else { AMD_SMI };
            readings.extend(fields(&card, places, is_apu(&address)).map(|(field, value)| ((gpu, field), value.into())));
            readings.insert((gpu, "pci_address"), address.into());
        }
        Ok(readings)
    }

    fn evidence(&self) -> String {
        self.evidence.clone()
    }
}

fn fields(card: &Value, places: &[Place], is_apu: bool) -> impl Iterator<Item = (&'static str, u64)> {
    let find = |&(field, pointers, scale): &Place| {
        Some((field, (pointers.iter().find_map(|pointer| number(card.pointer(pointer)?))? * scale as f64) as u64))
    };
    let mut fields: BTreeMap<_, _> = places.iter().filter_map(find).collect();
    for (vram, gtt) in [("mem_total", "gtt_total"), ("mem_used", "gtt_used")] {
        if let Some(bytes) = fields.remove(gtt).filter(|_| is_apu) {
            *fields.entry(vram).or_default() += bytes;
        }
    }
    // The second die of an MI250 says 0 for "unknown".
    fields.into_iter().filter(|&(field, value)| value > 0 || !field.starts_with("power"))
}

/// Bare, in quotes, or beside its unit. "N/A" is none.
fn number(value: &Value) -> Option<f64> {
    let value = value.get("value").unwrap_or(value);
    value.as_f64().or_else(|| value.as_str()?.split(' ').next()?.parse().ok())
}

/// Neither tool says so, but the format of its table does.
fn is_apu(address: &str) -> bool {
    std::fs::read(format!("/sys/bus/pci/devices/{address}/gpu_metrics")).is_ok_and(|table| table.get(2) > Some(&1))
}
