//! Turns what nvidia-smi printed on a real machine into a scenario for the simulator. docs/real-gpu.md describes it.
#![allow(dead_code, reason = "the tests, the bundle and recorded-machine each use a part")]

pub mod gpu;
pub mod tree;

use gpu::*;
use tree::Node;

/// The driver with which each came.
const NEWER_FUNCTIONS: [(u32, &str); 7] = [
    (525, "nvmlDeviceGetGpuFabricInfo"),
    (535, "nvmlDeviceGetCurrentClocksEventReasons"),
    (535, "nvmlDeviceGetSramEccErrorStatus"),
    (550, "nvmlDeviceGetGpuFabricInfoV"),
    (550, "nvmlDeviceGetProcessesUtilizationInfo"),
    (565, "nvmlDeviceGetTemperatureV"),
    (575, "nvmlDeviceGetRepairStatus"),
];
/// For the simulator's fields.
const NOT_SUPPORTED: u64 = u64::MAX;

pub struct Recording(Node);

impl Recording {
    pub fn parse(output: &str) -> Result<Self, String> {
        let recording = Self(Node::parse(output)?);
        if recording.gpus().is_empty() {
            return Err("it has no GPU; give all the output of nvidia-smi -q or -q -x".into());
        }
        Ok(recording)
    }

    pub fn gpus(&self) -> Vec<Gpu<'_>> {
        self.0.gpus().into_iter().map(Gpu).collect()
    }

    pub fn driver_version(&self) -> &str {
        self.0.text("driver_version").unwrap_or_default()
    }

    /// Without a version, it is taken for the oldest.
    fn driver_series(&self) -> u32 {
        self.driver_version().split('.').next().and_then(|series| series.parse().ok()).unwrap_or(0)
    }

    pub fn missing_functions(&self) -> Vec<&'static str> {
        NEWER_FUNCTIONS.iter().filter(|(since, _)| self.driver_series() < *since).map(|(_, name)| *name).collect()
    }

    pub fn scenario(&self) -> String {
        let (version, gpus) = (escaped(self.driver_version()), self.gpus());
        let driver = format!(
            "driver gpus={} version={version} old_fabric={}\n",
            gpus.len(),
            u8::from(self.driver_series() < 580)
        );
        // A report has none of these.
        let unrecorded = "gpu nvlinks=-1 two_instances=0\nfault call=Energy code=3\nfault call=Affinity code=3\n";
        driver + unrecorded + &gpus.iter().enumerate().map(|(index, gpu)| lines_of(index, gpu)).collect::<String>()
    }
}

fn lines_of(index: usize, gpu: &Gpu<'_>) -> String {
    let (name, uuid, address) = (escaped(gpu.name()), escaped(gpu.uuid()), escaped(gpu.bus_id()));
    let mut lines = format!("gpu index={index} name={name} uuid={uuid} pci_address={address} reserved=0\n");
    for (setting, value, call, excuse) in answers(gpu) {
        lines += &match (value, call) {
            (Some(value), _) => format!("gpu index={index} {setting}={value}\n"),
            (None, "") => format!("gpu index={index} {setting}={NOT_SUPPORTED}\n"),
            (None, call) => format!("fault gpu={index} call={call} code={}\n", error_code(excuse)),
        };
    }
    if let Some([state, status, summary, mask]) = gpu.fabric() {
        let fabric = format!("fabric_state={state} fabric_status={status} fabric_summary={summary} fabric_mask={mask}");
        lines += &format!("gpu index={index} {fabric}\n");
    }
    for (slot, [id, total, used, reserved]) in gpu.instances().into_iter().enumerate() {
        lines += &format!("instance gpu={index} slot={slot} id={id} total={total} used={used} reserved={reserved}\n");
    }
    for Process { pid, instance, memory, kinds } in gpu.processes() {
        let lists: u8 =
            [('C', 1), ('G', 2), ('M', 4)].iter().filter(|(kind, _)| kinds.contains(*kind)).map(|kind| kind.1).sum();
        let (instance, memory) = (instance.unwrap_or(u32::MAX.into()), memory.unwrap_or(NOT_SUPPORTED));
        lines += &format!("process gpu={index} pid={pid} lists={lists} instance={instance} memory={memory}\n");
    }
    lines
}

/// Each setting with its value, the call to refuse without one (empty for a field), and what nvidia-smi said.
fn answers<'a>(gpu: &'a Gpu<'a>) -> Vec<(&'static str, Option<u64>, &'static str, &'a str)> {
    let read = |setting, call, path| (setting, gpu.0.number(path), call, gpu.0.text(path).unwrap_or_default());
    let mut answers: Vec<_> = FIELDS.iter().map(|&(_, setting, call, path)| read(setting, call, path)).collect();
    let pending =
        gpu.0.number(REMAP_PENDING).or(gpu.0.number("retired_pages/pending_page_blacklist|pending_retirement"));
    answers.extend([
        read("max_sm_clock", "", "max_clocks/sm|sm_clock"),
        read("max_mem_clock", "", "max_clocks/memory|mem_clock"),
        read("replays", "", "pci/replays_since_reset|replay_counter"),
        read("remap_failed", "", REMAP_FAILED),
        read("sram_exceeded", "SramEcc", SRAM_EXCEEDED),
        read("channel_repair", "RepairStatus", "ecc_errors/channel_repair_pending"),
        read("tpc_repair", "RepairStatus", "ecc_errors/tpc_repair_pending"),
        ("remap_pending", pending, "", ""),
        ("retired", gpu.retired_pages(), "", ""),
        ("action", gpu.recovery_action(), "", ""),
        ("throttle", gpu.throttle_reasons(), "Reasons", ""),
        ("compute_mode", gpu.compute_mode(), "ComputeMode", ""),
        ("ecc_corrected", gpu.ecc_errors("_correctable", "single_bit"), "TotalEcc", ""),
        ("ecc_uncorrected", gpu.ecc_errors("_uncorrectable", "double_bit"), "TotalEcc", ""),
    ]);
    answers
}

fn error_code(excuse: &str) -> u32 {
    let codes = [("Permission", 4), ("GPU is lost", 15), ("requires reset", 16), ("Unknown Error", 999)];
    codes.into_iter().find(|(words, _)| excuse.contains(words)).map_or(3, |(_, code)| code)
}

fn escaped(text: &str) -> String {
    text.bytes()
        .map(|byte| if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02x}") })
        .collect()
}
