//! All that a trace found out, as plain data. Nothing here looks at the machine.

pub mod chain;
pub mod feeder;
pub mod gpu_log;
pub mod history;
pub mod process;
pub mod record;
pub mod stacks;
pub mod thread;
pub mod unfinished;
pub mod wait;

use feeder::Feeder;
use gpu_log::{GpuLog, mean};
use history::History;
use process::{Process, Unfinished};
use record::TurnRecord;
use stacks::Stacks;
use std::collections::{BTreeMap, HashMap};
use thread::Thread;
use unfinished::{Blocker, Guesser};

/// A workload, or a process with its descendants.
#[derive(Clone, Default, serde::Serialize)]
pub struct Subject {
    /// As `--workloads` has them, or "process" and the process's name and PID.
    pub kind: &'static str,
    pub name: String,
    pub id: String,
    #[serde(skip)]
    pub label: String,
    #[serde(skip)]
    pub cgroup_id: Option<u64>,
}

/// All that was found out about one workload.
#[derive(Default)]
pub struct Observation {
    pub subject: Subject,
    pub gpus: GpuLog,
    /// By PID, for every process of it that has held a GPU.
    pub feeders: BTreeMap<u32, Feeder>,
}

/// What did not fit into the buffers.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub struct Losses {
    pub context_switches: u64,
    pub threads: u64,
    pub stacks: u64,
}

#[derive(Default)]
pub struct Trace {
    pub observations: Vec<Observation>,
    pub history: History,
    pub stacks: Stacks,
    pub processes: BTreeMap<u32, Process>,
    /// By thread, for those that had been waiting for long when the trace ended.
    pub blockers: HashMap<u32, Blocker>,
    pub started_ns: u64,
    pub ended_ns: u64,
    pub losses: Losses,
}

impl Trace {
    pub fn starting_at(started_ns: u64, subjects: impl IntoIterator<Item = Subject>) -> Self {
        let observations = subjects.into_iter().map(|subject| Observation { subject, ..Default::default() }).collect();
        let history = History::starting_at(started_ns);
        Self { observations, history, started_ns, ended_ns: started_ns, ..Self::default() }
    }

    pub fn add_turn(&mut self, turn: &TurnRecord) {
        self.history.add(turn);
        if self.history.is_full() {
            self.count_time(Thread::settled_until_ns);
            self.history.make_room();
        }
    }

    pub fn finish(&mut self, ended_ns: u64, unfinished: &[Unfinished]) {
        self.ended_ns = ended_ns;
        for (turn, wait, blocker) in Guesser::new(self, unfinished).last_turns() {
            self.history.add_with_wait(&turn, wait);
            self.blockers.extend(blocker.map(|blocker| (turn.tid, blocker)));
        }
        self.count_time(|thread| thread.known_until_ns);
    }

    /// Takes from the history what must outlast it.
    fn count_time(&mut self, until_ns: fn(&Thread) -> u64) {
        for (tid, samples) in &mut self.stacks.samples {
            let Some(thread) = self.history.threads.get(tid) else { continue };
            let settled_ns = until_ns(thread);
            for sample in samples.iter_mut().filter(|sample| sample.doing.is_none() && sample.at_ns < settled_ns) {
                let turn = thread.turns.get(thread.turns.partition_point(|turn| turn.back_at_ns <= sample.at_ns));
                let mut phases = turn.into_iter().flat_map(|turn| turn.phases());
                sample.doing = phases.find(|(span, _)| span.contains(&sample.at_ns)).map(|(_, wait)| wait);
            }
        }
        let mut by_process: HashMap<u32, Vec<(u32, &Thread)>> = HashMap::new();
        for (&tid, thread) in self.history.threads.iter().filter(|(_, thread)| thread.holds_gpu) {
            by_process.entry(thread.pid).or_default().push((tid, thread));
        }
        for seen in &mut self.observations {
            for (&pid, feeder) in &mut seen.feeders {
                let Some(threads) = by_process.get_mut(&pid) else { continue };
                // In Python, the threads that run no Python are the libraries' own.
                if !self.stacks.of_thread(pid).is_empty() {
                    threads.retain(|&(tid, _)| !self.stacks.of_thread(tid).is_empty());
                }
                let idle_share = mean(seen.gpus.used_by(pid).filter_map(|(_, log)| log.idle_share())).unwrap_or(1.0);
                let Some(tid) = feeder::choose(threads, 1.0 - idle_share, feeder.held.end - feeder.held.start) else {
                    continue;
                };
                feeder.catch_up(&self.history, tid, self.stacks.of_thread(tid), until_ns(&self.history.threads[&tid]));
            }
        }
    }

    /// The nearest process that holds a GPU, among this one and its ancestors.
    pub fn rank_process_of(&self, pid: u32) -> Option<u32> {
        let lineage = std::iter::successors(Some(pid), |pid| Some(self.processes.get(pid)?.parent));
        // Reused PIDs can make a loop of the parents.
        lineage.take(64).find(|pid| self.observations.iter().any(|seen| seen.feeders.contains_key(pid)))
    }
}
