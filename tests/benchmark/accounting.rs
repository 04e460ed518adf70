//! What accounting costs on a crowded node.

use super::support::*;
use super::{Figures, Sleepers, Target, measure_in, print_heading, print_row};
use std::time::Duration;

const GPUS: u64 = 16;

/// That many cgroups hold the processes, each six levels below the root.
fn crowded_node(processes: u64, leaves: u64, window: Duration) -> Figures {
    let sandbox = Sandbox::new();
    let cgroups = StandInCgroups::new(&sandbox);
    let sleepers = Sleepers::start(processes);
    for (sleeper, leaf) in sleepers.0.iter().zip((0..leaves).cycle()) {
        let path = format!("/fleet/team{}/queue{}/job{}/step{}/task{leaf}", leaf / 100, leaf / 20, leaf / 4, leaf / 2);
        cgroups.place(sleeper.id().into(), &path);
    }
    let figures = measure_in(&sandbox, &sleepers, (BRIDGE, &[]), GPUS, window);
    let charged = Maps::open(&sandbox.pins).keys("gpu_cgroup_tree").len() as u64;
    assert!(charged > leaves * 3 / 2, "{charged} cgroups are charged");
    print_row("bridge", (GPUS, processes), &figures);
    figures
}

pub fn measure_all(_: Option<&str>, window: Duration) -> Vec<Target> {
    println!("In 100 and in 1,000 cgroups, six deep:\n");
    print_heading();
    let (tenth, full) = (crowded_node(350, 100, window), crowded_node(3500, 1000, window));
    println!();
    [
        ("1,000 cgroups: age at p99, ms", full.age_p99_ms, 150.0),
        ("1,000 cgroups: resident memory, MiB", full.resident_mib, 20.0),
        ("1,000 cgroups: CPU, as a multiple of that for 100", full.cpu_us / tenth.cpu_us, 10.0),
        ("1,000 cgroups: memory, as a multiple of that for 100", full.resident_mib / tenth.resident_mib, 10.0),
    ]
    .map(|(what, measured, limit)| (what.into(), measured, limit))
    .into()
}
