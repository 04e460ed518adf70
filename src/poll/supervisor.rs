//! The hold on one backend: opening it, trying again, losing it, and letting go on request.

use super::budget::patience_ns;
use super::driver_log::DriverLog;
use super::gpu::Gpu;
use super::job::Work;
use super::listener::{ListenOutcome, Listener, Listening};
use super::roster::Roster;
use super::ticker::Tick;
use crate::backend::interface::{Absence, Backend, Opened, Unavailable};
use crate::backend::reading::Reading;
use crate::model::{Origin, Vendor};
use crate::support::{backoff::Backoff, clock::SECOND, problem::Problem, text::Text};
use log::info;

/// Starting a driver on a machine with many GPUs can take most of a minute.
const LONGEST_OPENING_NS: u64 = 90 * SECOND;

enum Driver {
    Closed(Box<dyn Backend>),
    /// The job has the backend.
    Opening {
        since_ns: u64,
    },
    Open(Box<dyn Backend>),
}

pub struct Supervisor {
    pub origin: Origin,
    pub driver_version: Text<80>,
    driver: Driver,
    /// Set while a job shuts down the parts of ended sessions.
    closing_since_ns: Option<u64>,
    retry: Backoff,
    /// Why it was closed. It stands until a GPU has been read again.
    pub unavailable: Option<Unavailable>,
    pub roster: Roster,
    pub listener: Listener,
    pub log: DriverLog,
}

impl Supervisor {
    pub fn new(backend: Box<dyn Backend>) -> Self {
        Self {
            origin: backend.origin(),
            driver_version: Text::default(),
            driver: Driver::Closed(backend),
            closing_since_ns: None,
            retry: Backoff::default(),
            unavailable: None,
            roster: Roster::default(),
            listener: Listener::new(),
            log: DriverLog::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self.driver, Driver::Open(_))
    }

    pub fn reads(&self, vendor: Vendor) -> bool {
        self.origin == if vendor == Vendor::Nvidia { Origin::Nvml } else { Origin::Drm }
    }

    pub fn problem(&self) -> Option<&Problem> {
        self.unavailable.as_ref().map(|unavailable| &unavailable.problem)
    }

    pub fn has_gpu(&self, test: impl Fn(&Gpu) -> bool) -> bool {
        self.roster.counted.iter().any(test)
    }

    /// Since when a job has been opening or closing the driver.
    fn busy_since_ns(&self) -> Option<u64> {
        match self.driver {
            Driver::Opening { since_ns } => Some(since_ns),
            _ => self.closing_since_ns,
        }
    }

    /// When each job that is out with a GPU or for events began.
    fn calls_since_ns(&self) -> impl Iterator<Item = u64> {
        self.roster.all().filter_map(Gpu::call).map(|call| call.since_ns).chain(self.listener.away_since_ns())
    }

    pub fn has_job_out(&self) -> bool {
        self.busy_since_ns().is_some() || self.calls_since_ns().next().is_some()
    }

    /// Whether anything of the driver is open, or about to be.
    pub fn holds_driver(&self) -> bool {
        self.is_open() || !self.roster.retired.is_empty() || self.has_job_out()
    }

    /// Whether it has a job that is long overdue.
    pub fn is_stuck(&self, tick: &Tick, now_ns: u64) -> bool {
        self.busy_since_ns().is_some_and(|since_ns| now_ns > since_ns + LONGEST_OPENING_NS)
            || self.roster.all().any(|gpu| is_overdue(gpu, tick, now_ns))
    }

    pub fn has_answering_gpu(&self, tick: &Tick, now_ns: u64) -> bool {
        self.has_gpu(|gpu| gpu.is_open() && !is_overdue(gpu, tick, now_ns))
    }

    /// If there is no data although this holds, the GPUs are at fault, and no driver is being waited for.
    pub fn has_found_gpus(&self) -> bool {
        self.has_gpu(|gpu| gpu.is_open() || gpu.is_lost())
            || self.unavailable.as_ref().is_some_and(|unavailable| unavailable.absence == Absence::GpusLost)
    }

    /// When the driver is next to be closed or opened.
    pub fn lifecycle_due_ns(&self, should_be_open: bool, tick: &Tick) -> u64 {
        if self.busy_since_ns().is_some() {
            u64::MAX
        } else if !self.roster.retired.is_empty() {
            0
        } else if should_be_open && !self.is_open() {
            // The old session ends first, so that the driver really starts afresh. A GPU that hangs is not waited for.
            let overdue_ns = self.calls_since_ns().map(|since_ns| since_ns + patience_ns(tick.interval_ns));
            overdue_ns.fold(self.retry.due_ns, u64::max)
        } else {
            u64::MAX
        }
    }

    pub fn next_lifecycle_work(&mut self, should_be_open: bool, tick: &Tick, now_ns: u64) -> Option<Work> {
        if self.lifecycle_due_ns(should_be_open, tick) > now_ns {
            return None;
        }
        if !self.roster.retired.is_empty() {
            self.closing_since_ns = Some(now_ns);
            return Some(Work::Close(std::mem::take(&mut self.roster.retired)));
        }
        match std::mem::replace(&mut self.driver, Driver::Opening { since_ns: now_ns }) {
            Driver::Closed(backend) | Driver::Open(backend) => Some(Work::Open(backend, None)),
            Driver::Opening { .. } => None,
        }
    }

