//! When each of one GPU's readings is due, how urgent it is, and how long its value stands. It reads no clock.

use super::budget::{grace_ns, hold_ns};
use super::request::Attempt;
use super::ticker::Tick;
use crate::backend::failure::Failure;
use crate::backend::reading::{Reading, ReadingSet};
use crate::support::clock::SECOND;

/// The longest wait before asking again for something that is "not supported". MIG mode can change the answer.
const RARELY_NS: u64 = 60 * SECOND;
/// Enough to keep 16 GPUs behind one lock fresh, and so few that a first value comes at most a second later.
const START_DELAY_TICKS: u64 = 8;

pub enum Outcome {
    Fresh,
    /// The read failed, and the previous value still stands.
    Held,
    Gone(Failure),
}

#[derive(Clone, Copy, Default)]
struct Timer {
    due_tick: u64,
    /// Between the starts of the last two attempts.
    gap_ns: u64,
    tried_at_ns: Option<u64>,
    /// When the value that stands was asked for.
    value_from_ns: Option<u64>,
    failing_since_ns: Option<u64>,
    absent_pause_ticks: u64,
    /// How long the call waits by design.
    waits_ns: u64,
    /// How long it took the last time.
    took_ns: u64,
}

pub struct Cadence {
    timers: [Timer; Reading::COUNT],
    /// Failures that have outlasted the hold.
    lasting: [Option<Failure>; Reading::COUNT],
    due: ReadingSet,
    /// Cadences that differ in this fall due on different ticks.
    stagger: u64,
    started_ns: u64,
    ticks_begun: u64,
}

impl Cadence {
    /// Everything is due at once.
    pub fn new(stagger: usize, now_ns: u64, waits_ns: impl Fn(Reading) -> u64) -> Self {
        let mut timers = [Timer::default(); _];
        let mut due = ReadingSet::default();
        for (timer, &reading) in timers.iter_mut().zip(Reading::ALL) {
            timer.waits_ns = waits_ns(reading);
            timer.took_ns = timer.waits_ns;
            due.set(reading, true);
        }
        Self { timers, lasting: [None; _], due, stagger: stagger as u64, started_ns: now_ns, ticks_begun: 0 }
    }

    pub fn begin_tick(&mut self, tick: &Tick) {
        self.ticks_begun += 1;
        for (timer, &reading) in self.timers.iter().zip(Reading::ALL) {
            self.due.set(reading, timer.due_tick <= tick.number);
        }
    }

    pub fn due(&self) -> ReadingSet {
        self.due
    }

    /// GPUs that open together ask for the same readings in the same order, and some of those make several calls. On a
    /// driver that cannot keep up they start a tick apart, so that they do not all queue for such a reading at once.
    pub fn is_past_its_start_delay(&self) -> bool {
        self.ticks_begun > self.stagger % START_DELAY_TICKS
    }

    pub fn has_value(&self, reading: Reading) -> bool {
        self.timers[reading as usize].value_from_ns.is_some()
    }

    pub fn is_failing(&self, reading: Reading) -> bool {
        self.timers[reading as usize].failing_since_ns.is_some()
    }

    pub fn is_unsupported(&self, reading: Reading) -> bool {
        self.timers[reading as usize].absent_pause_ticks > 0
    }

    /// How long the call waits by design.
    pub fn waits_ns(&self, reading: Reading) -> u64 {
        self.timers[reading as usize].waits_ns
    }

    pub fn expected_ns(&self, reading: Reading) -> u64 {
        self.timers[reading as usize].took_ns
    }

    pub fn was_slow(&self, reading: Reading, tick: &Tick) -> bool {
        let timer = &self.timers[reading as usize];
        timer.took_ns.saturating_sub(timer.waits_ns) > grace_ns(tick.interval_ns)
    }

    /// 0 when the reading falls due, and 1 when its value is about to be dropped. Serving the highest first keeps every
    /// value alive for as long as the driver allows that at all.
    pub fn urgency(&self, reading: Reading, tick: &Tick, now_ns: u64) -> f32 {
        let period_ns = reading.period_ns(tick.interval_ns) as f32;
        let lifetime_ns = reading.lifetime_ns(tick.interval_ns) as f32;
        match self.timers[reading as usize].tried_at_ns {
            Some(tried_at_ns) => (now_ns.saturating_sub(tried_at_ns) as f32 - period_ns) / (lifetime_ns - period_ns),
            None => 1.0 - reading as usize as f32 / 64.0 + now_ns.saturating_sub(self.started_ns) as f32 / 10e9,
        }
    }

