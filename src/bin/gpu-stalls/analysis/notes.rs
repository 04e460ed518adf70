//! What a reader should know beside the causes, and what could not be found out.

use super::blame::is_left_unused;
use crate::report::{Report, gpu_name};
use crate::trace::process::Python;
use crate::trace::{Losses, Observation, Trace};
use gpu_ebpf_bridge::common::text::counted;
use gpu_ebpf_bridge::common::units;
use std::collections::{BTreeMap, BTreeSet};

pub fn about_gpus(seen: &Observation) -> Vec<String> {
    let mut notes = Vec::new();
    if seen.gpus.is_mock {
        notes.push("The bridge publishes MOCK data: no GPU was measured.".into());
    }
    for (unit, log) in &seen.gpus.units {
        let gpu = gpu_name(unit.gpu, unit.instance);
        let part = |samples: usize| (samples * 100).div_ceil(log.samples.len());
        if log.throttled_samples > 0 {
            let reasons = units::throttle_reasons(log.throttle_reasons);
            let share = part(log.throttled_samples);
            notes.push(format!("{gpu} was throttled ({reasons}) for {share}% of the time, which slows its work."));
        }
        if let Some(why) = log.why_unknown.as_ref().filter(|_| seen.gpus.idle_share().is_some()) {
            let left_out = if log.idle_share().is_some() { "that time" } else { "it" };
            let share = part(log.samples.iter().filter(|(_, busy_pct)| busy_pct.is_none()).count());
            notes.push(format!("{gpu} was not measured for {share}% of the time, and {left_out} is left out: {why}."));
        }
        if is_left_unused(log, seen) {
            notes.push(format!("{gpu} is held, but was never used. Its idle time counts as \"other\"."));
        }
        if log.is_shared {
            notes.push(format!("{gpu} is shared with another workload, whose work counts as busy."));
        }
    }
    notes
}

/// For the processes whose lines a reader would look for.
pub fn about_stacks(report: &Report, trace: &Trace) -> Vec<String> {
    let named = report.causes.iter().flat_map(|cause| &cause.threads).filter(|share| share.pct >= 5.0);
    let is_standing = report.hang.is_some() || report.is_progress_unknown;
    let standing = report.ranks.iter().filter(|_| is_standing).map(|rank| rank.pid);
    let mut by_reason: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for pid in named.map(|share| share.thread.pid).chain(standing).collect::<BTreeSet<u32>>() {
        let why = match trace.processes.get(&pid).map(|process| &process.python) {
            Some(Python::Read) => continue,
            Some(Python::Absent) => "not a Python program",
            Some(Python::Unreadable(why)) => why,
            Some(Python::NotTried) | None => "they were not read in time, or it is outside the job",
        };
        by_reason.entry(why).or_default().push(pid);
    }
    let note = |(why, pids): (&str, Vec<u32>)| {
        let others = (pids.len() > 1).then(|| format!(" and {}", counted(pids.len() - 1, "other", "others")));
        format!("No Python stacks for PID {}{}: {}.", pids[0], others.unwrap_or_default(), why.trim_end_matches('.'))
    };
    by_reason.into_iter().map(note).collect()
}

pub fn about_losses(losses: Losses) -> Vec<String> {
    let losses = [
        (losses.context_switches, "context switches were dropped, because they came too fast"),
        (losses.threads, "threads were dropped, because there were too many"),
        (losses.stacks, "Python stacks were dropped, because there were too many"),
    ];
    losses.into_iter().filter(|&(count, _)| count > 0).map(|(count, what)| format!("{count} {what}.")).collect()
}
