//! What gpu-stalls costs the job that it traces, and the rest of the machine.

use super::Target;
use super::support::*;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

const PAIRS: usize = 5;

fn start_tracing(job: &StalledJob) -> Daemon {
    let report = std::fs::File::create(job.sandbox.path("report")).unwrap();
    let tracer = Daemon::spawn(job.command("--duration=1h --format=json").stdout(report));
    tracer.wait_for_log("Tracing");
    tracer
}

/// The shortest of a time without and with tracing, measured in turns. A busy machine can only add to it.
fn without_and_with(job: &StalledJob, measure: impl Fn() -> f64) -> [f64; 2] {
    let (mut without, mut with) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..PAIRS {
        without = without.min(measure());
        let mut tracer = start_tracing(job);
        with = with.min(measure());
        tracer.stop(Signal::SIGINT);
    }
    [without, with]
}

/// Two threads on one CPU wake each other through pipes.
fn context_switch_ns() -> f64 {
    const ROUNDS: u32 = 100_000;
    let ((mut asked, mut ask), (mut answered, mut answer)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let play = move || {
        let mut first_cpu = CpuSet::new();
        first_cpu.set(0).unwrap();
        sched_setaffinity(Pid::from_raw(0), &first_cpu).unwrap();
        std::thread::spawn(move || while asked.read_exact(&mut [0]).and_then(|()| answer.write_all(&[0])).is_ok() {});
        let started = Instant::now();
        for _ in 0..ROUNDS {
            ask.write_all(&[0]).and_then(|()| answered.read_exact(&mut [0])).unwrap();
        }
        started.elapsed().as_nanos() as f64 / f64::from(2 * ROUNDS)
    };
    std::thread::spawn(play).join().unwrap()
}

fn throughput_loss_pct(window: Duration) -> f64 {
    let job = StalledJob::start("cpu 2", "");
    let [alone, traced] = without_and_with(&job, || {
        job.truth();
        std::thread::sleep(window / PAIRS as u32);
        1.0 / job.truth().1
    });
    100.0 * (traced - alone) / traced
}

/// After that long, and after three times as long.
fn resident_mib_with_many_threads(window: Duration) -> [f64; 2] {
    let job = StalledJob::start("threads 100 10000", "");
    eventually("the threads", || {
        std::fs::read_dir(format!("/proc/{}/task", job.trainer.pid())).unwrap().count() > 10_000
    });
    let mut tracer = start_tracing(&job);
    let sizes = [window, window * 2].map(|pause| {
        std::thread::sleep(pause);
        tracer.resident_kib() as f64 / 1024.0
    });
    tracer.stop(Signal::SIGINT);
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(job.sandbox.path("report")).unwrap()).unwrap();
    println!(
        "With 10,000 threads, gpu-stalls finds {} and drops {}.\n",
        report["causes"][0]["cause"], report["dropped"]
    );
    sizes
}

pub fn measure_all(_: Option<&str>, window: Duration) -> Vec<Target> {
    let [alone_ns, traced_ns] = without_and_with(&StalledJob::start("sleep 1000", ""), context_switch_ns);
    let [early_mib, late_mib] = resident_mib_with_many_threads(window);
    [
        ("added to a wake-up and context switch outside the workload, ns", traced_ns - alone_ns, 200.0),
        ("throughput that a job with steps of 4 ms loses, %", throughput_loss_pct(window), 2.0),
        ("resident memory with 10,000 threads, MiB", late_mib, 128.0),
        ("the same, as a multiple of that after a third of the time", late_mib / early_mib, 1.25),
    ]
    .map(|(what, measured, limit)| (format!("gpu-stalls: {what}"), measured, limit))
    .into()
}
