//! What the header's helpers cost in the kernel. Nanoseconds depend on the CPU, so the limits are multiples.

use super::Target;
use super::support::{Daemon, Program, Sandbox, busy_processes};
use std::array;
use std::thread::sleep;
use std::time::Duration;

const RUNS: usize = 400;
/// Where the kernel puts a program or a map changes its time by a tenth, so the best of several loads counts.
const LOADS: usize = 7;
const OBJECTS: [&str; 3] = ["kit", "activity", "workloads"];
/// What is timed, which of `OBJECTS` does it on which request, and its limit in enrichments. The first two are the units.
const HELPERS: [(&str, usize, &str, Option<f64>); 7] = [
    ("a bare hash look-up", 0, "time_lookup", None),
    ("one enrichment, with gpu_is_fresh_at(now)", 0, "time_enrichment 0", None),
    ("one enrichment, with gpu_is_fresh()", 0, "time_enrichment 1", None),
    ("gpu_current_activity()", 1, "time_activity 0", Some(2.5)),
    ("gpu_ancestor_activity()", 1, "time_activity 1", Some(2.5)),
    ("gpu_current_workload()", 2, "time_workload 0", Some(3.5)),
    ("gpu_task_workload()", 2, "time_workload 1", Some(5.0)),
];

/// The median of each helper. Their runs alternate, so that a change in the machine's speed meets all alike.
fn nanoseconds() -> [f64; HELPERS.len()] {
    let sandbox = Sandbox::new();
    let mut programs = OBJECTS.map(|object| Program::consumer(&sandbox, object));
    let pids = (4_000_000..4_000_061).chain(programs.iter().map(Program::pid));
    let driver = sandbox.simulator(&format!("driver gpus=8\n{}", busy_processes(8, pids)));
    let _running = Daemon::start(&sandbox, &driver.arguments());
    sleep(Duration::from_secs(1));
    let mut times = HELPERS.map(|(_, _, request, _)| (request, Vec::new()));
    for _ in 0..RUNS {
        for ((_, object, ..), (request, times)) in HELPERS.into_iter().zip(&mut times) {
            let [total_ns, rounds, answered] = programs[object].ask(request)[..] else { panic!("{request} replies") };
            times.extend((answered == rounds).then(|| total_ns as f64 / rounds as f64));
        }
    }
    times.map(|(request, mut times)| {
        assert!(times.len() > RUNS * 9 / 10, "{request} gets answers");
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    })
}

pub fn measure_all(_: Option<&str>, _: Duration) -> Vec<Target> {
    let best = |best: [f64; HELPERS.len()], next: [f64; HELPERS.len()]| array::from_fn(|at| best[at].min(next[at]));
    let times = (0..LOADS).map(|_| nanoseconds()).fold([f64::INFINITY; _], best);
    let [lookup_ns, enrichment_ns, ..] = times;
    println!("| In the kernel | ns | Look-ups | Enrichments |\n|---|---:|---:|---:|");
    let mut targets = Vec::new();
    for ((name, _, _, limit), time_ns) in HELPERS.into_iter().zip(times) {
        println!("| {name} | {time_ns:.0} | {:.1} | {:.1} |", time_ns / lookup_ns, time_ns / enrichment_ns);
        targets.extend(limit.map(|limit| (format!("{name}, in enrichments"), time_ns / enrichment_ns, limit)));
    }
    println!();
    targets
}
