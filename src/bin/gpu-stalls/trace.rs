//! Runs one trace: takes in the threads' turns and samples the GPUs, until the time is up or a signal comes.

use crate::cause::State;
use crate::feeder::Feeder;
use crate::gpu_log::GpuLog;
use crate::history::{History, Thread};
use crate::processes::{self, CgroupFinder};
use crate::progress::Progress;
use crate::record::{PREEMPTED, TurnRecord};
use crate::target::Target;
use crate::tracer::{Losses, Tracer};
use crate::wait::Wait;
use gpu_ebpf_bridge::common::Problem;
use gpu_ebpf_bridge::common::clock::{self, MILLISECOND, SECOND};
use gpu_ebpf_bridge::reader::Reading;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::SignalFd;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::path::Path;

const SAMPLE_INTERVAL_NS: u64 = 100 * MILLISECOND;
/// The kernel's buffer holds about 30,000 turns, so this keeps up with a million a second.
const DRAIN_INTERVAL_MS: u16 = 25;
/// Lets samples and signals have their turn when the buffer never runs empty.
const MOST_TURNS_AT_ONCE: usize = 50_000;

/// All that was found out about one workload.
pub struct Observation {
    pub target: Target,
    pub gpus: GpuLog,
    /// By PID, for every process of it that has held a GPU.
    pub feeders: BTreeMap<u32, Feeder>,
}

pub struct Trace {
    pub observations: Vec<Observation>,
    pub history: History,
    pub started_ns: u64,
    pub ended_ns: u64,
    pub losses: Losses,
}

struct Session {
    tracer: Tracer,
    cgroups: CgroupFinder,
    /// Every process that held a GPU at the last sample, and the observations that it belongs to.
    owners: HashMap<u32, Vec<usize>>,
    trace: Trace,
}

pub fn run(targets: Vec<Target>, cgroups: CgroupFinder, pin_dir: &Path, duration_ns: u64) -> Result<Trace, Problem> {
    let stop_signals = catch_stop_signals().map_err(|error| Problem::unexpected("catch signals", error))?;
    let observe = |target| Observation { target, gpus: GpuLog::default(), feeders: BTreeMap::new() };
    let observations = targets.into_iter().map(observe).collect();
    let mut session = Session::start(Tracer::load(pin_dir)?, cgroups, observations)?;
    let started_ns = session.trace.started_ns;
    let labels: Vec<&str> = session.trace.observations.iter().map(|seen| seen.target.label.as_str()).collect();
    let mut progress = Progress::start(&labels, duration_ns);
    let mut next_sample_ns = started_ns;
    loop {
        let now_ns = clock::boot_ns();
        if now_ns >= next_sample_ns {
            next_sample_ns = now_ns + SAMPLE_INTERVAL_NS;
            session.sample(pin_dir);
            progress.show(now_ns - started_ns);
        }
        session.take_turns();
        let mut signals = [PollFd::new(stop_signals.as_fd(), PollFlags::POLLIN)];
        if now_ns - started_ns >= duration_ns || poll(&mut signals, DRAIN_INTERVAL_MS).is_ok_and(|ready| ready > 0) {
            return Ok(session.finish());
        }
    }
}

fn catch_stop_signals() -> nix::Result<SignalFd> {
    let signals: SigSet = [Signal::SIGINT, Signal::SIGTERM].into_iter().collect();
    signals.thread_block()?;
    SignalFd::new(&signals)
}

impl Session {
    fn start(mut tracer: Tracer, mut cgroups: CgroupFinder, observations: Vec<Observation>) -> Result<Self, Problem> {
        // The fork hook is in place before the search, so that no child slips between the two.
        tracer.attach()?;
        let own_pid = std::process::id();
        let mut is_member = |pid| pid != own_pid && observations.iter().any(|seen| seen.target.has(pid, &mut cgroups));
        let mut threads = Vec::new();
        for pid in processes::all().into_iter().filter(|&pid| is_member(pid)) {
            for tid in processes::threads_of(pid) {
                tracer.watch(pid, tid);
                threads.push((pid, tid, processes::name(tid)));
            }
        }
        let started_ns = clock::boot_ns();
        let mut history = History::starting_at(started_ns);
        for (pid, tid, name) in threads {
            history.introduce(pid, tid, name, false, started_ns);
        }
        let trace = Trace { observations, history, started_ns, ended_ns: started_ns, losses: Losses::default() };
        Ok(Self { tracer, cgroups, owners: HashMap::new(), trace })
    }

