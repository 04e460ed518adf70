//! `make test-gpu`: the maps against nvidia-smi, field by field.

use crate::support::*;
use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

/// A field, what nvidia-smi calls it, how many of the field's units are in one of nvidia-smi's, and the allowed
/// difference. A name with a space is a line of `nvidia-smi -q` or `nvidia-smi nvlink`.
const FIELDS: [(&str, &str, u64, u64); 26] = [
    ("sm_util_pct", "utilization.gpu", 1, 5),
    ("mem_util_pct", "utilization.memory", 1, 5),
    ("mem_total", "memory.total", MIB, MIB),
    ("mem_used", "memory.used", MIB, 2 * MIB),
    ("mem_reserved", "memory.reserved", MIB, MIB),
    ("temp_c", "temperature.gpu", 1, 2),
    ("power_mw", "power.draw", 1000, 10_000),
    ("sm_clock_mhz", "clocks.sm", 1, 30),
    ("mem_clock_mhz", "clocks.mem", 1, 0),
    ("throttle_reasons", "clocks_throttle_reasons.active", 1, 0),
    ("pcie_tx_kbps", "Tx Throughput", 1, 50_000),
    ("pcie_rx_kbps", "Rx Throughput", 1, 50_000),
    ("enc_util_pct", "utilization.encoder", 1, 5),
    ("dec_util_pct", "utilization.decoder", 1, 5),
    ("nvlink_tx_kbps", "Data Tx", 1, 50_000),
    ("nvlink_rx_kbps", "Data Rx", 1, 50_000),
    ("ecc_corrected_total", "ecc.errors.corrected.volatile.total", 1, 0),
    ("ecc_uncorrected_total", "ecc.errors.uncorrected.volatile.total", 1, 0),
    ("fan_speed_pct", "fan.speed", 1, 3),
    ("compute_mode", "compute_mode", 1, 0),
    ("mig_enabled", "mig.mode.current", 1, 0),
    ("power_limit_mw", "enforced.power.limit", 1000, 10),
    ("minor", "Minor Number", 1, 0),
    ("uuid", "uuid", 0, 0),
    ("name", "name", 0, 0),
    ("pci_address", "pci.bus_id", 0, 0),
];

/// Both sides look at different moments, so a field passes if it agrees in any round.
struct Comparison<'a> {
    nvidia_smi: &'a str,
    maps: &'a Maps,
    /// Whether it agreed (None if nvidia-smi gave no value), and the two values.
    outcomes: BTreeMap<String, (Option<bool>, String)>,
}

impl Comparison<'_> {
    fn ask(&self, gpu: u64, arguments: &str) -> Option<String> {
        let answer = run(Command::new(self.nvidia_smi).args(arguments.split(' ')).args(["-i", &gpu.to_string()]));
        (answer.code == Some(0)).then(|| answer.stdout.trim().to_owned())
    }

    fn sum_of_lines(&self, gpu: u64, arguments: &str, label: &str) -> Option<f64> {
        let text = self.ask(gpu, arguments)?;
        let lines = text.lines().filter(|line| line.contains(label));
        lines
            .filter_map(|line| number(line.rsplit(':').next()?.split_whitespace().next()?))
            .reduce(|sum, part| sum + part)
    }

    fn theirs(&self, gpu: u64, name: &str) -> Option<String> {
        let link_total = || Some((self.sum_of_lines(gpu, "nvlink -gt d", name)?, Instant::now()));
        if name.starts_with("Data ") {
            let (before, since) = link_total()?;
            std::thread::sleep(Duration::from_millis(500));
            link_total().map(|(after, until)| ((after - before) / (until - since).as_secs_f64()).round().to_string())
        } else if name.contains(' ') {
            self.sum_of_lines(gpu, "-q", name).map(|value| value.to_string())
        } else {
            self.ask(gpu, &format!("--query-gpu={name} --format=csv,noheader,nounits"))
                .filter(|text| !text.contains("N/A"))
        }
    }

    fn compare_gpu(&mut self, gpu: u64) {
        for (field, name, scale, tolerance) in FIELDS {
            let subject = format!("GPU {gpu:2} {field}");
            if self.outcomes.get(&subject).is_some_and(|outcome| outcome.0 != Some(false)) {
                continue;
            }
            let theirs = self.theirs(gpu, name);
            let is_metric = RELEASED[1].fields.iter().any(|known| known.0 == field);
            let record = if is_metric { self.maps.device(gpu) } else { self.maps.info(gpu) };
            let ours = if scale == 0 { record.text(field) } else { record[field].to_string() };
            let agrees = theirs.as_ref().map(|theirs| match number(theirs).filter(|_| scale != 0) {
                Some(theirs) => {
                    let share = if field.ends_with("kbps") { record[field] / 4 } else { 0 };
                    record[field].abs_diff((theirs * scale as f64) as u64) <= tolerance.max(share)
                }
                // nvidia-smi pads a PCI domain, and uses capitals.
                None => theirs.trim_start_matches('0').eq_ignore_ascii_case(ours.trim_start_matches('0')),
            });
            self.outcomes
                .insert(subject, (agrees, format!("bridge {ours}, nvidia-smi {}", theirs.as_deref().unwrap_or("-"))));
        }
    }

    fn compare_processes(&mut self, gpu: u64) {
        for line in self
            .ask(gpu, "--query-compute-apps=pid,used_memory --format=csv,noheader,nounits")
            .unwrap_or_default()
            .lines()
        {
            let Some((Ok(pid), mebibytes)) = line.split_once(", ").map(|(pid, rest)| (pid.parse::<u64>(), rest)) else {
                continue;
            };
            let ours =
                self.maps.get("gpu_per_pid_per_device", pid << 32 | gpu).map(|entry| entry["used_gpu_memory"] / MIB);
            let agrees = ours.is_some_and(|ours| ours.abs_diff(mebibytes.parse().unwrap_or(0)) <= 2);
            let outcome = self.outcomes.entry(format!("GPU {gpu:2} PID {pid} MiB")).or_default();
            if outcome.0 != Some(true) {
                *outcome = (Some(agrees), format!("bridge {ours:?}, nvidia-smi {mebibytes}"));
            }
        }
    }
}

