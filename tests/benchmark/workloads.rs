//! What allocation and the kernel log cost.

use super::support::*;
use super::{Figures, Sleepers, Target, measure_in, print_heading, print_row, sample_ages};
use serde_json::json;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

const GPUS: u64 = 16;
const STORM_LINES_A_SECOND: u64 = 100_000;

/// Each pod has one process, and a replica of one GPU.
fn allocated_pods(count: u64, window: Duration) -> Figures {
    let sandbox = Sandbox::new();
    let (cgroups, sleepers) = (StandInCgroups::new(&sandbox), Sleepers::start(count));
    let mut entries = Vec::new();
    for (pod, sleeper) in (0..count).zip(&sleepers.0) {
        let uid = format!("0f3a9c52-7d14-4b6e-9a21-{pod:012}");
        cgroups.populate(&format!("/kubepods/burstable/pod{uid}"), true);
        cgroups.place(sleeper.id().into(), &format!("/kubepods/burstable/pod{uid}/{pod:064}"));
        let device = format!("GPU-51a1a7ed-0000-4000-8000-{:012}::{pod}", pod % GPUS);
        entries.push(json!({"PodUID": uid, "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"0": [device]}}));
    }
    let checkpoint = json!({"Data": {"PodDeviceEntries": entries, "RegisteredDevices": {}}, "Checksum": 1});
    sandbox.write("kubelet/device-plugins/kubelet_internal_checkpoint", checkpoint.to_string());
    let flag = format!("--kubelet-dir={}", sandbox.path("kubelet").display());
    let figures = measure_in(&sandbox, &sleepers, (BRIDGE, &[flag]), GPUS, window);
    let maps = Maps::open(&sandbox.pins);
    let is_billed = |&id: &u64| maps.get("gpu_workload", id).unwrap()["allocated_ns"] > 0;
    assert_eq!(maps.keys("gpu_workload").into_iter().filter(is_billed).count() as u64, count);
    print_row("bridge", (GPUS, count), &figures);
    figures
}

/// The age of gpu_meta at p99, while every line of the kernel's log is an Xid.
fn age_in_a_storm_ms(window: Duration) -> f64 {
    let (sandbox, sleepers) = (Sandbox::new(), Sleepers::start(64));
    let driver = sandbox.simulator(&sleepers.machine(8));
    let (_running, maps) = Daemon::start(&sandbox, &format!("{} {}", driver.arguments(), sandbox.log_in_kernel("")));
    let mut log = std::fs::File::options().append(true).open(sandbox.path("kmsg")).unwrap();
    let is_over = AtomicBool::new(false);
    let ages = std::thread::scope(|scope| {
        scope.spawn(|| {
            let (started, mut written) = (Instant::now(), 0);
            while !is_over.load(Relaxed) {
                let due = started.elapsed().as_millis() as u64 * STORM_LINES_A_SECOND / 1000;
                let record = |number| format!("4,{number},{number},-;NVRM: Xid (PCI:000f:a0:00): 13, Ch {number}\n");
                log.write_all((written..due).map(record).collect::<String>().as_bytes()).unwrap();
                written = due;
                sleep(Duration::from_millis(5));
            }
        });
        let ages = sample_ages(&maps, window);
        is_over.store(true, Relaxed);
        ages
    });
    assert!(maps.info(0)["xid_count"] > 0, "the log is read");
    ages[ages.len() * 99 / 100] as f64 / 1e6
}

pub fn measure_all(_: Option<&str>, window: Duration) -> Vec<Target> {
    println!("In 100 and in 1,000 allocated pods:\n");
    print_heading();
    let (tenth, full) = (allocated_pods(100, window), allocated_pods(1000, window));
    println!();
    [
        ("1,000 pods: age at p99, ms", full.age_p99_ms, 130.0),
        ("1,000 pods: resident memory, MiB", full.resident_mib, 20.0),
        ("1,000 pods: CPU, as a multiple of that for 100", full.cpu_us / tenth.cpu_us, 10.0),
        ("1,000 pods: memory, as a multiple of that for 100", full.resident_mib / tenth.resident_mib, 10.0),
        ("100,000 Xids a second in the kernel's log: age at p99, ms", age_in_a_storm_ms(window), 110.0),
    ]
    .map(|(what, measured, limit)| (what.into(), measured, limit))
    .into()
}
