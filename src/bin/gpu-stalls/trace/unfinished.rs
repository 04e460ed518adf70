//! Judges the waits that had not ended when the trace did. No wake-up tells what those were for.

use super::Trace;
use super::process::{Descriptor, Doing, Unfinished};
use super::record::{PREEMPTED, TurnRecord};
use super::stacks::Frame;
use super::wait::{Call, State, Wait};
use gpu_ebpf_bridge::common::clock::SECOND;
use std::net::SocketAddr;

/// Where Python waits for another thread or process to hand something over.
const QUEUES: [&str; 5] = ["/queue.py", "/multiprocessing/", "/concurrent/futures/", "/dataloader.py", "/selectors.py"];

/// What a thread had been waiting for. What it waits for in turn is in `Trace::blockers` too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    Computing,
    Stopped,
    Socket(Option<SocketAddr>),
    File,
    Timer,
    Lock,
    Pipe,
    LocalSocket,
    Requests,
    Device,
    Thread(u32),
    Unknown,
}

/// Shorter waits are left out, as if the trace had ended before them.
pub fn is_long(waited_ns: u64, traced_ns: u64) -> bool {
    waited_ns >= SECOND.min(traced_ns / 4)
}

pub struct Guesser<'a> {
    trace: &'a Trace,
    unfinished: &'a [Unfinished],
    /// The threads that others may be waiting for, the likeliest first.
    occupied: Vec<(&'a TurnRecord, Blocker)>,
}

impl<'a> Guesser<'a> {
    pub fn new(trace: &'a Trace, unfinished: &'a [Unfinished]) -> Self {
        let mut guesser = Self { trace, unfinished, occupied: Vec::new() };
        let likelihood = |last: &'a Unfinished| Some((guesser.likelihood(last)?, &last.turn, own_blocker(&last.doing)));
        let mut occupied: Vec<_> = unfinished.iter().filter_map(likelihood).collect();
        occupied.sort_by_key(|&(likelihood, turn, _)| (std::cmp::Reverse(likelihood), turn.tid != turn.pid, turn.tid));
        guesser.occupied = occupied.into_iter().map(|(_, turn, blocker)| (turn, blocker)).collect();
        guesser
    }

    pub fn last_turns(&self) -> Vec<(TurnRecord, Wait, Option<Blocker>)> {
        self.unfinished.iter().map(|last| self.last_turn(last)).collect()
    }

    fn last_turn(&self, last: &Unfinished) -> (TurnRecord, Wait, Option<Blocker>) {
        let end_ns = self.trace.ended_ns;
        let mut turn = TurnRecord { back_at_ns: end_ns, queue_throttled_ns: 0, ..last.turn };
        // A thread that has never been seen to leave or to get a CPU, and runs now, has had one all along.
        if turn.left_at_ns == 0 || (turn.left_at_ns == turn.ran_at_ns && last.doing == Doing::Running) {
            turn.left_at_ns = end_ns;
        }
        if turn.left_at_ns >= end_ns || turn.has_slept() || turn.has(PREEMPTED) || last.doing == Doing::Running {
            return (turn, super::wait::classify(&turn), None);
        }
        let blocker = self.awaited(last).map_or_else(|| own_blocker(&last.doing), Blocker::Thread);
        if !self.has_waited_long(last) {
            return (TurnRecord { back_at_ns: turn.left_at_ns, ..turn }, Wait::Own(State::Unexplained), Some(blocker));
        }
        let call = Call::of(turn.call);
        let wait = match blocker {
            Blocker::Thread(tid) => Wait::Thread(tid),
            Blocker::Stopped => Wait::Own(State::Stopped),
            Blocker::Socket(_) => Wait::Own(call.io_state(true)),
            Blocker::Timer => Wait::Own(State::Timer),
            Blocker::Requests => Wait::Own(State::NoWork),
            Blocker::Device => Wait::Own(State::Device),
            _ => Wait::Own(State::Unexplained),
        };
        (TurnRecord { woken_at_ns: end_ns, ..turn }, wait, Some(blocker))
    }

    /// Timeouts that it has only retried are part of the wait.
    fn has_waited_long(&self, last: &Unfinished) -> bool {
        let thread = self.trace.history.threads.get(&last.turn.tid);
        let since_ns = match thread.filter(|thread| thread.settled_until_ns() < thread.known_until_ns) {
            Some(thread) => thread.settled_until_ns(),
            None if last.turn.left_at_ns == 0 => self.trace.ended_ns,
            None => last.turn.left_at_ns,
        };
        is_long(self.trace.ended_ns.saturating_sub(since_ns), self.trace.ended_ns - self.trace.started_ns)
    }

