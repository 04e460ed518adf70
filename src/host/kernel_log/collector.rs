//! Turns records into GPU errors, and folds those that repeat, so that a storm takes no more memory than a trickle.

use super::drm::DrmParser;
use super::nvidia;
use super::record::Record;
use crate::model::{Age, Device, LogLine, LoggedError};

/// With this many different errors waiting, further ones are counted without their process.
const MOST_WITH_PROCESS: usize = 128;
const MOST_ERRORS: usize = 512;

#[derive(Default)]
pub struct Collector {
    drm: DrmParser,
    /// In the order in which each was last seen.
    pub errors: Vec<LoggedError>,
    pub errors_before_driver_load: Option<usize>,
    /// One more than the highest number that a record has had.
    pub next_sequence: Option<u64>,
    pub latest_microseconds: u64,
    /// Records that the kernel overwrote unread, and errors beyond `MOST_ERRORS`.
    pub lost: u64,
    pub has_met_other_format: bool,
}

impl Collector {
    pub fn add(&mut self, line: &[u8], age: Age) {
        let line = String::from_utf8_lossy(line);
        let Some(record) = Record::parse(&line) else {
            // Lines that begin with a space continue a record.
            self.has_met_other_format |= !line.starts_with(char::is_whitespace);
            return;
        };
        self.latest_microseconds = record.microseconds;
        // An earlier daemon has read it, or the log's writer has started again and sends it a second time.
        if self.next_sequence > Some(record.sequence) {
            return;
        }
        if let Some(expected) =
            self.next_sequence.replace(record.sequence.saturating_add(1)).filter(|_| age != Age::Old)
        {
            self.lost = self.lost.saturating_add(record.sequence.saturating_sub(expected));
        }
        if !record.is_from_kernel {
            return;
        }
        if nvidia::is_driver_load(record.text) {
            self.errors.retain(|error| error.age != Age::Old || !matches!(error.line.device, Device::Nvidia(_)));
            self.errors_before_driver_load = (age != Age::Old).then_some(self.errors.len());
        } else if let Some(line) = nvidia::parse(record.text).or_else(|| self.drm.parse(record.text)) {
            self.merge_line(line, age);
        }
    }

    fn merge_line(&mut self, mut line: LogLine, age: Age) {
        let first = self.errors_before_driver_load.unwrap_or(0);
        let find = |errors: &[LoggedError], line| {
            errors
                .iter()
                .rposition(|known| known.line == line && known.age == age)
                .filter(|&position| position >= first)
        };
        // The PID in an old line may be another process's by now.
        if age == Age::Old || self.errors.len() >= MOST_WITH_PROCESS && find(&self.errors, line).is_none() {
            line.details.process = None;
        }
        let earlier_count = find(&self.errors, line).map_or(0, |position| self.errors.remove(position).count);
        if self.errors.len() < MOST_ERRORS {
            self.errors.push(LoggedError { line, age, count: earlier_count + 1 });
        } else {
            self.lost = self.lost.saturating_add(1);
        }
    }
}
