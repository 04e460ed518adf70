//! The real binaries of earlier releases, before this one on the same pins.

use crate::support::*;
use nix::sys::signal::Signal;
use std::process::Command;

const FIRST: &str = "81bf304";
const RELEASES: [&str; 3] = [FIRST, "51af1ac", "9446079"];

fn start_release(commit: &str, sandbox: &Sandbox, driver: &Simulator) -> (Daemon, Maps) {
    let mut command = Command::new(built(&format!("../system/released/{commit}/gpu-ebpf-bridge")));
    command.args(driver.arguments().split(' ')).arg("--keep-pins").arg("--pin-dir").arg(&sandbox.pins);
    StandInCgroups::show_to(&mut command, sandbox);
    let mut daemon = Daemon::spawn(&mut command);
    let maps = daemon.wait_for_data(sandbox);
    (daemon, maps)
}

#[test]
#[ignore = "needs the earlier releases: make test-service"]
fn the_maps_of_each_release_are_adopted_whole() {
    for (commit, signal) in RELEASES.into_iter().flat_map(|it| [(it, Signal::SIGTERM), (it, Signal::SIGKILL)]) {
        let (sandbox, worker) = (Sandbox::new(), Program::workload("idle"));
        let (cgroup, pid) = (StandInCgroups::new(&sandbox).place(worker.pid(), "/a.service"), worker.pid());
        let driver = sandbox.simulator("");
        let (mut old, maps) = start_release(commit, &sandbox, &driver);
        driver.set(&format!("process pid={pid} memory=9000\nxid code=48"));
        let held = || maps.get("gpu_cgroup_tree", cgroup).map_or(0, |totals| totals["held_ns"]);
        eventually("a history", || {
            maps.info(0)["xid_count"] == 1 && maps.pids() == [pid] && (commit == FIRST || held() > SECOND / 2)
        });
        old.stop(signal);
        let held_before = held();
        driver.set(&format!("process pid={pid} memory=5"));
        let (_new, adopted) = Daemon::start(&sandbox, &driver.arguments());
        assert!(maps.ids().iter().all(|id| adopted.ids().contains(id)), "{commit}");
        assert_eq!(maps.info(0).pick("health xid_count last_xid"), [HEALTH_FAULTED, 1, 48], "{commit}");
        assert_eq!(maps.pid_info(pid)["peak_gpu_memory"], 9000, "{commit}");
        eventually("the workload", || {
            adopted.get("gpu_workload", cgroup).is_some_and(|it| it["held_ns"] > held_before)
        });
        assert!(adopted.get("gpu_workload", cgroup).unwrap()["held_ns"] < held_before + 10 * SECOND);
        assert_eq!(sandbox.events_of("process_start").len(), 1, "{commit}");
    }
}
