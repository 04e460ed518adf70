//! What gpu-stalls costs the job that it traces, and the rest of the machine.
//! `PARTS=stalls-switch`, `stalls-ranks`, `stalls-steps` or `stalls-threads` runs one section alone.

use super::Target;
use super::support::{Daemon, PythonJob, StalledJob, built, children_of, eventually};
use aya::programs::BtfTracePoint;
use aya::{Btf, Ebpf};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::sys::time::TimeValLike;
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ROUNDS: u32 = 5;

fn start_tracing(job: &StalledJob) -> Daemon {
    let report = std::fs::File::create(job.sandbox.path("report")).unwrap();
    let tracer = Daemon::spawn(job.command("--duration=1h --format=json").stdout(report));
    tracer.wait_for_log("Tracing");
    tracer
}

/// The shortest time in each setting, measured in turns. A busy machine can only add to it.
fn shortest<const N: usize>(measure_each: impl Fn() -> [f64; N]) -> [f64; N] {
    let keep_shorter = |best: [f64; N], next: [f64; N]| std::array::from_fn(|at| best[at].min(next[at]));
    (0..ROUNDS).map(|_| measure_each()).fold([f64::INFINITY; N], keep_shorter)
}

/// `tracer` is dropped, and so ends, after the measurement.
fn beside<Tracer>(tracer: Tracer, measure: impl Fn() -> f64) -> f64 {
    let measured = measure();
    drop(tracer);
    measured
}

fn attach_empty_programs() -> Ebpf {
    let (mut programs, kernel_types) =
        (Ebpf::load_file(built("empty-hooks.bpf.o")).unwrap(), Btf::from_sys_fs().unwrap());
    for name in ["sched_switch", "sched_waking"] {
        let program: &mut BtfTracePoint = programs.program_mut(name).unwrap().try_into().unwrap();
        program.load(name, &kernel_types).unwrap();
        program.attach().unwrap();
    }
    programs
}

/// Two threads on one CPU wake each other through pipes.
fn context_switch_ns() -> f64 {
    const EXCHANGES: u32 = 30_000;
    let ((mut asked, mut ask), (mut answered, mut answer)) = (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    let play = move || {
        let mut first_cpu = CpuSet::new();
        first_cpu.set(0).unwrap();
        sched_setaffinity(Pid::from_raw(0), &first_cpu).unwrap();
        std::thread::spawn(move || while asked.read_exact(&mut [0]).and_then(|()| answer.write_all(&[0])).is_ok() {});
        let started = Instant::now();
        for _ in 0..EXCHANGES {
            ask.write_all(&[0]).and_then(|()| answered.read_exact(&mut [0])).unwrap();
        }
        started.elapsed().as_nanos() as f64 / f64::from(2 * EXCHANGES)
    };
    std::thread::spawn(play).join().unwrap()
}

fn switch(_: Duration) -> Vec<Target> {
    let job = StalledJob::start("sleep 1000", "");
    let quickest = || shortest(|| [context_switch_ns()])[0];
    let [alone_ns, empty_ns, traced_ns] =
        shortest(|| [quickest(), beside(attach_empty_programs(), quickest), beside(start_tracing(&job), quickest)]);
    let (by_empty_ns, by_tracer_ns) = (empty_ns - alone_ns, traced_ns - alone_ns);
    println!(
        "To a context switch of {alone_ns:.0} ns, two empty programs add {by_empty_ns:.0} ns, and gpu-stalls {by_tracer_ns:.0} ns.\n"
    );
    vec![(
        "added to a context switch, as a multiple of what two empty programs add".into(),
        by_tracer_ns / by_empty_ns,
        2.5,
    )]
}

fn loss_pct(step_alone: f64, step_traced: f64) -> f64 {
    100.0 * (step_traced - step_alone) / step_traced
}

fn short_steps(window: Duration) -> Vec<Target> {
    let job = StalledJob::start("cpu 2", "");
    let step = || {
        job.truth();
        std::thread::sleep(window / ROUNDS);
        1.0 / job.truth().1
    };
    let [alone, traced] = shortest(|| [step(), beside(start_tracing(&job), step)]);
    vec![("throughput that a job with steps of 4 ms loses, %".into(), loss_pct(alone, traced), 2.0)]
}

fn cpu_of_ended_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().unsigned_abs())
}

