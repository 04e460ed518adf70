//! Finds a hang: some GPU reads busy, and the host shows no progress in the whole trace.

use super::movement::{self, LOOP_LINES, Movement};
use super::ranks::{Rank, is_in_backward_pass, is_in_collective};
use super::{no_work, wording};
use crate::report::{Group, Hang, Helper, largest_first};
use crate::trace::Trace;
use crate::trace::gpu_log::UnitLog;
use crate::trace::stacks::{Frame, are_within};
use crate::trace::unfinished::Blocker;
use gpu_ebpf_bridge::common::clock::{MILLISECOND, SECOND};

const LEAST_TRACE_NS: u64 = 2 * SECOND;
/// Until then, the driver's window can reach back to before the trace.
const SETTLING_NS: u64 = 1200 * MILLISECOND;
/// Hung GPUs have read from 96% up. One that reads less has kernels that end.
const MOST_IDLE_SHARE_WHEN_BUSY: f64 = 0.15;
const LEAST_IDLE_SHARE_WHEN_IDLE: f64 = 0.95;

pub enum Progress {
    /// Or no GPU reads busy, and the causes say the rest.
    NoHang,
    /// Nothing was seen, as with one long kernel.
    Unknown,
    Hung(Hang),
}

/// Where one rank stands.
struct Standing<'a> {
    rank: &'a Rank<'a>,
    tid: u32,
    movement: Movement,
    frames: &'a [Frame],
    blocker: Option<Blocker>,
    is_gpu_busy: bool,
}

pub fn judge(ranks: &[Rank], trace: &Trace) -> Progress {
    let standings: Option<Vec<Standing>> = ranks.iter().map(|rank| Standing::of(rank, trace)).collect();
    let Some(standings) = standings.filter(|standings| standings.iter().any(|it| it.is_gpu_busy)) else {
        return Progress::NoHang;
    };
    let is_hung = match &standings[..] {
        _ if trace.ended_ns - trace.started_ns < LEAST_TRACE_NS => false,
        [only] => only.movement == Movement::Still && (only.has_peers_elsewhere() || only.is_blocked_on_host()),
        all if all.iter().all(|it| it.movement == Movement::Still) => true,
        all => all.iter().any(|it| {
            it.movement == Movement::Still && it.rank.number.is_some() && (it.is_blocked_on_host() || !it.is_gpu_busy)
        }),
    };
    if is_hung { Progress::Hung(hang(&standings, trace)) } else { Progress::Unknown }
}

/// None unless it read busy all the time, or idle all the time.
fn is_steadily_busy(log: &UnitLog, trace: &Trace) -> Option<bool> {
    let settling_ns = SETTLING_NS.min((trace.ended_ns - trace.started_ns) / 2);
    let settled = trace.started_ns + settling_ns..u64::MAX;
    log.idle_share_in(&settled)?;
    let is_busy = log.idle_readings(&settled).all(|idle_share| idle_share <= MOST_IDLE_SHARE_WHEN_BUSY);
    let is_idle = log.idle_readings(&settled).all(|idle_share| idle_share >= LEAST_IDLE_SHARE_WHEN_IDLE);
    // The work on a shared GPU may be the neighbour's.
    if log.is_shared { Some(is_busy && !log.working_pids.is_empty()) } else { (is_busy || is_idle).then_some(is_busy) }
}

impl<'a> Standing<'a> {
    /// None if it shows that there is no hang.
    fn of(rank: &'a Rank<'a>, trace: &'a Trace) -> Option<Self> {
        let held = &rank.feeder.held;
        let readings: Vec<bool> =
            rank.units.iter().map(|(_, log)| is_steadily_busy(log, trace)).collect::<Option<_>>()?;
        let movement = movement::of(rank, trace);
        let was_there_throughout = held.start < trace.started_ns + SECOND && held.end == trace.ended_ns;
        if movement == Movement::Moved || !was_there_throughout || no_work::waits_for_requests(rank, trace) {
            return None;
        }
        let tid = movement::leading_thread(rank, trace);
        let (frames, blocker) = (usual_stack(tid, trace), trace.blockers.get(&tid).copied());
        Some(Self { rank, tid, movement, frames, blocker, is_gpu_busy: readings.contains(&true) })
    }

