//! Decides which of a feeder's time was the GPU's idle time.
//!
//! The driver does not say when the GPU was idle, only for how long. While it works, its feeder launches kernels,
//! spins, or fetches the next batch. So what is known to be a wait for the GPU is set aside, and the idle time is dealt
//! out over the rest in the order of suspicion.

use super::ranks::{Rank, is_in_backward_pass, is_in_collective};
use crate::cause::Cause;
use crate::report::largest_first;
use crate::trace::Trace;
use crate::trace::feeder::Lead;
use crate::trace::gpu_log::{UnitLog, mean};
use crate::trace::stacks::{Frame, Sample, StackId, are_within};
use crate::trace::wait::State;
use gpu_ebpf_bridge::common::clock::{MILLISECOND, SECOND};
use std::collections::BTreeMap;

/// A reading is a mean over the driver's last window, so it tells of about this long before.
const READING_LAG_NS: u64 = 200 * MILLISECOND;
/// Shares of the time that differ by less than this are equal, even under a steady reading.
const LEAST_TOLERANCE: f64 = 0.03;
const MOST_TOLERANCE: f64 = 0.15;
const LEAST_SAMPLES: usize = 5;
/// Of two candidates that could explain as much, the more suspect comes first.
const RIVAL_WEIGHT: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    WaitingForProcess,
    WaitingForIo,
    /// Off the CPU for another reason. A timer may also be how it polls the GPU.
    Paused,
    /// Another of its threads computes. That may be autograd's, which launches kernels.
    WaitingForThread,
    /// It may be computing, or spinning until the GPU is done.
    Active,
    /// For the GPU or for other ranks, either of which makes the GPU read busy.
    WaitingForGpu,
}

/// The time that led to one thread and state, while the feeder was at one place in its code.
#[derive(Clone)]
pub struct Activity {
    pub lead: Lead,
    /// Of the feeder's time.
    pub share: f64,
    /// The feeder's.
    pub samples: Vec<Sample>,
    /// The evidence does not decide between this and another.
    pub is_candidate: bool,
    place: Option<StackId>,
    suspicion: Suspicion,
}

#[derive(Default)]
pub struct Explanation {
    /// Their shares add up to the idle share.
    pub activities: Vec<Activity>,
    /// Several of its own lines are named, and one of them may be where it waits for the GPU.
    pub may_name_a_gpu_wait: bool,
}

/// What is known of the GPU, as shares of the time.
#[derive(Clone, Copy)]
struct Measured {
    idle: f64,
    /// Shares that differ by less than this are equal.
    tolerance: f64,
    /// How much more the share of a place in the code can be off.
    sampling_error: f64,
}

impl Measured {
    fn matches(self, share_of_place: f64, share: f64) -> bool {
        (share_of_place - share).abs() <= self.tolerance + self.sampling_error
    }
}

pub fn explain(rank: &Rank, log: &UnitLog, idle_share: f64, trace: &Trace) -> Explanation {
    let mut activities = activities(rank, trace);
    for activity in &mut activities {
        if is_gpu_wait(activity, trace) || was_gpu_busy(activity, log, idle_share) {
            activity.suspicion = Suspicion::WaitingForGpu;
        }
    }
    let sampling_error = match rank.feeder.samples.len() {
        0 => 0.0,
        count => (0.5 / (count as f64).sqrt()).min(MOST_TOLERANCE),
    };
    let measured = Measured { idle: idle_share, tolerance: tolerance(rank, log), sampling_error };
    if total(&activities, |it| it.suspicion <= Suspicion::WaitingForIo) <= idle_share + measured.tolerance {
        set_aside_busy_time(&mut activities, measured);
    }
    activities.sort_by_key(|activity| activity.suspicion);
    deal_out(&activities, measured)
}

/// The readings lag, so the more they vary, the more the trace's two ends blur their mean.
fn tolerance(rank: &Rank, log: &UnitLog) -> f64 {
    let held = &rank.feeder.held;
    let spread = log.idle_readings(held).fold(0.0, f64::max) - log.idle_readings(held).fold(1.0, f64::min);
    (LEAST_TOLERANCE + spread * (SECOND / 4) as f64 / (held.end - held.start).max(1) as f64).min(MOST_TOLERANCE)
}

fn total(activities: &[Activity], is_counted: impl Fn(&Activity) -> bool) -> f64 {
    activities.iter().filter(|activity| is_counted(activity)).map(|activity| activity.share).sum()
}

pub fn weight(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| sample.weight_ns as f64).sum()
}