/// The job keeps two CPUs busy, and all of its GPUs are idle enough that every process's stacks are read.
fn ranks(window: Duration) -> Vec<Target> {
    const START: Duration = Duration::from_secs(1);
    let job = PythonJob::start(8, "computing_steps");
    let processes: Vec<u64> = job.ranks.iter().flat_map(|&rank| children_of(rank).into_iter().chain([rank])).collect();
    let cpu_of = |&pid: &u64| Duration::from(clock_getcpuclockid(Pid::from_raw(pid as i32)).unwrap().now().unwrap());
    let cpu_time = || processes.iter().map(cpu_of).sum::<Duration>();
    // Its steps are a fixed amount of computing. Counted in CPU time, they do not change with the machine's speed,
    // which drifts by more than the limit within seconds.
    let step_after = |pause: Duration| {
        std::thread::sleep(pause);
        let (started, before) = (Instant::now(), cpu_time());
        std::thread::sleep(window * 2 / ROUNDS);
        started.elapsed().div_duration_f64(cpu_time() - before)
    };
    // A py-spy that is missing, or has ended, gives no figure.
    let beside_py_spy = || {
        let mut command = Command::new("py-spy");
        command.args(["record", "--nonblocking", "--subprocesses", "--pid", &job.launcher.pid().to_string()]);
        command.arg("--output").arg(job.sandbox.path("flames.svg")).stdout(Stdio::null());
        Command::new("py-spy").arg("--version").output().ok()?;
        let mut py_spy = Daemon::spawn(&mut command);
        Some(step_after(START)).filter(|_| py_spy.is_running())
    };
    let start_tracing = || Daemon::spawn(job.command("--duration=1h").stdout(Stdio::null()));
    let loss = |_| loss_pct(step_after(Duration::ZERO), beside(start_tracing(), || step_after(START)));
    let mut losses_pct: Vec<f64> = (0..3 * ROUNDS).map(loss).collect();
    losses_pct.sort_by(f64::total_cmp);
    match (step_after(Duration::ZERO), beside_py_spy()) {
        (alone, Some(spied)) => {
            println!("py-spy record --nonblocking --subprocesses costs 8 ranks {:.1}%.\n", loss_pct(alone, spied));
        }
        (_, None) => println!("SKIPPED the comparison with py-spy, which did not run: pip install py-spy\n"),
    }
    let before = cpu_of_ended_children();
    let report = job.report(10);
    println!(
        "A whole trace of 10 s, with its start and its readers, takes {:.2?} of CPU.\n",
        cpu_of_ended_children() - before
    );
    assert!(report["causes"][0]["stacks"][0].is_object(), "no stacks were read: {report:#}");
    vec![("throughput that 8 Python ranks lose, with stacks on, %".into(), losses_pct[losses_pct.len() / 2], 2.0)]
}

/// The threads fill the history in 20 s. From then on it must not grow.
fn many_threads(_: Duration) -> Vec<Target> {
    let job = StalledJob::start("threads 100 10000", "");
    eventually("the threads", || {
        std::fs::read_dir(format!("/proc/{}/task", job.trainer.pid())).unwrap().count() > 10_000
    });
    let mut tracer = start_tracing(&job);
    let [early_mib, late_mib] = [Duration::from_secs(21); 2].map(|pause| {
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
    vec![
        ("resident memory with 10,000 threads, MiB".into(), late_mib, 128.0),
        ("the same, as a multiple of that after half of the time".into(), late_mib / early_mib, 1.25),
    ]
}

pub fn measure_all(_: Option<&str>, window: Duration) -> Vec<Target> {
    let sections: [(&str, fn(_) -> _); _] = [
        ("stalls-switch", switch),
        ("stalls-ranks", ranks),
        ("stalls-steps", short_steps),
        ("stalls-threads", many_threads),
    ];
    let wanted = std::env::var("PARTS").unwrap_or_default();
    let chosen = sections.into_iter().filter(|(name, _)| wanted.contains(name) || !wanted.contains("stalls-"));
    let targets = chosen.flat_map(|(_, section)| section(window));
    targets.map(|(what, measured, limit)| (format!("gpu-stalls: {what}"), measured, limit)).collect()
}
