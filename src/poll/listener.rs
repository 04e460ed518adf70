//! Asks a driver, once a tick, for what concerns no single GPU: its error events, and how many GPUs it has.

use super::budget::{grace_ns, hold_ns};
use super::ticker::Tick;
use super::timing::Timing;
use super::workers::WorkerId;
use crate::backend::failure::Failure;
use crate::backend::interface::{DriverXid, Session};
use crate::support::clock::{self, MILLISECOND, SECOND};

const RECOUNT_NS: u64 = 5 * SECOND;

pub struct CountedXid {
    pub event: DriverXid,
    /// How often it came in a row.
    pub count: u64,
    pub at_ns: u64,
}

/// The job, and afterwards what came of it.
pub struct Listening {
    pub session: Box<dyn Session>,
    should_count: bool,
    gpu_count: Option<u32>,
    xids: Vec<CountedXid>,
    failure: Option<Failure>,
    took_ns: u64,
}

impl Listening {
    pub fn run(&mut self) {
        let started_ns = clock::boot_ns();
        self.failure = self.collect_xids(started_ns).err();
        self.session.search_for_clients();
        self.gpu_count = if self.should_count { self.session.gpu_count().ok() } else { None };
        self.took_ns = clock::boot_ns() - started_ns;
    }

    fn collect_xids(&mut self, started_ns: u64) -> Result<(), Failure> {
        // A storm is worked off over several ticks, so that it cannot make a snapshot late.
        const LONGEST_NS: u64 = 2 * MILLISECOND;
        const MOST_EVENTS: usize = 4096;
        for _ in 0..MOST_EVENTS {
            let Some(event) = self.session.next_xid()? else { break };
            let at_ns = clock::boot_ns();
            match self.xids.last_mut() {
                Some(last) if last.event == event => last.count += 1,
                _ => self.xids.push(CountedXid { event, count: 1, at_ns }),
            }
            if at_ns >= started_ns + LONGEST_NS {
                break;
            }
        }
        Ok(())
    }
}

enum ListenerState {
    Detached,
    Ready(Box<Listening>),
    Listening {
        since_ns: u64,
    },
    /// The job that is out belongs to a session that has ended. A newer session waits for it.
    Abandoned {
        since_ns: u64,
        next: Option<Box<Listening>>,
    },
}

/// What to do with a job that has come back.
pub enum ListenOutcome {
    Nothing,
    GpuCount(u32),
    /// Its session has ended, and it must be closed.
    Outdated(Box<Listening>),
}

/// It outlives sessions, so that a call which never returns costs one thread and no more.
pub struct Listener {
    pub id: WorkerId,
    state: ListenerState,
    timing: Timing,
    last_tick: u64,
    recount_due_ns: u64,
    /// The latest failure, and since when every attempt has failed.
    failing: Option<(Failure, u64)>,
    /// ListenOutcome and not yet published.
    pub xids: Vec<CountedXid>,
}

impl Listener {
    pub fn new() -> Self {
        Self {
            id: WorkerId::unique(),
            state: ListenerState::Detached,
            timing: Timing::default(),
            last_tick: 0,
            recount_due_ns: 0,
            failing: None,
            xids: Vec::new(),
        }
    }

    pub fn attach(&mut self, session: Box<dyn Session>, now_ns: u64) {
        let listening = Box::new(Listening {
            session,
            should_count: false,
            gpu_count: None,
            xids: Vec::new(),
            failure: None,
            took_ns: 0,
        });
        self.state = match self.away_since_ns() {
            Some(since_ns) => ListenerState::Abandoned { since_ns, next: Some(listening) },
            None => ListenerState::Ready(listening),
        };
        self.recount_due_ns = now_ns + RECOUNT_NS;
    }

    /// Gives up the session, unless a job is out with it.
    pub fn detach(&mut self) -> Option<Box<Listening>> {
        let after = self
            .away_since_ns()
            .map_or(ListenerState::Detached, |since_ns| ListenerState::Abandoned { since_ns, next: None });
        match std::mem::replace(&mut self.state, after) {
            ListenerState::Ready(listening) => Some(listening),
            ListenerState::Abandoned { next, .. } => next,
            ListenerState::Detached | ListenerState::Listening { .. } => None,
        }
    }

    /// This tick's job, unless it has been given out already.
    pub fn send(&mut self, tick: &Tick, now_ns: u64) -> Option<Box<Listening>> {
        match std::mem::replace(&mut self.state, ListenerState::Listening { since_ns: now_ns }) {
            ListenerState::Ready(mut listening) if self.last_tick != tick.number => {
                self.last_tick = tick.number;
                listening.should_count = self.recount_due_ns <= now_ns;
                if listening.should_count {
                    self.recount_due_ns = now_ns + RECOUNT_NS;
                }
                Some(listening)
            }
            unchanged => {
                self.state = unchanged;
                None
            }
        }
    }

    pub fn take_back(&mut self, mut listening: Box<Listening>, tick: &Tick, now_ns: u64) -> ListenOutcome {
        let grace_ns = grace_ns(tick.interval_ns);
        self.timing.note_round(listening.took_ns, grace_ns, grace_ns);
        // An Xid is true of its GPU whichever session heard it.
        self.xids.append(&mut listening.xids);
        if let ListenerState::Abandoned { next, .. } = &mut self.state {
            self.state = next.take().map_or(ListenerState::Detached, ListenerState::Ready);
            return ListenOutcome::Outdated(listening);
        }
        let since_ns = self.failing.map_or(now_ns, |(_, since_ns)| since_ns);
        self.failing = listening.failure.map(|failure| (failure, since_ns));
        let heard = listening.gpu_count.map_or(ListenOutcome::Nothing, ListenOutcome::GpuCount);
        self.state = ListenerState::Ready(listening);
        heard
    }

    pub fn recount_soon(&mut self) {
        self.recount_due_ns = 0;
    }

    /// While no job is out with it.
    pub fn session(&self) -> Option<&dyn Session> {
        match &self.state {
            ListenerState::Ready(listening) => Some(&*listening.session),
            _ => None,
        }
    }

    pub fn away_since_ns(&self) -> Option<u64> {
        match self.state {
            ListenerState::Listening { since_ns } | ListenerState::Abandoned { since_ns, .. } => Some(since_ns),
            ListenerState::Detached | ListenerState::Ready(_) => None,
        }
    }

    pub fn needs_worker(&self) -> bool {
        self.timing.needs_worker() && !matches!(self.state, ListenerState::Detached)
    }

    /// Why no events come, once that has gone on for too long to be a passing error.
    pub fn lasting_failure(&self, tick: &Tick, now_ns: u64) -> Option<Failure> {
        const NO_ANSWER: Failure =
            Failure { call: "the wait for events", meaning: "no answer", ..Failure::NOTHING_ANSWERS };
        let hold_ns = hold_ns(tick.interval_ns);
        if self.away_since_ns().is_some_and(|since_ns| now_ns >= since_ns.saturating_add(hold_ns.saturating_mul(3))) {
            return Some(NO_ANSWER);
        }
        self.failing.filter(|(_, since_ns)| now_ns >= since_ns.saturating_add(hold_ns)).map(|(failure, _)| failure)
    }
}