fn activities(rank: &Rank, trace: &Trace) -> Vec<Activity> {
    let places = places(rank, trace);
    let mut by_lead: BTreeMap<Lead, BTreeMap<Option<StackId>, Vec<Sample>>> = BTreeMap::new();
    for (lead, sample) in &rank.feeder.samples {
        by_lead.entry(*lead).or_default().entry(Some(places[&sample.stack])).or_default().push(*sample);
    }
    let (total_ns, unsampled) = (rank.feeder.total_ns() as f64, BTreeMap::from([(None, Vec::new())]));
    let mut activities = Vec::new();
    for (&lead, &time_ns) in &rank.feeder.time_ns {
        let by_place = by_lead.get(&lead.as_sampled()).unwrap_or(&unsampled);
        let whole: f64 = by_place.values().map(|samples| weight(samples)).sum();
        activities.extend(by_place.iter().map(|(&place, samples)| Activity {
            lead,
            share: time_ns as f64 / total_ns * if whole > 0.0 { weight(samples) / whole } else { 1.0 },
            samples: samples.clone(),
            is_candidate: false,
            place,
            suspicion: suspicion(lead, rank),
        }));
    }
    activities
}

/// Neighbouring lines, as of a loop that spins, are one place. It goes by the first of them.
fn places(rank: &Rank, trace: &Trace) -> BTreeMap<StackId, StackId> {
    let frames = |id: &StackId| trace.stacks.frames(*id);
    let mut ids: Vec<StackId> = rank.feeder.samples.iter().map(|(_, sample)| sample.stack).collect();
    ids.sort_unstable();
    ids.dedup();
    ids.sort_by(|one, other| frames(one).iter().rev().cmp(frames(other).iter().rev()));
    let runs = ids.chunk_by(|one, other| are_within(1, frames(one), frames(other)));
    runs.flat_map(|run| run.iter().map(|&id| (id, run[0]))).collect()
}

fn suspicion(lead: Lead, rank: &Rank) -> Suspicion {
    match lead.state {
        _ if lead.is_via_peer => Suspicion::WaitingForGpu,
        _ if lead.thread.pid != rank.who.pid => Suspicion::WaitingForProcess,
        State::Device => Suspicion::WaitingForGpu,
        State::Running | State::Queued if lead.thread == rank.who => Suspicion::Active,
        State::Running | State::Queued => Suspicion::WaitingForThread,
        State::Throttled | State::Timer | State::Stopped | State::Unexplained => Suspicion::Paused,
        _ => Suspicion::WaitingForIo,
    }
}

fn frames_of<'a>(activity: &Activity, trace: &'a Trace) -> &'a [Frame] {
    activity.place.map_or(&[], |place| trace.stacks.frames(place))
}

fn is_gpu_wait(activity: &Activity, trace: &Trace) -> bool {
    let frames = frames_of(activity, trace);
    let synchronizes = |frame: &Frame| ["synchronize", "block_until_ready"].contains(&&*frame.function);
    let is_reducing = is_in_backward_pass(frames) && activity.lead.state.is_io();
    is_in_collective(frames) || is_reducing || frames.first().is_some_and(synchronizes)
}

/// Stalls that outlast the driver's window show in the readings.
fn was_gpu_busy(activity: &Activity, log: &UnitLog, idle_share: f64) -> bool {
    let readings = activity.samples.iter().filter_map(|sample| log.idle_share_at(sample.at_ns + READING_LAG_NS));
    activity.samples.len() >= LEAST_SAMPLES && mean(readings).is_some_and(|meanwhile| meanwhile < idle_share / 2.0)
}

/// A place in its code, and whether it sleeps there.
fn own_place(activity: &Activity) -> Option<(Option<StackId>, bool)> {
    let sleeps = activity.suspicion == Suspicion::Paused && activity.lead.state == State::Timer;
    (sleeps || activity.suspicion == Suspicion::Active).then_some((activity.place, sleeps))
}

/// The one place at which it spins or sleeps for as long as the GPU is busy is where it waits for the GPU.
fn set_aside_busy_time(activities: &mut [Activity], measured: Measured) {
    let busy_share = 1.0 - measured.idle - total(activities, |it| it.suspicion == Suspicion::WaitingForGpu);
    let mut places = largest_first(activities.iter().filter_map(|it| Some((own_place(it)?, it.share))));
    let distance = |share: f64| (share - busy_share).abs();
    places.sort_by(|one, other| distance(one.1).total_cmp(&distance(other.1)));
    let Some(&(nearest, share)) = places.first().filter(|_| busy_share > measured.tolerance) else { return };
    let is_clear = places.get(1).is_none_or(|&(_, next)| {
        // At half idle, this place could as well be the stall, with a read hidden under the kernel.
        let could_be_the_stall = measured.matches(share, measured.idle) && next >= measured.idle / 5.0;
        let reads = total(activities, |it| it.suspicion == Suspicion::WaitingForIo && it.lead.state.is_read());
        distance(next) > distance(share) + measured.tolerance && !(could_be_the_stall && reads >= measured.idle / 5.0)
    });
    if is_clear && measured.matches(share, busy_share) {
        for activity in activities.iter_mut().filter(|activity| own_place(activity) == Some(nearest)) {
            activity.suspicion = Suspicion::WaitingForGpu;
        }
    }
}

