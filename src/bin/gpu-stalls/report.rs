//! What a trace comes to for one workload. This is also the JSON.

use crate::cause::Cause;
use crate::feeder::{Feeder, Who};
use crate::gpu_log::UnitLog;
use crate::trace::{Observation, Trace};
use crate::tracer::Losses;
use gpu_ebpf_bridge::common::units;
use gpu_ebpf_bridge::reader::Unit;
use serde::Serialize;
use std::collections::BTreeMap;

/// Below this, a workload is healthy and gets no cause.
pub const LEAST_IDLE_PCT: f64 = 10.0;
const LEAST_CAUSE_PCT: f64 = 1.0;
const MOST_NAMES: usize = 16;

#[derive(Serialize)]
pub struct Report {
    pub kind: &'static str,
    pub name: String,
    pub id: String,
    #[serde(skip)]
    pub label: String,
    pub duration_ns: u64,
    pub gpu_idle_pct: Option<f64>,
    /// Why `gpu_idle_pct` is None.
    pub unknown_because: Option<String>,
    pub causes: Vec<CauseReport>,
    pub gpus: Vec<GpuReport>,
    pub feeders: Vec<ThreadId>,
    pub notes: Vec<String>,
    pub mock: bool,
    pub dropped: Losses,
}

#[derive(Serialize)]
pub struct CauseReport {
    pub cause: Cause,
    /// Of the idle time, as are the threads'.
    pub pct: f64,
    pub threads: Vec<ThreadShare>,
    pub advice: &'static str,
    /// For `run-queue`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_holders: Option<Vec<CpuHolder>>,
}

#[derive(Serialize)]
pub struct ThreadId {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
}

#[derive(Serialize)]
pub struct ThreadShare {
    #[serde(flatten)]
    pub thread: ThreadId,
    pub pct: f64,
}

#[derive(Serialize)]
pub struct CpuHolder {
    pub pid: u32,
    pub name: String,
    /// Of the time spent queueing.
    pub pct: f64,
}

#[derive(Serialize)]
pub struct GpuReport {
    pub index: u32,
    pub instance: Option<u32>,
    pub idle_pct: Option<f64>,
    pub throttled_pct: f64,
    pub throttle_reasons: Vec<String>,
}

/// Rounded to a tenth.
fn percent(share: f64) -> f64 {
    (share * 1000.0).round() / 10.0
}

fn largest_first<Key>(shares: impl IntoIterator<Item = (Key, f64)>) -> Vec<(Key, f64)> {
    let mut shares: Vec<(Key, f64)> = shares.into_iter().collect();
    shares.sort_by(|one, other| other.1.total_cmp(&one.1));
    shares
}

impl Report {
    pub fn of(seen: &Observation, trace: &Trace) -> Self {
        let gpu_idle_pct = seen.gpus.busy_share().map(|busy_share| percent(1.0 - busy_share));
        let why_unknown = seen.gpus.units.values().find_map(|log| log.why_unknown.clone());
        let why_unknown = why_unknown.or(seen.gpus.why_unknown.clone()).unwrap_or("it held no GPU".into());
        let feeder_ids = seen.feeders.iter().filter_map(|(&pid, feeder)| Some(Who { pid, tid: feeder.tid? }));
        Self {
            kind: seen.target.kind,
            name: seen.target.name.clone(),
            id: seen.target.id.clone(),
            label: seen.target.label.clone(),
            duration_ns: trace.ended_ns - trace.started_ns,
            gpu_idle_pct,
            unknown_because: gpu_idle_pct.is_none().then_some(why_unknown),
            causes: if gpu_idle_pct >= Some(LEAST_IDLE_PCT) { causes(seen, trace) } else { Vec::new() },
            gpus: seen.gpus.units.iter().map(|(unit, log)| gpu_report(unit, log)).collect(),
            feeders: feeder_ids.map(|who| thread_id(who, seen, trace)).collect(),
            notes: notes(seen, trace.losses),
            mock: seen.gpus.is_mock,
            dropped: trace.losses,
        }
    }
}

fn gpu_report(unit: &Unit, log: &UnitLog) -> GpuReport {
    let reasons = units::bits(log.throttle_reasons, &units::THROTTLE_NAMES);
    GpuReport {
        index: unit.gpu,
        instance: unit.instance,
        idle_pct: log.busy_share().map(|busy_share| percent(1.0 - busy_share)),
        throttled_pct: percent(log.throttled_samples as f64 / log.samples as f64),
        throttle_reasons: reasons.split_terminator(',').map(String::from).collect(),
    }
}

fn thread_id(who: Who, seen: &Observation, trace: &Trace) -> ThreadId {
    let charged = || seen.feeders.values().find_map(|feeder| feeder.names.get(&who).copied());
    let name = trace.history.threads.get(&who.tid).map(|thread| thread.name).or_else(charged);
    ThreadId { pid: who.pid, tid: who.tid, name: name.unwrap_or_default().to_string() }
}

/// It did nothing, while a process on it kept another GPU working. No stall explains that.
fn is_left_unused(log: &UnitLog, seen: &Observation) -> bool {
    let works_elsewhere =
        |pid| seen.gpus.units.values().any(|other| other.busy_pct_sum > 0 && other.pids.contains(pid));
    log.busy_share() == Some(0.0) && log.pids.iter().all(works_elsewhere)
}

