//! What accounting costs: a crowded node, and the activity helpers in the kernel.

use super::support::*;
use super::{Figures, Sleepers, Target, measure_in, median_ns, print_heading, print_row};
use std::thread::sleep;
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

/// For the caller, and for its root cgroup.
fn activity_ns() -> [f64; 2] {
    let sandbox = Sandbox::new();
    let mut program = Program::consumer(&sandbox, "activity");
    let pids = (4_000_000..4_000_063).chain([program.pid()]);
    let driver = sandbox.simulator(&format!("driver gpus=8\n{}", busy_processes(8, pids)));
    let _running = Daemon::start(&sandbox, &driver.arguments());
    sleep(Duration::from_secs(1));
    ["time_activity 0", "time_activity 1"].map(|request| median_ns(&mut program, request))
}

pub fn measure_all(_: Option<&str>, window: Duration) -> Vec<Target> {
    println!("In 100 and in 1,000 cgroups, six deep:\n");
    print_heading();
    let (tenth, full) = (crowded_node(350, 100, window), crowded_node(3500, 1000, window));
    println!();
    let [of_process, of_cgroup] = activity_ns();
    [
        ("1,000 cgroups: age at p99, ms", full.age_p99_ms, 130.0),
        ("1,000 cgroups: resident memory, MiB", full.resident_mib, 16.0),
        ("1,000 cgroups: CPU, as a multiple of that for 100", full.cpu_us / tenth.cpu_us, 10.0),
        ("1,000 cgroups: memory, as a multiple of that for 100", full.resident_mib / tenth.resident_mib, 10.0),
        ("the activity of the caller, in the kernel, ns", of_process, 100.0),
        ("the activity of an ancestor cgroup, in the kernel, ns", of_cgroup, 100.0),
    ]
    .map(|(what, measured, limit)| (what.into(), measured, limit))
    .into()
}
