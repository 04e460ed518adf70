//! One GPU: it is opened, read, closed when it fails, and tried again. It reads no clock.
//!
//! It outlives sessions and has one job out at most, which is what bounds the number of threads.
//!
//! ```text
//!             enumerated           due, or after           opened
//!  Detached -------------> Closed ---a back-off--> Opening -------> Ready <---answered---.
//!     ^                     ^  ^                      |               |                  |
//!     |                     |  '-------failed---------'               '--a job is due--> Reading
//!     |                     '----------------------utilization failed--------------------'
//!     |
//!     |-- the session ends: from Closed or Ready at once
//!     '-- from Opening or Reading through Abandoned, which lasts until that job returns
//! ```

use super::budget::{grace_ns, hold_ns, patience_ns};
use super::readings::{Readings, Round};
use super::request::{Request, Task};
use super::ticker::Tick;
use super::timing::Timing;
use super::workers::WorkerId;
use crate::backend::failure::{Failure, Next};
use crate::backend::interface::Context;
use crate::backend::reading::Reading;
use crate::model::{Condition, GpuState, HUNG_AFTER_NS, Identity, Pace};
use crate::support::backoff::Backoff;

/// A job that is out.
#[derive(Clone, Copy)]
pub struct Call {
    pub since_ns: u64,
    /// How long such a job took before.
    pub expected_ns: u64,
}

/// Where the GPU's reader is.
pub enum ReaderState {
    /// There is none: the driver is closed, or no longer counts this GPU.
    Detached,
    /// It has not been opened yet, or has failed.
    Closed(Box<Request>),
    Opening(Call),
    Ready(Box<Request>),
    Reading(Call),
    /// The job that is out has a reader of an earlier enumeration. The next reader waits for it.
    Abandoned {
        call: Call,
        next: Option<Box<Request>>,
    },
}

/// Why a GPU was closed. It stands until a round succeeds.
struct LastFailure {
    failure: Failure,
    retry: Backoff,
}

/// What a GPU has shown that it can do, which decides what a failure means.
#[derive(Clone, Copy, Default)]
struct HasWorked {
    utilization: bool,
    in_this_session: bool,
}

pub struct Gpu {
    pub id: WorkerId,
    /// As last known. It is empty until the GPU has told.
    pub identity: Identity,
    pub timing: Timing,
    state: ReaderState,
    /// They outlast the reader for a moment, so that a reload leaves no gap.
    readings: Option<Box<Readings>>,
    last_failure: Option<LastFailure>,
    has_worked: HasWorked,
    round_is_due: bool,
    /// Since when every snapshot has gone without it, because its answers came too late.
    late_since_ns: Option<u64>,
}

impl Gpu {
    pub fn new() -> Self {
        Self {
            id: WorkerId::unique(),
            identity: Identity::default(),
            timing: Timing::default(),
            state: ReaderState::Detached,
            readings: None,
            last_failure: None,
            has_worked: HasWorked::default(),
            round_is_due: true,
            late_since_ns: None,
        }
    }

    /// For a GPU that turns out to be one which was known at another index.
    pub fn inherit(&mut self, earlier: &Self) {
        self.timing = earlier.timing;
        self.has_worked.utilization |= earlier.has_worked.utilization;
        if self.identity.uuid.is_empty() {
            self.identity = earlier.identity;
        }
    }

    /// Takes a reader of a new enumeration. It must have been detached.
    pub fn attach(&mut self, request: Box<Request>) {
        self.state = match self.call() {
            Some(call) => ReaderState::Abandoned { call, next: Some(request) },
            None => ReaderState::Closed(request),
        };
        self.last_failure = None;
        self.has_worked.in_this_session = false;
    }

    /// Gives up the reader, unless a job is out with it.
    pub fn detach(&mut self) -> Option<Box<Request>> {
        if let Some(readings) = &mut self.readings {
            readings.miss_round();
        }
        let after = self.call().map_or(ReaderState::Detached, |call| ReaderState::Abandoned { call, next: None });
        match std::mem::replace(&mut self.state, after) {
            ReaderState::Closed(request) | ReaderState::Ready(request) => Some(request),
            ReaderState::Abandoned { next, .. } => next,
            ReaderState::Detached | ReaderState::Opening(_) | ReaderState::Reading(_) => None,
        }
    }

    pub fn forget_values(&mut self) {
        if let Some(readings) = &mut self.readings {
            readings.forget();
        }
    }

    pub fn begin_tick(&mut self, tick: &Tick) {
        self.round_is_due = true;
        if let Some(readings) = &mut self.readings {
            readings.values.cadence.begin_tick(tick);
        }
    }

    /// Opening, or this tick's round, if either is due.
    pub fn due_opening_or_round(&self, now_ns: u64) -> Option<Task> {
        let may_retry = self.last_failure.as_ref().is_none_or(|last| last.retry.due_ns <= now_ns);
        match &self.state {
            ReaderState::Closed(_) if self.round_is_due && may_retry => Some(Task::Open),
            ReaderState::Ready(_) if self.round_is_due => {
                Some(self.readings.as_ref()?.round(self.has_worked.utilization))
            }
            _ => None,
        }
    }

