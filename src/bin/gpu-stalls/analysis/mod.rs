//! Turns a trace into reports. These are pure functions: nothing here looks at the machine.

mod blame;
mod causes;
mod hang;
mod idle;
mod movement;
mod no_work;
mod notes;
mod ranks;
#[cfg(test)]
pub mod tests;
mod wording;

use crate::cause::Cause;
use crate::report::{GpuReport, RankReport, Report, percent};
use crate::trace::gpu_log::UnitLog;
use crate::trace::{Observation, Trace};
use blame::{Blame, Verdict};
use gpu_ebpf_bridge::common::clock::MILLISECOND;
use gpu_ebpf_bridge::common::units;
use gpu_ebpf_bridge::reader::Unit;
use hang::Progress;
use ranks::Rank;

/// In less time, the readings are mostly of what came before the trace.
const LEAST_TRACE_NS: u64 = 500 * MILLISECOND;

pub fn report(seen: &Observation, trace: &Trace) -> Report {
    let ended_ns = seen.feeders.values().map(|feeder| feeder.held.end).max().unwrap_or(trace.ended_ns);
    let duration_ns = ended_ns - trace.started_ns;
    let ranks = ranks::find(seen, trace);
    let idle_share = idle_share(seen, duration_ns);
    let mut report = Report {
        subject: seen.subject.clone(),
        duration_ns,
        ended: ended_ns < trace.ended_ns,
        gpu_idle_pct: idle_share.as_ref().ok().map(|&share| percent(share)),
        unknown_because: idle_share.err(),
        causes: Vec::new(),
        ranks: ranks.iter().map(rank_report).collect(),
        straggler: None,
        hang: None,
        gpus: seen.gpus.units.iter().map(|(unit, log)| gpu_report(unit, log)).collect(),
        feeders: ranks.iter().map(|rank| wording::thread_id(rank.who, trace)).collect(),
        notes: Vec::new(),
        mock: seen.gpus.is_mock,
        dropped: trace.losses,
        is_progress_unknown: false,
    };
    if report.ended {
        report.notes.push(format!("It ended, or let go of its GPUs, after {}.", units::duration(duration_ns)));
    }
    if duration_ns < LEAST_TRACE_NS {
        report.ranks.iter_mut().for_each(|rank| rank.gpu_idle_pct = None);
        report.gpus.iter_mut().for_each(|gpu| gpu.idle_pct = None);
    } else {
        explain(&mut report, &ranks, seen, trace);
    }
    let notes = [notes::about_stacks(&report, trace), notes::about_gpus(seen), notes::about_losses(trace.losses)];
    report.notes.extend(notes.concat());
    report
}

/// Or why it is unknown.
fn idle_share(seen: &Observation, duration_ns: u64) -> Result<f64, String> {
    if duration_ns < LEAST_TRACE_NS && seen.gpus.why_unknown.is_none() {
        return Err(format!("{} is too short to tell", units::duration(duration_ns)));
    }
    seen.gpus.idle_share().filter(|_| duration_ns >= LEAST_TRACE_NS).ok_or_else(|| {
        let why = seen.gpus.units.values().find_map(|log| log.why_unknown.clone());
        why.or(seen.gpus.why_unknown.clone()).unwrap_or("it held no GPU".into())
    })
}

fn explain(report: &mut Report, ranks: &[Rank], seen: &Observation, trace: &Trace) {
    let verdicts: Vec<Verdict> = ranks.iter().map(|rank| blame::judge(rank, ranks, seen, trace)).collect();
    let causes_of = |is_counted: &dyn Fn(&Rank) -> bool| {
        let (ranks, verdicts): (Vec<_>, Vec<_>) = ranks.iter().zip(&verdicts).filter(|(it, _)| is_counted(it)).unzip();
        let blames: Vec<&Blame> = verdicts.iter().flat_map(|verdict| &verdict.blames).collect();
        causes::add_up(&blames, &ranks, trace)
    };
    for rank in &mut report.ranks {
        rank.causes = causes_of(&|other| other.who.pid == rank.pid);
    }
    report.causes = causes_of(&|_| true);
    match hang::judge(ranks, trace) {
        Progress::Hung(hang) => {
            let causes = report.ranks.iter_mut().flat_map(|rank| &mut rank.causes).chain(&mut report.causes);
            causes.for_each(|cause| cause.advice.clear());
            report.hang = Some(hang);
            return;
        }
        Progress::Unknown => report.is_progress_unknown = true,
        Progress::NoHang => {}
    }
    name_straggler(report, ranks, trace);
    if report.causes.iter().any(|cause| cause.candidate) {
        report.notes.push(
            "Some of these were hidden behind GPU work. It cannot tell which candidate left the GPU idle.".into(),
        );
    }
    let is_shown = |rank: &Rank| report.straggler.as_ref().is_none_or(|straggler| straggler.pid == rank.who.pid);
    if ranks.iter().zip(&verdicts).any(|(rank, verdict)| is_shown(rank) && verdict.may_name_a_gpu_wait) {
        report.notes.push("One of those lines may be where it waits for the GPU. It cannot tell which.".into());
    }
}

fn name_straggler(report: &mut Report, ranks: &[Rank], trace: &Trace) {
    let has_numbers = ranks.iter().any(|rank| rank.number.is_some());
    let longest = ranks.iter().max_by_key(|rank| rank.feeder.held.end - rank.feeder.held.start);
    let is_peer = |rank: &Rank| {
        let is_beside = longest.is_some_and(|longest| longest.who == rank.who || longest.is_beside(rank));
        // A process that only sits on a GPU of its own holds nobody up.
        let is_bystander = rank.idle_share() == Some(1.0) && movement::of(rank, trace) != movement::Movement::Moved;
        is_beside && rank.number.is_some() == has_numbers && !(is_bystander && rank.number.is_none())
    };
    let peers: Vec<&RankReport> = report.ranks.iter().zip(ranks).filter(|(_, it)| is_peer(it)).map(|it| it.0).collect();
    let mut stragglers = ranks::stragglers(&peers);
    stragglers.retain(|rank| rank.causes.first().is_none_or(|cause| cause.cause != Cause::NoWork));
    let Some((&worst, others)) = stragglers.split_first() else { return };
    if !others.is_empty() {
        let names: Vec<String> = others.iter().map(|rank| rank.name()).collect();
        report.notes.push(format!("These are slow too: {}.", names.join(", ")));
    }
    report.causes = worst.causes.clone();
    report.straggler = Some(worst.clone());
}

fn rank_report(rank: &Rank) -> RankReport {
    let mut gpus: Vec<u32> = rank.units.iter().map(|(unit, _)| unit.gpu).collect();
    gpus.dedup();
    RankReport {
        pid: rank.who.pid,
        rank: rank.number,
        gpus,
        gpu_idle_pct: rank.idle_share().map(percent),
        throttled_pct: percent(rank.units.iter().map(|(_, log)| log.throttled_share()).fold(0.0, f64::max)),
        causes: Vec::new(),
    }
}

fn gpu_report(unit: &Unit, log: &UnitLog) -> GpuReport {
    let reasons = units::bits(log.throttle_reasons, &units::THROTTLE_NAMES);
    GpuReport {
        index: unit.gpu,
        instance: unit.instance,
        idle_pct: log.idle_share().map(percent),
        throttled_pct: percent(log.throttled_share()),
        throttle_reasons: reasons.split_terminator(',').map(String::from).collect(),
    }
}
