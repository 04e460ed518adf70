//! One index of a backend: its GPU is opened, read, given up when it fails, and tried again. It reads no clock.
//!
//! A slot outlives sessions and has at most one errand out, which is what bounds the number of threads.

use super::cadence::{Cadence, HOLD_NS, Outcome};
use super::errand::{Task, Visit, makes_unreadable};
use super::pace::{self, Probation};
use super::plausible;
use super::ticker::Tick;
use super::values::Values;
use crate::backend::failure::{Failure, Next};
use crate::backend::interface::Context;
use crate::backend::reading::{Reading, ReadingSet};
use crate::model::{Condition, GpuState, Identity, Pace, Partition, Process, fresh_for_ns};
use crate::support::{backoff::Backoff, clock::SECOND};

/// A GPU is called slow only after this long, so that one hiccup raises no alarm.
const SLOW_AFTER_NS: u64 = 900_000_000;
const HUNG_AFTER_NS: u64 = 5 * SECOND;

#[derive(Default)]
pub struct Slot {
    /// None while it is away, and between sessions.
    visit: Option<Box<Visit>>,
    away_since_ns: Option<u64>,
    is_open: bool,
    retry: Backoff,
    /// Why it is not open.
    failure: Option<Failure>,
    has_worked: bool,
    has_given_utilization: bool,
    probation: Probation,
    round_is_due: bool,
    /// A slow GPU takes turns between its vital readings and the others.
    may_take_extra: bool,
    identity: Identity,
    /// Since the last opening.
    values: Option<Box<Values>>,
    /// When the vital readings among them were asked for. None if they are too old to publish, or there are none.
    read_at_ns: Option<u64>,
    /// Whether the latest round succeeded, and in time.
    is_served: bool,
    is_unpublished: bool,
    pub failed_calls: u64,
}

impl Slot {
    /// Takes a reader of a new enumeration. The old values stand until it has been opened, so a reload leaves no gap.
    pub fn attach(&mut self, visit: Box<Visit>) {
        self.visit = Some(visit);
        self.retry = Backoff::default();
        self.failure = None;
        self.has_worked = false;
    }

    /// Gives up the reader, unless it is away.
    pub fn detach(&mut self) -> Option<Box<Visit>> {
        self.is_open = false;
        self.is_served = false;
        self.visit.take()
    }

    pub fn forget_values(&mut self) {
        self.read_at_ns = None;
    }

    pub fn forget_identity(&mut self) {
        self.identity = Identity::default();
    }

    pub fn begin_tick(&mut self, tick: &Tick) {
        self.round_is_due = true;
        if let Some(values) = &mut self.values {
            values.cadence.begin_tick(tick);
        }
    }

    pub fn is_slow(&self) -> bool {
        self.probation.slow_since_ns().is_some()
    }

    pub fn is_partitioned(&self) -> bool {
        self.values.as_ref().is_some_and(|values| values.is_partitioned())
    }

    fn is_at_home(&self) -> bool {
        self.visit.is_some() && self.away_since_ns.is_none()
    }

    /// Opening, or this tick's round, if either is due.
    pub fn vital_task(&self, now_ns: u64) -> Option<Task> {
        if !self.is_at_home() || !self.round_is_due {
            return None;
        }
        match &self.values {
            Some(values) if self.is_open => {
                let expects_utilization = self.has_given_utilization && !values.is_partitioned();
                // A round that came back late has used up this tick's turn, and this one's time must not go on its values.
                let mut due = values.cadence.due();
                for reading in Reading::VITAL.into_iter().filter(|&reading| !values.cadence.is_unsupported(reading)) {
                    due.set(reading, true);
                }
                Some(Task::Vitals { due, expects_utilization })
            }
            _ => (self.retry.due_ns <= now_ns).then_some(Task::Open),
        }
    }

