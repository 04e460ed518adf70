//! One open GPU: takes the readings that are due, and judges whether it still answers.

use super::cadence::{AFTER_PUBLISHING, BEFORE_PUBLISHING, HOLD_NS, Outcome, Reading, Row, Timer};
use super::driver::{self, Buffers};
use super::error::{Error, Result};
use super::{identity, reader::Reader};
use crate::model::{Condition, GpuState, Kind, Metric, Metrics};
use crate::source::Tick;
use crate::support::{backoff::Backoff, clock};
use log::debug;

/// What every reading needs besides its GPU.
pub struct Context<'a> {
    pub tick: &'a Tick,
    pub buffers: &'a mut Buffers,
    pub failed_calls: &'a mut u64,
}

pub struct Gpu {
    pub reader: Reader,
    index: u8,
    timers: [Timer; BEFORE_PUBLISHING.len()],
    slow_timers: [Timer; AFTER_PUBLISHING.len()],
    /// None once the identity is known.
    identity_retry: Option<Backoff>,
}

impl Gpu {
    pub fn new(index: u8, device: driver::Device) -> Self {
        Self {
            reader: Reader::new(device),
            index,
            timers: Default::default(),
            slow_timers: Default::default(),
            identity_retry: Some(Backoff::default()),
        }
    }

    /// Returns whether the device was read afresh, or the error that makes it unreadable.
    pub fn poll(&mut self, context: &mut Context<'_>, device: &mut GpuState) -> Result<bool> {
        let tick = context.tick;
        if let Some(mut retry) = self.identity_retry.take_if(|retry| retry.due_ns <= tick.started_ns) {
            let (identity, complete) = identity::read(&self.reader.device);
            if complete || device.identity.uuid.is_empty() || !identity.uuid.is_empty() {
                device.identity = identity;
            }
            debug!("GPU {} is {} ({}) at {}", self.index, identity.name, identity.uuid, identity.pci_address);
            retry.postpone(tick.started_ns);
            self.identity_retry = (!complete).then_some(retry);
        }
        let (mut utilization_read_ns, mut answered, mut last_error) = (None, false, None);
        for (position, row) in BEFORE_PUBLISHING.iter().enumerate() {
            // A newcomer must not look idle until the next regular look.
            let newcomer = row.reading == Reading::ProcessLoad && self.reader.tenants.merge_lists(self.index);
            let timer = &mut self.timers[position];
            if timer.due_tick > tick.number && !(newcomer && timer.lasting_error.is_none()) {
                continue;
            }
            let mig_before = device.metrics[Metric::MigEnabled];
            let stagger = u64::from(self.index) + position as u64;
            match (row.reading, attempt(&mut self.reader, timer, row, stagger, context, &mut device.metrics)) {
                (Reading::Utilization, Outcome::Fresh) => utilization_read_ns = Some(clock::boot_ns()),
                // A sick GPU can take a long time over each call, so it is asked nothing more.
                (Reading::Utilization, Outcome::Held(_)) => return Ok(false),
                (Reading::Utilization, Outcome::Gone(error)) if !error.is_absent() && mig_before != Some(1) => {
                    return Err(error);
                }
                (Reading::MigMode, _) if device.metrics[Metric::MigEnabled] != mig_before => {
                    self.timers.iter_mut().skip(position + 1).for_each(Timer::ask_again_now);
                }
                (_, Outcome::Fresh) if row.period_ns == 0 => answered = true,
                (_, Outcome::Held(error) | Outcome::Gone(error)) if row.period_ns == 0 => last_error = Some(error),
                _ => {}
            }
        }
        // Under MIG there is no utilization, and any reading shows that the GPU is there.
        if let Some(read_at_ns) = utilization_read_ns.or_else(|| answered.then(clock::boot_ns)) {
            (device.condition, device.read_at_ns) = (Condition::Readable, read_at_ns);
            Ok(true)
        } else if device.condition == Condition::Readable && clock::boot_ns() <= device.read_at_ns + HOLD_NS {
            Ok(false)
        } else {
            Err(last_error.unwrap_or(Error::nonsense("every reading")))
        }
    }

    /// The slow reading that falls due first: when, and which.
    pub fn next_slow_reading(&self) -> Option<(u64, usize)> {
        self.slow_timers.iter().enumerate().map(|(which, timer)| (timer.due_tick, which)).min()
    }

    pub fn take_slow_reading(&mut self, which: usize, context: &mut Context<'_>, device: &mut GpuState) {
        let row = &AFTER_PUBLISHING[which];
        // These take turns already, so the next is simply one period from now.
        let period = row.period_in_ticks(context.tick);
        let stagger = period - context.tick.number % period;
        attempt(&mut self.reader, &mut self.slow_timers[which], row, stagger, context, &mut device.metrics);
    }

    /// The first reading that keeps failing and that an operator would miss.
    pub fn lasting_error(&self) -> Option<Error> {
        let rows = BEFORE_PUBLISHING.iter().zip(&self.timers).chain(AFTER_PUBLISHING.iter().zip(&self.slow_timers));
        let mut errors = rows.filter_map(|(row, timer)| Some((row.reading, timer.lasting_error?)));
        errors
            .find(|(reading, error)| !error.is_absent() || *reading == Reading::List(Kind::Compute))
            .map(|found| found.1)
    }
}

fn attempt(
    reader: &mut Reader,
    timer: &mut Timer,
    row: &Row,
    stagger: u64,
    context: &mut Context<'_>,
    metrics: &mut Metrics,
) -> Outcome {
    let result = reader.take(row, context.tick, context.buffers, metrics);
    *context.failed_calls += u64::from(result.is_err_and(|error| !error.is_absent()));
    let outcome = timer.record(result, row, context.tick, stagger);
    if let Outcome::Gone(_) = outcome {
        reader.forget(row, metrics);
    }
    outcome
}
