//! Follows a waiting thread to whoever woke it, and that one on, to a thread that was waiting for no other.

use super::history::History;
use super::thread::Thread;
use super::wait::{Call, State, Wait};
use std::ops::Range;

const MAX_HOPS: u32 = 16;
/// Dropped turns have lost their order, so following them can branch at every hop.
const MAX_HOPS_WHEN_DROPPED: u32 = 3;

/// A stretch of one thread's time, and the thread that it comes down to.
pub struct Piece {
    pub span: Range<u64>,
    pub tid: u32,
    pub state: State,
    /// The call that it slept in.
    pub call: Call,
    /// While it queued: the process that had the CPU, or 0.
    pub predecessor: u32,
    /// The chain went through another process that holds a GPU.
    pub is_via_peer: bool,
}

#[derive(Clone, Copy)]
struct Hop {
    first_pid: u32,
    count: u32,
    tid: u32,
    is_via_peer: bool,
}

impl Hop {
    fn piece(self, span: Range<u64>, state: State) -> Piece {
        Piece { span, tid: self.tid, state, call: Call::Other, predecessor: 0, is_via_peer: self.is_via_peer }
    }
}

/// Visits the pieces of that span in order. The thread's own lost turns are left out; a waker's are unexplained.
pub fn follow(history: &History, tid: u32, span: Range<u64>, visit: &mut impl FnMut(Piece)) {
    if let Some(thread) = history.threads.get(&tid) {
        follow_thread(history, thread, Hop { first_pid: thread.pid, count: 0, tid, is_via_peer: false }, span, visit);
    }
}

pub fn piece_at(history: &History, tid: u32, at_ns: u64) -> Option<Piece> {
    let mut found = None;
    follow(history, tid, at_ns..at_ns + 1, &mut |piece| found = Some(piece));
    found
}

fn follow_waker(history: &History, from: Hop, tid: u32, span: Range<u64>, visit: &mut impl FnMut(Piece)) {
    let Some(thread) = history.threads.get(&tid).filter(|_| from.count < MAX_HOPS) else {
        return visit(from.piece(span, State::Unexplained));
    };
    let is_via_peer = from.is_via_peer || (thread.holds_gpu && thread.pid != from.first_pid);
    follow_thread(history, thread, Hop { count: from.count + 1, tid, is_via_peer, ..from }, span, visit);
}

fn follow_thread(history: &History, thread: &Thread, hop: Hop, span: Range<u64>, visit: &mut impl FnMut(Piece)) {
    let mut reached_ns = span.start;
    let dropped = thread.dropped.start.max(span.start)..thread.dropped.end.min(span.end);
    if !dropped.is_empty() {
        reached_ns = dropped.end;
        follow_dropped(history, thread, hop, dropped, visit);
    }
    let first = thread.turns.partition_point(|turn| turn.back_at_ns <= span.start);
    for turn in thread.turns.range(first..).take_while(|turn| turn.ran_at_ns < span.end) {
        if hop.count > 0 && turn.ran_at_ns > reached_ns {
            visit(hop.piece(reached_ns..turn.ran_at_ns, State::Unexplained));
        }
        for (phase, wait) in turn.phases() {
            let part = phase.start.max(span.start)..phase.end.min(span.end);
            match wait {
                _ if part.is_empty() => {}
                Wait::Thread(waker) => follow_waker(history, hop, waker, part, visit),
                Wait::Own(state) => {
                    let call = if state.is_active() { Call::Other } else { turn.call };
                    visit(Piece { predecessor: turn.predecessor, call, ..hop.piece(part, state) });
                }
            }
        }
        reached_ns = turn.back_at_ns;
    }
    if hop.count > 0 && reached_ns < span.end {
        // After its last turn it has been running, or it could not have woken anybody.
        let running_since_ns = thread.known_until_ns.clamp(reached_ns, span.end);
        let rest = [(reached_ns..running_since_ns, State::Unexplained), (running_since_ns..span.end, State::Running)];
        for (part, state) in rest.into_iter().filter(|(part, _)| !part.is_empty()) {
            visit(hop.piece(part, state));
        }
    }
}

/// Divides the span as all of the thread's dropped time was divided.
fn follow_dropped(history: &History, thread: &Thread, hop: Hop, span: Range<u64>, visit: &mut impl FnMut(Piece)) {
    let total_ns = thread.dropped_ns.values().sum::<u64>().max(1);
    let (mut start_ns, mut sum_ns) = (span.start, 0);
    for (&wait, &time_ns) in &thread.dropped_ns {
        sum_ns += time_ns;
        let end_ns = span.start + ((span.end - span.start) as f64 * (sum_ns as f64 / total_ns as f64)) as u64;
        let part = std::mem::replace(&mut start_ns, end_ns)..end_ns;
        match wait {
            _ if part.is_empty() => {}
            Wait::Thread(waker) if hop.count < MAX_HOPS_WHEN_DROPPED => follow_waker(history, hop, waker, part, visit),
            Wait::Thread(_) => visit(hop.piece(part, State::Unexplained)),
            Wait::Own(state) => visit(hop.piece(part, state)),
        }
    }
}
