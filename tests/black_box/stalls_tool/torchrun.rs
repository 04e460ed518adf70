//! gpu-stalls on real torchrun jobs. PyTorch is too large for every run, so `make test-torchrun` runs these.

use crate::support::{PythonJob, assert_contains, children_of, functions};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

fn start(ranks: usize, scenario: &str) -> PythonJob {
    let torchrun = std::env::var("TORCHRUN").unwrap_or("torchrun".into());
    let ranks_flag = format!("--nproc-per-node={ranks}");
    let runner = [
        "env",
        "GLOO_SOCKET_IFNAME=lo",
        "OMP_NUM_THREADS=1",
        &torchrun,
        "--standalone",
        "--local-addr=127.0.0.1",
        &ranks_flag,
    ];
    PythonJob::start_with(&runner, "torchrun-job.py", ranks, scenario)
}

#[test]
#[ignore = "needs PyTorch: make test-torchrun"]
fn a_slow_rank_is_named_with_its_cause_and_line() {
    for (ranks, scenario, cause, function) in [
        (8, "slow_loader", "cpu", "slow_transform"),
        (2, "checkpoint", "disk", "save_checkpoint"),
        (2, "gil", "cpu", "format_records"),
    ] {
        let report = start(ranks, scenario).report(10);
        let first = &report["causes"][0];
        assert_eq!(
            json!([report["straggler"]["rank"], first["cause"], report["hang"]]),
            json!([1, cause, null]),
            "{report:#}"
        );
        assert!(functions(&first["stacks"][0]["frames"]).contains(&function), "{report:#}");
    }
}

#[test]
#[ignore = "needs PyTorch: make test-torchrun"]
fn each_kind_of_hang_has_its_suspect() {
    for (ranks, scenario, function, words) in [
        (2, "hang_on_socket", "fetch_from_dead_server", "a socket to 127.0.0.1:"),
        (4, "hang_on_lock", "take_lock_twice", "a lock"),
        (2, "hang_in_worker", "__next__", "which waits for a socket to 127.0.0.1:"),
        (3, "hang_in_other_collective", "barrier", "the other ranks"),
        (2, "healthy", "__next__", "which is stopped"),
    ] {
        let job = start(ranks, scenario);
        if scenario == "healthy" {
            kill(Pid::from_raw(children_of(job.ranks[1])[0] as i32), Signal::SIGSTOP).unwrap();
        }
        let report = job.report_once(7, |report| report["hang"].is_object());
        let group = &report["hang"]["groups"][0];
        assert_eq!(report["hang"]["suspects"], json!([job.ranks[1]]), "{scenario}: {report:#}");
        assert!(functions(&group["frames"]).contains(&function), "{scenario}: {report:#}");
        assert_contains(group["waits_for"].as_str().unwrap(), &[words]);
    }
}

#[test]
#[ignore = "needs PyTorch: make test-torchrun"]
fn healthy_jobs_have_neither() {
    for (ranks, scenario) in [(4, "healthy"), (2, "long_steps")] {
        let report = start(ranks, scenario).report(10);
        assert_eq!([&report["straggler"], &report["hang"]], [&Value::Null; 2], "{report:#}");
    }
}