/// Ranks often keep a context on each other's GPUs, and a launcher on all of them, without feeding those.
fn feeders_of<'a>(log: &UnitLog, seen: &'a Observation) -> Vec<&'a Feeder> {
    let pids = if log.working_pids.is_empty() { &log.pids } else { &log.working_pids };
    let mut feeders: Vec<&Feeder> = pids.iter().filter_map(|pid| seen.feeders.get(pid)).collect();
    let most_active = feeders.iter().map(|feeder| feeder.active_share()).fold(0.0, f64::max);
    feeders.retain(|feeder| feeder.total_ns() > 0.0 && feeder.active_share() >= most_active / 10.0);
    feeders
}

fn causes(seen: &Observation, trace: &Trace) -> Vec<CauseReport> {
    let mut idle: BTreeMap<Cause, BTreeMap<Who, f64>> = BTreeMap::new();
    let mut charge = |cause, who, share| *idle.entry(cause).or_default().entry(who).or_default() += share;
    for log in seen.gpus.units.values() {
        let Some(idle_share) = log.busy_share().map(|busy_share| 1.0 - busy_share) else { continue };
        let feeders = feeders_of(log, seen);
        if feeders.is_empty() || is_left_unused(log, seen) {
            charge(Cause::Other, Who::default(), idle_share);
            continue;
        }
        for (entry, share) in feeders.iter().flat_map(|feeder| feeder.explain(idle_share)) {
            charge(entry.cause, entry.thread, share / feeders.len() as f64);
        }
    }
    let total: f64 = idle.values().flat_map(BTreeMap::values).sum();
    let report = |(cause, share): (Cause, f64)| {
        let threads = largest_first(idle[&cause].iter().map(|(&who, share)| (who, share / total)));
        let named = threads.into_iter().filter(|&(who, share)| who != Who::default() && percent(share) > 0.0);
        let thread = |(who, share)| ThreadShare { thread: thread_id(who, seen, trace), pct: percent(share) };
        CauseReport {
            cause,
            pct: percent(share),
            threads: named.take(MOST_NAMES).map(thread).collect(),
            advice: cause.advice(),
            cpu_holders: (cause == Cause::RunQueue).then(|| cpu_holders(seen, trace)),
        }
    };
    let shares = largest_first(idle.iter().map(|(&cause, threads)| (cause, threads.values().sum::<f64>() / total)));
    shares.into_iter().filter(|&(_, share)| percent(share) >= LEAST_CAUSE_PCT).map(report).collect()
}

fn cpu_holders(seen: &Observation, trace: &Trace) -> Vec<CpuHolder> {
    let mut held_ns: BTreeMap<u32, f64> = BTreeMap::new();
    for (&pid, &time_ns) in seen.feeders.values().flat_map(|feeder| &feeder.cpu_holders_ns) {
        *held_ns.entry(pid).or_default() += time_ns as f64;
    }
    let total_ns: f64 = held_ns.values().sum();
    // PID 0 is a CPU that had to wake up first.
    held_ns.remove(&0);
    let holder = |(pid, time_ns): (u32, f64)| CpuHolder {
        pid,
        name: trace.history.predecessors.get(&pid).copied().unwrap_or_default().to_string(),
        pct: percent(time_ns / total_ns),
    };
    largest_first(held_ns).into_iter().take(MOST_NAMES).map(holder).filter(|holder| holder.pct >= 1.0).collect()
}

fn notes(seen: &Observation, losses: Losses) -> Vec<String> {
    let mut notes = Vec::new();
    if seen.gpus.is_mock {
        notes.push("The bridge publishes MOCK data: no GPU was measured.".into());
    }
    for (unit, log) in &seen.gpus.units {
        let gpu = match unit.instance {
            Some(instance) => format!("Instance {instance} of GPU {}", unit.gpu),
            None => format!("GPU {}", unit.gpu),
        };
        let part = |samples: u64| (samples * 100).div_ceil(log.samples);
        if log.throttled_samples > 0 {
            let reasons = units::throttle_reasons(log.throttle_reasons);
            let share = part(log.throttled_samples);
            notes.push(format!("{gpu} was throttled ({reasons}) for {share}% of the time, which slows its work."));
        }
        if let Some(why) = log.why_unknown.as_ref().filter(|_| seen.gpus.busy_share().is_some()) {
            let left_out = if log.busy_share().is_some() { "that time" } else { "it" };
            let share = part(log.samples - log.known_samples);
            notes.push(format!("{gpu} was not measured for {share}% of the time, and {left_out} is left out: {why}."));
        }
        if is_left_unused(log, seen) {
            notes.push(format!("{gpu} is held, but was never used. Its idle time counts as \"other\"."));
        }
        if log.is_shared {
            notes.push(format!("{gpu} is shared with another workload, whose work counts as busy."));
        }
    }
    if losses.context_switches > 0 {
        notes.push(format!("{} context switches were dropped, because they came too fast.", losses.context_switches));
    }
    if losses.threads > 0 {
        notes.push(format!("{} threads were dropped, because there were too many.", losses.threads));
    }
    notes
}
