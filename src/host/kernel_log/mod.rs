//! The kernel log, a second source of GPU errors beside the driver's own events. docs/health.md has the rules.

mod collector;
mod drm;
mod excerpt;
mod lines;
mod nvidia;
mod record;

pub use excerpt::lines_about;

use crate::model::{Age, LogFacts, LogProgress, LogState};
use crate::support::clock::{self, MILLISECOND, SECOND};
use crate::support::{change_log::ChangeLog, problem::Problem};
use collector::Collector;
use lines::{BYTES_IN_A_BATCH, Batch, LineReader};
use log::warn;
use std::io;
use std::path::{Path, PathBuf};

pub const DEFAULT_PATH: &str = "/dev/kmsg";

/// Twice the largest log that a kernel is usually built with.
const MOST_HISTORY_BYTES: usize = 64 << 20;

pub struct KernelLog {
    path: PathBuf,
    reader: Result<LineReader, Problem>,
    collector: Collector,
    /// While lines pour in, the log must be read between ticks, or the kernel overwrites it.
    storm_until_ns: u64,
    next_read_ns: Option<u64>,
    problem_log: ChangeLog<Option<Problem>>,
    loss_log: ChangeLog<u64>,
}

impl KernelLog {
    pub fn open(path: &Path) -> Self {
        Self {
            path: path.into(),
            reader: LineReader::open(path).map_err(|error| unreadable(path, &error)),
            collector: Collector::default(),
            storm_until_ns: 0,
            next_read_ns: None,
            problem_log: ChangeLog::default(),
            loss_log: ChangeLog::default(),
        }
    }

    /// Reads all that was logged while nobody watched. `earlier` is how far an earlier daemon had come.
    pub fn read_history(&mut self, earlier: LogProgress) {
        const MOST_WAITS: u8 = 25;
        const WAIT_MS: u8 = 20;
        // A daemon that could not read the log has counted the driver's reports of the same errors.
        let age = if earlier.state == LogState::Reading { Age::Missed } else { Age::Old };
        self.collector.next_sequence = Some(earlier.next_sequence).filter(|&next| next > 0);
        self.collector.lost = earlier.lost;
        self.loss_log = ChangeLog::starting_at(earlier.lost);
        let started_microseconds = clock::monotonic_ns() / 1000;
        if let Ok(reader) = &mut self.reader
            && let Err(error) = reader.skip_to_last(MOST_HISTORY_BYTES as u64)
        {
            self.reader = Err(unreadable(&self.path, &error));
        }
        let mut waits = 0;
        for _ in 0..MOST_HISTORY_BYTES / BYTES_IN_A_BATCH + usize::from(MOST_WAITS) {
            let batch = self.read_batch(age);
            // A pipe holds only a part of the history at a time, and its writer needs a moment to send the next.
            let may_go_on = |reader: &LineReader| {
                reader.is_pipe() && self.collector.latest_microseconds < started_microseconds && reader.wait(WAIT_MS)
            };
            match batch {
                Batch::Behind => {}
                Batch::CaughtUp(1..) if waits < MOST_WAITS && self.reader.as_ref().is_ok_and(may_go_on) => waits += 1,
                Batch::CaughtUp(_) => break,
            }
        }
    }

    /// Reads on, for a few milliseconds at most.
    pub fn read_news(&mut self) {
        const STORM_BYTES: usize = 4096;
        let batch = self.read_batch(Age::New);
        let now_ns = clock::boot_ns();
        if matches!(batch, Batch::Behind | Batch::CaughtUp(STORM_BYTES..)) {
            self.storm_until_ns = now_ns + SECOND;
        }
        let pause_ns = if batch == Batch::Behind { MILLISECOND / 10 } else { 2 * MILLISECOND };
        self.next_read_ns = (now_ns < self.storm_until_ns).then_some(now_ns + pause_ns);
    }

    /// When to read again, if that cannot wait for the next tick.
    pub fn next_read_ns(&self) -> Option<u64> {
        self.next_read_ns
    }

    pub fn has_errors(&self) -> bool {
        !self.collector.errors.is_empty()
    }

    /// All that has been logged since the last call.
    pub fn take_facts(&mut self) -> LogFacts {
        self.read_news();
        self.log_problems();
        let may_lag = self.reader.as_ref().is_ok_and(|reader| !reader.is_device());
        let errors = std::mem::take(&mut self.collector.errors);
        let errors_before_driver_load = self.collector.errors_before_driver_load.take();
        LogFacts { errors, errors_before_driver_load, progress: self.progress(), may_lag }
    }

    fn progress(&self) -> LogProgress {
        LogProgress {
            state: if self.reader.is_ok() { LogState::Reading } else { LogState::Unreadable },
            next_sequence: self.collector.next_sequence.unwrap_or(0),
            lost: self.collector.lost,
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        let has_no_record = self.collector.has_met_other_format && self.collector.next_sequence.is_none();
        let other_format = has_no_record.then(|| {
            let cause =
                format!("the kernel log {} has lines, but no record like 4,1234,5678,-;TEXT", self.path.display());
            Problem::new(cause, "give it records as /dev/kmsg has them, not the output of dmesg")
        });
        self.reader.as_ref().err().cloned().or(other_format)
    }

    /// Says each problem once.
    fn log_problems(&mut self) {
        let problem = self.problem();
        if self.problem_log.should_log(&problem)
            && let Some(problem) = problem
        {
            warn!("{problem}");
        }
        let lost = self.collector.lost;
        if self.loss_log.should_log(&lost) {
            warn!(
                "{lost} records of the kernel log were lost before they could be read; find what floods it with dmesg"
            );
        }
    }

    fn read_batch(&mut self, age: Age) -> Batch {
        let Ok(reader) = &mut self.reader else { return Batch::CaughtUp(0) };
        reader.read_batch(|line| self.collector.add(line, age)).unwrap_or_else(|error| {
            self.reader = Err(unreadable(&self.path, &error));
            Batch::CaughtUp(0)
        })
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => "give the bridge CAP_SYSLOG and access to that device",
        _ if path == Path::new(DEFAULT_PATH) => "give the container that device",
        _ => "name /dev/kmsg, or a pipe or file with its records",
    };
    Problem::new(
        format!(
            "cannot read the kernel log {}: {error}, so only the driver's own reports of errors are heard",
            path.display()
        ),
        format!("{remedy}, or set --kernel-log=none"),
    )
}

#[cfg(test)]
mod tests;
