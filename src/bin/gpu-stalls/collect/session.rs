//! Runs one trace: takes in the threads' turns, and samples the GPUs and the stacks, until the time is up, a signal
//! comes, or every process has ended.

use super::inspection::{self, Look};
use super::processes::{self, CgroupFinder};
use super::progress::Progress;
use super::sampler::{Interest, Sampler};
use super::signals::StopSignals;
use super::target::Target;
use super::tracer::Tracer;
use crate::flags::Options;
use crate::trace::feeder::Feeder;
use crate::trace::process::{Doing, Process, Unfinished};
use crate::trace::record::TurnRecord;
use crate::trace::{Losses, Trace};
use gpu_ebpf_bridge::common::Problem;
use gpu_ebpf_bridge::common::clock::{self, MILLISECOND};
use gpu_ebpf_bridge::reader::Reading;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

const SAMPLE_INTERVAL_NS: u64 = 100 * MILLISECOND;
/// The kernel's buffer holds about 29,000 turns, so this keeps up with a million a second. The pause varies, so that
/// the stack samples do not fall in step with the job.
const LEAST_PAUSE_NS: u64 = 15 * MILLISECOND;
const PAUSE_SPREAD_NS: u64 = 14 * MILLISECOND;
/// Lets samples and signals have their turn when the buffer never runs empty.
const MOST_TURNS_AT_ONCE: usize = 50_000;
const MOST_PROCESSES: usize = 4096;
/// A rank whose GPU has been idle for this much is worth more stack samples, and so are its loaders.
const NOTABLE_IDLE_SHARE: f64 = 0.05;
/// Processes are looked for among the dead once in this many samples.
const SAMPLES_PER_ROLL_CALL: u64 = 5;

struct Session<'a> {
    /// In the order of the trace's observations.
    targets: &'a [Target],
    tracer: Tracer,
    sampler: Sampler,
    cgroups: CgroupFinder,
    /// Every process that held a GPU at the last sample, and the observations that it belongs to.
    owners: HashMap<u32, Vec<usize>>,
    living: BTreeSet<u32>,
    newcomers: BTreeSet<u32>,
    /// By thread of a GPU process, when it was first seen.
    io_calls: HashMap<u32, u64>,
    wanted: Vec<(u32, Interest)>,
    trace: Trace,
}

pub fn run(targets: &[Target], options: &Options, duration_ns: u64, stop: &StopSignals) -> Result<Trace, Problem> {
    let pin_dir = &options.pin_dir;
    let mut session = Session::start(Tracer::load(pin_dir)?, targets)?;
    let started_ns = session.trace.started_ns;
    let labels: Vec<&str> = targets.iter().map(|target| target.subject.label.as_str()).collect();
    let mut progress = options.saving.is_none().then(|| Progress::start(&labels, duration_ns));
    let (mut next_sample_ns, mut samples) = (started_ns, 0);
    loop {
        let now_ns = clock::boot_ns();
        if now_ns >= next_sample_ns {
            next_sample_ns = now_ns + SAMPLE_INTERVAL_NS;
            session.sample_gpus(pin_dir, now_ns);
            if samples % SAMPLES_PER_ROLL_CALL == 0 {
                session.call_the_roll();
            }
            samples += 1;
            if let Some(progress) = &mut progress {
                progress.show(now_ns - started_ns);
            }
        }
        session.take_turns();
        session.sampler.take_answers(&mut session.trace);
        session.sampler.ask(&session.wanted, now_ns - started_ns, now_ns);
        let is_over = now_ns - started_ns >= duration_ns || session.living.is_empty();
        if is_over || stop.come_within(LEAST_PAUSE_NS + now_ns.wrapping_mul(7919) % PAUSE_SPREAD_NS) {
            return Ok(session.finish());
        }
    }
}

