//! Puts a rank's idle time down to threads, states and Python stacks.

use super::idle::{self, Activity, weight};
use super::no_work;
use super::ranks::{LEAST_IDLE_PCT, Rank};
use crate::report::percent;
use crate::trace::feeder::Who;
use crate::trace::gpu_log::UnitLog;
use crate::trace::stacks::{Sample, StackId};
use crate::trace::wait::{State, Wait};
use crate::trace::{Observation, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Feeder,
    OtherThread,
    Worker,
    OtherProcess,
}

#[derive(Clone)]
pub struct Blame {
    /// The default if no thread is to blame.
    pub thread: Who,
    pub place: Place,
    pub state: State,
    pub idle_ns: f64,
    /// Each with its process, and its part of this blame.
    pub stacks: Vec<((u32, StackId), f64)>,
    pub holds_gil: bool,
    pub is_candidate: bool,
}

impl Blame {
    pub fn of_nobody(idle_ns: f64) -> Self {
        let (thread, stacks, holds_gil, is_candidate) = Default::default();
        Self { thread, place: Place::Feeder, state: State::Unexplained, idle_ns, stacks, holds_gil, is_candidate }
    }
}

#[derive(Default)]
pub struct Verdict {
    pub blames: Vec<Blame>,
    pub may_name_a_gpu_wait: bool,
}

/// It did nothing, while a process on it kept another GPU working. No stall explains that.
pub fn is_left_unused(log: &UnitLog, seen: &Observation) -> bool {
    let has_worked = |log: &UnitLog| log.idle_share().is_some_and(|idle_share| idle_share < 1.0);
    let works_elsewhere = |&pid: &u32| seen.gpus.used_by(pid).any(|(_, other)| has_worked(other));
    log.idle_share() == Some(1.0) && log.pids.iter().all(works_elsewhere)
}

/// Judges each of the rank's GPUs by itself.
pub fn judge(rank: &Rank, ranks: &[Rank], seen: &Observation, trace: &Trace) -> Verdict {
    let mut verdict = Verdict::default();
    let is_out_of_work = no_work::is_out_of_work(rank, ranks, trace);
    for (unit, log) in &rank.units {
        let idle_share = log.idle_share_in(&rank.feeder.held);
        let Some(idle_share) = idle_share.filter(|&share| percent(share) >= LEAST_IDLE_PCT) else { continue };
        // Processes that feed one GPU at the same time share its idle time.
        let sharers = ranks.iter().filter(|other| other.units.iter().any(|(its, _)| its == unit));
        let sharers = 1 + sharers.filter(|other| rank.is_beside(other)).count();
        let held_ns = (rank.feeder.held.end - rank.feeder.held.start) as f64 / sharers as f64;
        if is_left_unused(log, seen) || rank.feeder.total_ns() == 0 {
            verdict.blames.push(Blame::of_nobody(idle_share * held_ns));
            continue;
        }
        let explanation = idle::explain(rank, log, idle_share, trace);
        verdict.may_name_a_gpu_wait |= explanation.may_name_a_gpu_wait;
        for mut activity in explanation.activities {
            if is_out_of_work || no_work::is_wait_for_request(&activity.lead, rank, trace) {
                (activity.lead.thread, activity.lead.state) = (rank.who, State::NoWork);
            }
            let parts = states(&activity, rank).into_iter();
            verdict.blames.extend(parts.map(|(state, part)| blame(&activity, state, part * held_ns, rank, trace)));
        }
    }
    verdict
}

/// A loader that prefetches is waited for only at the end of each batch, but all of the batch made it late.
fn states(activity: &Activity, rank: &Rank) -> Vec<(State, f64)> {
    let lead = activity.lead;
    let is_work = |state: State| ![State::Unexplained, State::NoWork, State::Stopped].contains(&state);
    let is_loader = lead.thread.pid != rank.who.pid && is_work(lead.state);
    let profile = rank.feeder.profiles.get(&lead.thread).filter(|profile| is_loader && !profile.is_outsider);
    let own = profile.iter().flat_map(|profile| &profile.own_ns).filter(|(state, _)| is_work(**state));
    let own_ns: u64 = own.clone().map(|(_, time_ns)| time_ns).sum();
    if own_ns < rank.feeder.time_ns.get(&lead).copied().unwrap_or(0).max(1) {
        return vec![(lead.state, activity.share)];
    }
    own.map(|(&state, &time_ns)| (state, activity.share * time_ns as f64 / own_ns as f64)).collect()
}

fn blame(activity: &Activity, state: State, idle_ns: f64, rank: &Rank, trace: &Trace) -> Blame {
    let thread = activity.lead.thread;
    let place = match thread {
        _ if thread == rank.who => Place::Feeder,
        _ if thread.pid == rank.who.pid => Place::OtherThread,
        _ if trace.rank_process_of(thread.pid) == Some(rank.who.pid) => Place::Worker,
        _ => Place::OtherProcess,
    };
    let is_in_state =
        |sample: &&Sample| matches!(sample.doing, Some(Wait::Own(its)) if its.as_sampled() == state.as_sampled());
    let own: Vec<Sample> = trace.stacks.of_thread(thread.tid).iter().filter(is_in_state).copied().collect();
    // Where the thread runs no Python, the line is the one at which the feeder waited for it.
    let is_python = place != Place::Feeder && !trace.stacks.of_thread(thread.tid).is_empty();
    let (pid, samples) = if is_python { (thread.pid, &own) } else { (rank.who.pid, &activity.samples) };
    let whole = weight(samples);
    let stacks = samples.iter().map(|sample| ((pid, sample.stack), sample.weight_ns as f64 / whole));
    let holds_gil = 2 * own.iter().filter(|sample| sample.holds_gil).count() > own.len();
    // Beside a main thread that sleeps while the GPU works, the thread that keeps it waiting can pass for the feeder.
    let main = trace.history.threads.get(&thread.pid);
    let delays_main = holds_gil && main.is_some_and(|main| main.wakeups.contains_key(&Wait::Thread(thread.tid)));
    let place = if place == Place::Feeder && delays_main { Place::OtherThread } else { place };
    let (stacks, is_candidate) = (crate::report::largest_first(stacks), activity.is_candidate);
    Blame { thread, place, state, idle_ns, stacks, holds_gil, is_candidate }
}