    /// Its readings, if it is free to take another and its rounds come in time.
    pub fn ready_for_secondary(&self) -> Option<&Readings> {
        self.readings.as_deref().filter(|readings| matches!(self.state, ReaderState::Ready(_)) && readings.is_served())
    }

    pub fn send(&mut self, task: Task, tick: &Tick, now_ns: u64) -> Option<Box<Request>> {
        let values = self.readings.as_ref().map(|readings| &readings.values);
        let expected_ns = match (task, values) {
            (Task::Secondary(reading), Some(values)) => values.cadence.expected_ns(reading),
            _ => self.timing.usual_ns().unwrap_or(0),
        };
        let is_partitioned = values.is_some_and(|values| values.is_partitioned());
        let call = Call { since_ns: now_ns, expected_ns };
        let (mut request, after) = match std::mem::replace(&mut self.state, ReaderState::Detached) {
            ReaderState::Closed(request) => (request, ReaderState::Opening(call)),
            ReaderState::Ready(request) => (request, ReaderState::Reading(call)),
            unchanged => {
                self.state = unchanged;
                return None;
            }
        };
        self.state = after;
        self.round_is_due &= !matches!(task, Task::Round { .. });
        request.task = task;
        request.context = Context { offset: tick.offset, interval_ns: tick.interval_ns, is_partitioned };
        Some(request)
    }

    /// `stamp_ns` is the freshness stamp as last published. Returns the request if it is outdated and must be closed.
    pub fn take_back(
        &mut self,
        request: Box<Request>,
        tick: &Tick,
        stamp_ns: u64,
        now_ns: u64,
    ) -> Option<Box<Request>> {
        self.note_time(&request, tick);
        let outcome = match (&mut self.state, request.task) {
            (ReaderState::Opening(_), _) => self.finish_opening(&request, tick, now_ns),
            (&mut ReaderState::Reading(call), Task::Round { expects_utilization, .. }) => {
                // The stamp must cover whatever is published, and may neither go back nor go stale for one GPU's sake.
                let is_in_time = call.since_ns >= stamp_ns && now_ns - call.since_ns <= tick.budget.oldest_answer_ns;
                self.finish_round(&request, expects_utilization, is_in_time, tick, call.since_ns)
            }
            (ReaderState::Reading(_), _) => {
                if let Some(readings) = &mut self.readings {
                    readings.record_secondary(&request, tick);
                }
                Ok(())
            }
            (ReaderState::Abandoned { next, .. }, _) => {
                self.state = next.take().map_or(ReaderState::Detached, ReaderState::Closed);
                return Some(request);
            }
            (ReaderState::Detached | ReaderState::Closed(_) | ReaderState::Ready(_), _) => return Some(request),
        };
        match outcome {
            Ok(()) => {
                self.state = ReaderState::Ready(request);
                self.note_identity();
            }
            Err(failure) => {
                let mut retry = self.last_failure.take().map(|last| last.retry).unwrap_or_default();
                retry.postpone(now_ns);
                self.last_failure = Some(LastFailure { failure, retry });
                self.state = ReaderState::Closed(request);
                self.forget_values();
            }
        }
        None
    }

    fn note_time(&mut self, request: &Request, tick: &Tick) {
        let last = request.attempts.last();
        let last_timed_out = last.is_some_and(|last| last.took_ns >= patience_ns(tick.interval_ns));
        let counts_as_round = match request.task {
            Task::Round { .. } => true,
            // A GPU may take its time to wake, but not to refuse again and again, nor to answer once it is awake.
            Task::Open => request.failure_to_open.is_some() || self.last_failure.is_some() || last_timed_out,
            Task::Secondary(reading) => {
                let was_slow = |readings: &Readings| readings.values.cadence.was_slow(reading, tick);
                // Until the next rounds have shown otherwise, the whole GPU may have become slow.
                if last_timed_out && !self.readings.as_deref().is_some_and(was_slow) {
                    self.timing.move_to_worker();
                }
                false
            }
        };
        if counts_as_round {
            self.timing.note_round(request.took_ns, tick.budget.share_ns, grace_ns(tick.interval_ns));
        }
    }

    fn finish_opening(&mut self, request: &Request, tick: &Tick, now_ns: u64) -> Result<(), Failure> {
        request.failure_to_open.map_or(Ok(()), Err)?;
        self.readings = Some(Readings::after_opening(request, tick, now_ns));
        Ok(())
    }

    fn finish_round(
        &mut self,
        request: &Request,
        expects_utilization: bool,
        is_in_time: bool,
        tick: &Tick,
        since_ns: u64,
    ) -> Result<(), Failure> {
        let Some(readings) = &mut self.readings else { return Ok(()) };
        if !is_in_time && request.any_succeeded() {
            readings.miss_round();
            return Ok(());
        }
        match readings.record_round(request, expects_utilization, tick, since_ns) {
            Round::Succeeded => {
                self.has_worked.utilization |= readings.values.cadence.has_value(Reading::Utilization);
                self.has_worked.in_this_session = true;
                self.last_failure = None;
                Ok(())
            }
            Round::Held => Ok(()),
            Round::Failed(failure) => Err(failure),
        }
    }

