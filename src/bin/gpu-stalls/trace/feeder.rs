//! Finds the thread of a process that feeds its GPU, and adds up where that thread's time went.

use super::chain::{self, Piece};
use super::history::History;
use super::record::Name;
use super::stacks::Sample;
use super::thread::Thread;
use super::wait::{Call, State};
use std::collections::BTreeMap;
use std::ops::Range;

/// Beyond this many leads, time still counts for its cause, but under no thread's name.
const MAX_LEADS: usize = 2048;
/// A thread that is active for less of the time than this feeds nothing.
const LEAST_ACTIVE_SHARE: f64 = 0.005;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Who {
    pub pid: u32,
    pub tid: u32,
}

/// Where a feeder's time leads: to itself, or to the thread that it waited for in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    /// The default if there was no room for more.
    pub thread: Who,
    pub state: State,
    pub call: Call,
    pub is_via_peer: bool,
}

impl Lead {
    pub fn as_sampled(self) -> Self {
        Self { state: self.state.as_sampled(), ..self }
    }
}

/// What is kept of a thread that a feeder waited for, because the history may forget it.
pub struct Profile {
    pub name: Name,
    pub is_outsider: bool,
    pub own_ns: BTreeMap<State, u64>,
}

#[derive(Default)]
pub struct Feeder {
    /// The latest choice.
    pub tid: Option<u32>,
    /// When its process held a GPU.
    pub held: Range<u64>,
    pub time_ns: BTreeMap<Lead, u64>,
    /// Its Python stacks, each with where its time led at that moment.
    pub samples: Vec<(Lead, Sample)>,
    pub profiles: BTreeMap<Who, Profile>,
    /// For how long each process kept the feeder, or a thread that it waited for, from a CPU.
    pub cpu_holders_ns: BTreeMap<u32, u64>,
    counted_until_ns: u64,
}

impl Feeder {
    pub fn holding_since(now_ns: u64) -> Self {
        Self { held: now_ns..now_ns, counted_until_ns: now_ns, ..Self::default() }
    }

    /// Counts the thread's time from the last call up to `until_ns`.
    pub fn catch_up(&mut self, history: &History, tid: u32, samples: &[Sample], until_ns: u64) {
        self.tid = Some(tid);
        let span = self.counted_until_ns..until_ns.min(self.held.end).max(self.counted_until_ns);
        self.counted_until_ns = span.end;
        chain::follow(history, tid, span.clone(), &mut |piece: Piece| {
            let length_ns = piece.span.end - piece.span.start;
            *self.time_ns.entry(self.lead_of(history, &piece)).or_default() += length_ns;
            if piece.state == State::Queued && history.predecessors.contains_key(&piece.predecessor) {
                *self.cpu_holders_ns.entry(piece.predecessor).or_default() += length_ns;
            }
        });
        for sample in samples.iter().filter(|sample| span.contains(&sample.at_ns)) {
            if let Some(piece) = chain::piece_at(history, tid, sample.at_ns) {
                self.samples.push((self.lead_of(history, &piece).as_sampled(), *sample));
            }
        }
        for who in self.time_ns.keys().map(|lead| lead.thread) {
            if let Some(Thread { name, is_outsider, own_ns, .. }) = history.threads.get(&who.tid) {
                self.profiles.insert(who, Profile { name: *name, is_outsider: *is_outsider, own_ns: own_ns.clone() });
            }
        }
    }

    fn lead_of(&self, history: &History, piece: &Piece) -> Lead {
        let thread = Who { pid: history.threads.get(&piece.tid).map_or(0, |thread| thread.pid), tid: piece.tid };
        let lead = Lead { thread, state: piece.state, call: piece.call, is_via_peer: piece.is_via_peer };
        let has_room = self.time_ns.len() < MAX_LEADS || self.time_ns.contains_key(&lead);
        if has_room { lead } else { Lead { thread: Who::default(), ..lead } }
    }

    pub fn total_ns(&self) -> u64 {
        self.time_ns.values().sum()
    }

    /// The share of its time, from 0 to 1.
    pub fn share(&self, is_counted: impl Fn(&Lead) -> bool) -> f64 {
        let counted = self.time_ns.iter().filter(|(lead, _)| is_counted(lead));
        counted.map(|(_, &time_ns)| time_ns as f64).sum::<f64>() / self.total_ns().max(1) as f64
    }
}

/// A feeder is active for about as long as its GPU is busy. That rules out helpers that mostly sleep. The main thread
/// is preferred, because a thread that polls the network can look just as active.
pub fn choose(threads: &[(u32, &Thread)], busy_share: f64, traced_ns: u64) -> Option<u32> {
    let active_share = |thread: &Thread| {
        thread.time_in(|state| state.is_active() || state == State::Device) as f64 / traced_ns.max(1) as f64
    };
    let is_active = |thread: &Thread| active_share(thread) >= (busy_share / 4.0).max(LEAST_ACTIVE_SHARE);
    let distance = |thread: &Thread| (active_share(thread) - busy_share).abs();
    let main = threads.iter().find(|(tid, thread)| *tid == thread.pid);
    // One that sleeps while the GPU works shows by waiting for other threads for as long as the GPU is idle.
    let waits_while_idle = |thread: &Thread| {
        let waiting_share = 1.0 - thread.time_in(|_| true) as f64 / traced_ns.max(1) as f64;
        (0.1..0.9).contains(&waiting_share) && (waiting_share + busy_share - 1.0).abs() <= 0.2
    };
    main.filter(|(_, thread)| is_active(thread) || waits_while_idle(thread))
        .or_else(|| {
            let active = threads.iter().filter(|(_, thread)| is_active(thread));
            active.min_by(|one, other| distance(one.1).total_cmp(&distance(other.1)))
        })
        .or(main)
        .or(threads.first())
        .map(|&(tid, _)| tid)
}
