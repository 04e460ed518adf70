//! Which reading of which GPU comes next, and on which thread, for any vendor. It reads no clock.
//!
//! A tick takes every GPU's round: those on workers side by side, the others one by one. It adds whatever else is due
//! for as long as that costs little freshness, and publishes. The rest gets the time until the next tick, most urgent
//! first.

use super::budget::{Budget, grace_ns, least_spare_ns, patience_ns};
use super::cadence::Cadence;
use super::gpu::Gpu;
use super::job::{Job, Work};
use super::request::Task;
use super::supervisor::Supervisor;
use super::ticker::Tick;
use super::workers::WorkerId;
use crate::backend::reading::Reading;
use crate::model::MAX_GPUS;
use crate::support::clock::MILLISECOND;

/// A first snapshot is worth waiting for until it is complete, because nothing is being kept fresh yet.
const FIRST_SNAPSHOT_NS: u64 = 500 * MILLISECOND;

pub enum Step {
    /// Run it on the poll thread.
    Run(Job),
    RunOnWorker(WorkerId, Job),
    Publish,
    /// Nothing is due before this time, unless a job comes back.
    Wait(u64),
}

#[derive(Clone, Copy, Default)]
enum Phase {
    BeforePublishing,
    AfterPublishing {
        until_ns: u64,
    },
    #[default]
    Resting,
}

#[derive(Default)]
pub struct Schedule {
    phase: Phase,
    /// No GPU was being served when this tick began.
    is_first: bool,
    /// How many readings that wait by design this tick may still take. They are spread evenly over their period.
    waits_left: u64,
    /// The threads that have taken a secondary reading since the snapshot, with None for the poll thread. The first of
    /// each is taken even if it does not fit, or a short interval or a slow driver would never get any.
    threads_with_secondary: Vec<Option<WorkerId>>,
}

/// A supervisor's number, and a GPU's index within it.
type Place = (usize, usize);

impl Schedule {
    pub fn is_resting(&self) -> bool {
        matches!(self.phase, Phase::Resting)
    }

    /// Drops the rest of this tick.
    pub fn rest(&mut self) {
        self.phase = Phase::Resting;
    }

    pub fn begin_tick(&mut self, supervisors: &mut [Supervisor], tick: &mut Tick) {
        let gpu_count = gpus(supervisors).count();
        tick.budget = Budget::new(tick.interval_ns, gpu_count, usual_rounds_ns(supervisors));
        self.phase = Phase::BeforePublishing;
        self.is_first = !gpus(supervisors).any(|(_, gpu)| gpu.is_served());
        let period_ticks = (Reading::PcieTx.row().period_ns / tick.interval_ns).max(1);
        self.waits_left = (2 * gpu_count as u64).div_ceil(period_ticks);
        self.threads_with_secondary.clear();
        for gpu in supervisors.iter_mut().flat_map(|supervisor| &mut supervisor.roster.counted) {
            gpu.begin_tick(tick);
        }
    }

    /// None once the tick is over.
    pub fn next(
        &mut self,
        supervisors: &mut [Supervisor],
        tick: &Tick,
        next_tick_ns: u64,
        now_ns: u64,
    ) -> Option<Step> {
        match self.phase {
            Phase::BeforePublishing => {
                let step = round(supervisors, tick, now_ns)
                    .or_else(|| listening(supervisors, false, tick, now_ns))
                    .or_else(|| secondary_before_snapshot(supervisors, self.is_first, tick, now_ns))
                    .or_else(|| awaited_until_ns(supervisors, self.is_first, tick, now_ns).map(Step::Wait));
                if step.is_none() {
                    let until_ns = next_tick_ns.max(now_ns + least_spare_ns(tick.interval_ns));
                    self.phase = Phase::AfterPublishing { until_ns };
                }
                step.or(Some(Step::Publish))
            }
            Phase::AfterPublishing { until_ns } => {
                let step = listening(supervisors, true, tick, now_ns)
                    .or_else(|| self.secondary_after_snapshot(supervisors, until_ns, tick, now_ns))
                    .or_else(|| {
                        let is_awaited = now_ns < until_ns && gpus(supervisors).any(|(_, gpu)| is_on_time(gpu, tick));
                        is_awaited.then_some(Step::Wait(until_ns))
                    });
                if step.is_none() {
                    self.phase = Phase::Resting;
                }
                step
            }
            Phase::Resting => None,
        }
    }