    fn note_identity(&mut self) {
        let Some(values) = self.readings.as_ref().map(|readings| &readings.values) else { return };
        // A GPU that has fallen off the bus may no longer give its UUID, and is still the same GPU.
        let cannot_tell = values.identity.uuid.is_empty() && values.cadence.is_failing(Reading::Identity);
        if self.identity.uuid.is_empty() || !cannot_tell {
            self.has_worked.utilization &= self.identity.uuid.is_empty() || self.identity.uuid == values.identity.uuid;
            self.identity = values.identity;
        }
    }

    /// Writes down what is known. Returns the time that the stamp may vouch for, if it was read for this snapshot.
    pub fn publish(&mut self, state: &mut GpuState, tick: &Tick, now_ns: u64) -> Option<u64> {
        let is_new = self.readings.as_ref().is_some_and(|readings| readings.is_unpublished());
        let is_late = !is_new && (self.call().is_some() || self.timing.usual_ns() > Some(tick.budget.longest_wait_ns));
        let since_ns = self.late_since_ns.or(self.call().map(|call| call.since_ns)).unwrap_or(now_ns);
        self.late_since_ns = is_late.then_some(since_ns);

        let condition = self.failure().map_or(Condition::Unknown, |failure| failure.condition);
        *state = GpuState { identity: self.identity, condition, ..GpuState::default() };
        // After a failure the hold is counted from that failure, which came an interval after the values were read.
        let has_failed_in_time = matches!(self.state, ReaderState::Ready(_)) && !is_late;
        let kept_ns = hold_ns(tick.interval_ns).saturating_add(if has_failed_in_time { tick.interval_ns } else { 0 });
        if let Some(readings) = &mut self.readings {
            readings.publish(state, kept_ns, tick, now_ns);
        }
        state.pace = self.pace(is_new, tick, now_ns);
        is_new.then_some(state.read_at_ns)
    }

    fn pace(&self, is_new: bool, tick: &Tick, now_ns: u64) -> Pace {
        let has_lasted = |since_ns: Option<u64>, time_ns: u64| {
            since_ns.is_some_and(|since_ns| now_ns >= since_ns.saturating_add(time_ns))
        };
        // It is called slow only when its values run out, so that one hiccup raises no alarm.
        let slow_after_ns = hold_ns(tick.interval_ns) - tick.interval_ns;
        if has_lasted(self.call().map(|call| call.since_ns), HUNG_AFTER_NS) {
            Pace::Hung
        } else if has_lasted(self.late_since_ns, slow_after_ns) {
            Pace::Slow
        } else if self.published().is_some_and(|readings| !is_new || readings.list_is_held()) {
            Pace::Held
        } else {
            Pace::Normal
        }
    }

    /// For when an event says that its answer has changed.
    pub fn ask_again_now(&mut self, reading: Reading) {
        let cadence = self.readings.as_mut().map(|readings| &mut readings.values.cadence);
        if let Some(cadence) = cadence.filter(|cadence| !cadence.is_unsupported(reading)) {
            cadence.ask_again_now(reading);
        }
    }

    #[cfg(test)]
    pub fn state(&self) -> &ReaderState {
        &self.state
    }

    pub fn call(&self) -> Option<Call> {
        match self.state {
            ReaderState::Opening(call) | ReaderState::Reading(call) | ReaderState::Abandoned { call, .. } => Some(call),
            ReaderState::Detached | ReaderState::Closed(_) | ReaderState::Ready(_) => None,
        }
    }

    /// Its readings, while it is open.
    pub fn open(&self) -> Option<&Readings> {
        self.readings.as_deref().filter(|_| self.is_open())
    }

    /// Its readings, while they are recent enough to publish.
    pub fn published(&self) -> Option<&Readings> {
        self.readings.as_deref().filter(|readings| readings.is_readable())
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, ReaderState::Ready(_) | ReaderState::Reading(_))
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.state, ReaderState::Opening(_))
    }

    pub fn is_readable(&self) -> bool {
        self.published().is_some()
    }

    pub fn is_served(&self) -> bool {
        self.open().is_some_and(Readings::is_served)
    }

    pub fn needs_worker(&self, tick: &Tick) -> bool {
        let has_reader = !matches!(self.state, ReaderState::Detached);
        has_reader && self.timing.needs_worker()
            || self.open().is_some_and(|readings| readings.has_slow_secondary(tick))
    }

    pub fn failure(&self) -> Option<Failure> {
        self.last_failure.as_ref().map(|last| last.failure)
    }

    pub fn is_lost(&self) -> bool {
        self.failure().is_some_and(|failure| matches!(failure.condition, Condition::Lost | Condition::ResetRequired))
    }

    /// A GPU that never worked in this session does not count, or it would end every session.
    pub fn wants_new_session(&self) -> bool {
        self.has_worked.in_this_session && self.failure().is_some_and(|failure| failure.next == Next::NewSession)
    }
}
