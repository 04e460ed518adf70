//! Which reading of which GPU comes next, for any vendor. It reads no clock.
//!
//! A tick takes every quick GPU's vital readings, then whatever else is due for as long as that costs little
//! freshness, and publishes. The rest gets the time until the next tick, most urgent first.

use super::cadence::Cadence;
use super::errand::{Errand, Task, Work};
use super::pace;
use super::slot::Slot;
use super::supervisor::Supervisor;
use super::ticker::Tick;
use crate::backend::reading::Reading;
use crate::model::MAX_GPUS;
use crate::support::clock::MILLISECOND;

/// A first snapshot is worth waiting for until it is complete: nothing is being kept fresh yet.
const FIRST_SNAPSHOT_NS: u64 = 500 * MILLISECOND;

pub enum Next {
    Here(Errand),
    Aside(Errand),
    Publish,
    /// Nothing until the next tick, or until an errand comes back.
    Rest,
}

#[derive(Clone, Copy, Default)]
enum Phase {
    BeforePublishing {
        extras_until_ns: u64,
    },
    AfterPublishing {
        until_ns: u64,
        is_first: bool,
    },
    #[default]
    Resting,
}

#[derive(Default)]
pub struct Schedule {
    phase: Phase,
    published_at_ns: u64,
    /// How many readings that wait by design this tick may still take. They are spread evenly over their period.
    waits_left: u64,
}

/// A supervisor's number, and a slot's within it.
type Place = (usize, usize);

impl Schedule {
    pub fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting)
    }

    pub fn begin_tick(&mut self, supervisors: &mut [Supervisor], tick: &Tick) {
        let is_first = !slots(supervisors).any(|(_, slot)| slot.is_served());
        let extras_ns = (tick.interval_ns / 20).max(if is_first { FIRST_SNAPSHOT_NS } else { 5 * MILLISECOND });
        self.phase = Phase::BeforePublishing { extras_until_ns: tick.started_ns + extras_ns };
        let period_ticks = (Reading::PcieTx.row().period_ns / tick.interval_ns).max(1);
        self.waits_left = (2 * slots(supervisors).count() as u64).div_ceil(period_ticks);
        for slot in supervisors.iter_mut().flat_map(|supervisor| &mut supervisor.slots) {
            slot.begin_tick(tick);
        }
    }

    pub fn next(&mut self, supervisors: &mut [Supervisor], tick: &Tick, next_tick_ns: u64, now_ns: u64) -> Next {
        if let Phase::BeforePublishing { extras_until_ns } = self.phase {
            if let Some(errand) = before_publishing(supervisors, tick, extras_until_ns, now_ns) {
                return Next::Here(errand);
            }
            let until_ns = next_tick_ns.max(now_ns + pace::least_spare_ns(tick.interval_ns));
            self.phase = Phase::AfterPublishing { until_ns, is_first: true };
            self.published_at_ns = now_ns;
            return Next::Publish;
        }
        if let Some(errand) = self.for_slow_gpus(supervisors, tick, now_ns) {
            return Next::Aside(errand);
        }
        if let Phase::AfterPublishing { until_ns, is_first } = self.phase {
            self.phase = Phase::AfterPublishing { until_ns, is_first: false };
            // The first is taken even if it does not fit, or short intervals would never get one that waits.
            if let Some(errand) =
                self.after_publishing(supervisors, tick, if is_first { u64::MAX } else { until_ns }, now_ns)
            {
                return Next::Here(errand);
            }
            self.phase = Phase::Resting;
        }
        Next::Rest
    }

    fn after_publishing(
        &mut self,
        supervisors: &mut [Supervisor],
        tick: &Tick,
        until_ns: u64,
        now_ns: u64,
    ) -> Option<Errand> {
        let fits = |cadence: &Cadence, reading| {
            now_ns + cadence.expected_ns(reading) < until_ns
                && (self.waits_left > 0 || !cadence.waits_by_design(reading))
        };
        let (place, reading) = most_urgent(supervisors, tick, now_ns, fits)?;
        if supervisors[place.0].slots[place.1].cadence().is_some_and(|cadence| cadence.waits_by_design(reading)) {
            self.waits_left -= 1;
        }
        send(supervisors, place, Task::One(reading), tick, now_ns)
    }

    /// These start after publishing, so that their readings are no older than the stamp which will have to cover them.
    fn for_slow_gpus(&self, supervisors: &mut [Supervisor], tick: &Tick, now_ns: u64) -> Option<Errand> {
        let found = slots(supervisors).find_map(|(place, slot)| Some((place, slot.slow_task(tick, now_ns)?)));
        let Some((place, task)) = found else { return listening(supervisors, true, tick, now_ns) };
        // Rounds that start together carry the same time, so that the quicker cannot move the stamp past the slower.
        let is_with_others = now_ns < self.published_at_ns + 10 * MILLISECOND;
        send(supervisors, place, task, tick, if is_with_others { self.published_at_ns } else { now_ns })
    }
}

