//! Builds a trace as the kernel and the samplers would have. Times are in milliseconds from its start.

use crate::analysis;
use crate::report::Report;
use crate::trace::feeder::Feeder;
use crate::trace::process::{Descriptor, Doing, Process, Python, Unfinished};
use crate::trace::record::{self, Name, TurnRecord};
use crate::trace::stacks::Frame;
use crate::trace::wait::Call;
use crate::trace::{Subject, Trace};
use gpu_ebpf_bridge::common::clock::{MILLISECOND, SECOND};
use gpu_ebpf_bridge::reader::Unit;
use std::collections::BTreeMap;
use std::ops::Range;

const START_NS: u64 = 1000 * SECOND;
const STACK_INTERVAL_MS: u64 = 23;

#[derive(Clone, Copy)]
pub enum Act {
    Run,
    Yield,
    Queue,
    Throttle,
    /// In that system call, until that kind of waker comes.
    Wait(libc::c_long, u8),
    /// On a lock, until that thread wakes it.
    WaitFor(u32),
}

pub const SLEEP: Act = Act::Wait(libc::SYS_clock_nanosleep, record::BY_TIMER);
pub const READ: Act = Act::Wait(libc::SYS_read, record::BY_BLOCK_DEVICE);
pub const SYNC: Act = Act::Wait(libc::SYS_fsync, record::BY_BLOCK_DEVICE);
pub const RECEIVE: Act = Act::Wait(libc::SYS_recvfrom, record::BY_NETWORK);

