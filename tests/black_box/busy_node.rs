//! A node with something for every tool to show.

use crate::support::*;
use std::fs;
use std::process::Command;

pub const POD_UID: &str = "0f3a9c52-7d14-4b6e-9a21-5c8e7b40d913";
pub const CONTAINER_ID: &str = "4e1f0c9ab7d2365880aa17c3de94f6b20b5d7c1e9f3a48d6c2e07b19a5f4d38c";
pub const POD: &str = "recommendations/ranker-finetune-7d9f8c6b5-x2k4q";

/// GPU 0 has a busy job, 1 is split and has a unit, 2 has a fault and a warning, and 3 an idle pod.
pub struct BusyNode {
    pub daemon: Daemon,
    workers: [Program; 3],
    _driver: Simulator,
    pub sandbox: Sandbox,
}

impl BusyNode {
    pub fn start(gpus: u64) -> Self {
        Self::start_in(Sandbox::new(), gpus, "")
    }

    /// Besides, the job has been given GPU 2 in place of the one that it uses, and has caused an Xid.
    pub fn start_with_allocation() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("host/run/gpu-ebpf-bridge/allocations/4812", "job=4812\ngpus=2\n");
        let arguments = format!("--host-path={} {}", sandbox.path("host").display(), sandbox.log_in_kernel(""));
        let node = Self::start_in(sandbox, 4, &arguments);
        let job = node.workers[0].pid();
        node.sandbox.log_in_kernel(&format!("NVRM: Xid (PCI:000f:a0:00): 31, pid={job}, name=workload, Ch 00000008"));
        node
    }

    fn start_in(sandbox: Sandbox, gpus: u64, arguments: &str) -> Self {
        let cgroups = StandInCgroups::new(&sandbox);
        let slice = format!("kubepods-burstable-pod{}.slice", POD_UID.replace('-', "_"));
        let paths = [
            "/system.slice/slurmstepd.scope/job_4812/step_0/user/task_0",
            "/system.slice/inference.service",
            &format!("/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-{CONTAINER_ID}.scope"),
        ];
        let workers = paths.map(|path| {
            let worker = Program::workload("idle");
            cgroups.place(worker.pid(), path);
            worker
        });
        cgroups.populate("/system.slice/slurmstepd.scope/job_4812", true);
        fs::create_dir_all(sandbox.path(&format!("host/var/log/pods/{}_{POD_UID}", POD.replace('/', "_")))).unwrap();
        let [job, unit, pod] = workers.each_ref().map(Program::pid);
        let driver = sandbox.simulator(&format!(
            "driver gpus={gpus}
             gpu gpm=1 energy_since_ms=1
             gpu index=1 mig=1 sm_active_5=6000 sm_active_6=0
             gpu index=2 action=1 remap_pending=1 name=A%22}}%201%0a%5c
             gpu index=3 sm=0 sm_active=0
             process gpu=0 pid={job} sm=40 memory={}
             process gpu=1 pid={unit} instance=5
             process gpu=3 pid={pod} sm=0 memory={}",
            4096 * MIB,
            8192 * MIB
        ));
        let (daemon, _) = Daemon::start(&sandbox, &format!("{} --poll-interval=500ms {arguments}", driver.arguments()));
        Self { daemon, workers, _driver: driver, sandbox }
    }

    pub fn host_flag(&self) -> String {
        format!("--host-path={}", self.sandbox.path("host").display())
    }

    pub fn tool(&self, arguments: &str) -> Command {
        self.sandbox.bridge(&format!("{arguments} {}", self.host_flag()))
    }
}
