//! Finds the thread of a process that feeds its GPU, and adds up where that thread's time went.

use crate::cause::{Cause, State};
use crate::chain::{self, Piece};
use crate::history::{History, Thread};
use crate::record::Name;
use std::collections::BTreeMap;

/// Beyond this many entries, time still counts for its cause, but under no thread's name.
const MAX_ENTRIES: usize = 2048;
/// A thread that is active for less of the time than this feeds nothing.
const LEAST_ACTIVE_SHARE: f64 = 0.005;

/// Which of a feeder's time is taken for the GPU's idle time first.
///
/// The driver does not say when the GPU was idle, only for how long. While it works, its feeder is launching kernels,
/// spinning or blocked in the driver. So those come last, and get only the idle time that nothing else explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suspicion {
    /// Waiting for data: for another process, a disk or the network.
    WaitingForData,
    /// Off the CPU for another reason. A timer may also be how it polls the GPU.
    Paused,
    /// On a CPU or ready for one. It may be computing, or spinning until the GPU is done.
    Active,
    WaitingForDevice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Who {
    pub pid: u32,
    pub tid: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub suspicion: Suspicion,
    pub cause: Cause,
    /// The default if there was no room for more.
    pub thread: Who,
}

#[derive(Default)]
pub struct Feeder {
    /// The latest choice.
    pub tid: Option<u32>,
    pub time_ns: BTreeMap<Entry, f64>,
    pub names: BTreeMap<Who, Name>,
    /// For how long each process kept the feeder, or a thread that it waited for, from a CPU.
    pub cpu_holders_ns: BTreeMap<u32, u64>,
    counted_until_ns: u64,
}

impl Feeder {
    /// Counts the turns that are new since the last call. `threads` are those of the process, and `busy_share` is its
    /// GPUs', from 0 to 1.
    pub fn catch_up(&mut self, history: &History, threads: &[(u32, &Thread)], busy_share: f64, traced_ns: u64) {
        let Some((tid, thread)) = choose(threads, busy_share, traced_ns) else { return };
        self.tid = Some(tid);
        let mut reached: BTreeMap<(u32, State), u64> = BTreeMap::new();
        chain::follow(history, tid, self.counted_until_ns..thread.known_until_ns, &mut |piece: Piece| {
            let length_ns = piece.span.end - piece.span.start;
            *reached.entry((piece.tid, piece.state)).or_default() += length_ns;
            if piece.state == State::Queued && history.predecessors.contains_key(&piece.predecessor) {
                *self.cpu_holders_ns.entry(piece.predecessor).or_default() += length_ns;
            }
        });
        self.counted_until_ns = self.counted_until_ns.max(thread.known_until_ns);
        for ((reached_tid, state), length_ns) in reached {
            let Some(reached) = history.threads.get(&reached_tid) else { continue };
            let own_ns: u64 = State::ALL.iter().map(|&state| reached.time_in(state)).sum();
            if reached_tid == tid || reached.is_outsider || state == State::Unexplained || own_ns < length_ns {
                self.charge(reached_tid, reached, state, length_ns as f64);
                continue;
            }
            // A loader that prefetches is waited for only at the end of each batch, but all of the batch made it late.
            for state in State::ALL {
                let part_ns = length_ns as f64 * reached.time_in(state) as f64 / own_ns as f64;
                self.charge(reached_tid, reached, state, part_ns);
            }
        }
    }

    fn charge(&mut self, tid: u32, thread: &Thread, state: State, length_ns: f64) {
        if length_ns == 0.0 {
            return;
        }
        let suspicion = match state {
            _ if !thread.holds_gpu => Suspicion::WaitingForData,
            State::Disk | State::Network => Suspicion::WaitingForData,
            State::Throttled | State::Timer | State::Unexplained => Suspicion::Paused,
            State::Running | State::Queued => Suspicion::Active,
            State::Device => Suspicion::WaitingForDevice,
        };
        let mut entry = Entry { suspicion, cause: state.cause(), thread: Who { pid: thread.pid, tid } };
        if self.time_ns.len() < MAX_ENTRIES || self.time_ns.contains_key(&entry) {
            self.names.insert(entry.thread, thread.name);
        } else {
            entry.thread = Who::default();
        }
        *self.time_ns.entry(entry).or_default() += length_ns;
    }

    /// The share of its time in which it, or a thread of a GPU process that it waited for, could have been feeding.
    pub fn active_share(&self) -> f64 {
        let active = self.time_ns.iter().filter(|(entry, _)| entry.suspicion >= Suspicion::Active);
        active.map(|(_, time_ns)| time_ns).sum::<f64>() / self.total_ns().max(1.0)
    }

    pub fn total_ns(&self) -> f64 {
        self.time_ns.values().sum()
    }

    /// Deals out the GPU's idle share, from 0 to 1, in the order of suspicion.
    pub fn explain(&self, idle_share: f64) -> Vec<(Entry, f64)> {
        let entries: Vec<(Entry, f64)> = self.time_ns.iter().map(|(&entry, &time_ns)| (entry, time_ns)).collect();
        let total_ns = self.total_ns();
        let mut unexplained_ns = idle_share * total_ns;
        let mut shares = Vec::new();
        for alike in entries.chunk_by(|one, other| one.0.suspicion == other.0.suspicion) {
            let available_ns: f64 = alike.iter().map(|(_, time_ns)| time_ns).sum();
            let taken_ns = available_ns.min(unexplained_ns);
            shares.extend(alike.iter().map(|&(entry, time_ns)| (entry, time_ns / available_ns * taken_ns / total_ns)));
            unexplained_ns -= taken_ns;
        }
        shares
    }
}

/// A feeder is active for about as long as its GPU is busy. That rules out helpers that mostly sleep. The main thread
/// is preferred, because a thread that polls the network can look just as active.
fn choose<'a>(threads: &[(u32, &'a Thread)], busy_share: f64, traced_ns: u64) -> Option<(u32, &'a Thread)> {
    let active_share = |thread: &Thread| {
        let states = [State::Running, State::Queued, State::Throttled, State::Device];
        states.iter().map(|&state| thread.time_in(state)).sum::<u64>() as f64 / traced_ns.max(1) as f64
    };
    let is_active = |thread: &Thread| active_share(thread) >= (busy_share / 4.0).max(LEAST_ACTIVE_SHARE);
    let distance = |thread: &Thread| (active_share(thread) - busy_share).abs();
    let main = threads.iter().find(|(tid, thread)| *tid == thread.pid);
    main.filter(|(_, thread)| is_active(thread))
        .or_else(|| {
            let active = threads.iter().filter(|(_, thread)| is_active(thread));
            active.min_by(|one, other| distance(one.1).total_cmp(&distance(other.1)))
        })
        .or(main)
        .or(threads.first())
        .copied()
}
