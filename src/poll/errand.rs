//! Work that calls a driver. An errand owns all that it needs, so any thread can run it and be left behind with it.

use super::pace;
use crate::backend::failure::{Failure, Next};
use crate::backend::interface::{Answer, Backend, Context, GpuReader, Opened, Session, Unavailable};
use crate::backend::reading::{Reading, ReadingSet};
use crate::model::Xid;
use crate::support::clock::{self, MILLISECOND};

pub struct Errand {
    /// Which supervisor it comes back to.
    pub(super) owner: usize,
    pub(super) work: Work,
}

pub(super) enum Work {
    Open(Box<dyn Backend>, Option<Box<Result<Opened, Unavailable>>>),
    /// Dropping the last part of a session shuts it down.
    Close(Vec<Box<dyn Send>>),
    Listen(Box<Listener>),
    Visit(Box<Visit>),
}

impl Errand {
    pub fn run(&mut self) {
        match &mut self.work {
            Work::Open(backend, outcome) => *outcome = Some(Box::new(backend.open())),
            Work::Close(parts) => parts.clear(),
            Work::Listen(listener) => listener.run(),
            Work::Visit(visit) => visit.run(),
        }
    }
}

/// Asks a session for what concerns no single GPU.
pub(super) struct Listener {
    pub session: Box<dyn Session>,
    pub generation: u64,
    pub should_count: bool,
    pub gpu_count: Option<u32>,
    /// The index of the GPU, the Xid, and how often it came in a row.
    pub xids: Vec<(usize, Xid, u64)>,
    pub took_ns: u64,
}

impl Listener {
    fn run(&mut self) {
        // A storm is worked off over several ticks, so that it cannot make a snapshot late.
        const LONGEST_NS: u64 = 2 * MILLISECOND;
        const MOST_EVENTS: usize = 4096;
        let started_ns = clock::boot_ns();
        for _ in 0..MOST_EVENTS {
            let Some((index, xid)) = self.session.take_xid() else { break };
            match self.xids.last_mut() {
                Some((last_index, last_xid, count)) if (*last_index, *last_xid) == (index, xid) => *count += 1,
                _ => self.xids.push((index, xid, 1)),
            }
            if clock::boot_ns() >= started_ns + LONGEST_NS {
                break;
            }
        }
        self.gpu_count = if self.should_count { self.session.gpu_count().ok() } else { None };
        self.took_ns = clock::boot_ns() - started_ns;
    }
}

#[derive(Clone, Copy)]
pub(super) enum Task {
    Open,
    /// Those that are due. If utilization is expected and fails, nothing more is asked: a sick GPU is slow to refuse.
    Vitals {
        due: ReadingSet,
        expects_utilization: bool,
    },
    One(Reading),
    /// Readings that took next to no time before. The first that does take time is the last.
    Batch(ReadingSet),
}

#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub reading: Reading,
    pub started_ns: u64,
    pub took_ns: u64,
    pub result: Result<(), Failure>,
}

/// One GPU's reader with a task, and afterwards with what came of it.
pub(super) struct Visit {
    pub reader: Box<dyn GpuReader>,
    /// The index within its session, and which enumeration that belongs to.
    pub index: usize,
    pub generation: u64,
    pub task: Task,
    pub context: Context,
    pub answer: Answer,
    pub attempts: Vec<Attempt>,
    pub failure_to_open: Option<Failure>,
    pub took_ns: u64,
}

impl Visit {
    pub fn new(reader: Box<dyn GpuReader>, index: usize, generation: u64) -> Box<Self> {
        Box::new(Self {
            reader,
            index,
            generation,
            task: Task::Open,
            context: Context::default(),
            answer: Answer::default(),
            attempts: Vec::new(),
            failure_to_open: None,
            took_ns: 0,
        })
    }

    pub fn run(&mut self) {
        let started_ns = clock::boot_ns();
        self.attempts.clear();
        self.answer.listed.clear();
        self.answer.samples.clear();
        self.answer.partitions.clear();
        match self.task {
            Task::Open => self.open(),
            Task::Vitals { due, expects_utilization } => self.take_vitals(due, expects_utilization),
            Task::One(reading) => self.take(reading),
            Task::Batch(readings) => self.take_batch(readings),
        }
        self.took_ns = clock::boot_ns() - started_ns;
    }

    pub fn any_succeeded(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.result.is_ok())
    }

    fn open(&mut self) {
        self.failure_to_open = self.reader.open().err();
        if self.failure_to_open.is_none() {
            self.answer.identity = Default::default();
            for reading in Reading::AT_OPENING {
                self.take(reading);
            }
        }
    }

    fn take_vitals(&mut self, due: ReadingSet, expects_utilization: bool) {
        if due.contains(Reading::Utilization) {
            self.take(Reading::Utilization);
            let failure = self.attempts.last().and_then(|attempt| attempt.result.err());
            if failure.is_some_and(|failure| makes_unreadable(&failure, expects_utilization)) {
                return;
            }
        }
        if due.contains(Reading::ComputeList) {
            self.take(Reading::ComputeList);
        }
        for reading in Reading::SIGNS_OF_LIFE {
            if !self.any_succeeded() && due.contains(reading) {
                self.take(reading);
            }
        }
    }

    fn take_batch(&mut self, readings: ReadingSet) {
        for reading in readings.iter() {
            if self.attempts.last().is_none_or(|last| last.took_ns < pace::BATCHED_BELOW_NS) {
                self.take(reading);
            }
        }
    }

    fn take(&mut self, reading: Reading) {
        let started_ns = clock::boot_ns();
        let result = self.reader.read(reading, &self.context, &mut self.answer);
        self.attempts.push(Attempt { reading, started_ns, took_ns: clock::boot_ns() - started_ns, result });
    }
}

/// What a failure of utilization means. A GPU that has never given any, as on WSL2, is published without.
pub(super) fn makes_unreadable(failure: &Failure, expects_utilization: bool) -> bool {
    match failure.next {
        Next::Absent => false,
        Next::Retry => expects_utilization,
        Next::DeviceLost | Next::NewSession => true,
    }
}