/// `activities` are in the order of suspicion.
fn deal_out(activities: &[Activity], measured: Measured) -> Explanation {
    let tiers: Vec<&[Activity]> = activities.chunk_by(|one, other| one.suspicion == other.suspicion).collect();
    let mut explanation = Explanation::default();
    let mut left = measured.idle;
    for (index, &tier) in tiers.iter().enumerate() {
        if left <= measured.tolerance.min(measured.idle / 5.0) {
            break;
        }
        let available = total(tier, |_| true);
        let exceeds = available > left + measured.tolerance;
        let mut claims = vec![(tier, available)];
        if exceeds || could_be_hidden(tier, activities, measured) {
            let later = tiers[index + 1..].iter().map(|&rival| (rival, claim(rival, activities, left, measured)));
            claims.extend(later.filter(|it| it.1 >= left / 2.0).map(|(rival, claim)| (rival, claim * RIVAL_WEIGHT)));
        }
        let causes = largest_first(tier.iter().map(|activity| (Cause::of(activity.lead.state), activity.share)));
        let has_two_causes = causes.get(1).is_some_and(|&(_, share)| share >= left / 2.0);
        let is_candidate =
            claims.len() > 1 || (exceeds && tier[0].suspicion == Suspicion::WaitingForIo && has_two_causes);
        explanation.may_name_a_gpu_wait |=
            exceeds && tier[0].suspicion == Suspicion::Active && places_in(tier).len() > 1;
        let claimed: f64 = claims.iter().map(|(_, claim)| claim).sum();
        let taken = if is_candidate { left } else { available.min(left) };
        for (claimant, claim) in claims {
            let scale = taken * claim / claimed / total(claimant, |_| true);
            let scaled = |it: &Activity| Activity { share: it.share * scale, is_candidate, ..it.clone() };
            explanation.activities.extend(claimant.iter().map(scaled));
        }
        left -= taken;
    }
    // What is left is within the error of the readings.
    let explained = total(&explanation.activities, |_| true);
    explanation.activities.iter_mut().for_each(|activity| activity.share *= measured.idle / explained);
    explanation
}

fn places_in(tier: &[Activity]) -> Vec<(StackId, f64)> {
    largest_first(tier.iter().filter_map(|activity| Some((activity.place?, activity.share))))
}

fn is_gpu_wait_known(all: &[Activity], measured: Measured) -> bool {
    let is_own_wait = |it: &Activity| it.suspicion == Suspicion::WaitingForGpu && !it.lead.state.is_io();
    total(all, is_own_wait) > (1.0 - measured.idle) / 2.0
}

/// Its own reads and sleeps fit into the idle time, but one place at which it computes would explain all of that too.
fn could_be_hidden(tier: &[Activity], all: &[Activity], measured: Measured) -> bool {
    let is_read_or_sleep = |it: &Activity| it.lead.state.is_read() || it.lead.state == State::Timer;
    let computing =
        largest_first(all.iter().filter(|it| it.suspicion == Suspicion::Active).map(|it| (it.place, it.share)));
    tier[0].suspicion != Suspicion::WaitingForProcess
        && total(tier, is_read_or_sleep) >= measured.idle / 5.0
        && !is_gpu_wait_known(all, measured)
        && computing.iter().any(|&(_, share)| measured.matches(share, measured.idle))
}

/// How much of the idle time that is left a less suspect tier could explain.
fn claim(tier: &[Activity], all: &[Activity], left: f64, measured: Measured) -> f64 {
    let available = total(tier, |_| true);
    // It waits for the GPU somewhere, unless its other waits cover all of the GPU's work.
    let is_where_it_waits = tier[0].suspicion == Suspicion::Active
        && places_in(tier).len() == 1
        && !is_gpu_wait_known(all, measured)
        && (available - left).abs() > measured.tolerance;
    if is_where_it_waits || tier[0].suspicion == Suspicion::WaitingForGpu { 0.0 } else { available.min(left) }
}
