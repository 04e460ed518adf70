//! The daemon on machines that `nvidia-smi -q` has recorded, read by a BPF program, Prometheus and `--gpu-health`.

use crate::recording::{Recording, gpu::Gpu};
use crate::support::*;
use serde_json::Value;

/// Invented, in the shape of driver 570's.
pub const REPORT: &str = "\
Driver Version : 570.86.15
GPU 00000000:3B:00.0
    Product Name : NVIDIA Invented
    Product Architecture : Hopper
    GPU UUID : GPU-1
    GPU Recovery Action : None
    PCI
        Bus Id : 00000000:3B:00.0
        GPU Link Info
            Link Width
                Max : 16x
                Current : 16x
    Fan Speed : N/A
    FB Memory Usage
        Total : 2048 MiB
        Reserved : 8 MiB
        Used : 100 MiB
    Utilization
        Gpu : 37 %
        Memory : 5 %
    Remapped Rows
        Pending : No
        Remapping Failure Occurred : No
    Temperature
        GPU Current Temp : [Unknown Error]
    Fabric
        State : Completed
        Status : Success
";

/// In the order of the gadget's answer. Each has its bit in `valid_fields` at its place.
const GADGET_FIELDS: &str = "timestamp_ns sm_util_pct mem_util_pct mem_total mem_used mem_reserved temp_c power_mw \
    sm_clock_mhz mem_clock_mhz throttle_reasons pcie_tx_kbps pcie_rx_kbps enc_util_pct dec_util_pct nvlink_tx_kbps \
    nvlink_rx_kbps ecc_corrected_total ecc_uncorrected_total fan_speed_pct compute_mode";
const INFO_FIELDS: [(&str, u64); 6] = [
    ("power_limit_mw", VALID_POWER_LIMIT_MW),
    ("link_width", VALID_LINK_WIDTH),
    ("max_link_width", VALID_MAX_LINK_WIDTH),
    ("minor", VALID_MINOR),
    ("mig_enabled", VALID_MIG_ENABLED),
    ("recovery_action", VALID_RECOVERY_ACTION),
];
/// A field, its metric, and the metric's units in one of the field's.
const METRICS: [(&str, &str, f64); 14] = [
    ("sm_util_pct", "utilization_ratio", 0.01),
    ("mem_util_pct", "memory_utilization_ratio", 0.01),
    ("enc_util_pct", "encoder_utilization_ratio", 0.01),
    ("dec_util_pct", "decoder_utilization_ratio", 0.01),
    ("mem_total", "memory_size_bytes", 1.0),
    ("mem_used", "memory_used_bytes", 1.0),
    ("temp_c", "temperature_celsius", 1.0),
    ("power_mw", "power_watts", 0.001),
    ("power_limit_mw", "power_limit_watts", 0.001),
    ("sm_clock_mhz", "sm_clock_hertz", 1e6),
    ("mem_clock_mhz", "memory_clock_hertz", 1e6),
    ("fan_speed_pct", "fan_speed_ratio", 0.01),
    ("link_width", "pcie_lanes", 1.0),
    ("ecc_corrected_total", "ecc_corrected_total", 1.0),
];

/// Compares every value. Returns the daemon, and each GPU's warnings.
fn replay(recording: &Recording) -> (Rig, Vec<String>) {
    let rig =
        Rig::start_with(&recording.scenario(), |_, driver, _| driver.remove_symbols(&recording.missing_functions()));
    // Long enough for every warning that needs time. But without persistence mode nvidia-smi has just started the
    // driver, whose memory scrub reads as a busy GPU for some seconds. Such a moment must not be stretched to a minute.
    rig.run(if recording.gpus().iter().any(Gpu::may_be_scrubbing) { 45_000 } else { 70_000 });
    let mut gadget = Program::consumer(&rig.sandbox, "gadget");
    let metrics = rig.tool("--dump --format=prometheus").stdout;
    assert_eq!(rig.maps.status().text("driver_version"), recording.driver_version());
    assert_eq!(rig.maps.occupied_slots().len(), recording.gpus().len());
    for (index, gpu) in (0..).zip(recording.gpus()) {
        compare_fields(&rig, &gadget.ask(&format!("device {index}")), index, &gpu);
        compare_metrics(&metrics, index, &gpu);
        for process in gpu.processes() {
            assert_eq!(Some(gadget.ask(&format!("process {}", process.pid))[1]), process.memory);
            assert_eq!(rig.maps.process_on(process.pid, index)["mig_instance"], process.instance.unwrap_or(0));
        }
        for [id, total, used, _] in gpu.instances() {
            assert_eq!(
                rig.maps.get("gpu_partition", index << 32 | id).unwrap().pick("mem_total mem_used"),
                [total, used]
            );
        }
    }
    let health = rig.json("--gpu-health");
    assert_eq!(health["fit"], true, "{health:#}");
    let names = |gpu: &Value| {
        let names = gpu["warnings"].as_array().unwrap().iter().map(|warning| warning["name"].as_str().unwrap());
        names.collect::<Vec<_>>().join(" ")
    };
    (rig, health["gpus"].as_array().unwrap().iter().map(names).collect())
}