    /// The most urgent of the other readings that are due and that `is_wanted` accepts.
    pub fn extra(
        &self,
        tick: &Tick,
        now_ns: u64,
        is_wanted: impl Fn(&Cadence, Reading) -> bool,
    ) -> Option<(f32, Reading)> {
        let values = self.values.as_ref().filter(|_| self.is_at_home() && self.is_served)?;
        let candidates = values.cadence.due().iter();
        candidates
            .filter(|&reading| values.is_useful_extra(reading) && is_wanted(&values.cadence, reading))
            .map(|reading| (values.cadence.urgency(reading, tick, now_ns), reading))
            .reduce(|most, next| if next.0 > most.0 { next } else { most })
    }

    /// The plain values that are due and cost next to nothing. Lists go alone, because an answer holds only one.
    pub fn batch(&self) -> Option<Task> {
        let values = self.values.as_ref().filter(|_| self.is_at_home() && self.is_served)?;
        let (cadence, mut batch) = (&values.cadence, ReadingSet::default());
        for reading in cadence.due().iter() {
            let is_plain = !reading.row().fills.is_empty() && !cadence.waits_by_design(reading);
            let is_quick = cadence.has_value(reading) && cadence.expected_ns(reading) < pace::BATCHED_BELOW_NS;
            batch.set(reading, is_plain && is_quick && reading != Reading::MigMode && values.is_useful_extra(reading));
        }
        batch.iter().next().map(|_| Task::Batch(batch))
    }

    /// What is due and too slow for the poll thread.
    pub fn slow_task(&self, tick: &Tick, now_ns: u64) -> Option<Task> {
        let is_wanted = |cadence: &Cadence, reading| self.is_slow() || cadence.was_slow(reading, tick);
        let extra = self.extra(tick, now_ns, is_wanted).map(|(_, reading)| Task::One(reading));
        match self.vital_task(now_ns).filter(|_| self.is_slow()) {
            Some(vital) if !self.may_take_extra || extra.is_none() => Some(vital),
            _ => extra,
        }
    }

    /// `since_ns` is no later than now, and is the time that a round's readings will carry.
    pub fn send(&mut self, task: Task, tick: &Tick, since_ns: u64) -> Option<Box<Visit>> {
        let mut visit = self.visit.take()?;
        visit.task = task;
        let is_partitioned = self.is_partitioned();
        visit.context = Context { offset: tick.offset, interval_ns: tick.interval_ns, is_partitioned };
        self.away_since_ns = Some(since_ns);
        self.may_take_extra = matches!(task, Task::Vitals { .. });
        self.round_is_due &= !self.may_take_extra;
        Some(visit)
    }

    /// For a visit from an earlier enumeration, of which only its pace says anything.
    pub fn take_back_outdated(&mut self, visit: &Visit, tick: &Tick) {
        if let Some(since_ns) = self.away_since_ns.take() {
            self.probation.note_round(since_ns, visit.took_ns, tick.interval_ns);
        }
    }