    /// None for a thread that is itself only waiting for work.
    fn likelihood(&self, last: &Unfinished) -> Option<u8> {
        let is_main = last.turn.tid == last.turn.pid;
        let is_in_queue = self.trace.stacks.latest(last.turn.tid).iter().take(2).any(is_queue);
        match own_blocker(&last.doing) {
            Blocker::Stopped => Some(5),
            _ if self.is_working(last) => Some(4),
            _ if !is_main || !self.has_waited_long(last) => None,
            Blocker::Socket(_) | Blocker::File => Some(3),
            Blocker::Timer => Some(2),
            Blocker::Lock if !is_in_queue => Some(1),
            _ => None,
        }
    }

    /// It computed or did I/O for most of the trace.
    fn is_working(&self, Unfinished { turn, doing }: &Unfinished) -> bool {
        let thread = self.trace.history.threads.get(&turn.tid);
        let earlier_ns = thread.map_or(0, |thread| thread.time_in(|state| state.is_active() || state.is_io()));
        let latest_ns = if *doing == Doing::Running { self.trace.ended_ns.saturating_sub(turn.ran_at_ns) } else { 0 };
        2 * (earlier_ns + latest_ns) > self.trace.ended_ns - self.trace.started_ns
    }

    /// For a thread of a GPU process that waits on a lock, pipe or local socket: the helper that has not delivered.
    fn awaited(&self, waiter: &Unfinished) -> Option<u32> {
        let (trace, pid) = (self.trace, waiter.turn.pid);
        let Doing::Waiting(_, descriptors) = &waiter.doing else { return None };
        let blocker = own_blocker(&waiter.doing);
        let stack = trace.stacks.latest(waiter.turn.tid);
        let waits_for_helper = match blocker {
            _ if trace.rank_process_of(pid) != Some(pid) => false,
            Blocker::Pipe | Blocker::LocalSocket => true,
            Blocker::Lock => stack.iter().take(3).any(is_queue),
            _ => false,
        };
        if !waits_for_helper {
            return None;
        }
        let shares_pipe = |other: u32| {
            let has = |pipe| trace.processes.get(&other).is_some_and(|other| other.open_files.pipes.contains(pipe));
            descriptors.iter().any(|descriptor| matches!(descriptor, Descriptor::Pipe(pipe) if has(pipe)))
        };
        let is_helper = |turn: &TurnRecord, its_blocker: Blocker| match trace.rank_process_of(turn.pid) {
            // The libraries' own threads spin in healthy and in hung jobs alike.
            _ if turn.pid == pid => turn.tid != waiter.turn.tid && !trace.stacks.of_thread(turn.tid).is_empty(),
            Some(rank) if rank != pid => false,
            _ if blocker == Blocker::Pipe => shares_pipe(turn.pid),
            Some(_) => true,
            None => blocker == Blocker::LocalSocket && its_blocker == Blocker::Stopped,
        };
        self.occupied.iter().find(|(turn, blocker)| is_helper(turn, *blocker)).map(|(turn, _)| turn.tid)
    }
}

fn is_queue(frame: &Frame) -> bool {
    // Every forked worker has multiprocessing's own start below its function.
    QUEUES.iter().any(|part| frame.file.contains(part)) && !frame.file.ends_with("/process.py")
}

fn own_blocker(doing: &Doing) -> Blocker {
    let (call, descriptors) = match doing {
        Doing::Running => return Blocker::Computing,
        Doing::Stopped => return Blocker::Stopped,
        Doing::Unknown => return Blocker::Unknown,
        Doing::Waiting(call, descriptors) => (*call, descriptors),
    };
    match (call, descriptors.first()) {
        (Call::Lock, _) => Blocker::Lock,
        // Before 3.11, Python sleeps in select.
        (Call::Sleep, _) | (Call::Select, None) => Blocker::Timer,
        (Call::Ioctl, _) => Blocker::Device,
        (Call::Accept, _) | (_, Some(Descriptor::Listener)) => Blocker::Requests,
        (_, Some(Descriptor::Connection(peer))) => Blocker::Socket(Some(*peer)),
        (_, Some(Descriptor::Socket)) => Blocker::Socket(None),
        (_, Some(Descriptor::Pipe(_))) => Blocker::Pipe,
        (_, Some(Descriptor::LocalSocket)) => Blocker::LocalSocket,
        (_, Some(Descriptor::File)) => Blocker::File,
        _ => Blocker::Unknown,
    }
}