impl<'a> Session<'a> {
    fn start(mut tracer: Tracer, targets: &'a [Target]) -> Result<Self, Problem> {
        // The fork hook is in place before the search, so that no child slips between the two.
        tracer.attach()?;
        let (own_pid, mut cgroups) = (std::process::id(), CgroupFinder::new());
        let mut newcomers: BTreeSet<u32> = processes::all().into_iter().collect();
        newcomers.retain(|&pid| pid != own_pid && targets.iter().any(|target| target.has(pid, &mut cgroups)));
        let mut threads = Vec::new();
        for &pid in &newcomers {
            for tid in processes::threads_of(pid) {
                tracer.watch(pid, tid);
                threads.push((pid, tid, processes::name(tid)));
            }
        }
        let started_ns = clock::boot_ns();
        let mut trace = Trace::starting_at(started_ns, targets.iter().map(|target| target.subject.clone()));
        for (pid, tid, name) in threads {
            trace.history.introduce(pid, tid, name, false, started_ns);
        }
        let (owners, living, io_calls, wanted) = Default::default();
        let sampler = Sampler::new(started_ns);
        Ok(Self { targets, tracer, sampler, cgroups, owners, living, newcomers, io_calls, wanted, trace })
    }

    fn sample_gpus(&mut self, pin_dir: &Path, now_ns: u64) {
        let view = Reading::take(pin_dir)
            .map_err(|problem| format!("the bridge's maps cannot be read: {}", problem.cause))
            .and_then(|view| {
                view.staleness().map_or(Ok(view), |why| Err(format!("the bridge's data is stale: {why}")))
            });
        let mut earlier_owners = std::mem::take(&mut self.owners);
        let holders: Vec<u32> = match &view {
            Ok(view) => view.gpu_pids().collect(),
            Err(_) => earlier_owners.keys().copied().collect(),
        };
        let mut gpu_pids = vec![BTreeSet::new(); self.targets.len()];
        for pid in holders {
            let mut owners = earlier_owners.remove(&pid).unwrap_or_else(|| self.admit_gpu_process(pid, now_ns));
            // A driver can list a process for a while after its end.
            owners.retain(|_| processes::is_alive(pid));
            for &owner in &owners {
                gpu_pids[owner].insert(pid);
            }
            self.owners.insert(pid, owners);
        }
        self.extend_holds(now_ns);
        let held = view.as_ref().map(Reading::held_units);
        for (seen, pids) in self.trace.observations.iter_mut().zip(&gpu_pids) {
            seen.gpus.is_mock |= view.as_ref().is_ok_and(Reading::is_mock);
            match &held {
                Ok(held) => seen.gpus.sample(held, pids, now_ns),
                Err(why) => seen.gpus.miss(now_ns, (*why).clone()),
            }
        }
    }

    fn extend_holds(&mut self, now_ns: u64) {
        for (pid, owners) in &self.owners {
            for &owner in owners {
                self.trace.observations[owner].feeders.entry(*pid).and_modify(|feeder| feeder.held.end = now_ns);
            }
        }
    }

    /// Returns the observations that it belongs to. It may have been moved there, and so not be watched yet.
    fn admit_gpu_process(&mut self, pid: u32, now_ns: u64) -> Vec<usize> {
        let owners: Vec<usize> =
            (0..self.targets.len()).filter(|&index| self.targets[index].has(pid, &mut self.cgroups)).collect();
        if owners.is_empty() || !processes::is_alive(pid) {
            return Vec::new();
        }
        for &owner in &owners {
            self.trace.observations[owner].feeders.entry(pid).or_insert_with(|| Feeder::holding_since(now_ns));
        }
        self.admit(pid).rank = processes::rank(pid);
        for tid in processes::threads_of(pid) {
            let is_known = self.trace.history.threads.get(&tid).is_some_and(|thread| !thread.is_outsider);
            if !is_known {
                self.tracer.watch(pid, tid);
            }
            let name = if is_known { Default::default() } else { processes::name(tid) };
            self.trace.history.introduce(pid, tid, name, true, clock::boot_ns());
        }
        let threads = processes::threads_of(pid).into_iter().take(inspection::MOST_THREADS);
        self.io_calls.extend(threads.filter_map(|tid| Some((tid, processes::io_calls(tid)?))));
        owners
    }