    /// Completing a first snapshot can take so long that its rounds are better taken again.
    pub fn first_snapshot_would_be_stale(&self, supervisors: &[Supervisor], tick: &Tick, now_ns: u64) -> bool {
        self.is_first
            && now_ns - tick.started_ns > patience_ns(tick.interval_ns)
            && gpus(supervisors).any(|(_, gpu)| gpu.is_served())
    }

    fn secondary_after_snapshot(
        &mut self,
        supervisors: &mut [Supervisor],
        until_ns: u64,
        tick: &Tick,
        now_ns: u64,
    ) -> Option<Step> {
        let fits = |gpu: &Gpu, cadence: &Cadence, reading| {
            let is_first = !self.threads_with_secondary.contains(&thread_for(gpu, cadence, reading, tick));
            (is_first && cadence.is_past_its_start_delay() || now_ns + expected_ns(gpu, cadence, reading) < until_ns)
                && (self.waits_left > 0 || cadence.waits_ns(reading) == 0)
        };
        let candidate = most_urgent(supervisors, tick, now_ns, fits)?;
        self.waits_left -= u64::from(candidate.waits_by_design);
        if !self.threads_with_secondary.contains(&candidate.thread) {
            self.threads_with_secondary.push(candidate.thread);
        }
        send(supervisors, candidate.place, Task::Secondary(candidate.reading), candidate.thread, tick, now_ns)
    }
}

/// The usual round of each open GPU that has been timed.
fn usual_rounds_ns(supervisors: &[Supervisor]) -> Vec<u64> {
    gpus(supervisors).filter(|(_, gpu)| gpu.is_open()).filter_map(|(_, gpu)| gpu.timing.usual_ns()).collect()
}

/// How long a round takes if most of several GPUs are slow. That is the driver's doing, and no single GPU's.
pub fn round_of_a_slow_driver_ns(supervisors: &[Supervisor], tick: &Tick, now_ns: u64) -> Option<u64> {
    let round_ns = |gpu: &Gpu| gpu.timing.usual_ns().or(gpu.call().map(|call| now_ns - call.since_ns));
    let mut rounds_ns: Vec<u64> = gpus(supervisors).filter_map(|(_, gpu)| round_ns(gpu)).collect();
    rounds_ns.sort_unstable();
    let median_ns = *rounds_ns.get(rounds_ns.len().saturating_sub(1) / 2)?;
    (rounds_ns.len() > 1 && median_ns > grace_ns(tick.interval_ns)).then_some(median_ns)
}

/// The next opening or round.
fn round(supervisors: &mut [Supervisor], tick: &Tick, now_ns: u64) -> Option<Step> {
    // Workers get theirs first. Then come openings, because they can take long and no reading ages meanwhile.
    let due = gpus(supervisors).filter_map(|(place, gpu)| Some((place, gpu.timing, gpu.due_opening_or_round(now_ns)?)));
    let (place, _, task) = due.min_by_key(|(_, timing, task)| (!timing.needs_worker(), !matches!(task, Task::Open)))?;
    let gpu = &mut supervisors[place.0].roster.counted[place.1];
    // The driver has turned slow, and the GPUs that have not been read yet cannot wait for it.
    if now_ns > tick.started_ns + grace_ns(tick.interval_ns) {
        gpu.timing.move_to_worker();
    }
    let thread = gpu.timing.needs_worker().then_some(gpu.id);
    send(supervisors, place, task, thread, tick, now_ns)
}

/// The poll thread listens before the snapshot, so that an Xid is in it. A worker listens after it.
fn listening(supervisors: &mut [Supervisor], on_worker: bool, tick: &Tick, now_ns: u64) -> Option<Step> {
    let listeners = supervisors.iter_mut().map(|supervisor| &mut supervisor.listener).enumerate();
    listeners.filter(|(_, listener)| listener.needs_worker() == on_worker).find_map(|(owner, listener)| {
        let job = Job { owner, work: Work::Listen(listener.send(tick, now_ns)?) };
        Some(if on_worker { Step::RunOnWorker(listener.id, job) } else { Step::Run(job) })
    })
}

