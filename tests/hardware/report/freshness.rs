//! How old the real daemon's maps are when a reader looks, at random moments.

use crate::bridge::{Bridge, Snapshot};
use crate::statistics::{Durations, HEADINGS};
use crate::{Outcome, child::Child, document::Finding, scratch::Scratch};
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

#[derive(Default)]
struct Ages {
    meta: Durations,
    gpus: BTreeMap<u64, Durations>,
    oldest: Durations,
}

impl Ages {
    fn add(&mut self, snapshot: &Snapshot) -> Option<()> {
        let meta = &snapshot.0["gpu_meta"];
        let meta_age = snapshot.0["age_ns"].as_i64()?;
        let wall_now = meta["last_update_boottime_ns"].as_i64()? + meta_age + meta["clock_offset_ns"].as_i64()?;
        let mut oldest = meta_age;
        for device in snapshot.records("gpu_device") {
            let age = wall_now - device["timestamp_ns"].as_i64()?;
            self.gpus.entry(device["device"].as_u64()?).or_default().add(age.try_into().unwrap_or(0));
            oldest = oldest.max(age);
        }
        self.meta.add(meta_age.try_into().unwrap_or(0));
        self.oldest.add(oldest.try_into().unwrap_or(0));
        Some(())
    }
}

pub fn run(bridge: &Bridge, scratch: &Scratch) -> Outcome<Finding> {
    scratch.bpffs.clone()?;
    let mut daemon = Child::spawn(&mut bridge.daemon())?;
    daemon.wait_for(bridge.options.patience, |_| bridge.dump().filter(Snapshot::has_readings))?;

    let (start, cpu_before) = (Instant::now(), cpu_time(&daemon));
    let mut ages = Ages::default();
    let mut looks = 0;
    while start.elapsed() < bridge.options.window {
        looks += 1;
        if let Some(snapshot) = bridge.dump() {
            ages.add(&snapshot);
        }
        std::thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
    }

    let mut details = format!("{:16}{HEADINGS}\n", "age of");
    details += &format!("{:16}{}\n", "gpu_meta", ages.meta.columns());
    for (gpu, durations) in &ages.gpus {
        details += &format!("GPU {gpu:<12}{}\n", durations.columns());
    }
    details += &format!("{:16}{}\n\n", "oldest of all", ages.oldest.columns());
    if let (Some(before), Some(after), Some(resident)) = (cpu_before, cpu_time(&daemon), resident_memory(&daemon)) {
        let percent = 100.0 * (after - before).div_duration_f64(start.elapsed());
        details += &format!("The daemon used {percent:.2}% of a CPU, and {resident} of memory.\n");
    }
    details += &format!("Its log:\n{}", daemon.stderr());
    let summary = format!("the oldest record is {} ms old at p99, in {looks} looks", ages.oldest.percentile_ms(99));
    Ok(Finding { summary, details })
}

fn cpu_time(child: &Child) -> Option<Duration> {
    let clock = nix::time::clock_getcpuclockid(Pid::from_raw(child.pid().try_into().ok()?)).ok()?;
    clock.now().ok().map(Duration::from)
}

fn resident_memory(child: &Child) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.pid())).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix("VmRSS:")?.trim().to_owned()))
}

#[test]
fn a_record_can_be_older_than_the_stamp() {
    let json = r#"{"age_ns": 5000000, "gpu_meta": {"last_update_boottime_ns": 90000000, "clock_offset_ns": -10000000},
        "gpu_device": [{"device": 0, "timestamp_ns": 83000000}, {"device": 2, "timestamp_ns": 45000000}]}"#;
    let mut ages = Ages::default();
    ages.add(&Snapshot::parse(json).unwrap());
    let medians = [&ages.meta, &ages.gpus[&0], &ages.gpus[&2], &ages.oldest].map(|ages| ages.percentile_ms(50));
    assert_eq!(medians, ["5.000", "2.000", "40.000", "40.000"]);
}
