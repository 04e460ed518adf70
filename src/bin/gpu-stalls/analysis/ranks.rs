//! Finds the processes that feed a GPU, and the one among them that the others wait for.

use crate::report::RankReport;
use crate::trace::feeder::{Feeder, Who};
use crate::trace::gpu_log::{UnitLog, mean};
use crate::trace::stacks::Frame;
use crate::trace::unfinished::Blocker;
use crate::trace::wait::State;
use crate::trace::{Observation, Trace};
use gpu_ebpf_bridge::reader::Unit;

/// Below this, a GPU is well fed and gets no cause.
pub const LEAST_IDLE_PCT: f64 = 10.0;
/// Peers that are idler than this are not waiting in a collective.
const MOST_PEER_IDLE_PCT: f64 = 40.0;
const LEAST_THROTTLED_PCT: f64 = 25.0;

pub struct Rank<'a> {
    /// The thread that feeds.
    pub who: Who,
    pub number: Option<u32>,
    pub feeder: &'a Feeder,
    pub units: Vec<(Unit, &'a UnitLog)>,
}

impl Rank<'_> {
    /// The mean over its GPUs, while it held them.
    pub fn idle_share(&self) -> Option<f64> {
        mean(self.units.iter().filter_map(|(_, log)| log.idle_share_in(&self.feeder.held)))
    }

    pub fn blocker(&self, trace: &Trace) -> Option<Blocker> {
        trace.blockers.get(&self.who.tid).copied()
    }

    /// The share of its time in which it could have been feeding.
    fn active_share(&self) -> f64 {
        let is_feeding = |state: State| state.is_active() || state == State::Device;
        self.feeder.share(|lead| lead.thread.pid == self.who.pid && is_feeding(lead.state))
    }

    /// Whether the other held a GPU for most of the time that this one did.
    pub fn is_beside(&self, other: &Self) -> bool {
        let (own, its) = (&self.feeder.held, &other.feeder.held);
        let together_ns = own.end.min(its.end).saturating_sub(own.start.max(its.start));
        self.who != other.who && 2 * together_ns > own.end - own.start
    }

    /// As a launcher does, which holds a context on a GPU that another process feeds.
    fn only_holds(&self, log: &UnitLog, ranks: &[Self]) -> bool {
        let feeds_it = |other: &Self| {
            let is_there = other.units.iter().any(|(_, its)| std::ptr::eq(*its, log));
            is_there && self.is_beside(other) && other.active_share() > 10.0 * self.active_share()
        };
        self.number.is_none() && ranks.iter().any(feeds_it)
    }
}

/// By rank, and then by PID.
pub fn find<'a>(seen: &'a Observation, trace: &Trace) -> Vec<Rank<'a>> {
    let rank = |(&pid, feeder): (&u32, &'a Feeder)| {
        let number = trace.processes.get(&pid).and_then(|process| process.rank);
        let units = seen.gpus.used_by(pid).map(|(&unit, log)| (unit, log)).collect();
        Some(Rank { who: Who { pid, tid: feeder.tid? }, number, feeder, units })
    };
    let holders: Vec<Rank> = seen.feeders.iter().filter_map(rank).collect();
    let feeding = |rank: &Rank<'a>| {
        // Processes that a rank has started inherit its number.
        let is_inherited = holders.iter().any(|other| {
            let is_its_child = trace.processes.get(&other.who.pid).is_some_and(|it| it.parent == rank.who.pid);
            other.number == rank.number && rank.is_beside(other) && !is_its_child
        });
        let units = rank.units.iter().filter(|(_, log)| !rank.only_holds(log, &holders)).copied().collect();
        Rank { number: rank.number.filter(|_| !is_inherited), units, ..*rank }
    };
    let mut ranks: Vec<Rank> = holders.iter().map(feeding).filter(|rank| !rank.units.is_empty()).collect();
    ranks.sort_by_key(|rank| (rank.number, rank.who));
    ranks
}

/// The worst first. `peers` are ranks that ran side by side.
pub fn stragglers<'a>(peers: &[&'a RankReport]) -> Vec<&'a RankReport> {
    let idle = standing_out(
        peers,
        |rank| rank.gpu_idle_pct,
        |own, usual| own >= usual + LEAST_IDLE_PCT && own >= 2.0 * usual && usual <= MOST_PEER_IDLE_PCT,
    );
    let is_slowed = |own: f64, usual: f64| own >= LEAST_THROTTLED_PCT && own >= 4.0 * usual;
    let mut throttled = standing_out(peers, |rank| Some(rank.throttled_pct), is_slowed);
    // A GPU that has nothing to do cannot reach its limits.
    throttled.retain(|rank| {
        let is_idler = |peer: &&RankReport| peer.gpu_idle_pct > Some(MOST_PEER_IDLE_PCT) && peer.pid != rank.pid;
        !peers.iter().any(is_idler) && idle.iter().all(|other| other.pid != rank.pid)
    });
    [idle, throttled].concat()
}

/// `is_odd` takes a rank's value and the median of its peers'.
fn standing_out<'a>(
    ranks: &[&'a RankReport],
    value: impl Fn(&RankReport) -> Option<f64>,
    is_odd: impl Fn(f64, f64) -> bool,
) -> Vec<&'a RankReport> {
    let judge = |&rank: &&'a RankReport| {
        let mut others: Vec<f64> =
            ranks.iter().filter(|peer| peer.pid != rank.pid).filter_map(|it| value(it)).collect();
        others.sort_by(f64::total_cmp);
        let (own, usual) = (value(rank)?, *others.get(others.len().checked_sub(1)? / 2)?);
        is_odd(own, usual).then_some((own, rank))
    };
    let mut odd: Vec<_> = ranks.iter().filter_map(judge).collect();
    odd.sort_by(|one, other| other.0.total_cmp(&one.0));
    odd.into_iter().map(|(_, rank)| rank).collect()
}

/// Whether the innermost frames are those of a call that waits for the other ranks.
pub fn is_in_collective(frames: &[Frame]) -> bool {
    const FILES: [&str; 5] =
        ["/distributed_c10d.py", "/nn/parallel/distributed.py", "/_functional_collectives.py", "/horovod/", "/mpi4py/"];
    frames.first().is_some_and(|frame| FILES.iter().any(|file| frame.file.contains(file)))
}

/// DistributedDataParallel's collectives lie inside it.
pub fn is_in_backward_pass(frames: &[Frame]) -> bool {
    frames.first().is_some_and(|frame| frame.file.contains("/torch/autograd/"))
}