fn number(text: &str) -> Option<f64> {
    match text {
        "Default" | "Disabled" => Some(0.0),
        "Enabled" => Some(1.0),
        "Prohibited" => Some(2.0),
        "Exclusive_Process" => Some(3.0),
        _ => text
            .strip_prefix("0x")
            .map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok().map(|bits| bits as f64)),
    }
}

/// Prints a line for each field. Returns how many agreed, and which did not.
fn compare(nvidia_smi: &str, maps: &Maps, rounds: usize) -> (usize, Vec<String>) {
    let mut comparison = Comparison { nvidia_smi, maps, outcomes: BTreeMap::new() };
    for gpu in (0..rounds).flat_map(|_| 0..maps.meta()["n_devices"]) {
        comparison.compare_gpu(gpu);
        comparison.compare_processes(gpu);
    }
    for (subject, (agrees, values)) in &comparison.outcomes {
        println!(
            "{:12} {subject:29} {values}",
            agrees.map_or("not compared", |agrees| if agrees { "agrees" } else { "DIFFERS" })
        );
    }
    let with = |verdict| comparison.outcomes.iter().filter(move |(_, outcome)| outcome.0 == Some(verdict));
    (with(true).count(), with(false).map(|(subject, _)| subject.clone()).collect())
}

#[test]
#[ignore = "needs a real GPU: make test-gpu"]
fn a_real_gpu_agrees_with_nvidia_smi() {
    let sandbox = Sandbox::new();
    let check = run(&mut sandbox.bridge("--mode=real --check"));
    println!("{}", check.stdout);
    assert_eq!(check.code, Some(0), "this test cannot run without a working GPU");
    let (_daemon, maps) = Daemon::start(&sandbox, "--mode=real");
    // The PCIe and NVLink rates come later than the rest.
    std::thread::sleep(Duration::from_secs(3));
    let (agreed, differing) = compare("nvidia-smi", &maps, 10);
    assert!(agreed > 0 && differing.is_empty(), "{agreed} agree, and these differ: {differing:?}");
}

#[test]
fn the_comparison_tells_right_from_wrong() {
    let rig = Rig::start("gpu nvlink_tx=0\nprocess pid=100");
    rig.run(3000);
    let script = r#"case "$1" in
        *=memory.total) echo 81559 ;; *=power.draw) echo 250.12 ;; *=compute_mode) echo Exclusive_Process ;;
        *=clocks_throttle_reasons.active) echo 0x0000000000000024 ;; *=pci.bus_id) echo 0000000F:A0:00.0 ;;
        *=temperature.gpu) echo 75 ;; *=name) echo Another GPU ;; *-apps=*) printf '100, 256\n101, 9\n' ;;
        -q) echo '        Tx Throughput     : 120000 KB/s' ;; nvlink) echo '  Link 0: Data Tx: 77 KiB' ;; *) echo '[N/A]' ;;
        esac"#;
    let stand_in = rig.sandbox.path("nvidia-smi");
    // Written by another process, so that no thread of this one can still hold it open when it runs.
    run(Command::new("sh")
        .args(["-c", "printf '#!/bin/sh\\n%s\\n' \"$1\" >\"$0\"; chmod +x \"$0\""])
        .arg(&stand_in)
        .arg(script));
    let differing = ["GPU  0 PID 101 MiB", "GPU  0 name", "GPU  0 temp_c"].map(String::from).to_vec();
    assert_eq!(compare(stand_in.to_str().unwrap(), &rig.maps, 2), (8, differing));
}
