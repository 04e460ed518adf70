//! A real trainer with loaders (tests/programs/stalled-job.c) that drives a simulated GPU, under a running bridge.

use super::{Daemon, Finished, Program, Sandbox, Simulator, StandInCgroups, built, eventually, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::process::Command;

pub const STALLS: &str = match option_env!("STALLS_BINARY") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_gpu-stalls"),
};

pub struct StalledJob {
    pub trainer: Program,
    pub loaders: Vec<u64>,
    pub daemon: Daemon,
    pub driver: Simulator,
    pub sandbox: Sandbox,
}

impl StalledJob {
    /// `arguments` are the job's, after its file. `settings` are more lines for the scenario.
    pub fn start(arguments: &str, settings: &str) -> Self {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator("");
        let trainer = Program::spawn(
            Command::new(built("stalled-job")).arg(sandbox.path("driver/job")).args(arguments.split(' ')),
        );
        let loaders = trainer.line().split(' ').map(|pid| pid.parse().unwrap()).collect();
        // In the root cgroup it is in no workload, so that nothing of this machine's is traced with it.
        StandInCgroups::new(&sandbox).place(trainer.pid(), "/");
        driver.set(&format!("gpu sm=0 throttle=0\nprocess pid={} sm=100 phases=job\n{settings}", trainer.pid()));
        let (daemon, maps) = Daemon::start(&sandbox, &driver.arguments());
        eventually("the trainer", || maps.pids() == [trainer.pid()]);
        Self { trainer, loaders, daemon, driver, sandbox }
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(STALLS);
        command.arg("--pin-dir").arg(&self.sandbox.pins).arg(format!("--pid={}", self.trainer.pid()));
        command.args(arguments.split_whitespace()).current_dir(self.sandbox.path("")).env_clear();
        command
    }

    pub fn trace(&self, arguments: &str) -> Finished {
        run(&mut self.command(arguments))
    }

    pub fn report(&self, seconds: u64) -> serde_json::Value {
        let finished = self.trace(&format!("--duration={seconds}s --format=json"));
        serde_json::from_str(&finished.stdout).expect(&finished.stderr)
    }

    /// By the job's own clock, since the last call: the percentage of the time idle, and the steps a second.
    pub fn truth(&self) -> (f64, f64) {
        kill(Pid::from_raw(self.trainer.pid() as i32), Signal::SIGUSR1).unwrap();
        let line = self.trainer.line();
        let (idle_pct, rate) = line.split_once(' ').unwrap();
        (idle_pct.parse().unwrap(), rate.parse().unwrap())
    }
}