    /// `stamp_ns` is the freshness stamp as last published.
    pub fn take_back(&mut self, visit: Box<Visit>, tick: &Tick, stamp_ns: u64, now_ns: u64) {
        let since_ns = self.away_since_ns.take().unwrap_or(now_ns);
        let failures = visit.attempts.iter().filter_map(|attempt| attempt.result.err());
        self.failed_calls += failures.filter(|failure| !failure.is_absent()).count() as u64;
        let overstayed = visit.took_ns >= pace::patience_ns(tick.interval_ns);
        match visit.task {
            Task::Open => {
                // A GPU may take its time to wake, but not to refuse again and again.
                if visit.failure_to_open.is_some() || self.failure.is_some() {
                    self.probation.note_round(since_ns, visit.took_ns, tick.interval_ns);
                }
                // One that is still slow at its last reading, long awake, would only hold up the poll thread again.
                if visit.attempts.last().is_some_and(|last| last.took_ns >= pace::patience_ns(tick.interval_ns)) {
                    self.probation.begin(since_ns);
                }
                self.finish_opening(&visit, tick, now_ns);
            }
            Task::Vitals { expects_utilization, .. } => {
                self.probation.note_round(since_ns, visit.took_ns, tick.interval_ns);
                // The stamp must cover whatever is published, and may neither go back nor go stale for one GPU's sake.
                let is_in_time = since_ns >= stamp_ns
                    && (now_ns - since_ns).saturating_add(tick.interval_ns) <= fresh_for_ns(tick.interval_ns);
                self.is_served = false;
                if is_in_time || !visit.any_succeeded() {
                    self.finish_round(&visit, expects_utilization, tick, since_ns, now_ns);
                }
            }
            Task::One(_) | Task::Batch(_) => {
                if let (Some(values), Some(last)) = (&mut self.values, visit.attempts.last()) {
                    if overstayed && !values.cadence.was_slow(last.reading, tick) {
                        self.probation.begin(since_ns);
                    }
                    for attempt in &visit.attempts {
                        values.record(attempt, &visit.answer, tick);
                    }
                }
            }
        }
        self.visit = Some(visit);
    }

    fn finish_opening(&mut self, visit: &Visit, tick: &Tick, now_ns: u64) {
        self.read_at_ns = None;
        if let Some(failure) = visit.failure_to_open {
            self.failed_calls += u64::from(self.failure.is_some());
            return self.fail(failure, now_ns);
        }
        let mut values = Values::new(Cadence::new(visit.index, now_ns, |reading| visit.reader.waits_ns(reading)));
        for attempt in &visit.attempts {
            values.record(attempt, &visit.answer, tick);
        }
        self.values = Some(Box::new(values));
        self.is_open = true;
        self.note_identity();
    }

    fn finish_round(&mut self, visit: &Visit, expects_utilization: bool, tick: &Tick, since_ns: u64, now_ns: u64) {
        let Some(values) = &mut self.values else { return };
        let mut last_failure = Failure::NOTHING_ANSWERS;
        for attempt in &visit.attempts {
            match (attempt.reading, values.record(attempt, &visit.answer, tick)) {
                (Reading::Utilization, Outcome::Fresh) => self.has_given_utilization = true,
                // The whole slot keeps its old time.
                (Reading::Utilization, Outcome::Held) => return,
                (Reading::Utilization, Outcome::Gone(failure)) if makes_unreadable(&failure, expects_utilization) => {
                    return self.fail(failure, now_ns);
                }
                _ => last_failure = attempt.result.err().unwrap_or(last_failure),
            }
        }
        if visit.any_succeeded() {
            self.read_at_ns = Some(since_ns);
            self.is_served = true;
            self.is_unpublished = true;
            self.has_worked = true;
            self.failure = None;
            self.retry = Backoff::default();
        } else if self.read_at_ns.is_none_or(|read_at_ns| now_ns > read_at_ns + HOLD_NS) {
            self.fail(last_failure, now_ns);
        }
    }

    /// A GPU that has fallen off the bus may no longer give its UUID, and is still the same GPU.
    fn note_identity(&mut self) {
        let Some(Values { identity, cadence, .. }) = self.values.as_deref() else { return };
        if self.identity.uuid.is_empty() || !identity.uuid.is_empty() || !cadence.is_failing(Reading::Identity) {
            self.has_given_utilization &= self.identity.uuid == identity.uuid || self.identity.uuid.is_empty();
            self.identity = *identity;
        }
    }

    fn fail(&mut self, failure: Failure, now_ns: u64) {
        self.is_open = false;
        self.is_served = false;
        self.read_at_ns = None;
        self.failure = Some(failure);
        self.retry.postpone(now_ns);
    }

