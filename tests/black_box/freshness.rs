//! Freshness and accounting over the whole range of driver speeds and GPU counts, on simulated clocks.

use crate::support::*;
use std::collections::BTreeSet;

const WATTS: u64 = 215;

/// What a BPF program sees, and what is charged, while each GPU is kept half busy by one process.
struct Run {
    p99_ms: u64,
    stale_looks: usize,
    /// Of what the GPUs really did.
    held_pct: u64,
    busy_pct: u64,
    energy_pct: u64,
    /// Looks at which a GPU lacked a field of gpu_device.
    incomplete_looks: usize,
    warnings: Vec<String>,
}

fn watch(gpus: u64, driver: &str, seconds: u64) -> Run {
    let processes: String = (0..gpus).map(|gpu| format!("process gpu={gpu} pid=$0 sm=50\n")).collect();
    let scenario = format!("driver gpus={gpus}\ngpu sm=50 power={WATTS}000 energy_since_ms=1\n{processes}{driver}");
    let mut node = Node::start(&["/job"], &scenario);
    node.rig.run(12_000);
    node.rig.reopen_maps();
    let (rig, fields) = (&node.rig, "held_ns busy_ns energy_mj");
    let (before, started_ns) = (node.totals("/job", fields), rig.now());
    let (mut ages_ms, mut incomplete_looks) = (Vec::new(), 0);
    while rig.now() < started_ns + seconds * SECOND {
        rig.run(13);
        ages_ms.push((rig.now() - rig.maps.oldest(0..gpus)) / MS);
        let gpu = ages_ms.len() as u64 % gpus;
        incomplete_looks += usize::from(rig.maps.info(gpu)["valid_fields"] & VALID_GPU_DEVICE != VALID_GPU_DEVICE);
    }
    ages_ms.sort();
    let (after, gpu_ns) = (node.totals("/job", fields), gpus * (rig.now() - started_ns));
    let percent = |field: usize, whole: u64| ((after[field] - before[field]) * 100 + whole / 2) / whole;
    Run {
        p99_ms: ages_ms[ages_ms.len() * 99 / 100],
        stale_looks: ages_ms.iter().filter(|&&age_ms| age_ms >= 300).count(),
        held_pct: percent(0, gpu_ns),
        busy_pct: percent(1, gpu_ns / 2),
        energy_pct: percent(2, gpu_ns / MS * WATTS),
        incomplete_looks,
        warnings: rig.daemon.warnings(),
    }
}

impl Run {
    #[track_caller]
    fn assert_fresh_and_complete(&self, limit_ms: u64, case: &str) {
        let Self { p99_ms, stale_looks, held_pct, busy_pct, energy_pct, incomplete_looks, warnings } = self;
        println!("{case}: {p99_ms} ms, {held_pct}% held, {energy_pct}% energy, {incomplete_looks} incomplete");
        assert!((95..=limit_ms).contains(p99_ms) && *stale_looks == 0, "{case}: {p99_ms} ms, {stale_looks} stale");
        let is_all_charged =
            held_pct.abs_diff(100) <= 3 && busy_pct.abs_diff(100) <= 3 && energy_pct.abs_diff(100) <= 6;
        assert!(is_all_charged, "{case}: {held_pct}% held, {busy_pct}% busy, {energy_pct}% of the energy");
        assert!(warnings.is_empty(), "{case}: {warnings:?}");
    }
}

#[test]
fn a_driver_that_serves_gpus_side_by_side_is_fresh_at_every_speed() {
    let mut random = fastrand::Rng::with_seed(17);
    for gpus in 1..=16 {
        // Each count gets the slowest driver, and one from each range between.
        for latency_us in [20_000, random.u64(..600), random.u64(600..5000), random.u64(5000..20_000)] {
            let quickest_us = if random.bool() || latency_us == 20_000 { latency_us } else { latency_us / 50 };
            let driver = format!("fault delay_us={quickest_us} longest_us={latency_us}");
            let run = watch(gpus, &driver, 6);
            run.assert_fresh_and_complete(150 + 2 * latency_us / 1000, &format!("{gpus} GPUs, {driver}"));
        }
    }
}

#[test]
fn the_tighter_limits_hold_with_one_lock_and_without() {
    let (one_ms, up_to_5_ms) = ("fault delay_ms=1", "fault delay_us=100 longest_us=5000");
    for (gpus, latency, limit_ms) in [(8, one_ms, 130), (8, up_to_5_ms, 180), (16, one_ms, 150), (16, up_to_5_ms, 250)]
    {
        for one_lock in [0, 1] {
            let case = format!("{gpus} GPUs, {latency}, one_lock={one_lock}");
            let run = watch(gpus, &format!("driver one_lock={one_lock}\n{latency}"), 15);
            run.assert_fresh_and_complete(limit_ms, &case);
            assert_eq!(run.incomplete_looks, 0, "{case}");
        }
    }
}

#[test]
fn where_one_lock_makes_freshness_impossible_the_log_says_why_once() {
    for (gpus, latency_ms) in [(16, 10), (16, 20), (8, 20), (12, 12)] {
        let Run { stale_looks, warnings, .. } =
            watch(gpus, &format!("driver one_lock=1\nfault delay_ms={latency_ms}"), 30);
        assert!(stale_looks > 0);
        let is_explained =
            matches!(&warnings[..], [only] if only.contains("stale") && only.contains("--poll-interval"));
        assert!(is_explained, "{gpus} GPUs at {latency_ms} ms: {warnings:?}");
    }
}

#[test]
fn all_the_energy_is_charged_however_rarely_its_counter_is_read() {
    for latency_ms in [30, 45, 60] {
        let run = watch(2, &format!("fault call=nvmlDevice delay_ms={latency_ms}"), 90);
        assert!(run.energy_pct.abs_diff(100) <= 5, "{}% at {latency_ms} ms a call", run.energy_pct);
    }
}

#[test]
fn a_slow_gpu_keeps_one_worker() {
    let rig = Rig::start("driver gpus=4");
    rig.set("driver gpus=4\nfault call=nvmlDevice delay_ms=15");
    rig.run(1000);
    let mut threads = BTreeSet::new();
    rig.each_tick(5000, |_| threads.extend(rig.daemon.thread_status("Pid")));
    assert_eq!(threads.iter().filter(|(name, _)| name == "gpu-worker").count(), 4, "{threads:?}");
}
