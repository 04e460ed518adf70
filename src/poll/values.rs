//! What one GPU has said since it was opened, and which of it still stands. It reads no clock.

use super::cadence::{Cadence, Outcome};
use super::process_table::ProcessTable;
use super::request::Attempt;
use super::ticker::Tick;
use crate::backend::interface::Answer;
use crate::backend::reading::{Reading, ReadingSet};
use crate::model::{Condition, Identity, Metric, Metrics, Partition};

pub struct Values {
    pub cadence: Cadence,
    pub identity: Identity,
    pub metrics: Metrics,
    pub processes: ProcessTable,
    pub partitions: Vec<Partition>,
    asking_for_reset: ReadingSet,
}

impl Values {
    pub fn new(cadence: Cadence) -> Self {
        Self {
            cadence,
            identity: Identity::default(),
            metrics: Metrics::default(),
            processes: ProcessTable::default(),
            partitions: Vec::new(),
            asking_for_reset: ReadingSet::default(),
        }
    }

    pub fn is_partitioned(&self) -> bool {
        self.metrics[Metric::MigEnabled] == Some(1)
    }

    /// Whether it is one of the readings that are taken as time allows, and could tell anything.
    pub fn is_useful_secondary(&self, reading: Reading) -> bool {
        match reading {
            Reading::ProcessLoad => !self.processes.processes().is_empty(),
            Reading::Partitions => self.is_partitioned(),
            Reading::PcieTx => self.metrics[Metric::ProfiledPcieTx].is_none(),
            Reading::PcieRx => self.metrics[Metric::ProfiledPcieRx].is_none(),
            _ => !reading.is_primary(),
        }
    }

    pub fn needs_reset(&self) -> bool {
        self.asking_for_reset.iter().any(|reading| reading.is_primary() || self.is_useful_secondary(reading))
    }

    /// Whether it has its value, or has said that it has none to give.
    pub fn is_settled(&self, reading: Reading) -> bool {
        self.cadence.has_value(reading) || self.cadence.is_unsupported(reading)
    }

    pub fn knows_all_processes(&self) -> bool {
        self.cadence.has_value(Reading::ComputeList)
            && self.is_settled(Reading::GraphicsList)
            && self.is_settled(Reading::MpsList)
    }

    pub fn record(&mut self, attempt: &Attempt, answer: &Answer, tick: &Tick) -> Outcome {
        let was_partitioned = self.is_partitioned();
        // Part of an identity is better than none.
        if attempt.reading == Reading::Identity {
            self.identity = answer.identity;
        }
        let asks_for_reset = attempt.result.is_err_and(|failure| failure.condition == Condition::ResetRequired);
        self.asking_for_reset.set(attempt.reading, asks_for_reset);
        let outcome = self.cadence.record(attempt, tick);
        match outcome {
            Outcome::Fresh => self.store(attempt, answer, tick),
            Outcome::Held => {}
            Outcome::Gone(_) => self.forget(attempt.reading),
        }
        if self.is_partitioned() != was_partitioned {
            self.partitions.clear();
            // What is supported depends on the mode.
            for &reading in Reading::ALL.iter().filter(|reading| !Reading::AT_OPENING.contains(reading)) {
                self.cadence.ask_again_now(reading);
            }
        }
        outcome
    }

    pub fn drop_what_is_too_old(&mut self, tick: &Tick, now_ns: u64) {
        for reading in self.cadence.expire(tick, now_ns).iter() {
            self.forget(reading);
        }
    }

    fn store(&mut self, attempt: &Attempt, answer: &Answer, tick: &Tick) {
        let reading = attempt.reading;
        for &metric in reading.row().fills {
            self.metrics[metric] = answer.metrics[metric];
        }
        if let Some(kind) = reading.list() {
            let has_newcomer = self.processes.replace_list(kind, &answer.listed);
            // A newcomer must not go without a load until the next regular look.
            if has_newcomer && self.cadence.lasting_failure(Reading::ProcessLoad).is_none() {
                self.cadence.ask_again_now(Reading::ProcessLoad);
            }
        }
        if reading == Reading::Partitions {
            self.partitions.clone_from(&answer.partitions);
            self.partitions.sort_unstable_by_key(|partition| partition.instance);
        }
        if reading == Reading::ProcessLoad {
            let period_ns = reading.period_ns(tick.interval_ns) / tick.interval_ns * tick.interval_ns;
            self.processes.take_samples(answer, (attempt.started_ns + attempt.took_ns).saturating_add(period_ns));
        }
    }

    fn forget(&mut self, reading: Reading) {
        for &metric in reading.row().fills {
            self.metrics[metric] = None;
        }
        if let Some(kind) = reading.list() {
            self.processes.replace_list(kind, &[]);
        }
        if reading == Reading::ProcessLoad {
            self.processes.forget_loads();
        }
        if reading == Reading::Partitions {
            self.partitions.clear();
        }
    }
}
