//! Adds blames up to causes.

use super::blame::Blame;
use super::ranks::Rank;
use super::{movement, wording};
use crate::cause::Cause;
use crate::report::{CauseReport, CpuHolder, StackShare, ThreadShare, largest_first, percent};
use crate::trace::Trace;
use crate::trace::feeder::Who;
use crate::trace::wait::State;

const LEAST_CAUSE_PCT: f64 = 1.0;
const MOST_NAMES: usize = 16;

/// The largest first. `ranks` are those that the blames come from.
pub fn add_up(blames: &[&Blame], ranks: &[&Rank], trace: &Trace) -> Vec<CauseReport> {
    let total_ns: f64 = blames.iter().map(|blame| blame.idle_ns).sum();
    let shares = largest_first(blames.iter().map(|blame| (Cause::of(blame.state), blame.idle_ns / total_ns)));
    let report = |(cause, _): (Cause, f64)| {
        let own: Vec<&Blame> = blames.iter().copied().filter(|blame| Cause::of(blame.state) == cause).collect();
        let holders = (cause == Cause::RunQueue).then(|| cpu_holders(ranks, trace));
        Some(CauseReport { cpu_holders: holders, ..report(&own, total_ns, trace)? })
    };
    shares.into_iter().filter(|&(_, share)| percent(share) >= LEAST_CAUSE_PCT).filter_map(report).collect()
}

fn report(blames: &[&Blame], total_ns: f64, trace: &Trace) -> Option<CauseReport> {
    let share = |blame: &Blame| blame.idle_ns / total_ns;
    let (kind, _) = *largest_first(blames.iter().map(|blame| ((blame.state, blame.place), share(blame)))).first()?;
    let of_that_kind = blames.iter().filter(|blame| (blame.state, blame.place) == kind);
    let largest = of_that_kind.max_by(|one, other| one.idle_ns.total_cmp(&other.idle_ns))?;
    let whole: f64 = blames.iter().map(|blame| share(blame)).sum();

    let threads = largest_first(blames.iter().map(|blame| (blame.thread, share(blame))));
    let threads = threads.into_iter().filter(|&(who, share)| who != Who::default() && percent(share) > 0.0);
    let thread = |(who, share)| ThreadShare { thread: wording::thread_id(who, trace), pct: percent(share) };
    let stacks = blames.iter().flat_map(|blame| blame.stacks.iter().map(|&(stack, part)| (stack, part * share(blame))));
    let stack = |((pid, id), share)| StackShare { pct: percent(share), pid, frames: trace.stacks.frames(id).to_vec() };
    let stacks: Vec<_> =
        largest_first(stacks).into_iter().take(MOST_NAMES).map(stack).filter(|it| it.pct > 0.0).collect();

    let tid = largest.thread.tid;
    let is_stuck = matches!(largest.state, State::NetworkRead | State::NetworkWrite | State::Unexplained)
        && trace.blockers.contains_key(&tid)
        && !movement::has_exchanged(tid, trace);
    let candidate =
        2.0 * blames.iter().filter(|blame| blame.is_candidate).map(|blame| share(blame)).sum::<f64>() > whole;
    Some(CauseReport {
        cause: Cause::of(largest.state),
        pct: percent(whole),
        candidate,
        meaning: if is_stuck { "a wait that never ended" } else { wording::meaning(largest.state) },
        place: wording::place(largest, trace),
        waits_for: is_stuck.then(|| wording::awaited(tid, trace)),
        threads: threads.take(MOST_NAMES).map(thread).collect(),
        advice: if is_stuck || candidate { String::new() } else { wording::advice(largest, !stacks.is_empty()) },
        stacks,
        cpu_holders: None,
    })
}

fn cpu_holders(ranks: &[&Rank], trace: &Trace) -> Vec<CpuHolder> {
    let held_ns =
        ranks.iter().flat_map(|rank| &rank.feeder.cpu_holders_ns).map(|(&pid, &time_ns)| (pid, time_ns as f64));
    let total_ns: f64 = held_ns.clone().map(|(_, time_ns)| time_ns).sum();
    let holder = |(pid, time_ns): (u32, f64)| CpuHolder {
        pid,
        name: trace.history.predecessors.get(&pid).copied().unwrap_or_default().to_string(),
        pct: percent(time_ns / total_ns),
    };
    // PID 0 is a CPU that had to wake up first.
    let holders = largest_first(held_ns.filter(|&(pid, _)| pid != 0)).into_iter().take(MOST_NAMES);
    holders.map(holder).filter(|holder| holder.pct >= 1.0).collect()
}