fn compare_fields(rig: &Rig, answer: &[u64], index: u64, gpu: &Gpu<'_>) {
    let info = rig.maps.info(index);
    assert_eq!([info.text("name"), info.text("uuid")], [gpu.name(), gpu.uuid()]);
    assert_eq!(info.text("pci_address"), gpu.bus_id()[4..].to_lowercase());
    for (field, recorded) in gpu.values() {
        let (value, bit) = match GADGET_FIELDS.split(' ').position(|name| name == field) {
            Some(place) => (answer[place], 1 << place),
            None => (info[field], INFO_FIELDS.iter().find(|known| known.0 == field).unwrap().1),
        };
        assert_eq!((info["valid_fields"] & bit != 0).then_some(value), recorded, "{field} of GPU {index}");
    }
}

fn compare_metrics(metrics: &str, index: u64, gpu: &Gpu<'_>) {
    for (field, metric, scale) in METRICS {
        let start = format!("gpu_bridge_gpu_{metric}{{gpu=\"{index}\",");
        let found = metrics.lines().find(|line| line.starts_with(&start)).map(|line| line.rsplit_once(' ').unwrap().1);
        let recorded = gpu.values().into_iter().find(|value| value.0 == field).unwrap().1;
        assert_eq!(found.map(|value| (value.parse::<f64>().unwrap() / scale).round() as u64), recorded, "{start}");
    }
}

#[test]
fn a_recording_answers_and_refuses_as_its_machine_did() {
    let (rig, warnings) = replay(&Recording::parse(&REPORT.replace('\n', "\r\n")).unwrap());
    assert_eq!((rig.maps.device(0).pick("sm_util_pct mem_used"), warnings), (vec![37, 100 * MIB], vec![String::new()]));
    assert_contains(&rig.daemon.log(), &["nvmlDeviceGetTemperature", "code 999"]);
    for (output, cause) in [("No devices were found", "no GPU"), ("<nvidia_smi_log><gpu>", "damaged XML")] {
        assert_contains(&Recording::parse(output).err().unwrap(), &[cause]);
    }
}

#[test]
fn an_old_driver_lacks_the_newer_functions() {
    let (rig, _) = replay(&Recording::parse(&REPORT.replace("570.86.15", "535.161.08")).unwrap());
    assert_eq!(["FabricInfoV", "TemperatureV", "RepairStatus"].map(|function| rig.driver.calls(function)), [0; 3]);
    assert!(rig.driver.calls("FabricInfo") > 0);
}

mod captures {
    use super::*;
    use std::path::{Path, PathBuf};

    /// What is wrong with those that are not healthy: the warnings, and how many GPUs have them.
    const TROUBLES: [(&str, &str, usize); 3] = [
        ("535.129.03.out.0.valid.a10.txt", "remap-pending", 1),
        ("535.161.08.out.0.valid.txt", "power-brake hw-slowdown", 8),
        ("535.183.01.out.0.valid.txt", "power-brake", 1),
    ];

    fn files_in(folder: PathBuf) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        entries.flat_map(|path| if path.is_dir() { files_in(path) } else { vec![path] }).collect()
    }

    fn is_recording(file: &Path) -> bool {
        let has_report = |text: String| text.contains("<nvidia_smi_log>") || text.contains("Driver Version  ");
        file.extension().is_some_and(|extension| extension == "txt" || extension == "xml")
            && std::fs::read_to_string(file).is_ok_and(has_report)
    }

    #[test]
    #[ignore = "needs captures: make test-captures"]
    fn any_machine_gives_its_values_and_a_healthy_one_no_warning() {
        let mut files = files_in(std::env::var_os("CAPTURES").unwrap().into());
        files.retain(|file| is_recording(file));
        if files.is_empty() {
            return cannot_run("there are no captures of nvidia-smi");
        }
        let (mut recordings, mut gpus, mut values) = (0, 0, 0);
        for file in files {
            let text = std::fs::read_to_string(&file).unwrap();
            let starts: Vec<usize> = text.match_indices("NVSMI LOG").map(|(start, _)| start).collect();
            for start in if starts.is_empty() { vec![0] } else { starts } {
                println!("{} at byte {start}", file.display());
                let recording = Recording::parse(&text[start..]).unwrap();
                let mut warnings = replay(&recording).1;
                warnings.retain(|names| !names.is_empty());
                let trouble = TROUBLES.iter().find(|(name, ..)| file.ends_with(name));
                assert_eq!(warnings, trouble.map(|&(_, names, count)| vec![names; count]).unwrap_or_default());
                for gpu in recording.gpus() {
                    let known = gpu.values().iter().filter(|(_, value)| value.is_some()).count();
                    let is_cut_short = recording.driver_version().is_empty();
                    assert!(known >= if is_cut_short { 8 } else { 17 }, "the reader has missed most of it");
                    (gpus, values) = (gpus + 1, values + known);
                }
                recordings += 1;
            }
        }
        println!("{values} values of {gpus} GPUs in {recordings} recordings agree");
    }
}
