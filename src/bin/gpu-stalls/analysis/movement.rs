//! Looks for signs on the host that a rank gets on. CPU time is none, and neither are timers: threads spin and
//! heartbeats beat in a hung job too.

use super::ranks::Rank;
use crate::trace::Trace;
use crate::trace::stacks::{Frame, are_within};
use crate::trace::thread::{Thread, Wakeups};
use crate::trace::unfinished::Blocker;
use crate::trace::wait::{State, Wait};
use gpu_ebpf_bridge::common::clock::MILLISECOND;

/// How far apart the lines of a loop that polls can be.
pub const LOOP_LINES: u32 = 2;
const LEAST_SAMPLES: usize = 3;
/// Python's threads wake each other sooner than this just to pass on the GIL.
const LONGEST_HANDOVER_NS: u64 = 100 * MILLISECOND;
/// A thread that is active for less than this only wakes up to try again.
const ASLEEP_ACTIVE_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Movement {
    Moved,
    Still,
    /// It spins or wakes on a timer, and its stacks cannot be read.
    Unknown,
}

/// The main thread, unless that has only started others. Beside a main thread that is stuck, the most active thread
/// is often one that spins in any case.
pub fn leading_thread(rank: &Rank, trace: &Trace) -> u32 {
    let main_stack = trace.stacks.latest(rank.who.pid);
    let joins =
        |frame: &Frame| frame.file.ends_with("/threading.py") && ["join", "_shutdown"].contains(&&*frame.function);
    let waits_for_threads = match trace.blockers.get(&rank.who.pid) {
        Some(Blocker::Lock) => main_stack.is_empty() || main_stack.iter().take(2).any(joins),
        _ => !trace.history.threads.contains_key(&rank.who.pid),
    };
    if waits_for_threads { rank.who.tid } else { rank.who.pid }
}

pub fn of(rank: &Rank, trace: &Trace) -> Movement {
    let leader = leading_thread(rank, trace);
    let has_moved = |tid| has_exchanged(tid, trace) || has_stack_moved(tid, trace) == Some(true);
    let helper_works = match trace.blockers.get(&leader) {
        Some(&Blocker::Thread(helper)) => {
            !is_asleep(helper, trace) && trace.blockers.get(&helper) != Some(&Blocker::Stopped)
        }
        _ => false,
    };
    if has_moved(leader) || has_moved(rank.who.tid) || helper_works {
        return Movement::Moved;
    }
    let is_blocked =
        trace.blockers.get(&leader).is_some_and(|blocker| ![Blocker::Timer, Blocker::Unknown].contains(blocker));
    match has_stack_moved(leader, trace) {
        Some(_) => Movement::Still,
        None if is_blocked && is_asleep(leader, trace) => Movement::Still,
        None => Movement::Unknown,
    }
}

pub fn is_asleep(tid: u32, trace: &Trace) -> bool {
    let busy_ns = |thread: &Thread| thread.time_in(State::is_active) as f64;
    let traced_ns = (trace.ended_ns - trace.started_ns) as f64;
    trace.history.threads.get(&tid).is_some_and(|thread| busy_ns(thread) < ASLEEP_ACTIVE_SHARE * traced_ns)
}

/// Whether it read, wrote, got an answer, or woke another thread.
pub fn has_exchanged(tid: u32, trace: &Trace) -> bool {
    let Some(thread) = trace.history.threads.get(&tid) else { return false };
    let is_telling = |other_tid: u32, wakeups: &Wakeups| {
        let may_be_a_lock = trace.history.threads.get(&other_tid).is_none_or(|other| {
            other.is_outsider || (other.pid == thread.pid && !trace.stacks.of_thread(other_tid).is_empty())
        });
        !may_be_a_lock || wakeups.longest_sleep_ns >= LONGEST_HANDOVER_NS
    };
    let was_woken = thread.wakeups.iter().any(|(wait, wakeups)| match *wait {
        Wait::Own(state) => state.is_io() || state == State::Device,
        Wait::Thread(waker) => is_telling(waker, wakeups),
    });
    let has_woken = |(&other_tid, other): (&u32, &Thread)| {
        other.wakeups.get(&Wait::Thread(tid)).is_some_and(|wakeups| is_telling(other_tid, wakeups))
    };
    thread.has_done_io || was_woken || trace.history.threads.iter().any(has_woken)
}

/// The stacks that tell where it stands. A sleeper that is caught between two tries has not gone anywhere.
pub fn standing_stacks(tid: u32, trace: &Trace) -> Vec<&[Frame]> {
    let is_asleep = is_asleep(tid, trace);
    let is_between_tries = |doing| is_asleep && matches!(doing, Some(Wait::Own(state)) if State::is_active(state));
    let samples = trace.stacks.of_thread(tid).iter().filter(|sample| !is_between_tries(sample.doing));
    samples.map(|sample| trace.stacks.frames(sample.stack)).collect()
}

/// None if there are too few samples.
fn has_stack_moved(tid: u32, trace: &Trace) -> Option<bool> {
    let stacks = standing_stacks(tid, trace);
    let has_moved = stacks.iter().any(|stack| !are_within(LOOP_LINES, stacks[0], stack));
    (has_moved || stacks.len() >= LEAST_SAMPLES).then_some(has_moved)
}
