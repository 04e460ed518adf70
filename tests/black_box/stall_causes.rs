//! gpu-stalls finds the cause that was planted. A CPU limit and a slow disk are planted in the guests.

use crate::support::{Program, PythonJob, StalledJob, assert_contains, functions, mount_new, run};
use nix::sched::{CloneFlags, CpuSet, sched_setaffinity, unshare};
use nix::unistd::Pid;
use serde_json::Value;
use std::io::{Read, Write};
use std::process::Command;
use std::time::Duration;

/// For both of the driver's windows, and short and long stalls. `plant` starts the job, and returns what must stay.
fn assert_found<Kept>(cause: Option<&str>, plant: impl Fn(u64, &str) -> (StalledJob, Kept)) {
    for (window_ms, stall_ms) in [(167, 20), (167, 300), (1000, 20), (1000, 300)] {
        let (job, _kept) = plant(stall_ms, &format!("driver window_ms={window_ms}"));
        std::thread::sleep(Duration::from_millis(window_ms));
        job.truth();
        let (report, (idle_pct, _)) = (job.report(3), job.truth());
        let (found_pct, first) = (report["gpu_idle_pct"].as_f64().unwrap(), &report["causes"][0]);
        println!(
            "{cause:?}, window {window_ms} ms, stalls of {stall_ms} ms: idle {found_pct}% of {idle_pct}%, {}%",
            first["pct"]
        );
        assert!((found_pct - idle_pct).abs() <= 10.0, "truly {idle_pct}% idle: {report:#}");
        assert_eq!(first["cause"].as_str(), cause, "{report:#}");
        let is_loader = |pid: u64| job.loaders.contains(&pid);
        assert!(cause.is_none() || first["threads"][0]["pid"].as_u64().is_some_and(is_loader), "{report:#}");
    }
}

fn plain(cause: &str) -> impl Fn(u64, &str) -> (StalledJob, ()) {
    move |stall_ms, settings| (StalledJob::start(&format!("{cause} {stall_ms}"), settings), ())
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn a_healthy_job_gets_no_cause() {
    assert_found(None, plain("none"));
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn cpu() {
    assert_found(Some("cpu"), plain("cpu"));
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn sleep() {
    assert_found(Some("sleep"), plain("sleep"));
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn run_queue() {
    assert_found(Some("run-queue"), |stall_ms, settings| {
        let job = StalledJob::start(&format!("light {stall_ms}"), settings);
        let hogs = [(); 7].map(|()| Program::workload("burn"));
        let mut first_cpu = CpuSet::new();
        first_cpu.set(0).unwrap();
        for pid in hogs.iter().map(Program::pid).chain(job.loaders.clone()) {
            sched_setaffinity(Pid::from_raw(pid as i32), &first_cpu).unwrap();
        }
        // A thread that has slept would otherwise go before the hogs.
        for loader in &job.loaders {
            run(Command::new("renice").args(["3", &loader.to_string()]));
        }
        (job, hogs)
    });
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn network() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert_eq!(run(Command::new("ip").args(["link", "set", "lo", "up"])).code, Some(0));
    assert_found(Some("network"), |stall_ms, settings| {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let job = StalledJob::start(&format!("network {stall_ms} {}", server.local_addr().unwrap().port()), settings);
        for mut client in server.incoming().take(job.loaders.len()).map(Result::unwrap) {
            std::thread::spawn(move || {
                while client.read_exact(&mut [0]).is_ok() {
                    std::thread::sleep(Duration::from_millis(stall_ms));
                    let _ = client.write_all(&[0]);
                }
            });
        }
        (job, ())
    });
}

/// The first cause, and the functions of its first stack.
fn first_cause(report: &Value) -> (&str, Vec<&str>) {
    let first = &report["causes"][0];
    (first["cause"].as_str().unwrap_or("none"), functions(&first["stacks"][0]["frames"]))
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn the_python_line_behind_each_cause() {
    for (ranks, scenario, cause, function, advice) in [
        (8, "slow_loader", "cpu", "slow_transform", "more loader workers"),
        (1, "endless_loader", "cpu", "compute", "more loader workers"),
        (1, "checkpoint", "disk", "save_checkpoint", "write less often"),
        (1, "garbage_collection", "cpu", "collect_garbage", "that line"),
        (1, "gil", "cpu", "format_records", "GIL"),
    ] {
        let report = PythonJob::start(ranks, scenario).report(6);
        let (found, functions) = first_cause(&report);
        assert!(found == cause && functions.contains(&function), "{scenario}: {report:#}");
        assert_contains(report["causes"][0]["advice"].as_str().unwrap(), &[advice]);
    }
    let report = PythonJob::start(1, "hidden_fetch").report(6);
    let is_cpu = |cause: &Value| cause["cause"] == "cpu" && cause["candidate"] == true;
    assert!(report["causes"].as_array().unwrap().iter().any(is_cpu), "{report:#}");
}

#[test]
#[ignore = "takes over a minute: make test-stalls"]
fn the_timer_traces_for_a_minute_before_it_tells_of_a_hang() {
    let job = PythonJob::start(2, "hang_on_lock");
    mount_new("tmpfs", "/run".as_ref());
    let [printed, metrics, report] = crate::stalls_tool::ranks::save(&job);
    assert_contains(&printed, &["it seems to hang", "no progress for 1 min"]);
    assert!(metrics.lines().any(|line| line.starts_with("gpu_bridge_stalls_hang{") && line.ends_with(" 1")));
    assert_contains(&report, &["it seemed to hang: rank 1 (GPU 1, PID ", "waits for a lock, at take_lock_twice"]);
}

#[test]
#[ignore = "needs other Pythons: make test-stalls PYTHONS=..."]
fn each_python_gives_its_lines_and_thread_names_from_a_container() {
    for python in std::env::var("PYTHONS").unwrap_or("python3".into()).split_whitespace() {
        let environment = tempfile::tempdir().unwrap();
        assert_eq!(
            run(Command::new(python).args(["-m", "venv", "--without-pip"]).arg(environment.path())).code,
            Some(0)
        );
        let inside = environment.path().join("bin/python");
        let runner = ["unshare", "--pid", "--fork", "--mount", inside.to_str().unwrap()];
        let report = PythonJob::start_with(&runner, "python-job.py", 1, "gil").report(3);
        let name = report["causes"][0]["threads"][0]["name"].as_str();
        assert_eq!((name, first_cause(&report).1.first()), (Some("logger"), Some(&"format_records")), "{python}");
        let report = PythonJob::start_with(&runner, "python-job.py", 2, "slow_storage").report(3);
        assert_eq!(first_cause(&report).1.first(), Some(&"read_sample"), "{python}");
        println!("{python}: lines and thread names were read");
    }
}