    /// Drops what has grown too old, and writes down the rest. Returns the time that the stamp may vouch for.
    pub fn publish(&mut self, state: &mut GpuState, tick: &Tick, now_ns: u64) -> Option<u64> {
        let is_new = std::mem::take(&mut self.is_unpublished);
        self.note_identity();
        let pace = self.pace(is_new, now_ns);
        // A failing GPU's hold is counted from its first failure, and ends through `finish_round`.
        let is_failing = self.is_open && self.away_since_ns.is_none() && !self.is_slow();
        let grace_ns = if is_failing { tick.interval_ns } else { 0 };
        let visible_until_ns = tick.visible_until_ns(now_ns);
        self.read_at_ns.take_if(|at_ns| !is_new && visible_until_ns > (*at_ns + HOLD_NS).saturating_add(grace_ns));

        let condition = self.failure.map_or(Condition::Unknown, |failure| failure.condition);
        *state = GpuState { identity: self.identity, condition, pace, ..GpuState::default() };
        let (read_at_ns, values) = (self.read_at_ns?, self.values.as_mut()?);
        values.drop_what_is_too_old(tick, now_ns);
        state.condition = Condition::Readable;
        state.read_at_ns = read_at_ns;
        state.metrics = plausible::metrics(&values.metrics);
        state.needs_reset = values.needs_reset();
        state.xids_watched = values.cadence.has_value(Reading::XidWatch);
        state.processes_known = values.knows_all_processes();
        state.has_processes = !values.processes.processes().is_empty();
        is_new.then_some(read_at_ns)
    }

    fn pace(&self, is_new: bool, now_ns: u64) -> Pace {
        let has_lasted = |since_ns: Option<u64>, time_ns| since_ns.is_some_and(|since_ns| now_ns >= since_ns + time_ns);
        let list_is_held =
            |cadence: &Cadence| cadence.has_value(Reading::ComputeList) && cadence.is_failing(Reading::ComputeList);
        if has_lasted(self.away_since_ns, HUNG_AFTER_NS) {
            Pace::Hung
        } else if has_lasted(self.probation.slow_since_ns().or(self.away_since_ns), SLOW_AFTER_NS) {
            Pace::Slow
        } else if self.is_readable() && (!is_new || self.cadence().is_some_and(list_is_held)) {
            Pace::Held
        } else {
            Pace::Normal
        }
    }

    pub fn stretch_pct(&self, tick: &Tick, now_ns: u64) -> u64 {
        let Some(values) = &self.values else { return 100 };
        let extras = Reading::ALL.iter().filter(|&&reading| values.is_useful_extra(reading));
        extras.map(|&reading| values.cadence.stretch_pct(reading, tick, now_ns)).max().unwrap_or(100)
    }

    pub fn processes(&self) -> &[Process] {
        self.values.as_ref().filter(|_| self.is_readable()).map_or(&[], |values| values.processes.processes())
    }

    pub fn partitions(&self) -> &[Partition] {
        self.values.as_ref().filter(|_| self.is_readable()).map_or(&[], |values| &values.partitions)
    }

    /// For when an event says that its answer has changed.
    pub fn ask_again_now(&mut self, reading: Reading) {
        if let Some(values) = self.values.as_mut().filter(|values| !values.cadence.is_unsupported(reading)) {
            values.cadence.ask_again_now(reading);
        }
    }

    /// While the GPU is open.
    pub fn cadence(&self) -> Option<&Cadence> {
        self.values.as_ref().filter(|_| self.is_open).map(|values| &values.cadence)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn is_readable(&self) -> bool {
        self.read_at_ns.is_some()
    }

    pub fn is_served(&self) -> bool {
        self.is_served
    }

    pub fn away_since_ns(&self) -> Option<u64> {
        self.away_since_ns
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure
    }

    /// A GPU that never worked in this session does not count, or it would end every session.
    pub fn wants_new_session(&self) -> bool {
        self.has_worked && self.failure.is_some_and(|failure| failure.next == Next::NewSession)
    }
}
