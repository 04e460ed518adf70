//! Follows a waiting thread to whoever woke it, and that one on, to a thread that was waiting for no other.

use crate::cause::State;
use crate::history::History;
use crate::wait::Wait;
use std::ops::Range;

const MAX_HOPS: u32 = 16;

/// A stretch of one thread's time, and the thread that it comes down to.
pub struct Piece {
    pub span: Range<u64>,
    pub tid: u32,
    pub state: State,
    /// While it queued: the process that had the CPU, or 0.
    pub predecessor: u32,
}

/// Visits the pieces of that span in order. The thread's own lost turns are left out; a waker's are unexplained.
pub fn follow(history: &History, tid: u32, span: Range<u64>, visit: &mut impl FnMut(Piece)) {
    follow_hop(history, tid, tid, span, 0, visit);
}

fn follow_hop(history: &History, waiter: u32, tid: u32, span: Range<u64>, hops: u32, visit: &mut impl FnMut(Piece)) {
    let piece = |span, tid, state| Piece { span, tid, state, predecessor: 0 };
    let Some(thread) = history.threads.get(&tid).filter(|_| hops < MAX_HOPS) else {
        return visit(piece(span, waiter, State::Unexplained));
    };
    let first = thread.turns.partition_point(|turn| turn.back_at_ns <= span.start);
    let mut reached_ns = span.start;
    for turn in thread.turns.range(first..).take_while(|turn| turn.ran_at_ns < span.end) {
        if hops > 0 && turn.ran_at_ns > reached_ns {
            visit(piece(reached_ns..turn.ran_at_ns, tid, State::Unexplained));
        }
        for (phase, wait) in turn.phases() {
            let part = phase.start.max(span.start)..phase.end.min(span.end);
            match wait {
                _ if part.is_empty() => {}
                Wait::Thread(waker) => follow_hop(history, tid, waker, part, hops + 1, visit),
                Wait::Own(state) => visit(Piece { predecessor: turn.predecessor, ..piece(part, tid, state) }),
            }
        }
        reached_ns = turn.back_at_ns;
    }
    if hops > 0 && reached_ns < span.end {
        // After its last turn it has been running, or it could not have woken anybody.
        let running_since_ns = thread.known_until_ns.clamp(reached_ns, span.end);
        let rest = [(reached_ns..running_since_ns, State::Unexplained), (running_since_ns..span.end, State::Running)];
        for (part, state) in rest.into_iter().filter(|(part, _)| !part.is_empty()) {
            visit(piece(part, tid, state));
        }
    }
}