    fn admit(&mut self, pid: u32) -> &mut Process {
        self.living.insert(pid);
        let (name, parent) = (processes::name(pid), processes::parent(pid).unwrap_or(0));
        self.trace.processes.entry(pid).or_insert(Process { name, parent, ..Process::default() })
    }

    /// Finds who has come, gone or become another program, and decides whose stacks to read.
    fn call_the_roll(&mut self) {
        for pid in std::mem::take(&mut self.newcomers) {
            if self.trace.processes.len() < MOST_PROCESSES && processes::is_alive(pid) {
                self.admit(pid);
            }
        }
        self.living.retain(|&pid| {
            let (is_alive, name) = (processes::is_alive(pid), processes::name(pid));
            let process = self.trace.processes.get_mut(&pid).filter(|_| is_alive);
            if process.is_none_or(|process| std::mem::replace(&mut process.name, name) != name) {
                self.sampler.forget(pid);
            }
            is_alive
        });
        let mut is_idle_rank = HashMap::new();
        for seen in &self.trace.observations {
            let is_idle = |pid| seen.gpus.used_by(pid).any(|(_, log)| log.idle_share() >= Some(NOTABLE_IDLE_SHARE));
            is_idle_rank.extend(seen.feeders.keys().map(|&pid| (pid, is_idle(pid))));
        }
        let interest = |&pid: &u32| match self.trace.rank_process_of(pid).map(|rank| (rank, is_idle_rank[&rank]))? {
            (_, true) => Some((pid, Interest::High)),
            (rank, false) => (rank == pid).then_some((pid, Interest::Low)),
        };
        self.wanted = self.living.iter().filter_map(interest).collect();
        self.wanted.sort_by_key(|(pid, _)| !is_idle_rank.contains_key(pid));
    }

    fn take_turns(&mut self) {
        for _ in 0..MOST_TURNS_AT_ONCE {
            let Some(turn) = self.tracer.next_turn() else { return };
            if turn.distance == 0 && !self.living.contains(&turn.pid) {
                self.newcomers.insert(turn.pid);
            }
            self.trace.add_turn(&turn);
        }
    }

    fn finish(mut self) -> Trace {
        self.call_the_roll();
        // This comes before the end, so that a wait that ends meanwhile is still seen to end.
        let mut inspection = inspection::inspect(self.living.iter().copied());
        let ended_ns = clock::boot_ns();
        self.tracer.detach();
        self.take_turns();
        self.sampler.take_answers(&mut self.trace);
        self.owners.retain(|pid, _| self.living.contains(pid));
        self.extend_holds(ended_ns);
        for (pid, open_files) in inspection.open_files {
            self.trace.processes.entry(pid).and_modify(|process| process.open_files = open_files);
        }
        for (&tid, _) in self.io_calls.iter().filter(|&(&tid, &count)| processes::io_calls(tid) > Some(count)) {
            self.trace.history.threads.entry(tid).and_modify(|thread| thread.has_done_io = true);
        }
        let turns = self.tracer.unfinished_turns().into_iter();
        let unfinished: Vec<_> = turns.map(|turn| with_look(turn, inspection.threads.remove(&turn.tid))).collect();
        self.trace.finish(ended_ns, &unfinished);
        Trace { losses: Losses { stacks: self.trace.losses.stacks, ..self.tracer.losses() }, ..self.trace }
    }
}

fn with_look(mut turn: TurnRecord, look: Option<Look>) -> Unfinished {
    let Look { doing, call } = look.unwrap_or(Look { doing: Doing::Unknown, call: None });
    if !turn.has_slept() {
        (turn.call, turn.call_argument) = call.unwrap_or((-1, 0));
    }
    Unfinished { turn, doing }
}
