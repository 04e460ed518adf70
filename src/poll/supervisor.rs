//! The hold on one backend: opening it, trying again, losing it, and letting go on request.

use super::errand::{Listener, Visit, Work};
use super::pace;
use super::slot::Slot;
use super::ticker::Tick;
use crate::backend::interface::{Absence, Backend, Opened, Unavailable};
use crate::backend::reading::Reading;
use crate::model::{Condition, MAX_GPUS, Origin, Xid};
use crate::support::{backoff::Backoff, change_log::ChangeLog, clock::SECOND, problem::Problem, text::Text};
use log::{info, warn};

const RECOUNT_NS: u64 = 5 * SECOND;
/// Starting a driver on a machine with many GPUs can take most of a minute.
const LONGEST_OPENING_NS: u64 = 90 * SECOND;

pub struct Supervisor {
    pub origin: Origin,
    /// None while it is being opened.
    backend: Option<Box<dyn Backend>>,
    is_open: bool,
    /// Rises whenever the readers are replaced, so that errands from before are recognised.
    generation: u64,
    /// Set while an opening or a closing is under way.
    busy_since_ns: Option<u64>,
    /// The parts of ended sessions, which only an errand may drop.
    to_close: Vec<Box<dyn Send>>,
    retry: Backoff,
    /// Why it is closed.
    pub unavailable: Option<Unavailable>,
    greeting: Option<String>,
    /// Logged with the greeting.
    shortcomings: Vec<Problem>,
    /// Either a problem or a greeting.
    log: ChangeLog<String>,

    listener: Option<Box<Listener>>,
    pub listening_since_ns: Option<u64>,
    listened_at_tick: u64,
    recount_due_ns: u64,
    /// The index of the GPU, the Xid, how often, and when.
    pub xids: Vec<(usize, Xid, u64, u64)>,

    /// As the driver counts them. There can be fewer slots, and also more: one with an errand out must stay.
    pub gpu_count: u32,
    pub slots: Vec<Slot>,
    pub driver_version: Text<80>,
}

impl Supervisor {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            origin: backend.origin(),
            backend: Some(backend),
            is_open: false,
            generation: 0,
            busy_since_ns: None,
            to_close: Vec::new(),
            retry: Backoff::default(),
            unavailable: None,
            greeting: None,
            shortcomings: Vec::new(),
            log: ChangeLog::default(),
            listener: None,
            listening_since_ns: None,
            listened_at_tick: 0,
            recount_due_ns: 0,
            xids: Vec::new(),
            gpu_count: 0,
            slots: Vec::new(),
            driver_version: Text::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// The slots of the GPUs that the driver counts.
    pub fn counted_slots(&self) -> &[Slot] {
        &self.slots[..self.slots.len().min(self.gpu_count as usize)]
    }

    pub fn has_errand_out(&self) -> bool {
        self.busy_since_ns.is_some()
            || self.listening_since_ns.is_some()
            || self.slots.iter().any(|slot| slot.away_since_ns().is_some())
    }

    /// Whether anything of the driver is open, or about to be.
    pub fn holds_driver(&self) -> bool {
        self.is_open || !self.to_close.is_empty() || self.has_errand_out()
    }

    /// Whether it has an errand that is long overdue.
    pub fn is_stuck(&self, tick: &Tick, now_ns: u64) -> bool {
        self.busy_since_ns.is_some_and(|since_ns| now_ns > since_ns + LONGEST_OPENING_NS)
            || self.slots.iter().any(|slot| is_overdue(slot.away_since_ns(), tick, now_ns))
    }

    pub fn has_answering_gpu(&self, tick: &Tick, now_ns: u64) -> bool {
        self.slots.iter().any(|slot| slot.is_open() && !is_overdue(slot.away_since_ns(), tick, now_ns))
    }

    /// If there is no data although this holds, the GPUs are at fault, and no driver is being waited for.
    pub fn has_found_gpus(&self) -> bool {
        self.slots.iter().any(Slot::is_open)
            || self.unavailable.as_ref().is_some_and(|unavailable| unavailable.absence == Absence::GpusLost)
            || self.counted_slots().iter().any(is_lost)
    }

