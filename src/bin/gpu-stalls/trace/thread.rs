//! One thread's recent turns, and its totals over the whole trace.

use super::record::Name;
use super::wait::{Call, State, Wait};
use gpu_ebpf_bridge::common::clock::{MILLISECOND, SECOND};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// A thread that runs for less than this after a timeout, and then waits in the same way, has only tried again.
const RETRY_NS: u64 = MILLISECOND;
/// After a timeout this long, a loop checks more before it tries again, and may wait on a new lock.
const LONG_TIMEOUT_NS: u64 = 2 * SECOND;
/// A condition variable alternates between futexes that lie this close together.
const SAME_OBJECT_BYTES: u64 = 64;
/// Bounds what is kept about the threads that woke this one.
const MOST_WAKERS: usize = 32;

/// A thread runs, then perhaps sleeps, then is perhaps throttled, and then queues for a CPU.
#[derive(Clone, Copy)]
pub struct Turn {
    pub ran_at_ns: u64,
    pub left_at_ns: u64,
    pub woken_at_ns: u64,
    pub queued_at_ns: u64,
    pub back_at_ns: u64,
    pub wait: Wait,
    /// The process that had the CPU before, or 0 if it was idle.
    pub predecessor: u32,
    pub call: Call,
    pub call_argument: u64,
}

impl Turn {
    pub fn phases(&self) -> [(Range<u64>, Wait); 4] {
        [
            (self.ran_at_ns..self.left_at_ns, Wait::Own(State::Running)),
            (self.left_at_ns..self.woken_at_ns, self.wait),
            (self.woken_at_ns..self.queued_at_ns, Wait::Own(State::Throttled)),
            (self.queued_at_ns..self.back_at_ns, Wait::Own(State::Queued)),
        ]
    }

    pub fn slept_ns(&self) -> u64 {
        self.woken_at_ns - self.left_at_ns
    }

    fn has_timed_out(&self) -> bool {
        self.wait == Wait::Own(State::Timer) && self.call != Call::Sleep
    }

    fn is_retried_by(&self, next: &Self, run_between_ns: u64) -> bool {
        let is_same_object = self.call_argument.abs_diff(next.call_argument) < SAME_OBJECT_BYTES;
        let is_at_once = match self.slept_ns() {
            LONG_TIMEOUT_NS.. => run_between_ns < self.slept_ns() / 100,
            _ => run_between_ns < RETRY_NS && is_same_object,
        };
        self.has_timed_out() && self.call == next.call && is_at_once
    }
}

#[derive(Clone, Copy, Default)]
pub struct Wakeups {
    pub count: u64,
    pub longest_sleep_ns: u64,
}

#[derive(Default)]
pub struct Thread {
    pub pid: u32,
    pub name: Name,
    pub holds_gpu: bool,
    /// It is watched only because it woke a thread of the workload.
    pub is_outsider: bool,
    pub has_exited: bool,
    /// Whether it read or wrote anything. Only the threads of GPU processes are looked at.
    pub has_done_io: bool,
    pub turns: VecDeque<Turn>,
    /// Where its last turn ends. If it has woken anybody since, it has been running since.
    pub known_until_ns: u64,
    /// The time of the turns that were dropped, and how it was spent.
    pub dropped: Range<u64>,
    pub dropped_ns: BTreeMap<Wait, u64>,
    pub own_ns: BTreeMap<State, u64>,
    /// What ended its sleeps.
    pub wakeups: BTreeMap<Wait, Wakeups>,
    /// How often its system call was looked at while it ran, and how often that was sched_yield.
    pub looks: u64,
    pub yields: u64,
}

impl Thread {
    pub fn time_in(&self, is_counted: impl Fn(State) -> bool) -> u64 {
        self.own_ns.iter().filter(|(state, _)| is_counted(**state)).map(|(_, time_ns)| time_ns).sum()
    }

    pub fn push(&mut self, turn: Turn) {
        if turn.slept_ns() > 0 && turn.wait != Wait::Own(State::Timer) {
            self.join_timeouts_to(&turn);
        }
        for (span, wait) in turn.phases().into_iter().filter(|(span, _)| !span.is_empty()) {
            if let Wait::Own(state) = wait {
                *self.own_ns.entry(state).or_default() += span.end - span.start;
            }
        }
        self.known_until_ns = turn.back_at_ns;
        self.turns.push_back(turn);
    }

    pub fn count_wakeup(&mut self, ended_by: Wait, slept_ns: u64) {
        if slept_ns > 0 && has_room(&self.wakeups, ended_by) {
            let wakeups = self.wakeups.entry(ended_by).or_default();
            wakeups.count += 1;
            wakeups.longest_sleep_ns = wakeups.longest_sleep_ns.max(slept_ns);
        }
    }

    /// Python waits for its interpreter lock 5 ms at a time, and PyTorch for a batch 5 s at a time. Those timeouts
    /// belong to the wait that succeeds.
    fn join_timeouts_to(&mut self, last: &Turn) {
        let mut run_between_ns = last.left_at_ns - last.ran_at_ns;
        for earlier in self.turns.iter_mut().rev() {
            let slept_ns = earlier.slept_ns();
            if slept_ns > 0 {
                if !earlier.is_retried_by(last, run_between_ns) {
                    return;
                }
                earlier.wait = last.wait;
                self.own_ns.entry(State::Timer).and_modify(|time_ns| *time_ns = time_ns.saturating_sub(slept_ns));
                if let Wait::Own(state) = last.wait {
                    *self.own_ns.entry(state).or_default() += slept_ns;
                }
                run_between_ns = 0;
            }
            run_between_ns += earlier.left_at_ns - earlier.ran_at_ns;
        }
    }

    /// The latest timeouts may yet be joined to another wait.
    pub fn settled_until_ns(&self) -> u64 {
        let open = self.turns.iter().rev().take_while(|turn| turn.has_timed_out() || turn.slept_ns() == 0);
        open.filter(|turn| turn.slept_ns() > 0).last().map_or(self.known_until_ns, |turn| turn.ran_at_ns)
    }

    pub fn keep_latest(&mut self, count: usize) {
        for turn in self.turns.drain(..self.turns.len().saturating_sub(count)) {
            let start_ns = if self.dropped.is_empty() { turn.ran_at_ns } else { self.dropped.start };
            self.dropped = start_ns..turn.back_at_ns;
            for (span, wait) in turn.phases().into_iter().filter(|(span, _)| !span.is_empty()) {
                let wait = if has_room(&self.dropped_ns, wait) { wait } else { Wait::Own(State::Unexplained) };
                *self.dropped_ns.entry(wait).or_default() += span.end - span.start;
            }
        }
        self.turns.shrink_to_fit();
    }
}

fn has_room<T>(waits: &BTreeMap<Wait, T>, wait: Wait) -> bool {
    matches!(wait, Wait::Own(_)) || waits.len() < MOST_WAKERS || waits.contains_key(&wait)
}
