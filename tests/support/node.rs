//! The daemon on simulated clocks, with real processes in stand-in cgroups.

use super::{Program, Rig, Sandbox, StandInCgroups};
use nix::sys::signal::Signal;
use std::process::Command;

pub struct Node {
    pub rig: Rig,
    pub cgroups: StandInCgroups,
    pub workers: Vec<Program>,
}

impl Node {
    /// Starts a process in each of these cgroups. In scenarios, `$0` and so on stand for their PIDs.
    pub fn start(paths: &[&str], scenario: &str) -> Self {
        Self::start_with(paths, scenario, |_, _| {})
    }

    pub fn start_with(paths: &[&str], scenario: &str, prepare: impl FnOnce(&mut Command, &Sandbox)) -> Self {
        let workers: Vec<Program> = paths.iter().map(|_| Program::workload("idle")).collect();
        let mut cgroups = None;
        let rig = Rig::start_with(&with_pids(scenario, &workers), |command, _, sandbox| {
            command.arg("--keep-pins");
            let made = cgroups.insert(StandInCgroups::new(sandbox));
            for (worker, path) in workers.iter().zip(paths) {
                made.place(worker.pid(), path);
            }
            prepare(command, sandbox);
        });
        Self { rig, cgroups: cgroups.unwrap(), workers }
    }

    /// Ends the daemon with that signal, and starts another with the same arguments that much later.
    pub fn restart(self, signal: Signal, after_ms: u64, scenario: &str) -> Self {
        Self { rig: self.rig.end(signal).restart(after_ms, &with_pids(scenario, &self.workers)), ..self }
    }

    /// The same after a stop, which removes the pins.
    pub fn stop_and_start(self, after_ms: u64, scenario: &str) -> Self {
        let left = self.rig.end(Signal::SIGTERM).without_pins();
        Self { rig: left.restart(after_ms, &with_pids(scenario, &self.workers)), ..self }
    }

    pub fn set(&self, scenario: &str) {
        self.rig.set(&with_pids(scenario, &self.workers));
    }

    #[track_caller]
    pub fn totals(&self, path: &str, names: &str) -> Vec<u64> {
        self.rig.maps.get("gpu_cgroup_tree", self.cgroups.id(path)).expect(path).pick(names)
    }

    pub fn activities(&self) -> Vec<u64> {
        self.workers.iter().map(|worker| self.rig.maps.pid_info(worker.pid())["activity"]).collect()
    }
}

pub fn with_pids(scenario: &str, workers: &[Program]) -> String {
    // From the last, so that $1 does not take a part of $10.
    let last_first = workers.iter().enumerate().rev();
    last_first
        .fold(scenario.into(), |text, (place, worker)| text.replace(&format!("${place}"), &worker.pid().to_string()))
}
