//! A real Python job with several ranks, each on a simulated GPU of its own, under a running bridge.

use super::{Daemon, Finished, Program, STALLS, Sandbox, Simulator, StandInCgroups, eventually, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use std::fs;
use std::process::Command;
use std::time::Duration;

pub const PYTHON_UNIT: &str = "train.service";
const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

pub struct PythonJob {
    pub launcher: Program,
    /// The PID of each.
    pub ranks: Vec<u64>,
    pub daemon: Daemon,
    pub driver: Simulator,
    pub sandbox: Sandbox,
}

pub fn children_of(pid: u64) -> Vec<u64> {
    let parent = |child: u64| {
        let status = fs::read_to_string(format!("/proc/{child}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse::<u64>().ok())
    };
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&child| parent(child) == Some(pid)).collect()
}

fn family_of(pid: u64) -> Vec<u64> {
    std::iter::once(pid).chain(children_of(pid).into_iter().flat_map(family_of)).collect()
}

impl PythonJob {
    /// A scenario of tests/programs/python-job.py.
    pub fn start(ranks: usize, scenario: &str) -> Self {
        Self::start_with(&["python3"], "python-job.py", ranks, scenario)
    }

    /// `runner` is the command that takes the script.
    pub fn start_with(runner: &[&str], script: &str, ranks: usize, scenario: &str) -> Self {
        let sandbox = Sandbox::new();
        let driver = sandbox.simulator("");
        let mut command = Command::new(runner[0]);
        command.args(&runner[1..]).arg(std::path::Path::new(PROGRAMS).join(script)).arg(sandbox.path("driver"));
        command.args([&ranks.to_string(), scenario]).env("PYTHONDONTWRITEBYTECODE", "1").env_remove("RANK");
        let launcher = Program::spawn(&mut command);
        let mut pids = vec![0; ranks];
        for _ in 0..ranks {
            let line = launcher.line_within(Duration::from_secs(300)).expect("a rank did not start");
            let (rank, pid) = line.split_once(' ').unwrap();
            pids[rank.parse::<usize>().unwrap()] = pid.parse().unwrap();
        }
        let cgroups = StandInCgroups::new(&sandbox);
        let line = |(gpu, &pid): (usize, &u64)| {
            cgroups.place(pid, &format!("/system.slice/{PYTHON_UNIT}"));
            format!("process gpu={gpu} pid={pid} sm=100 phases=job{gpu}\n")
        };
        let processes: String = pids.iter().enumerate().map(line).collect();
        driver.set(&format!("driver gpus={ranks} window_ms=167\ngpu sm=0 throttle=0\n{processes}"));
        let (daemon, maps) = Daemon::start(&sandbox, &driver.arguments());
        eventually("the ranks", || maps.pids().len() == ranks);
        Self { launcher, ranks: pids, daemon, driver, sandbox }
    }

    /// For the launcher and its descendants, which is all that it traces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.command_without_target(arguments);
        command.arg(format!("--pid={}", self.launcher.pid()));
        command
    }

    /// For the ranks' unit, which has only the ranks themselves.
    pub fn command_for_unit(&self, arguments: &str) -> Command {
        let mut command = self.command_without_target(arguments);
        StandInCgroups::show_to(&mut command, &self.sandbox);
        command
    }

    fn command_without_target(&self, arguments: &str) -> Command {
        let mut command = Command::new(STALLS);
        command.arg("--pin-dir").arg(&self.sandbox.pins).args(arguments.split_whitespace());
        command.current_dir(self.sandbox.path("")).env_clear();
        command
    }

    pub fn trace(&self, arguments: &str) -> Finished {
        run(&mut self.command(arguments))
    }

    pub fn report(&self, seconds: u64) -> Value {
        let finished = self.trace(&format!("--duration={seconds}s --format=json"));
        serde_json::from_str(&finished.stdout).expect(&finished.stderr)
    }

    /// Traces until the job has reached the state that the test needs, and returns the last report in any case.
    pub fn report_once(&self, seconds: u64, is_ready: impl Fn(&Value) -> bool) -> Value {
        (0..2).map(|_| self.report(seconds)).find(is_ready).unwrap_or_else(|| self.report(seconds))
    }

    pub fn kill_all(&self) {
        let family = family_of(self.launcher.pid());
        // They are stopped first, so that none prints a traceback about its peers.
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            family.iter().for_each(|&pid| _ = kill(Pid::from_raw(pid as i32), signal));
        }
    }
}

impl Drop for PythonJob {
    fn drop(&mut self) {
        self.kill_all();
    }
}

/// The names of the functions in a list of frames, innermost first.
pub fn functions(frames: &Value) -> Vec<&str> {
    frames.as_array().into_iter().flatten().map(|frame| frame["function"].as_str().unwrap()).collect()
}
