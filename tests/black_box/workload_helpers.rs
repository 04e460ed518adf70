//! The header's helpers for workloads and busy shares. The guests call them from real pods and jobs.

use crate::support::*;
use nix::sys::signal::Signal;

#[test]
fn a_program_finds_its_own_workload_with_no_level_until_the_data_is_stale() {
    let sandbox = Sandbox::new();
    let driver = sandbox.simulator("driver gpus=2");
    let (mut daemon, maps) = Daemon::start(&sandbox, &driver.arguments());
    let mut program = Program::consumer(&sandbox, "workloads");
    assert_eq!(program.ask("own_workload 0"), [0; 0]);
    driver.set(&format!("driver gpus=2\nprocess gpu=1 pid={} sm=41", program.pid()));
    for request in ["own_workload 0", "own_workload 1"] {
        eventually(request, || program.ask(request) == [maps.keys("gpu_workload"), vec![0b10, 41 + 1]].concat());
    }
    daemon.stop(Signal::SIGKILL);
    eventually("stale data", || program.ask("own_workload 0").is_empty() && program.ask("own_workload 1").is_empty());
}

#[test]
fn a_share_of_0_is_not_unknown() {
    let (sandbox, worker) = (Sandbox::new(), Program::workload("idle"));
    let (cgroup, pid) = (StandInCgroups::new(&sandbox).place(worker.pid(), "/a.service"), worker.pid());
    let driver = sandbox.simulator("");
    let _running = Daemon::start(&sandbox, &driver.arguments());
    let mut program = Program::consumer(&sandbox, "workloads");
    for (scenario, share) in
        [("gpu sm=60\nPID sm=60", 60), ("gpu sm=0\nPID sm=0", 0), ("gpu mig=1\nPID instance=5", -1)]
    {
        driver.set(&scenario.replace("PID", &format!("process pid={pid}")));
        eventually(scenario, || program.ask(&format!("busy_shares {pid} {cgroup}")) == [(share + 1) as u64; 2]);
    }
}

#[test]
fn short_stalls_show_in_the_share_although_they_never_read_idle() {
    for window_ms in [167, 500, 1000] {
        let script = format!(
            "window = '{window_ms}ms'\nrepeat = '100ms'\nstep = [{{ process = 1, load = 100 }}, {{ at = '70ms', process = 1, load = 0 }}]"
        );
        let rig = Rig::start_with("", |command, _, sandbox| {
            sandbox.write("stalls.toml", script);
            command.args(["--mode=mock", "--mock-scenario"]).arg(sandbox.path("stalls.toml"));
        });
        rig.run(2000);
        rig.each_tick(3000, |_| {
            let [activity, share] = rig.maps.pid_info(100_000).pick("activity busy_pct")[..] else { panic!() };
            assert!(activity == ACTIVITY_BUSY && share.abs_diff(70) <= 8, "{share} at {window_ms} ms");
        });
    }
}