    /// Returns whether the GPUs have been enumerated afresh.
    pub fn finish(&mut self, work: Work, should_be_open: bool, tick: &Tick, stamp_ns: u64, now_ns: u64) -> bool {
        match work {
            Work::Open(backend, outcome) => {
                let is_open = should_be_open && matches!(outcome.as_deref(), Some(Ok(_)));
                self.driver = if is_open { Driver::Open(backend) } else { Driver::Closed(backend) };
                match outcome.map(|outcome| *outcome) {
                    Some(Ok(opened)) if should_be_open => self.begin_session(opened, now_ns),
                    Some(Ok(opened)) => self.roster.retired.push(opened.session),
                    Some(Err(unavailable)) => self.lose(unavailable, now_ns),
                    None => {}
                }
                return is_open;
            }
            Work::Listen(listening) => return self.finish_listening(listening, tick, now_ns),
            Work::Close(_) => self.closing_since_ns = None,
            Work::Read(id, request) => {
                // Before a GPU is called lost, the count must show that it is not another that has left.
                if request.has_lost_utilization() {
                    self.listener.recount_soon();
                }
                self.roster.take_back(id, request, tick, stamp_ns, now_ns);
            }
        }
        false
    }

    fn begin_session(&mut self, opened: Opened, now_ns: u64) {
        let Opened { session, gpu_count, driver_version, greeting, .. } = opened;
        self.driver_version = driver_version;
        self.log.note_session(greeting, session.shortcomings());
        self.roster.enumerate(&*session, gpu_count);
        self.listener.attach(session, now_ns);
    }

    fn finish_listening(&mut self, listening: Box<Listening>, tick: &Tick, now_ns: u64) -> bool {
        let known_xids = self.listener.xids.len();
        let heard = self.listener.take_back(listening, tick, now_ns);
        for xid in &self.listener.xids[known_xids..] {
            if let Some(index) = self.roster.index_of(&xid.event.gpu) {
                self.roster.counted[index].ask_again_now(Reading::Recovery);
            }
        }
        match (heard, self.listener.session()) {
            // With none left, the readings fail and end the session, which says more.
            (ListenOutcome::GpuCount(count @ 1..), Some(session)) if count != self.roster.gpu_count => {
                info!("the driver now counts {count} GPUs, not {}", self.roster.gpu_count);
                self.roster.enumerate(session, count);
                return true;
            }
            (ListenOutcome::Outdated(listening), _) => self.roster.retired.push(listening),
            _ => {}
        }
        false
    }

    /// Ends the session if no GPU can be read, or if one says that the session is no longer valid.
    pub fn end_failed_session(&mut self, now_ns: u64) {
        let gpus = if self.is_open() { &self.roster.counted } else { return };
        let none_readable = gpus.iter().all(|gpu| !gpu.is_open() && gpu.failure().is_some());
        let (subject, culprit) = match none_readable {
            true => ("no GPU can be read", gpus.first()),
            false => ("the driver's session has ended", gpus.iter().find(|gpu| gpu.wants_new_session())),
        };
        if let Some(failure) = culprit.and_then(Gpu::failure) {
            let absence = if gpus.iter().all(Gpu::is_lost) { Absence::GpusLost } else { Absence::NotWorking };
            self.lose(Unavailable { problem: failure.problem(subject), absence }, now_ns);
        }
    }

    fn lose(&mut self, unavailable: Unavailable, now_ns: u64) {
        self.close();
        self.roster.forget_values();
        self.retry.postpone(now_ns);
        self.unavailable = Some(unavailable);
    }

    /// The values are kept for as long as those of a GPU that does not answer.
    pub fn close(&mut self) {
        self.driver = match std::mem::replace(&mut self.driver, Driver::Opening { since_ns: 0 }) {
            Driver::Open(backend) => Driver::Closed(backend),
            unchanged => unchanged,
        };
        self.roster.detach();
        if let Some(listening) = self.listener.detach() {
            self.roster.retired.push(listening);
        }
    }

    pub fn retry_now(&mut self) {
        self.retry = Backoff::default();
    }

    /// Whether it is neither open nor known to be unavailable.
    pub fn is_undecided(&self) -> bool {
        !self.is_open() && self.unavailable.is_none()
    }

    /// Logs why it is closed, or that it has come to work. `any_is_open` is about all backends.
    pub fn report(&mut self, any_is_open: bool) {
        if self.has_gpu(Gpu::is_served) {
            self.unavailable = None;
            self.retry_now();
            self.log.report_working();
        } else if let Some(unavailable) = self.unavailable.as_ref().filter(|_| !self.is_open()) {
            self.log.report_unavailable(unavailable, any_is_open);
        }
    }
}

fn is_overdue(gpu: &Gpu, tick: &Tick, now_ns: u64) -> bool {
    gpu.call().is_some_and(|call| now_ns >= call.since_ns + patience_ns(tick.interval_ns))
}
