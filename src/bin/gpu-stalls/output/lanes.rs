//! Which threads a picture or a timeline shows, and what each was doing.

use super::text::rank_label;
use crate::cause::Cause;
use crate::report::{RankReport, Report, ThreadId};
use crate::trace::chain::{self, Piece};
use crate::trace::history::History;
use crate::trace::wait::{State, Wait};
use std::collections::BTreeSet;
use std::ops::Range;

const MOST_RANKS: usize = 16;
const MOST_LANES_OF_A_RANK: usize = 8;

pub struct RankLanes<'a> {
    pub rank: &'a RankReport,
    pub title: String,
    /// The feeder, and then the threads that the rank's causes name.
    pub lanes: Vec<Lane<'a>>,
}

pub struct Lane<'a> {
    pub thread: &'a ThreadId,
    pub is_feeder: bool,
}

pub struct Slice {
    pub span: Range<u64>,
    /// None for a GPU process that computes, or waits for the GPU.
    pub cause: Option<Cause>,
    /// The thread that it comes down to.
    pub tid: u32,
}

pub fn by_rank(report: &Report) -> Vec<RankLanes<'_>> {
    let mut drawn = BTreeSet::new();
    let mut groups = Vec::new();
    for (rank, feeder) in report.ranks.iter().zip(&report.feeders).take(MOST_RANKS) {
        let named = rank.causes.iter().flat_map(|cause| &cause.threads).map(|share| &share.thread);
        let named = named.filter(|thread| report.feeders.iter().all(|feeder| feeder.tid != thread.tid));
        let threads = std::iter::once(feeder).chain(named).filter(|thread| drawn.insert(thread.tid));
        let lanes =
            threads.take(MOST_LANES_OF_A_RANK).map(|thread| Lane { thread, is_feeder: thread.tid == feeder.tid });
        groups.push(RankLanes { rank, title: rank_label(rank), lanes: lanes.collect() });
    }
    groups
}

impl Lane<'_> {
    /// From when on its turns were kept.
    pub fn kept_since_ns(&self, history: &History) -> u64 {
        history.threads.get(&self.thread.tid).map_or(0, |thread| thread.dropped.end)
    }

    /// A feeder that waits for another thread takes on what that one does. Other threads have no slice meanwhile.
    pub fn slices(&self, history: &History, span: Range<u64>) -> Vec<Slice> {
        let mut slices: Vec<Slice> = Vec::new();
        let mut add = |span: Range<u64>, tid: u32, state: State| {
            let is_own = tid == self.thread.tid && self.is_feeder;
            let cause = (!is_own || !matches!(state, State::Running | State::Device)).then(|| Cause::of(state));
            match slices.last_mut().filter(|last| (last.span.end, last.cause, last.tid) == (span.start, cause, tid)) {
                Some(last) => last.span.end = span.end,
                None => slices.push(Slice { span, cause, tid }),
            }
        };
        let tid = self.thread.tid;
        if self.is_feeder {
            let kept = span.start.max(self.kept_since_ns(history))..span.end;
            chain::follow(history, tid, kept, &mut |piece: Piece| add(piece.span, piece.tid, piece.state));
        } else {
            let turns = history.threads.get(&tid).into_iter().flat_map(|thread| &thread.turns);
            for (span, wait) in turns.flat_map(|turn| turn.phases()).filter(|(span, _)| !span.is_empty()) {
                if let Wait::Own(state) = wait {
                    add(span, tid, state);
                }
            }
        }
        slices
    }
}