    fn has_peers_elsewhere(&self) -> bool {
        self.rank.number > Some(0) || is_in_collective(self.frames)
    }

    /// CUDA waits for a kernel by spinning, on a timer, on a lock or in the driver, and in no other way.
    fn is_blocked_on_host(&self) -> bool {
        use Blocker::{File, LocalSocket, Pipe, Socket, Stopped, Thread};
        matches!(self.blocker, Some(Socket(_) | Stopped | Thread(_) | Pipe | LocalSocket | File))
    }

    fn is_odd_by_itself(&self) -> bool {
        !self.is_gpu_busy || self.blocker == Some(Blocker::Stopped)
    }

    fn is_like(&self, other: &Self, trace: &Trace) -> bool {
        let kind = |standing: &Self| standing.blocker.as_ref().map(std::mem::discriminant);
        let lines = if movement::is_asleep(self.tid, trace) { 0 } else { LOOP_LINES };
        let is_same_place = match self.frames.is_empty() || other.frames.is_empty() {
            true => kind(self) == kind(other),
            false => are_within(lines, self.frames, other.frames),
        };
        is_same_place && self.is_odd_by_itself() == other.is_odd_by_itself()
    }
}

pub fn usual_stack(tid: u32, trace: &Trace) -> &[Frame] {
    let counts = largest_first(movement::standing_stacks(tid, trace).into_iter().map(|frames| (frames, 1.0)));
    counts.first().map_or(&[], |&(frames, _)| frames)
}

fn hang(standings: &[Standing], trace: &Trace) -> Hang {
    let mut groups: Vec<Vec<&Standing>> = Vec::new();
    for standing in standings {
        match groups.iter_mut().find(|group| group[0].is_like(standing, trace)) {
            Some(group) => group.push(standing),
            None => groups.push(vec![standing]),
        }
    }
    // A group is suspect if its GPUs idle, or else unless it is larger than every other.
    let has_odd_ones = standings.iter().any(Standing::is_odd_by_itself);
    let sizes: Vec<usize> = groups.iter().map(Vec::len).collect();
    let is_suspect = |group: &[&Standing]| match has_odd_ones {
        true => group[0].is_odd_by_itself(),
        false => sizes.iter().filter(|&&size| size >= group.len()).count() > 1,
    };
    groups.sort_by_key(|group| (!is_suspect(group), group.len()));
    let suspects = groups.iter().filter(|group| is_suspect(group)).flatten().map(|it| it.rank.who.pid).collect();
    Hang { suspects, groups: groups.iter().map(|group| describe(group, trace)).collect() }
}

fn describe(group: &[&Standing], trace: &Trace) -> Group {
    let first = group[0];
    let waits_for = match first.blocker {
        Some(Blocker::Lock | Blocker::Computing) | None if is_in_collective(first.frames) => {
            "the other ranks, in a collective".into()
        }
        Some(Blocker::Lock) if is_in_backward_pass(first.frames) => "the backward pass".into(),
        Some(Blocker::Computing) | None if first.is_gpu_busy => "the GPU, it seems: it spins".into(),
        _ => wording::awaited(first.tid, trace),
    };
    let helper = match first.blocker {
        Some(Blocker::Thread(tid)) => {
            Some(Helper { thread: wording::thread_with_id(tid, trace), frames: usual_stack(tid, trace).to_vec() })
        }
        _ => None,
    };
    let pids = group.iter().map(|standing| standing.rank.who.pid).collect();
    Group { pids, frames: first.frames.to_vec(), gpu_busy: first.is_gpu_busy, waits_for, helper }
}