fn before_publishing(supervisors: &mut [Supervisor], tick: &Tick, extras_until_ns: u64, now_ns: u64) -> Option<Errand> {
    let vital = quick_slots(supervisors).filter_map(|(place, slot)| Some((place, slot.vital_task(now_ns)?)));
    // Openings go first, because they can take long and no reading ages meanwhile.
    if let Some((place, task)) = vital.min_by_key(|(_, task)| !matches!(task, Task::Open)) {
        return send(supervisors, place, task, tick, now_ns);
    }
    if let Some(errand) = listening(supervisors, false, tick, now_ns) {
        return Some(errand);
    }
    let fits = |cadence: &Cadence, reading| {
        !cadence.waits_by_design(reading) && now_ns + cadence.expected_ns(reading) < extras_until_ns
    };
    let batch = quick_slots(supervisors).find_map(|(place, slot)| Some((place, slot.batch()?)));
    if let Some((place, task)) = batch.filter(|_| now_ns < extras_until_ns) {
        return send(supervisors, place, task, tick, now_ns);
    }
    let (place, reading) = most_urgent(supervisors, tick, now_ns, fits)?;
    send(supervisors, place, Task::One(reading), tick, now_ns)
}

fn most_urgent(
    supervisors: &[Supervisor],
    tick: &Tick,
    now_ns: u64,
    fits: impl Fn(&Cadence, Reading) -> bool,
) -> Option<(Place, Reading)> {
    let is_wanted = |cadence: &Cadence, reading| fits(cadence, reading) && !cadence.was_slow(reading, tick);
    let candidates =
        quick_slots(supervisors).filter_map(|(place, slot)| Some((place, slot.extra(tick, now_ns, is_wanted)?)));
    let (place, (_, reading)) = candidates.reduce(|most, next| if next.1.0 > most.1.0 { next } else { most })?;
    Some((place, reading))
}

fn listening(supervisors: &mut [Supervisor], aside: bool, tick: &Tick, now_ns: u64) -> Option<Errand> {
    let mut numbered = supervisors.iter_mut().enumerate();
    numbered
        .find_map(|(owner, supervisor)| Some(Errand { owner, work: supervisor.next_listening(aside, tick, now_ns)? }))
}

/// Those that have a place in the maps.
fn slots(supervisors: &[Supervisor]) -> impl Iterator<Item = (Place, &Slot)> {
    let all = supervisors.iter().enumerate().flat_map(|(owner, supervisor)| {
        supervisor.counted_slots().iter().enumerate().map(move |(index, slot)| ((owner, index), slot))
    });
    all.take(MAX_GPUS)
}

fn quick_slots(supervisors: &[Supervisor]) -> impl Iterator<Item = (Place, &Slot)> {
    slots(supervisors).filter(|(_, slot)| !slot.is_slow())
}

fn send(
    supervisors: &mut [Supervisor],
    (owner, index): Place,
    task: Task,
    tick: &Tick,
    since_ns: u64,
) -> Option<Errand> {
    Some(Errand { owner, work: Work::Visit(supervisors[owner].slots[index].send(task, tick, since_ns)?) })
}
