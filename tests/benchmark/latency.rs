//! Freshness on a driver that takes time, as a BPF program in the kernel sees it.

use super::support::*;
use super::{Sleepers, Target};
use std::process::Command;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

struct Row {
    name: &'static str,
    gpus: u64,
    faults: &'static str,
    limit_ms: f64,
}

const PATIENCE: Duration = Duration::from_secs(20);
const SICK_GPU: u64 = 3;
const ROWS: [Row; 12] = [
    Row { name: "8 GPUs, instant", gpus: 8, faults: "", limit_ms: 110.0 },
    Row { name: "8 GPUs, 1 ms a call", gpus: 8, faults: "fault delay_ms=1", limit_ms: 130.0 },
    Row { name: "8 GPUs, 0.1 to 5 ms", gpus: 8, faults: "fault delay_us=100 longest_us=5000", limit_ms: 180.0 },
    Row { name: "16 GPUs, 1 ms", gpus: 16, faults: "fault delay_ms=1", limit_ms: 150.0 },
    Row { name: "16 GPUs, 0.1 to 5 ms", gpus: 16, faults: "fault delay_us=100 longest_us=5000", limit_ms: 250.0 },
    Row { name: "16 GPUs, 5 ms", gpus: 16, faults: "fault delay_ms=5", limit_ms: 160.0 },
    Row { name: "16 GPUs, 10 ms", gpus: 16, faults: "fault delay_ms=10", limit_ms: 170.0 },
    Row { name: "16 GPUs, 20 ms", gpus: 16, faults: "fault delay_ms=20", limit_ms: 190.0 },
    Row { name: "8 GPUs, 1 ms, one lock", gpus: 8, faults: "driver one_lock=1\nfault delay_ms=1", limit_ms: 130.0 },
    Row {
        name: "16 GPUs, 0.1 to 5 ms, one lock",
        gpus: 16,
        faults: "driver one_lock=1\nfault delay_us=100 longest_us=5000",
        limit_ms: 250.0,
    },
    Row { name: "7 beside one at 500 ms a call", gpus: 8, faults: "fault gpu=3 delay_ms=500", limit_ms: 130.0 },
    Row { name: "7 beside one that never answers", gpus: 8, faults: "fault gpu=3 hang=1", limit_ms: 130.0 },
];

struct Figures {
    age_p99_ms: f64,
    age_max_ms: f64,
    /// Looks at which the stamp was newer than a healthy GPU's record.
    vouched_pct: f64,
    first_snapshot_ms: f64,
    /// What a job may feel: calls take locks that it needs too.
    calls_per_second: f64,
    outstanding_pct: f64,
    /// Only this daemon tells.
    driver_ms_and_stretch: Option<(f64, u64)>,
}

/// None if it publishes nothing within `PATIENCE`. It looks at random moments, at most `gap_us` apart.
fn measure(binary: &str, row: &Row, gap_us: u64, window: Duration) -> Option<Figures> {
    let sandbox = Sandbox::new();
    let processes = Sleepers::start(row.gpus * 8);
    let driver = sandbox.simulator(&(processes.machine(row.gpus) + row.faults));
    let mut gadget = Program::consumer(&sandbox, "gadget");
    let sick = if row.faults.contains("gpu=") { 1 << SICK_GPU } else { 0 };
    let mut look = || gadget.ask(&format!("ages {}", ((1 << row.gpus) - 1) & !sick));

    let started = Instant::now();
    let _daemon = Daemon::spawn(Command::new(binary).args(sandbox.bridge(&driver.arguments()).get_args()));
    while look().iter().any(|&age_ns| age_ns > started.elapsed().as_nanos() as u64) {
        if started.elapsed() > PATIENCE {
            return None;
        }
        sleep(Duration::from_micros(gap_us));
    }
    let first_snapshot_ms = started.elapsed().as_secs_f64() * 1e3;
    sleep(Duration::from_secs(1));

    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let (calls_before, busy_before_us) = (driver.all_calls(), driver.busy_us(boot_ns()));
    let (mut ages, mut vouched) = (Vec::new(), 0);
    while start.elapsed() < window {
        let [stamp_age, record_age] = look()[..] else { panic!("the gadget gives two ages") };
        ages.push(stamp_age.max(record_age));
        vouched += u64::from(record_age > stamp_age);
        sleep(Duration::from_micros(random.u64(..gap_us)));
    }
    let (calls, busy_us) = (driver.all_calls() - calls_before, driver.busy_us(boot_ns()) - busy_before_us);
    let seconds = start.elapsed().as_secs_f64();
    ages.sort();
    let status = Maps::open(&sandbox.pins).first("gpu_status");
    Some(Figures {
        age_p99_ms: ages[ages.len() * 99 / 100] as f64 / 1e6,
        age_max_ms: ages[ages.len() - 1] as f64 / 1e6,
        vouched_pct: 100.0 * vouched as f64 / ages.len() as f64,
        first_snapshot_ms,
        calls_per_second: calls as f64 / seconds,
        outstanding_pct: busy_us as f64 / 1e4 / seconds,
        driver_ms_and_stretch: status.map(|status| (status["driver_ns"] as f64 / 1e6, status["stretch_pct"])),
    })
}

fn print_row(daemon: &str, row: &Row, figures: Option<&Figures>) {
    let Some(figures) = figures else {
        return println!("| {} | {daemon} | never publishes | | | | | | | |", row.name);
    };
    let Figures { age_p99_ms, age_max_ms, vouched_pct, first_snapshot_ms, calls_per_second, outstanding_pct, .. } =
        figures;
    let own = figures.driver_ms_and_stretch.map_or("|".into(), |(ms, stretch)| format!("{ms:.0} | {stretch}%"));
    println!(
        "| {} | {daemon} | {age_p99_ms:.0} | {age_max_ms:.0} | {vouched_pct:.0}% | {first_snapshot_ms:.0} | \
         {calls_per_second:.0} | {outstanding_pct:.0}% | {own} |",
        row.name
    );
}

pub fn measure_all(peer: Option<&str>, window: Duration) -> Vec<Target> {
    println!(
        "| Driver | Daemon | Age p99 | Age max | Stamp too new | First snapshot | Calls a second | \
         Call outstanding | In the driver | Stretch |"
    );
    println!("|---|---|---:|---:|---:|---:|---:|---:|---:|---:|");
    let mut targets = Vec::new();
    // A snapshot of the peer's takes up to 20 s, nearly all of it asleep. So its rows run side by side, and for longer.
    let of_peer = peer.map(|peer| {
        thread::scope(|scope| {
            let running = ROWS.each_ref().map(|row| scope.spawn(move || measure(peer, row, 20_000, window * 6)));
            running.map(|thread| thread.join().unwrap())
        })
    });
    for (number, row) in ROWS.iter().enumerate() {
        let ours = measure(BRIDGE, row, 2000, window * 2).expect("a snapshot");
        print_row("bridge", row, Some(&ours));
        if let Some(of_peer) = &of_peer {
            print_row("peer", row, of_peer[number].as_ref());
        }
        targets.push((format!("{}: age at p99, ms", row.name), ours.age_p99_ms, row.limit_ms));
        targets.push((format!("{}: looks with a stamp too new, %", row.name), ours.vouched_pct, 0.0));
    }
    println!();
    targets
}
