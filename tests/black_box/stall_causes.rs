//! gpu-stalls finds the cause that was planted. A CPU limit and a slow disk are planted in the guests.

use crate::support::*;
use nix::sched::{CloneFlags, CpuSet, sched_setaffinity, unshare};
use nix::unistd::Pid;
use std::io::{Read, Write};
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
            run(std::process::Command::new("renice").args(["3", &loader.to_string()]));
        }
        (job, hogs)
    });
}

#[test]
#[ignore = "needs the CPUs to itself: make test-stalls"]
fn network() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    assert_eq!(run(std::process::Command::new("ip").args(["link", "set", "lo", "up"])).code, Some(0));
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
