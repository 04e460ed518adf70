//! AMD GPUs, on an invented sysfs in a tmpfs. That answers at once, where a real card's firmware takes its time.

use super::support::{sysfs::*, *};
use super::{Sleepers, Target, sample_ages};
use nix::unistd::Pid;
use std::thread::sleep;
use std::time::{Duration, Instant};

const DESCRIPTORS: u64 = 20_000;
const KEYS: &str = "driver: amdgpu, resident-vram: 64 MiB, engine-gfx: 1000 ns";

/// Eight, with these processes spread over them. Each process can see all, as outside a container.
fn instincts(pids: &[u64]) -> Vec<Card> {
    let cards: Vec<Card> = (0..8).map(|number| Card::amd(number, &format!("0000:1{number}:00.0"))).collect();
    for (number, card) in cards.iter().enumerate() {
        card.set_table(&Table::new(1, 8, 3872).with(4, 2, &[60, 50, 50, 400, 90, 30]).with(296, 2, &[1900; 21]));
        card.set("current_compute_partition", "SPX");
        card.set("ras/umc_err_count", "ue: 0\nce: 0");
        let node = card.add_kfd_node(0);
        for (position, &pid) in pids.iter().enumerate() {
            set_rocm_memory(pid, &[(node, if position % 8 == number { GIB } else { 0 })]);
        }
    }
    cards
}

fn pids_of(processes: &Sleepers) -> Vec<u64> {
    processes.0.iter().map(|process| process.id().into()).collect()
}

struct Figures {
    age_p99_ms: f64,
    cpu_ms: f64,
}

fn measure(name: &str, daemon: &Daemon, maps: &Maps, gpus: usize, window: Duration) -> Figures {
    sleep(Duration::from_secs(3));
    assert_eq!(maps.occupied_slots().len(), gpus);
    let cpu_clock = nix::time::clock_getcpuclockid(Pid::from_raw(daemon.pid() as i32)).unwrap();
    let counters = || (Duration::from(cpu_clock.now().unwrap()), maps.status()["sequence"] / 2);
    let before = counters();
    sleep(window);
    let after = counters();
    let cpu_ms = (after.0 - before.0).as_secs_f64() * 1e3 / (after.1 - before.1) as f64;
    let ages = sample_ages(maps, window);
    let age_p99_ms = ages[ages.len() * 99 / 100] as f64 / 1e6;
    let resident_mib = daemon.resident_kib() as f64 / 1024.0;
    println!("| {name} | {} | {age_p99_ms:.1} | {cpu_ms:.2} | {resident_mib:.1} |", maps.pids().len());
    Figures { age_p99_ms, cpu_ms }
}

fn with_rocm(name: &str, vendors: &str, gpus: usize, window: Duration) -> [Target; 1] {
    let processes = Sleepers::start(64);
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    instincts(&pids_of(&processes));
    let driver = sandbox.simulator(&processes.machine(8));
    let (daemon, maps) = Daemon::start(&sandbox, &format!("--vendors={vendors} {}", driver.arguments()));
    let figures = measure(name, &daemon, &maps, gpus, window);
    [(format!("{name}: age at p99, ms"), figures.age_p99_ms, 110.0)]
}

/// The hard case: the descriptors are in processes that keep running, and it is those that open new clients.
fn with_clients(process_count: u64, window: Duration) -> [Target; 3] {
    let sandbox = Sandbox::new();
    mount_empty(&sandbox);
    let cards = instincts(&[]);
    let mut servers: Vec<Client> = (0..process_count).map(|_| Client::start()).collect();
    servers.iter_mut().for_each(|server| _ = server.process.ask("stir"));
    let _known: Vec<Client> =
        (0..16).map(|id| Client::of(&cards[id % 8], &format!("client-id: {id}, {KEYS}"))).collect();
    let (daemon, maps) = Daemon::start(&sandbox, "--vendors=amd --drm-clients");
    let with_none = measure(&format!("8 AMD, {process_count} processes"), &daemon, &maps, 8, window);
    drop(daemon);

    servers.iter_mut().for_each(|server| _ = server.process.ask(&format!("fill {}", DESCRIPTORS / process_count)));
    let name = format!("8 AMD, 20,000 descriptors in {process_count} processes");
    let (daemon, maps) = Daemon::start(&sandbox, "--vendors=amd --drm-clients");
    let figures = measure(&name, &daemon, &maps, 8, window);

    let (mut random, mut slowest) = (fastrand::Rng::with_seed(1), Duration::ZERO);
    for id in 100..110 {
        sleep(Duration::from_millis(random.u64(..1000)));
        let mut newcomer = Client::start();
        let client = if id % 2 == 0 { &mut newcomer } else { &mut servers[random.usize(..process_count as usize)] };
        let (pid, opened) = (client.pid(), Instant::now());
        let fd = client.open(cards[0].render_minor, &format!("client-id: {id}, {KEYS}"));
        eventually("the client is found", || maps.pids().contains(&pid));
        slowest = slowest.max(opened.elapsed());
        client.process.ask(&format!("close {fd}"));
        eventually("the client has gone", || !maps.pids().contains(&pid));
    }
    [
        (format!("{name}: age at p99, ms"), figures.age_p99_ms, 110.0),
        (format!("{name}: CPU, as a multiple of that with none"), figures.cpu_ms / with_none.cpu_ms, 1.5),
        (format!("{name}: the slowest of 10 new clients, s"), slowest.as_secs_f64(), 5.0),
    ]
}

/// No peer reads these GPUs.
pub fn measure_all(_peer: Option<&str>, window: Duration) -> Vec<Target> {
    // The private /sys/class and /dev end with this thread.
    let on_own_thread = std::thread::spawn(move || {
        println!("| GPUs | Processes | Age p99, ms | CPU per tick, ms | MiB |\n|---|---:|---:|---:|---:|");
        let mut targets = Vec::new();
        targets.extend(with_rocm("8 AMD", "amd", 8, window));
        targets.extend(with_rocm("8 AMD beside 8 NVIDIA", "all", 16, window));
        targets.extend(with_clients(2, window));
        targets.extend(with_clients(200, window));
        println!();
        targets
    });
    on_own_thread.join().unwrap()
}
