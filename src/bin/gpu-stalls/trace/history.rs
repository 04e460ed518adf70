//! The recent turns of every watched thread, in bounded memory.

use super::record::{self, Name, TurnRecord};
use super::thread::{Thread, Turn};
use super::wait::{self, Call, State, Wait};
use std::collections::HashMap;
use std::ops::Range;

/// At 64 bytes each.
const MAX_TURNS: usize = 200_000;
const MAX_EXITED_THREADS: usize = 16_384;
const MAX_PREDECESSORS: usize = 4096;

/// What was last seen of one cgroup's run queue on one CPU.
struct RunQueue {
    throttled_total_ns: u64,
    last_throttled: Range<u64>,
}

#[derive(Default)]
pub struct History {
    pub threads: HashMap<u32, Thread>,
    pub predecessors: HashMap<u32, Name>,
    started_ns: u64,
    run_queues: HashMap<u64, RunQueue>,
    turn_count: usize,
    exited_count: usize,
}

impl History {
    pub fn starting_at(started_ns: u64) -> Self {
        Self { started_ns, ..Self::default() }
    }

    /// For a thread that exists already, and so may wake another before its own first turn ends.
    pub fn introduce(&mut self, pid: u32, tid: u32, name: Name, holds_gpu: bool, now_ns: u64) {
        let thread =
            self.threads.entry(tid).or_insert(Thread { pid, name, known_until_ns: now_ns, ..Thread::default() });
        thread.holds_gpu |= holds_gpu;
    }

    pub fn add(&mut self, record: &TurnRecord) {
        let turn = self.add_with_wait(record, wait::classify(record));
        // A timeout on a socket or a device is time spent on those, but nothing came of it.
        let ended_by = if record.waker == record::BY_TIMER { Wait::Own(State::Timer) } else { turn.wait };
        self.threads.entry(record.tid).and_modify(|thread| thread.count_wakeup(ended_by, turn.slept_ns()));
    }

    /// Counts no wake-up, so it also takes a wait that has not ended.
    pub fn add_with_wait(&mut self, record: &TurnRecord, wait: Wait) -> Turn {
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
        let turn = Turn {
            ran_at_ns,
            left_at_ns,
            woken_at_ns,
            queued_at_ns: woken_at_ns + throttled_ns,
            back_at_ns,
            wait,
            predecessor: record.predecessor_pid,
            call: Call::of(record.call),
            call_argument: record.call_argument,
        };
        thread.push(turn);
        thread.looks += u64::from(record.looks);
        thread.yields += u64::from(record.yields);
        thread.pid = record.pid;
        if !record.name.is_empty() {
            thread.name = record.name;
        }
        thread.holds_gpu |= record.has(record::HOLDS_GPU);
        thread.is_outsider = record.distance > 0;
        thread.has_exited = record.has(record::LAST);
        self.turn_count += 1;
        self.exited_count += usize::from(thread.has_exited);
        if self.predecessors.len() < MAX_PREDECESSORS {
            self.predecessors.entry(record.predecessor_pid).or_insert(record.predecessor_name);
        }
        turn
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
        self.turn_count >= MAX_TURNS || self.exited_count >= MAX_EXITED_THREADS
    }

    /// The threads with the most turns give up their oldest, so that a noisy thread costs a quiet one nothing.
    pub fn make_room(&mut self) {
        if self.exited_count >= MAX_EXITED_THREADS {
            self.threads.retain(|_, thread| !thread.has_exited);
            self.exited_count = 0;
        }
        let kept_at = |most: usize| self.threads.values().map(|thread| thread.turns.len().min(most)).sum::<usize>();
        let mut most = MAX_TURNS / 2;
        while kept_at(most) > MAX_TURNS / 2 {
            most = most * 3 / 4;
        }
        self.turn_count = kept_at(most);
        self.threads.values_mut().for_each(|thread| thread.keep_latest(most));
        self.run_queues.clear();
    }
}