/// What it does, for how long, and in which function. An empty name means that it runs no Python.
pub type Step = (Act, u64, &'static str);

pub struct Script {
    pub trace: Trace,
    length_ms: u64,
    turns: Vec<TurnRecord>,
    open: BTreeMap<u32, (TurnRecord, Doing)>,
}

fn at(time_ms: u64) -> u64 {
    START_NS + time_ms * MILLISECOND
}

impl Script {
    pub fn lasting(length_ms: u64) -> Self {
        let trace = Trace::starting_at(START_NS, [Subject { label: "job 7".into(), ..Subject::default() }]);
        Self { trace, length_ms, turns: Vec::new(), open: BTreeMap::new() }
    }

    /// A process on a GPU that always reads the same.
    pub fn rank(&mut self, pid: u32, number: Option<u32>, gpu: u32, busy_pct: u8) -> &mut Self {
        self.rank_during(pid, number, gpu, 0..self.length_ms, |_| busy_pct)
    }

    pub fn rank_during(
        &mut self,
        pid: u32,
        number: Option<u32>,
        gpu: u32,
        held_ms: Range<u64>,
        busy_pct: impl Fn(u64) -> u8,
    ) -> &mut Self {
        let seen = &mut self.trace.observations[0];
        let feeder = seen.feeders.entry(pid).or_insert(Feeder::holding_since(at(held_ms.start)));
        feeder.held.end = at(held_ms.end);
        let log = seen.gpus.units.entry(Unit { gpu, instance: None }).or_default();
        log.pids.insert(pid);
        log.working_pids.extend(held_ms.clone().any(|time_ms| busy_pct(time_ms) > 0).then_some(pid));
        log.samples.extend(held_ms.step_by(100).map(|time_ms| (at(time_ms), Some(busy_pct(time_ms)))));
        self.trace.processes.insert(pid, Process { rank: number, python: Python::Absent, ..Process::default() });
        self
    }

    pub fn child(&mut self, pid: u32, parent: u32) -> &mut Self {
        self.trace.processes.insert(pid, Process { parent, python: Python::Absent, ..Process::default() });
        self
    }

    /// The process's main thread repeats these steps to the end.
    pub fn main(&mut self, pid: u32, steps: &[Step]) -> &mut Self {
        self.thread(pid, pid, 0..self.length_ms, steps)
    }

    pub fn thread(&mut self, pid: u32, tid: u32, span_ms: Range<u64>, steps: &[Step]) -> &mut Self {
        let fresh = self.introduce(pid, tid, span_ms.start);
        let mut turn = TurnRecord { left_at_ns: 0, ..fresh };
        let mut now_ms = span_ms.start;
        for &(act, length_ms, function) in steps.iter().cycle() {
            let end_ms = span_ms.end.min(now_ms + length_ms);
            self.sample(pid, tid, now_ms..end_ms, function, matches!(act, Act::Run));
            let left = TurnRecord { left_at_ns: at(now_ms), back_at_ns: at(end_ms), ..turn };
            let asleep = TurnRecord { woken_at_ns: at(end_ms), ..left };
            let ended = match act {
                Act::Run => None,
                Act::Yield => Some(TurnRecord { left_at_ns: at(end_ms), looks: 10, yields: 4, ..left }),
                Act::Queue => Some(TurnRecord { predecessor_pid: 99, predecessor_name: Name::new(b"hog"), ..left }),
                Act::Throttle => Some(TurnRecord { flags: record::THROTTLED, ..left }),
                Act::Wait(call, waker) => Some(TurnRecord { call: call as i32, waker, ..asleep }),
                Act::WaitFor(waker_tid) => Some(TurnRecord { call: libc::SYS_futex as i32, waker_tid, ..asleep }),
            };
            if let Some(ended) = ended {
                self.turns.push(ended);
                turn.ran_at_ns = at(end_ms);
            }
            now_ms = end_ms;
            if now_ms == span_ms.end {
                break;
            }
        }
        self.open.insert(tid, (turn, Doing::Running));
        self
    }

    /// From then to the end, the main thread is in that system call, or is stopped if there is none.
    pub fn stuck(
        &mut self,
        pid: u32,
        since_ms: u64,
        call: Option<(libc::c_long, &[Descriptor])>,
        function: &'static str,
    ) -> &mut Self {
        let turn = TurnRecord { call: call.map_or(-1, |(call, _)| call as i32), ..self.introduce(pid, pid, since_ms) };
        let doing = call.map_or(Doing::Stopped, |(_, files)| Doing::Waiting(Call::of(turn.call), files.to_vec()));
        self.sample(pid, pid, since_ms..self.length_ms, function, false);
        self.open.insert(pid, (turn, doing));
        self
    }

    fn introduce(&mut self, pid: u32, tid: u32, time_ms: u64) -> TurnRecord {
        let holds_gpu = self.trace.observations[0].feeders.contains_key(&pid);
        self.trace.history.introduce(pid, tid, Name::new(b"python"), holds_gpu, at(time_ms));
        TurnRecord { pid, tid, ran_at_ns: at(time_ms), left_at_ns: at(time_ms), ..TurnRecord::default() }
    }

    fn sample(&mut self, pid: u32, tid: u32, span_ms: Range<u64>, function: &str, holds_gil: bool) {
        let (file, function) = function.split_once(':').unwrap_or(("/app/train.py", function));
        for time_ms in span_ms.filter(|time_ms| time_ms % STACK_INTERVAL_MS == 1 && !function.is_empty()) {
            let frames = vec![Frame { function: function.into(), file: file.into(), line: 41 }];
            self.trace.stacks.add(tid, frames, holds_gil, at(time_ms), STACK_INTERVAL_MS * MILLISECOND);
            self.trace.processes.entry(pid).or_default().python = Python::Read;
        }
    }

    pub fn report(&mut self) -> Report {
        self.turns.sort_by_key(|turn| turn.back_at_ns);
        self.turns.iter().for_each(|turn| self.trace.add_turn(turn));
        let open = std::mem::take(&mut self.open).into_values();
        self.trace
            .finish(at(self.length_ms), &open.map(|(turn, doing)| Unfinished { turn, doing }).collect::<Vec<_>>());
        analysis::report(&self.trace.observations[0], &self.trace)
    }
}

/// Each cause with its percentage, rounded.
pub fn shares(report: &Report) -> Vec<(&'static str, u32)> {
    report.causes.iter().map(|cause| (cause.cause.word(), cause.pct.round() as u32)).collect()
}

/// The process and function behind the first cause.
pub fn first_line(report: &Report) -> (u32, &str) {
    let stack = &report.causes[0].stacks[0];
    (stack.pid, &stack.frames[0].function)
}
