//! `make bench`: freshness and cost on the simulator, in real time. docs/performance.md has the method.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod drm;
mod helpers;
mod latency;
mod stalls;
mod workloads;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::process::{Child, Command, ExitCode, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};
use support::*;

/// GPUs and process entries.
const SIZES: [(u64, u64); 4] = [(1, 8), HEADLINE, (16, 128), (16, 3500)];
const HEADLINE: (u64, u64) = (8, 64);

struct Figures {
    age_p99_ms: f64,
    age_max_ms: f64,
    cpu_us: f64,
    nvml_calls_per_gpu: f64,
    bpf_calls: f64,
    wake_ups: f64,
    resident_mib: f64,
    first_snapshot_ms: f64,
}

/// Real processes, so that looking up their cgroups is paid for.
struct Sleepers(Vec<Child>);

impl Sleepers {
    fn start(count: u64) -> Self {
        let mut idle = Command::new(built("workload"));
        idle.arg("idle").stdout(Stdio::null());
        Self((0..count).map(|_| idle.spawn().unwrap()).collect())
    }

    fn machine(&self, gpus: u64) -> String {
        format!("driver gpus={gpus}\n{}", busy_processes(gpus, self.0.iter().map(|process| process.id().into())))
    }
}

impl Drop for Sleepers {
    fn drop(&mut self) {
        for process in &mut self.0 {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }
}

/// What was measured, the figure, and its limit.
type Target = (String, f64, f64);

fn measure(binary: &str, gpus: u64, entries: u64, window: Duration) -> Figures {
    measure_in(&Sandbox::new(), &Sleepers::start(entries), (binary, &[]), gpus, window)
}

fn measure_in(
    sandbox: &Sandbox,
    processes: &Sleepers,
    (binary, flags): (&str, &[String]),
    gpus: u64,
    window: Duration,
) -> Figures {
    let driver = sandbox.simulator(&processes.machine(gpus));
    sleep(Duration::from_millis(500));

    let mut command = Command::new(binary);
    command.args(sandbox.bridge(&driver.arguments()).arg("--keep-pins").get_args()).args(flags);
    StandInCgroups::show_to(&mut command, sandbox);
    let started_ns = boot_ns();
    let mut daemon = Daemon::spawn(&mut command);
    let maps = daemon.wait_for_data(sandbox);
    let first_snapshot_ms = (boot_ns() - started_ns) as f64 / 1e6;
    sleep(Duration::from_secs(3));
    // A walk through the keys can miss one whose entry is being replaced.
    eventually("every process in the map", || maps.pids().len() == processes.0.len());

    // Nothing else runs during this window: a reader would keep the CPUs warm, and flatter the daemon.
    let snapshots = || driver.calls("UtilizationRates") as f64 / gpus as f64;
    let cpu_clock = nix::time::clock_getcpuclockid(Pid::from_raw(daemon.pid() as i32)).unwrap();
    let counters = || {
        let sleeps = daemon.thread_status("voluntary_ctxt_switches").iter().map(|thread| thread.1).sum::<u64>();
        [
            snapshots(),
            Duration::from(cpu_clock.now().unwrap()).as_secs_f64() * 1e6,
            driver.all_calls() as f64,
            sleeps as f64,
        ]
    };
    let before = counters();
    sleep(window);
    let after = counters();
    let per_snapshot = |which: usize| (after[which] - before[which]) / (after[0] - before[0]);

    let ages = sample_ages(&maps, window);
    Figures {
        age_p99_ms: ages[ages.len() * 99 / 100] as f64 / 1e6,
        age_max_ms: ages[ages.len() - 1] as f64 / 1e6,
        cpu_us: per_snapshot(1),
        nvml_calls_per_gpu: per_snapshot(2) / gpus as f64,
        wake_ups: per_snapshot(3),
        resident_mib: daemon.resident_kib() as f64 / 1024.0,
        first_snapshot_ms,
        bpf_calls: bpf_calls_per_snapshot(sandbox, &daemon, &maps),
    }
}

/// The age of gpu_meta at random moments, sorted.
fn sample_ages(maps: &Maps, window: Duration) -> Vec<u64> {
    let (start, mut random, mut ages) = (Instant::now(), fastrand::Rng::with_seed(1), Vec::new());
    while start.elapsed() < window {
        let stamp = maps.stamp();
        ages.push(boot_ns() - stamp);
        sleep(Duration::from_micros(random.u64(..2000)));
    }
    ages.sort();
    ages
}

/// Counted between snapshots as seen in the trace itself, since tracing slows the daemon.
fn bpf_calls_per_snapshot(sandbox: &Sandbox, daemon: &Daemon, maps: &Maps) -> f64 {
    let trace = sandbox.path("trace");
    let mut strace = Command::new("strace");
    let mut strace =
        strace.args(["-qq", "-f", "-e", "bpf", "-p", &daemon.pid().to_string(), "-o"]).arg(&trace).spawn().unwrap();
    let count_after = |snapshots: usize| {
        for _ in 0..snapshots {
            let stamp = maps.stamp();
            eventually("a snapshot", || maps.stamp() != stamp);
        }
        sleep(Duration::from_millis(10));
        std::fs::read_to_string(&trace).unwrap().matches("bpf(").count()
    };
    let (before, after) = (count_after(2), count_after(10));
    kill(Pid::from_raw(strace.id() as i32), Signal::SIGTERM).unwrap();
    strace.wait().unwrap();
    (after - before) as f64 / 10.0
}

fn print_heading() {
    println!(
        "| Daemon | GPUs | Entries | Age p99 | Age max |    CPU | NVML / GPU |  bpf() | Wake-ups |   MiB | First ms |"
    );
    println!(
        "|--------|-----:|--------:|--------:|--------:|-------:|-----------:|-------:|---------:|------:|---------:|"
    );
}

fn print_row(name: &str, (gpus, entries): (u64, u64), row: &Figures) {
    println!(
        "| {name:6} | {gpus:4} | {entries:7} | {:7.1} | {:7.1} | {:6.0} | {:10.1} | {:6.1} | {:8.1} | {:5.1} | {:8.0} |",
        row.age_p99_ms,
        row.age_max_ms,
        row.cpu_us,
        row.nvml_calls_per_gpu,
        row.bpf_calls,
        row.wake_ups,
        row.resident_mib,
        row.first_snapshot_ms
    );
}

fn on_an_instant_driver(peer: Option<&str>, window: Duration) -> Vec<Target> {
    println!("Simulated GPUs, 100 ms interval. Ages and first snapshot in ms; the rest per snapshot, CPU in us.\n");
    print_heading();
    let mut targets = Vec::new();
    for size in SIZES {
        let window = if size == HEADLINE { window * 3 } else { window };
        let ours = measure(BRIDGE, size.0, size.1, window);
        print_row("bridge", size, &ours);
        let peer = peer.map(|peer| measure(peer, size.0, size.1, window)).inspect(|peer| print_row("peer", size, peer));
        if size == HEADLINE {
            targets.extend([
                ("age at p99, ms", ours.age_p99_ms, 110.0),
                ("greatest age, ms", ours.age_max_ms, 300.0),
                ("NVML calls per GPU and snapshot", ours.nvml_calls_per_gpu, 9.0),
                ("resident memory, MiB", ours.resident_mib, 6.0),
            ]);
            targets.extend(
                peer.map(|peer| ("CPU per snapshot, % of the peer's", 100.0 * ours.cpu_us / peer.cpu_us, 20.0)),
            );
        }
    }
    println!();
    let at_headline = |(what, measured, limit)| (format!("instant driver, 8 GPUs: {what}"), measured, limit);
    targets.into_iter().map(at_headline).collect()
}

fn main() -> ExitCode {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let window = Duration::from_secs(variable("SECONDS_EACH").map_or(5, |seconds| seconds.parse().unwrap()));
    let peer = variable("PEER");
    let parts: [(&str, fn(_, _) -> _); _] = [
        ("latency", latency::measure_all),
        ("instant", on_an_instant_driver),
        ("helpers", helpers::measure_all),
        ("accounting", accounting::measure_all),
        ("workloads", workloads::measure_all),
        ("stalls", stalls::measure_all),
        ("drm", drm::measure_all),
    ];
    let names = parts.map(|(name, _)| name);
    let list = variable("PARTS").unwrap_or(names.join(","));
    // What follows a dash picks a section within the part.
    let wanted: Vec<&str> = list.split([',', ' ']).filter_map(|word| word.split('-').next()).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(name)) {
        eprintln!("PARTS: {unknown:?} is unknown; choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut targets: Vec<Target> = Vec::new();
    for (name, part) in parts.into_iter().filter(|(name, _)| wanted.contains(name)) {
        let started = Instant::now();
        targets.extend(part(peer.as_deref(), window));
        println!("({name} took {} s)\n", started.elapsed().as_secs());
    }
    for (what, measured, limit) in &targets {
        println!("{:6} {what}: {measured:.2} (at most {limit})", if measured <= limit { "met" } else { "MISSED" });
    }
    ExitCode::from(u8::from(targets.iter().any(|(_, measured, limit)| measured > limit)))
}