    pub fn record(&mut self, attempt: &Attempt, tick: &Tick) -> Outcome {
        let Attempt { reading, started_ns, took_ns, result } = *attempt;
        let was_slow = self.was_slow(reading, tick);
        let period = (reading.row().period_ns / tick.interval_ns).max(1);
        self.due.set(reading, false);
        let timer = &mut self.timers[reading as usize];
        timer.due_tick = tick.number + period - (tick.number + self.stagger + reading as u64) % period;
        let previous_ns = timer.tried_at_ns.filter(|_| timer.failing_since_ns.is_none());
        timer.gap_ns = previous_ns.map_or(0, |previous_ns| started_ns.saturating_sub(previous_ns));
        timer.tried_at_ns = Some(started_ns);
        timer.took_ns = took_ns;
        let outcome = match result {
            Ok(()) => {
                *timer =
                    Timer { value_from_ns: Some(started_ns), failing_since_ns: None, absent_pause_ticks: 0, ..*timer };
                self.lasting[reading as usize] = None;
                Outcome::Fresh
            }
            Err(failure) => self.record_failure(reading, failure, period, tick, started_ns + took_ns),
        };
        if was_slow && self.was_slow(reading, tick) && !reading.is_primary() {
            // The GPU can give nothing else meanwhile, so such a reading gets a tenth of its time at most.
            let timer = &mut self.timers[reading as usize];
            timer.due_tick = timer.due_tick.max(tick.number + took_ns.saturating_mul(9) / tick.interval_ns);
        }
        outcome
    }

    fn record_failure(&mut self, reading: Reading, failure: Failure, period: u64, tick: &Tick, now_ns: u64) -> Outcome {
        let timer = &mut self.timers[reading as usize];
        let hold_ends_ns =
            timer.failing_since_ns.get_or_insert(tick.started_ns).saturating_add(hold_ns(tick.interval_ns));
        let hold_is_over = now_ns.saturating_add(tick.interval_ns) > hold_ends_ns;
        if timer.value_from_ns.is_some() && !hold_is_over {
            timer.due_tick = tick.number + 1;
            return Outcome::Held;
        }
        timer.value_from_ns = None;
        self.lasting[reading as usize] = hold_is_over.then_some(failure);
        if failure.is_absent() {
            // Doubling lets a passing "not supported" cost little more time than it lasted.
            timer.absent_pause_ticks = (timer.absent_pause_ticks * 2).min(RARELY_NS / tick.interval_ns).max(period);
            timer.due_tick = tick.number + timer.absent_pause_ticks;
        }
        Outcome::Gone(failure)
    }

    /// Makes it due at once, and as urgent as one that was never taken.
    pub fn ask_again_now(&mut self, reading: Reading) {
        let timer = &mut self.timers[reading as usize];
        *timer = Timer { due_tick: 0, absent_pause_ticks: 0, tried_at_ns: None, ..*timer };
        self.due.set(reading, true);
    }

    /// Drops the values that would outlive their lifetime before the next snapshot, and returns whose they were.
    pub fn expire(&mut self, tick: &Tick, now_ns: u64) -> ReadingSet {
        let mut expired = ReadingSet::default();
        let visible_until_ns = tick.visible_until_ns(now_ns);
        for (timer, &reading) in self.timers.iter_mut().zip(Reading::ALL) {
            let is_too_old = |from_ns: &mut u64| visible_until_ns - *from_ns > reading.lifetime_ns(tick.interval_ns);
            if !reading.is_primary() && timer.value_from_ns.take_if(is_too_old).is_some() {
                expired.set(reading, true);
            }
        }
        expired
    }

    /// The reading's real period as a percentage of the promised one: 100 if it is on time.
    pub fn stretch_pct(&self, reading: Reading, tick: &Tick, now_ns: u64) -> u64 {
        let timer = &self.timers[reading as usize];
        let waiting_ns = now_ns.saturating_sub(timer.tried_at_ns.unwrap_or(now_ns));
        let (actual_ns, period_ns) = (timer.gap_ns.max(waiting_ns), reading.period_ns(tick.interval_ns));
        // A reading may come anywhere within its tick.
        if timer.failing_since_ns.is_some() || actual_ns <= period_ns.saturating_add(tick.interval_ns) {
            return 100;
        }
        actual_ns.saturating_mul(100) / period_ns
    }

    pub fn lasting_failure(&self, reading: Reading) -> Option<&Failure> {
        self.lasting[reading as usize].as_ref()
    }

    /// The first reading that keeps failing and that an operator would miss.
    pub fn missed_reading(&self) -> Option<Failure> {
        let mut failures = Reading::ALL.iter().filter(|&&reading| self.is_failing(reading));
        failures.find_map(|&reading| {
            self.lasting_failure(reading)
                .filter(|&&failure| failure != Failure::NOT_ASKED_FOR)
                .filter(|failure| !failure.is_absent() || reading == Reading::ComputeList)
                .copied()
        })
    }
}
