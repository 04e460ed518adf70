//! What is asked of one GPU in one go, and what came of it. A request owns the GPU's reader.

use crate::backend::failure::{Failure, Next};
use crate::backend::interface::{Answer, Context, GpuReader};
use crate::backend::reading::{Reading, ReadingSet};
use crate::support::clock;

#[derive(Clone, Copy)]
pub enum Task {
    Open,
    /// The primary readings that are due. If utilization is expected and fails, nothing more is asked, because a sick
    /// GPU is slow to refuse.
    Round {
        due: ReadingSet,
        expects_utilization: bool,
    },
    /// One of the secondary readings.
    Secondary(Reading),
}

#[derive(Clone, Copy)]
pub struct Attempt {
    pub reading: Reading,
    pub started_ns: u64,
    pub took_ns: u64,
    pub result: Result<(), Failure>,
}

pub struct Request {
    pub reader: Box<dyn GpuReader>,
    /// Where the reader's GPU is in the driver's order.
    pub index: usize,
    pub task: Task,
    pub context: Context,
    pub answer: Answer,
    pub attempts: Vec<Attempt>,
    pub failure_to_open: Option<Failure>,
    started_ns: u64,
    pub took_ns: u64,
}

impl Request {
    pub fn new(reader: Box<dyn GpuReader>, index: usize) -> Box<Self> {
        Box::new(Self {
            reader,
            index,
            task: Task::Open,
            context: Context::default(),
            answer: Answer::default(),
            attempts: Vec::new(),
            failure_to_open: None,
            started_ns: 0,
            took_ns: 0,
        })
    }

    pub fn run(&mut self) {
        (self.started_ns, self.took_ns) = (clock::boot_ns(), 0);
        self.attempts.clear();
        self.answer.listed.clear();
        self.answer.samples.clear();
        self.answer.partitions.clear();
        match self.task {
            Task::Open => self.open(),
            Task::Round { due, expects_utilization } => self.take_round(due, expects_utilization),
            Task::Secondary(reading) => self.take(reading),
        }
    }

    pub fn any_succeeded(&self) -> bool {
        self.attempts.iter().any(|attempt| attempt.result.is_ok())
    }

    pub fn has_lost_utilization(&self) -> bool {
        let failure = self.attempts.first().and_then(|attempt| attempt.result.err());
        matches!(self.task, Task::Round { expects_utilization, .. }
            if failure.is_some_and(|failure| makes_unreadable(&failure, expects_utilization)))
    }

    fn open(&mut self) {
        self.failure_to_open = self.reader.open().err();
        self.took_ns = clock::boot_ns() - self.started_ns;
        if self.failure_to_open.is_none() {
            self.answer.identity = Default::default();
            for reading in Reading::AT_OPENING {
                self.take(reading);
            }
        }
    }

    fn take_round(&mut self, due: ReadingSet, expects_utilization: bool) {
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

    fn take(&mut self, reading: Reading) {
        let started_ns = self.started_ns + self.took_ns;
        let result = self.reader.read(reading, &self.context, &mut self.answer);
        let took_ns = clock::boot_ns() - started_ns;
        self.took_ns += took_ns;
        self.attempts.push(Attempt { reading, started_ns, took_ns, result });
    }
}

/// What a failure of utilization means. A GPU that has never given any, as on WSL2, is published without.
pub fn makes_unreadable(failure: &Failure, expects_utilization: bool) -> bool {
    match failure.next {
        Next::Absent => false,
        Next::Retry => expects_utilization,
        Next::DeviceLost | Next::NewSession => true,
    }
}