    pub fn lifecycle_due_ns(&self, should_be_open: bool) -> u64 {
        if self.busy_since_ns.is_some() {
            u64::MAX
        } else if !self.to_close.is_empty() {
            0
        } else if should_be_open && !self.is_open {
            self.retry.due_ns
        } else {
            u64::MAX
        }
    }

    /// Closing comes first, so that a library which was replaced is really loaded afresh.
    pub fn next_lifecycle_work(&mut self, should_be_open: bool, now_ns: u64) -> Option<Work> {
        if self.lifecycle_due_ns(should_be_open) > now_ns {
            return None;
        }
        let work = match self.to_close.is_empty() {
            true => Work::Open(self.backend.take()?, None),
            false => Work::Close(std::mem::take(&mut self.to_close)),
        };
        self.busy_since_ns = Some(now_ns);
        Some(work)
    }

    /// Once a tick. `aside` says whether it is for a thread of its own, which is where a slow listener goes.
    pub fn next_listening(&mut self, aside: bool, tick: &Tick, now_ns: u64) -> Option<Work> {
        if self.listening_since_ns.is_some() || self.listened_at_tick == tick.number {
            return None;
        }
        let mut listener =
            self.listener.take_if(|listener| aside == (listener.took_ns > pace::slow_ns(tick.interval_ns)))?;
        listener.should_count = self.recount_due_ns <= now_ns;
        if listener.should_count {
            self.recount_due_ns = now_ns + RECOUNT_NS;
        }
        self.listening_since_ns = Some(now_ns);
        self.listened_at_tick = tick.number;
        Some(Work::Listen(listener))
    }

    pub fn finish(&mut self, work: Work, should_be_open: bool, tick: &Tick, stamp_ns: u64, now_ns: u64) {
        match work {
            Work::Open(backend, outcome) => {
                self.backend = Some(backend);
                self.busy_since_ns = None;
                match outcome.map(|outcome| *outcome) {
                    Some(Ok(opened)) if should_be_open => self.begin_session(opened, now_ns),
                    Some(Ok(opened)) => self.to_close.push(opened.session),
                    Some(Err(unavailable)) => self.lose(unavailable, now_ns),
                    None => {}
                }
            }
            Work::Close(_) => self.busy_since_ns = None,
            Work::Listen(listener) => self.finish_listening(listener, now_ns),
            Work::Visit(visit) => match self.slots.get_mut(visit.index) {
                Some(slot) if visit.generation == self.generation => slot.take_back(visit, tick, stamp_ns, now_ns),
                slot => {
                    if let Some(slot) = slot {
                        slot.take_back_outdated(&visit, tick);
                    }
                    self.to_close.push(visit);
                }
            },
        }
    }

    fn begin_session(&mut self, opened: Opened, now_ns: u64) {
        let Opened { session, gpu_count, driver_version, greeting, .. } = opened;
        self.shortcomings = session.shortcomings();
        let mut listener = Box::new(Listener {
            session,
            generation: 0,
            should_count: false,
            gpu_count: None,
            xids: Vec::new(),
            took_ns: 0,
        });
        self.enumerate(&mut listener, gpu_count);
        self.listener = Some(listener);
        self.recount_due_ns = now_ns + RECOUNT_NS;
        self.driver_version = driver_version;
        self.greeting = Some(greeting);
        self.is_open = true;
    }

    fn enumerate(&mut self, listener: &mut Listener, gpu_count: u32) {
        self.detach_readers();
        if gpu_count != self.gpu_count {
            // The indices may now mean other GPUs.
            for slot in &mut self.slots {
                slot.forget_values();
                slot.forget_identity();
            }
        }
        self.gpu_count = gpu_count;
        listener.generation = self.generation;
        let used = MAX_GPUS.min(gpu_count as usize);
        self.slots.resize_with(used.max(self.slots.len()), Slot::default);
        for (index, slot) in self.slots.iter_mut().enumerate().take(used) {
            slot.attach(Visit::new(listener.session.reader(index), index, self.generation));
        }
    }