    fn sample(&mut self, pin_dir: &Path) {
        let view = match Reading::take(pin_dir) {
            Ok(view) => view,
            Err(problem) => {
                let why = format!("the bridge's maps cannot be read: {}", problem.cause);
                return self
                    .trace
                    .observations
                    .iter_mut()
                    .for_each(|seen| seen.gpus.miss(clock::boot_ns(), why.clone()));
            }
        };
        let mut earlier_owners = std::mem::take(&mut self.owners);
        let mut gpu_pids = vec![BTreeSet::new(); self.trace.observations.len()];
        for pid in view.gpu_pids() {
            let owners = earlier_owners.remove(&pid).unwrap_or_else(|| self.admit_gpu_process(pid));
            for &owner in &owners {
                gpu_pids[owner].insert(pid);
            }
            self.owners.insert(pid, owners);
        }
        for (seen, pids) in self.trace.observations.iter_mut().zip(&gpu_pids) {
            seen.gpus.sample(&view, pids);
        }
    }

    /// Returns the observations that it belongs to. It may have been moved there, and so not be watched yet.
    fn admit_gpu_process(&mut self, pid: u32) -> Vec<usize> {
        let mut owners = Vec::new();
        for (index, seen) in self.trace.observations.iter_mut().enumerate() {
            if seen.target.has(pid, &mut self.cgroups) {
                seen.feeders.entry(pid).or_default();
                owners.push(index);
            }
        }
        for tid in if owners.is_empty() { Vec::new() } else { processes::threads_of(pid) } {
            let is_known = self.trace.history.threads.get(&tid).is_some_and(|thread| !thread.is_outsider);
            if !is_known {
                self.tracer.watch(pid, tid);
            }
            let name = if is_known { Default::default() } else { processes::name(tid) };
            self.trace.history.introduce(pid, tid, name, true, clock::boot_ns());
        }
        owners
    }

    fn take_turns(&mut self) {
        for _ in 0..MOST_TURNS_AT_ONCE {
            let Some(turn) = self.tracer.next_turn() else { return };
            self.trace.history.add(&turn);
            if self.trace.history.is_full() {
                self.trace.count_feeders_time(turn.back_at_ns);
                self.trace.history.drop_older_half();
            }
        }
    }

    fn finish(mut self) -> Trace {
        self.trace.ended_ns = clock::boot_ns();
        self.tracer.detach();
        self.take_turns();
        for turn in self.tracer.unfinished_turns() {
            self.trace.add_unfinished(turn);
        }
        self.trace.count_feeders_time(self.trace.ended_ns);
        Trace { losses: self.tracer.losses(), ..self.trace }
    }
}

impl Trace {
    pub fn count_feeders_time(&mut self, now_ns: u64) {
        let mut by_process: HashMap<u32, Vec<(u32, &Thread)>> = HashMap::new();
        for (&tid, thread) in self.history.threads.iter().filter(|(_, thread)| thread.holds_gpu) {
            by_process.entry(thread.pid).or_default().push((tid, thread));
        }
        for seen in &mut self.observations {
            let busy_share = seen.gpus.busy_share().unwrap_or(0.0);
            for (pid, feeder) in &mut seen.feeders {
                let threads = by_process.get(pid).map_or(&[][..], Vec::as_slice);
                feeder.catch_up(&self.history, threads, busy_share, now_ns.saturating_sub(self.started_ns));
            }
        }
    }

    /// Nothing has ended the wait of a thread that is still asleep. A short one is left out, as if the trace had ended
    /// before it. A long one is judged by what /proc says.
    fn add_unfinished(&mut self, mut turn: TurnRecord) {
        let end_ns = self.ended_ns;
        (turn.back_at_ns, turn.queue_throttled_ns) = (end_ns, 0);
        if turn.left_at_ns == 0 {
            turn.left_at_ns = end_ns;
        }
        if turn.left_at_ns >= end_ns || turn.has_slept() {
            return self.history.add(&turn);
        }
        let is_long = end_ns - turn.left_at_ns >= SECOND.min((end_ns - self.started_ns) / 4);
        if !is_long || !self.history.threads.get(&turn.tid).is_some_and(|thread| thread.holds_gpu) {
            return self.history.add(&TurnRecord { back_at_ns: turn.left_at_ns, ..turn });
        }
        let state = processes::present_state(turn.tid);
        if state != State::Running {
            (turn.woken_at_ns, turn.flags) = (end_ns, turn.flags & !PREEMPTED);
        } else if turn.left_at_ns == turn.ran_at_ns {
            // It has never been seen to leave or to get a CPU, so it has had one all along.
            turn.left_at_ns = end_ns;
        }
        self.history.add_with_wait(&turn, Wait::Own(state));
    }
}