/// A reading that is cheap enough to go into this snapshot.
fn secondary_before_snapshot(supervisors: &mut [Supervisor], is_first: bool, tick: &Tick, now_ns: u64) -> Option<Step> {
    let time_ns = (tick.interval_ns / 20).max(if is_first { FIRST_SNAPSHOT_NS } else { 5 * MILLISECOND });
    let fits = |gpu: &Gpu, cadence: &Cadence, reading| {
        cadence.waits_ns(reading) == 0
            && !cadence.was_slow(reading, tick)
            && now_ns + expected_ns(gpu, cadence, reading) < tick.started_ns + time_ns
    };
    let candidate = most_urgent(supervisors, tick, now_ns, fits)?;
    send(supervisors, candidate.place, Task::Secondary(candidate.reading), candidate.thread, tick, now_ns)
}

/// Until when the snapshot waits for jobs that are out. None if it waits no longer.
fn awaited_until_ns(supervisors: &[Supervisor], is_first: bool, tick: &Tick, now_ns: u64) -> Option<u64> {
    let grace_ns = grace_ns(tick.interval_ns);
    let least_ns = if is_first { FIRST_SNAPSHOT_NS } else { 0 };
    let calls = gpus(supervisors).filter(|(_, gpu)| is_on_time(gpu, tick)).filter_map(|(_, gpu)| gpu.call());
    let overdue_ns = calls.map(|call| call.since_ns + (grace_ns + 2 * call.expected_ns).max(least_ns)).max()?;
    let latest_ns = tick.started_ns.saturating_add((tick.budget.longest_wait_ns + grace_ns).max(least_ns));
    Some(overdue_ns.min(latest_ns)).filter(|&until_ns| now_ns < until_ns)
}

/// Whether it has a job out that is expected back soon enough to wait for.
fn is_on_time(gpu: &Gpu, tick: &Tick) -> bool {
    let longest_ns = tick.budget.longest_wait_ns;
    gpu.call().is_some_and(|call| call.expected_ns <= longest_ns && call.since_ns + longest_ns > tick.started_ns)
}

struct Candidate {
    place: Place,
    reading: Reading,
    urgency: f32,
    /// None for the poll thread.
    thread: Option<WorkerId>,
    waits_by_design: bool,
}

/// Workers get theirs first, because they can work while the poll thread does.
fn most_urgent(
    supervisors: &[Supervisor],
    tick: &Tick,
    now_ns: u64,
    fits: impl Fn(&Gpu, &Cadence, Reading) -> bool,
) -> Option<Candidate> {
    let candidates = gpus(supervisors).filter_map(|(place, gpu)| {
        let readings = gpu.ready_for_secondary()?;
        let (urgency, reading) = readings.most_urgent(tick, now_ns, |cadence, reading| fits(gpu, cadence, reading))?;
        let cadence = &readings.values.cadence;
        let thread = thread_for(gpu, cadence, reading, tick);
        Some(Candidate { place, reading, urgency, thread, waits_by_design: cadence.waits_ns(reading) > 0 })
    });
    let rank = |candidate: &Candidate| (candidate.thread.is_some(), candidate.urgency);
    candidates.reduce(|most, next| if rank(&next) > rank(&most) { next } else { most })
}

fn thread_for(gpu: &Gpu, cadence: &Cadence, reading: Reading, tick: &Tick) -> Option<WorkerId> {
    (gpu.timing.needs_worker() || cadence.was_slow(reading, tick)).then_some(gpu.id)
}

/// On a worker, a call may have to queue in the driver behind those of the other workers, as the GPU's rounds do.
fn expected_ns(gpu: &Gpu, cadence: &Cadence, reading: Reading) -> u64 {
    let round_ns = gpu.timing.usual_ns().filter(|_| gpu.timing.needs_worker()).unwrap_or(0);
    cadence.expected_ns(reading).max(cadence.waits_ns(reading) + round_ns)
}

/// Those that have a place in the maps.
fn gpus(supervisors: &[Supervisor]) -> impl Iterator<Item = (Place, &Gpu)> {
    let all = supervisors.iter().enumerate().flat_map(|(owner, supervisor)| {
        supervisor.roster.counted.iter().enumerate().map(move |(index, gpu)| ((owner, index), gpu))
    });
    all.take(MAX_GPUS)
}

fn send(
    supervisors: &mut [Supervisor],
    (owner, index): Place,
    task: Task,
    thread: Option<WorkerId>,
    tick: &Tick,
    now_ns: u64,
) -> Option<Step> {
    let gpu = &mut supervisors[owner].roster.counted[index];
    let job = Job { owner, work: Work::Read(gpu.id, gpu.send(task, tick, now_ns)?) };
    Some(match thread {
        Some(worker) => Step::RunOnWorker(worker, job),
        None => Step::Run(job),
    })
}