    fn detach_readers(&mut self) {
        self.generation += 1;
        for visit in self.slots.iter_mut().filter_map(Slot::detach) {
            self.to_close.push(visit);
        }
    }

    fn finish_listening(&mut self, mut listener: Box<Listener>, now_ns: u64) {
        self.listening_since_ns = None;
        if listener.generation != self.generation {
            return self.to_close.push(listener);
        }
        for &(index, ..) in &listener.xids {
            if let Some(slot) = self.slots.get_mut(index) {
                slot.ask_again_now(Reading::Recovery);
            }
        }
        self.xids.extend(listener.xids.drain(..).map(|(index, xid, count)| (index, xid, count, now_ns)));
        // With none left, the readings fail and end the session, which says more.
        if let Some(count) = listener.gpu_count.filter(|&count| count != self.gpu_count && count > 0) {
            info!("the driver now counts {count} GPUs, not {}", self.gpu_count);
            self.enumerate(&mut listener, count);
        }
        self.listener = Some(listener);
    }

    /// Ends a session that can give nothing more.
    pub fn end_if_worn_out(&mut self, now_ns: u64) {
        let slots = if self.is_open { self.counted_slots() } else { return };
        let none_readable = slots.iter().all(|slot| !slot.is_open() && slot.failure().is_some());
        let (subject, culprit) = match none_readable {
            true => ("no GPU can be read", slots.first()),
            false => ("the driver's session has ended", slots.iter().find(|slot| slot.wants_new_session())),
        };
        if let Some(failure) = culprit.and_then(Slot::failure) {
            let absence = if slots.iter().all(is_lost) { Absence::GpusLost } else { Absence::NotWorking };
            self.lose(Unavailable { problem: failure.problem(subject), absence }, now_ns);
        }
    }

    fn lose(&mut self, unavailable: Unavailable, now_ns: u64) {
        self.close();
        self.forget_values();
        self.retry.postpone(now_ns);
        self.unavailable = Some(unavailable);
    }

    /// The values stand for as long as those of a GPU that does not answer.
    pub fn close(&mut self) {
        self.is_open = false;
        self.detach_readers();
        if let Some(listener) = self.listener.take() {
            self.to_close.push(listener);
        }
    }

    pub fn forget_values(&mut self) {
        for slot in &mut self.slots {
            slot.forget_values();
        }
    }

    pub fn retry_now(&mut self) {
        self.retry = Backoff::default();
    }

    /// For when the operator is watching: the next outcome is logged even if it is the same as before.
    pub fn forget_what_was_logged(&mut self) {
        self.log = ChangeLog::default();
    }

    /// Whether it is neither open nor known to be unavailable.
    pub fn is_undecided(&self) -> bool {
        !self.is_open && self.unavailable.is_none()
    }

    /// Logs why it is closed, or that it has come to work. `any_is_open` is about all backends.
    pub fn report(&mut self, any_is_open: bool) {
        if self.slots.iter().any(Slot::is_served) {
            self.unavailable = None;
            self.retry_now();
            if let Some(greeting) = self.greeting.take_if(|greeting| self.log.should_log(greeting)) {
                info!("{greeting}");
                for problem in &self.shortcomings {
                    warn!("{problem}");
                }
            }
        } else if let Some(Unavailable { problem, absence }) = &self.unavailable
            && !self.is_open
            && self.log.should_log(&problem.cause)
        {
            match (any_is_open, absence) {
                (false, _) => warn!("waiting for a GPU: {problem}"),
                (true, Absence::NotInstalled) => info!("going on without one vendor: {}", problem.cause),
                (true, _) => warn!("going on without one vendor: {problem}"),
            }
        }
    }
}

fn is_overdue(since_ns: Option<u64>, tick: &Tick, now_ns: u64) -> bool {
    since_ns.is_some_and(|since_ns| now_ns >= since_ns + pace::patience_ns(tick.interval_ns))
}

fn is_lost(slot: &Slot) -> bool {
    slot.failure().is_some_and(|failure| matches!(failure.condition, Condition::Lost | Condition::ResetRequired))
}
