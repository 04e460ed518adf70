//! Tells a server that has no requests from a job that waits for its data.

use super::movement;
use super::ranks::{Rank, is_in_collective};
use crate::trace::Trace;
use crate::trace::feeder::Lead;
use crate::trace::unfinished::Blocker;
use crate::trace::wait::{Call, State, Wait};
use gpu_ebpf_bridge::common::clock::SECOND;

/// Its GPU did nothing at all.
const LEAST_IDLE_SHARE: f64 = 0.995;
const LEAST_LOOKS: u64 = 20;
/// A loop around sched_yield spends the rest of its time outside the kernel.
const LEAST_YIELDING_SHARE: f64 = 0.05;
const LEAST_WAITING_SHARE: f64 = 0.8;
/// A longer timeout is more likely a guard on a wait for data.
const LONGEST_POLL_NS: u64 = 2 * SECOND;

/// Whether the feeder spent this time at a listening socket.
pub fn is_wait_for_request(lead: &Lead, rank: &Rank, trace: &Trace) -> bool {
    let listens = trace.processes.get(&rank.who.pid).is_some_and(|process| process.open_files.has_listener);
    let is_at_listener = match lead.call {
        Call::Accept => true,
        Call::Epoll => listens,
        Call::Poll | Call::Select => rank.blocker(trace) == Some(Blocker::Requests),
        _ => false,
    };
    lead.state == State::NoWork || (lead.thread == rank.who && is_at_listener && lead.state != State::Stopped)
}

pub fn waits_for_requests(rank: &Rank, trace: &Trace) -> bool {
    rank.feeder.share(|lead| is_wait_for_request(lead, rank, trace)) >= LEAST_WAITING_SHARE
}

/// Whether no GPU of the workload did anything, while this rank only looked out for work.
pub fn is_out_of_work(rank: &Rank, ranks: &[Rank], trace: &Trace) -> bool {
    let Some(thread) = trace.history.threads.get(&rank.who.tid) else { return false };
    let has_nothing_to_do = |rank: &Rank| {
        rank.idle_share() >= Some(LEAST_IDLE_SHARE) && !is_in_collective(trace.stacks.latest(rank.who.tid))
    };
    if rank.feeder.held.end < trace.ended_ns || !ranks.iter().all(has_nothing_to_do) {
        return false;
    }
    if thread.looks >= LEAST_LOOKS && thread.yields as f64 >= LEAST_YIELDING_SHARE * thread.looks as f64 {
        return true;
    }
    let waits_in = |is_counted: fn(&Lead) -> bool| {
        rank.feeder.share(|lead| lead.thread == rank.who && is_counted(lead)) >= LEAST_WAITING_SHARE
    };
    let timeouts = thread.wakeups.get(&Wait::Own(State::Timer)).copied().unwrap_or_default();
    let polls = timeouts.count >= 2 && timeouts.longest_sleep_ns <= LONGEST_POLL_NS;
    let is_waiting = match rank.blocker(trace) {
        Some(Blocker::Socket(_) | Blocker::Stopped | Blocker::Thread(_) | Blocker::File | Blocker::Device) => false,
        _ if waits_in(|lead| lead.call == Call::Epoll) => true,
        _ if polls || is_part_of_a_server(rank, trace) => {
            waits_in(|lead| matches!(lead.state, State::Timer | State::Unexplained))
        }
        _ => false,
    };
    is_waiting && !movement::has_exchanged(rank.who.tid, trace)
}

/// The ranks of a training job listen too, for each other.
fn is_part_of_a_server(rank: &Rank, trace: &Trace) -> bool {
    let Some(process) = trace.processes.get(&rank.who.pid) else { return false };
    let parent = trace.processes.get(&process.parent);
    rank.number.is_none() && std::iter::once(process).chain(parent).any(|process| process.open_files.has_listener)
}
