//! The recent turns of every watched thread, in bounded memory.

use crate::cause::State;
use crate::record::{self, Name, TurnRecord};
use crate::wait::{self, Call, Wait};
use gpu_ebpf_bridge::common::clock::MILLISECOND;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;

/// At 64 bytes each. A thread counts as `THREAD_COST` of them.
const MAX_TURNS: usize = 200_000;
const THREAD_COST: usize = 4;
const MAX_PREDECESSORS: usize = 4096;
/// A thread that runs for less than this after a timeout, and then waits in the same way, has only tried again.
const RETRY_NS: u64 = MILLISECOND;
/// A condition variable alternates between futexes that lie this close together.
const SAME_OBJECT_BYTES: u64 = 64;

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
    call: i32,
    call_argument: u64,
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

    fn is_retried_by(&self, next: &Self) -> bool {
        self.wait == Wait::Own(State::Timer)
            && Call::of(self.call) != Call::Sleep
            && self.call == next.call
            && self.call_argument.abs_diff(next.call_argument) < SAME_OBJECT_BYTES
    }
}

#[derive(Default)]
pub struct Thread {
    pub pid: u32,
    pub name: Name,
    pub holds_gpu: bool,
    /// It is watched only because it woke a thread of the workload.
    pub is_outsider: bool,
    pub turns: VecDeque<Turn>,
    /// Where its last turn ends. If it has woken anybody since, it has been running since.
    pub known_until_ns: u64,
    pub turn_count: u64,
    has_exited: bool,
    /// By `State`, over the whole trace.
    own_ns: [u64; State::ALL.len()],
}

impl Thread {
    pub fn time_in(&self, state: State) -> u64 {
        self.own_ns[state as usize]
    }

    fn push(&mut self, turn: Turn) {
        if turn.woken_at_ns > turn.left_at_ns && turn.wait != Wait::Own(State::Timer) {
            self.join_timeouts_to(&turn);
        }
        for (span, wait) in turn.phases() {
            if let Wait::Own(state) = wait {
                self.own_ns[state as usize] += span.end - span.start;
            }
        }
        self.known_until_ns = turn.back_at_ns;
        self.turn_count += 1;
        self.turns.push_back(turn);
    }

    /// Python waits for its interpreter lock 5 ms at a time. Those timeouts belong to the wait that succeeds.
    fn join_timeouts_to(&mut self, last: &Turn) {
        let mut run_between_ns = last.left_at_ns - last.ran_at_ns;
        for earlier in self.turns.iter_mut().rev() {
            let slept_ns = earlier.woken_at_ns - earlier.left_at_ns;
            if run_between_ns >= RETRY_NS || (slept_ns > 0 && !earlier.is_retried_by(last)) {
                return;
            }
            if slept_ns > 0 {
                earlier.wait = last.wait;
                self.own_ns[State::Timer as usize] -= slept_ns;
                if let Wait::Own(state) = last.wait {
                    self.own_ns[state as usize] += slept_ns;
                }
                run_between_ns = 0;
            }
            run_between_ns += earlier.left_at_ns - earlier.ran_at_ns;
        }
    }
}

/// What was last seen of one cgroup's run queue on one CPU.
struct RunQueue {
    throttled_total_ns: u64,
    last_throttled: Range<u64>,
}

#[derive(Default)]
pub struct History {
    pub threads: HashMap<u32, Thread>,
    pub predecessors: HashMap<u32, Name>,
    /// Turns that end before this have been dropped.
    pub kept_since_ns: u64,
    started_ns: u64,
    run_queues: HashMap<u64, RunQueue>,
    turn_count: usize,
}

impl History {
    pub fn starting_at(started_ns: u64) -> Self {
        Self { started_ns, kept_since_ns: started_ns, ..Self::default() }
    }

