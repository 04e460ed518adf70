//! A GPU's values since it was last opened, and whether they are recent enough to publish. It reads no clock.

use super::budget::hold_ns;
use super::cadence::{Cadence, Outcome};
use super::plausible;
use super::request::{Request, Task, makes_unreadable};
use super::ticker::Tick;
use super::values::Values;
use crate::backend::failure::Failure;
use crate::backend::reading::Reading;
use crate::model::{Condition, GpuState, Metric, Partition};

/// What became of the latest round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LatestRound {
    /// It failed or came too late, or there has been none.
    Missed,
    Unpublished,
    Published,
}

pub enum Round {
    Succeeded,
    /// It failed, and the values of an earlier one are kept.
    Held,
    Failed(Failure),
}

pub struct Readings {
    pub values: Values,
    /// When the primary readings were asked for. None if they are too old to publish, or there are none.
    read_at_ns: Option<u64>,
    latest: LatestRound,
}

impl Readings {
    pub fn after_opening(request: &Request, tick: &Tick, now_ns: u64) -> Box<Self> {
        let cadence = Cadence::new(request.index, now_ns, |reading| request.reader.waits_ns(reading));
        let mut readings =
            Box::new(Self { values: Values::new(cadence), read_at_ns: None, latest: LatestRound::Missed });
        readings.record_secondary(request, tick);
        readings
    }

    pub fn round(&self, has_given_utilization: bool) -> Task {
        let cadence = &self.values.cadence;
        // A round that came back late marked them as taken in this tick. They are asked for all the same, or this
        // round's time would be given to the older values.
        let mut due = cadence.due();
        for reading in Reading::PRIMARY.into_iter().filter(|&reading| !cadence.is_unsupported(reading)) {
            due.set(reading, true);
        }
        Task::Round { due, expects_utilization: has_given_utilization && !self.values.is_partitioned() }
    }

    pub fn record_secondary(&mut self, request: &Request, tick: &Tick) {
        for attempt in &request.attempts {
            self.values.record(attempt, &request.answer, tick);
        }
    }

    pub fn record_round(&mut self, request: &Request, expects_utilization: bool, tick: &Tick, since_ns: u64) -> Round {
        self.latest = LatestRound::Missed;
        let mut last_failure = Failure::NOTHING_ANSWERS;
        for attempt in &request.attempts {
            match (attempt.reading, self.values.record(attempt, &request.answer, tick)) {
                (Reading::Utilization, Outcome::Held) => return Round::Held,
                (Reading::Utilization, Outcome::Gone(failure)) if makes_unreadable(&failure, expects_utilization) => {
                    return Round::Failed(failure);
                }
                _ => last_failure = attempt.result.err().unwrap_or(last_failure),
            }
        }
        if request.any_succeeded() {
            self.read_at_ns = Some(since_ns);
            self.latest = LatestRound::Unpublished;
            return Round::Succeeded;
        }
        let ended_ns = since_ns + request.took_ns;
        match self.read_at_ns {
            Some(read_at_ns) if ended_ns <= read_at_ns.saturating_add(hold_ns(tick.interval_ns)) => Round::Held,
            _ => Round::Failed(last_failure),
        }
    }

    /// The values are kept for as long as after a failure.
    pub fn miss_round(&mut self) {
        self.latest = LatestRound::Missed;
    }

    pub fn forget(&mut self) {
        self.latest = LatestRound::Missed;
        self.read_at_ns = None;
    }

    /// Whether the latest round succeeded, and in time.
    pub fn is_served(&self) -> bool {
        self.latest != LatestRound::Missed
    }

    pub fn is_unpublished(&self) -> bool {
        self.latest == LatestRound::Unpublished
    }

    pub fn is_readable(&self) -> bool {
        self.read_at_ns.is_some()
    }

    /// Drops what has grown too old, and writes down the rest. Values that were not read again are kept for `kept_ns`.
    pub fn publish(&mut self, state: &mut GpuState, kept_ns: u64, tick: &Tick, now_ns: u64) {
        if self.is_unpublished() {
            self.latest = LatestRound::Published;
        } else {
            self.read_at_ns.take_if(|at_ns| tick.visible_until_ns(now_ns) > at_ns.saturating_add(kept_ns));
        }
        let (Some(read_at_ns), values) = (self.read_at_ns, &mut self.values) else { return };
        values.drop_what_is_too_old(tick, now_ns);
        state.condition = Condition::Readable;
        state.read_at_ns = read_at_ns;
        state.metrics = plausible::metrics(&values.metrics);
        if state.metrics[Metric::SmUtil].is_none() {
            state.metrics[Metric::SmUtil] = busiest_partition_pct(&values.partitions);
        }
        state.lacks_recovery_action = values.cadence.is_unsupported(Reading::Recovery);
        state.needs_reset = values.needs_reset();
        state.xids_watched = values.cadence.has_value(Reading::XidWatch);
        state.is_examined = Reading::SIGNS_OF_FAULTS.into_iter().all(|reading| values.is_settled(reading));
        state.processes_known = values.knows_all_processes();
        state.has_processes = !values.processes.processes().is_empty();
    }

    /// Whether the compute list is an older one, because asking for it fails.
    pub fn list_is_held(&self) -> bool {
        let cadence = &self.values.cadence;
        cadence.has_value(Reading::ComputeList) && cadence.is_failing(Reading::ComputeList)
    }

    /// The most urgent of the secondary readings that are due and that `is_wanted` accepts.
    pub fn most_urgent(
        &self,
        tick: &Tick,
        now_ns: u64,
        is_wanted: impl Fn(&Cadence, Reading) -> bool,
    ) -> Option<(f32, Reading)> {
        let cadence = &self.values.cadence;
        let due = cadence.due().iter();
        due.filter(|&reading| self.values.is_useful_secondary(reading) && is_wanted(cadence, reading))
            .map(|reading| (cadence.urgency(reading, tick, now_ns), reading))
            .reduce(|most, next| if next.0 > most.0 { next } else { most })
    }

    pub fn stretch_pct(&self, tick: &Tick, now_ns: u64) -> u64 {
        self.secondary_readings()
            .map(|reading| self.values.cadence.stretch_pct(reading, tick, now_ns))
            .max()
            .unwrap_or(100)
    }

    pub fn has_slow_secondary(&self, tick: &Tick) -> bool {
        self.secondary_readings().any(|reading| self.values.cadence.was_slow(reading, tick))
    }

    fn secondary_readings(&self) -> impl Iterator<Item = Reading> {
        Reading::ALL.iter().copied().filter(|&reading| self.values.is_useful_secondary(reading))
    }
}

/// A GPU under MIG has no utilization, and gadgets would take a 0 for starvation. Kernels ran for at least this share
/// of the time. None if it may be more than 0 without that being known.
fn busiest_partition_pct(partitions: &[Partition]) -> Option<u64> {
    let busiest = partitions.iter().filter_map(|partition| partition.sm_active).max()?;
    (busiest > 0 || partitions.iter().all(|partition| partition.sm_active.is_some())).then_some(busiest.into())
}