    /// For a thread that exists already, and so may wake another before its own first turn ends.
    pub fn introduce(&mut self, pid: u32, tid: u32, name: Name, holds_gpu: bool, now_ns: u64) {
        let thread =
            self.threads.entry(tid).or_insert(Thread { pid, name, known_until_ns: now_ns, ..Thread::default() });
        thread.holds_gpu |= holds_gpu;
    }

    pub fn add(&mut self, record: &TurnRecord) {
        self.add_with_wait(record, wait::classify(record));
    }

    pub fn add_with_wait(&mut self, record: &TurnRecord, wait: Wait) {
        let last_throttled = self.last_throttling(record);
        let thread = self.threads.entry(record.tid).or_default();
        if thread.has_exited {
            // Its id has been given out again.
            *thread = Thread {
                turns: std::mem::take(&mut thread.turns),
                known_until_ns: thread.known_until_ns,
                ..Thread::default()
            };
        }
        let ran_at_ns = record.ran_at_ns.max(thread.known_until_ns).max(self.started_ns);
        let left_at_ns = record.left_at_ns.max(ran_at_ns);
        let back_at_ns = record.back_at_ns.max(left_at_ns);
        let woken_at_ns =
            if record.has_slept() { record.woken_at_ns.clamp(left_at_ns, back_at_ns) } else { left_at_ns };
        let throttled_ns = if record.has(record::THROTTLED) {
            back_at_ns - woken_at_ns
        } else {
            last_throttled.end.min(back_at_ns).saturating_sub(last_throttled.start.max(woken_at_ns))
        };
        thread.push(Turn {
            ran_at_ns,
            left_at_ns,
            woken_at_ns,
            queued_at_ns: woken_at_ns + throttled_ns,
            back_at_ns,
            wait,
            predecessor: record.predecessor_pid,
            call: record.call,
            call_argument: record.call_argument,
        });
        thread.pid = record.pid;
        if !record.name.is_empty() {
            thread.name = record.name;
        }
        thread.holds_gpu |= record.has(record::HOLDS_GPU);
        thread.is_outsider = record.distance > 0;
        thread.has_exited = record.has(record::LAST);
        self.turn_count += 1;
        if self.predecessors.len() < MAX_PREDECESSORS {
            self.predecessors.entry(record.predecessor_pid).or_insert(record.predecessor_name);
        }
    }

    /// A thread can be throttled while it queues. That shows only afterwards, when its queue's total has grown.
    fn last_throttling(&mut self, record: &TurnRecord) -> Range<u64> {
        let total_ns = record.queue_throttled_ns;
        if total_ns == 0 || record.has(record::LAST) {
            return 0..0;
        }
        let new = RunQueue { throttled_total_ns: total_ns, last_throttled: 0..0 };
        let queue = self.run_queues.entry(record.queue).or_insert(new);
        if total_ns > queue.throttled_total_ns {
            let length_ns = total_ns - queue.throttled_total_ns;
            queue.last_throttled = record.back_at_ns.saturating_sub(length_ns)..record.back_at_ns;
        }
        queue.throttled_total_ns = total_ns;
        queue.last_throttled.clone()
    }

    pub fn is_full(&self) -> bool {
        self.turn_count >= MAX_TURNS || self.turn_count + self.threads.len() * THREAD_COST >= 2 * MAX_TURNS
    }

    pub fn drop_older_half(&mut self) {
        let mut ends: Vec<u64> =
            self.threads.values().flat_map(|thread| &thread.turns).map(|turn| turn.back_at_ns).collect();
        if ends.is_empty() {
            return;
        }
        let middle = ends.len() / 2;
        let cut_ns = *ends.select_nth_unstable(middle).1;
        self.threads.retain(|_, thread| {
            thread.turns.drain(..thread.turns.partition_point(|turn| turn.back_at_ns <= cut_ns));
            thread.turns.shrink_to_fit();
            !(thread.has_exited && thread.turns.is_empty())
        });
        self.turn_count = self.threads.values().map(|thread| thread.turns.len()).sum();
        self.kept_since_ns = cut_ns;
        self.run_queues.clear();
    }
}
