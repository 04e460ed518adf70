//! All the backends together: says what to do next, and takes in what came of it. It never calls a driver itself.

use super::budget::patience_ns;
use super::freshness_log::FreshnessLog;
use super::gpu::Gpu;
use super::job::Job;
use super::merge::Merge;
use super::schedule::{self, Schedule, Step};
use super::supervisor::Supervisor;
use super::ticker::Ticker;
use super::workers::WorkerId;
use crate::backend::interface::{Absence, Unavailable};
use crate::backend::{self, Mode, SourceOptions};
use crate::host::pci;
use crate::model::{DaemonState, Origin, Snapshot, Vendor};
use crate::support::{clock, problem::Problem};
use log::{info, warn};

#[derive(Clone, Copy)]
pub enum Command {
    Release,
    Resume,
    Reload,
}

pub struct Poller {
    options: SourceOptions,
    supervisors: Vec<Supervisor>,
    ticker: Ticker,
    schedule: Schedule,
    merge: Merge,
    freshness_log: FreshnessLog,
    /// The last command wins, however many came while the driver was busy.
    is_released: bool,
    /// Whether a GPU has ever been opened. From then on, no failure ends the daemon.
    has_started: bool,
    /// What the last snapshot was published as.
    published_state: Option<DaemonState>,
    snapshot_is_wanted: bool,
    stamp_ns: u64,
    /// Time spent in jobs on the poll thread since the last snapshot.
    driver_ns: u64,
}

impl Poller {
    pub fn new(options: &SourceOptions) -> Self {
        Self {
            options: options.clone(),
            supervisors: backend::select(options).into_iter().map(Supervisor::new).collect(),
            ticker: Ticker::new(options.interval_ns),
            schedule: Schedule::default(),
            merge: Merge::default(),
            freshness_log: FreshnessLog::default(),
            is_released: false,
            has_started: false,
            published_state: None,
            snapshot_is_wanted: false,
            stamp_ns: 0,
            driver_ns: 0,
        }
    }

    pub fn handle_command(&mut self, command: Command) {
        match command {
            Command::Release => self.is_released = true,
            Command::Resume if !self.is_released => {}
            Command::Resume | Command::Reload => {
                info!("resuming");
                self.is_released = false;
                for supervisor in &mut self.supervisors {
                    supervisor.log.log_next_outcome();
                }
            }
        }
        for supervisor in &mut self.supervisors {
            match command {
                Command::Release => {
                    supervisor.close();
                    supervisor.roster.forget_values();
                }
                Command::Reload => supervisor.close(),
                Command::Resume => {}
            }
            supervisor.retry_now();
        }
    }

    /// A job that this returns must be given to `finish` once it has run.
    pub(super) fn next(&mut self, now_ns: u64) -> Result<Step, Problem> {
        loop {
            if self.schedule.is_resting() {
                for (owner, supervisor) in self.supervisors.iter_mut().enumerate() {
                    if let Some(work) = supervisor.next_lifecycle_work(!self.is_released, &self.ticker.tick, now_ns) {
                        return Ok(Step::Run(Job { owner, work }));
                    }
                }
                self.begin_tick_if_due(now_ns);
            }
            let tick = self.ticker.tick;
            match self.schedule.next(&mut self.supervisors, &tick, self.ticker.due_ns(), now_ns) {
                Some(Step::Publish) if !self.end_tick(now_ns)? => {}
                Some(step) => return Ok(step),
                None if self.due_ns() > now_ns => return Ok(Step::Wait(self.due_ns())),
                None => {}
            }
        }
    }

    /// `took_ns` is how long the poll thread was kept by it.
    pub(super) fn finish(&mut self, job: Job, took_ns: u64, now_ns: u64) -> Result<(), Problem> {
        self.driver_ns += took_ns;
        let Some(supervisor) = self.supervisors.get_mut(job.owner) else { return Ok(()) };
        let has_enumerated = supervisor.finish(job.work, !self.is_released, &self.ticker.tick, self.stamp_ns, now_ns);
        self.has_started = self.has_started || supervisor.has_gpu(Gpu::is_open);
        if has_enumerated {
            // The GPUs are opened, and tell who they are, before anything is published about them.
            self.start_tick_again(now_ns);
        } else if !supervisor.is_open() {
            self.react_to_failures()?;
        }
        Ok(())
    }

    fn start_tick_again(&mut self, now_ns: u64) {
        self.schedule.rest();
        self.ticker.restart(now_ns);
    }

    pub(super) fn needs_worker(&self, id: WorkerId) -> bool {
        self.supervisors.iter().any(|supervisor| {
            supervisor.listener.id == id && supervisor.listener.needs_worker()
                || supervisor.has_gpu(|gpu| gpu.id == id && gpu.needs_worker(&self.ticker.tick))
        })
    }

    /// Whether snapshots have anything to say.
    pub fn is_ticking(&self) -> bool {
        self.supervisors.iter().any(|supervisor| supervisor.is_open() || supervisor.has_gpu(Gpu::is_readable))
    }

    fn owes_a_snapshot(&self) -> bool {
        self.snapshot_is_wanted || self.published_state.is_some_and(|published| published != self.state())
    }

    /// For news that does not come from a driver, while no driver is open.
    pub fn ask_for_snapshot(&mut self) {
        self.snapshot_is_wanted = true;
    }

    fn due_ns(&self) -> u64 {
        let has_work = |supervisor: &Supervisor| {
            let due_ns = supervisor.lifecycle_due_ns(!self.is_released, &self.ticker.tick);
            // Most nodes lack some vendor. Looking for it again can wait for a tick, and needs no wake-up of its own.
            let is_absent = supervisor.unavailable.as_ref().is_some_and(|why| why.absence == Absence::NotInstalled);
            if is_absent && self.is_ticking() { due_ns.saturating_add(clock::SECOND) } else { due_ns }
        };
        let lifecycle_ns = self.supervisors.iter().map(has_work).min().unwrap_or(u64::MAX);
        match self.is_ticking() {
            true => lifecycle_ns.min(self.ticker.due_ns()),
            false if self.owes_a_snapshot() => 0,
            false => lifecycle_ns,
        }
    }

    fn begin_tick_if_due(&mut self, now_ns: u64) {
        if !self.is_ticking() {
            if !self.owes_a_snapshot() {
                return;
            }
            self.ticker.restart(now_ns);
        }
        if self.ticker.due_ns() <= now_ns {
            self.ticker.begin_tick(now_ns);
            self.ticker.tick.offset.remeasure();
            self.schedule.begin_tick(&mut self.supervisors, &mut self.ticker.tick);
        }
    }

    /// Returns whether there is a snapshot to publish.
    fn end_tick(&mut self, now_ns: u64) -> Result<bool, Problem> {
        for supervisor in &mut self.supervisors {
            supervisor.end_failed_session(now_ns);
        }
        self.react_to_failures()?;
        if !self.has_started {
            return Ok(false);
        }
        if self.schedule.first_snapshot_would_be_stale(&self.supervisors, &self.ticker.tick, now_ns) {
            self.start_tick_again(now_ns);
            return Ok(false);
        }
        self.snapshot_is_wanted = false;
        let slow_round_ns = schedule::round_of_a_slow_driver_ns(&self.supervisors, &self.ticker.tick, now_ns);
        self.merge.write_snapshot(&mut self.supervisors, slow_round_ns.is_some(), &self.ticker.tick, now_ns);
        let (origin, state) = (self.origin(), self.state());
        let snapshot = &mut self.merge.snapshot;
        snapshot.origin = origin;
        snapshot.interval_ns = self.options.interval_ns;
        snapshot.offset = self.ticker.tick.offset;
        snapshot.state = state;
        snapshot.taken_at_ns = now_ns;
        snapshot.tick_ns = now_ns - self.ticker.tick.started_ns;
        snapshot.driver_ns = std::mem::take(&mut self.driver_ns);
        snapshot.overruns = self.ticker.skipped();
        let earlier_stamp_ns = self.stamp_ns;
        self.stamp_ns = snapshot.read_at_ns.unwrap_or(earlier_stamp_ns);
        self.freshness_log.report(now_ns.saturating_sub(earlier_stamp_ns), slow_round_ns, snapshot.interval_ns, now_ns);
        if self.published_state.replace(state) != Some(state) && state == DaemonState::Released {
            info!("released the GPUs; the maps stay, and SIGUSR2 resumes");
        }
        Ok(true)
    }

    /// A daemon that has never had a GPU, and was not asked to wait for one, turns to mock data or ends.
    fn react_to_failures(&mut self) -> Result<(), Problem> {
        let mut failures = self.supervisors.iter().filter_map(|supervisor| supervisor.unavailable.as_ref());
        if let Some(hopeless) = failures.find(|failure| failure.absence == Absence::Exhausted) {
            return Err(hopeless.problem.clone());
        }
        if self.has_started || self.options.idle_if_no_gpu {
            self.report();
            return Ok(());
        }
        let failures = self.supervisors.iter().map(|supervisor| supervisor.unavailable.as_ref());
        let Some(failures) = failures.collect::<Option<Vec<&Unavailable>>>() else { return Ok(()) };
        let broken = failures.iter().find(|failure| failure.absence != Absence::NotInstalled);
        let cards = pci::all_gpus().into_iter().filter(|gpu| !gpu.is_integrated).collect::<Vec<_>>();
        let has_card = |supervisor: &&Supervisor| cards.iter().any(|card| supervisor.reads(card.vendor));
        let of_a_card = self.supervisors.iter().find(has_card).and_then(|supervisor| supervisor.unavailable.as_ref());
        let Some(Unavailable { problem, .. }) = of_a_card.or(broken.or(failures.first()).copied()) else {
            return Ok(());
        };
        if broken.is_none() && cards.is_empty() && self.options.mode == Mode::Auto {
            warn!("publishing MOCK data, because {problem}; --mode=real makes this an error");
            self.supervisors = vec![Supervisor::new(backend::mock(&self.options))];
            return Ok(());
        }
        let mut remedy = format!("{}; to wait for a GPU, set --idle-if-no-gpu", problem.remedy);
        if std::env::var_os("INVOCATION_ID").is_some() {
            remedy += " (the service takes flags from OPTIONS in /etc/default/gpu-ebpf-bridge or /etc/sysconfig)";
        }
        Err(Problem::new(problem.cause.clone(), remedy))
    }

    /// Whether a failure means waiting depends on the other backends, so it is not logged before they have been tried.
    fn report(&mut self) {
        let any_is_open = self.supervisors.iter().any(Supervisor::is_open);
        if !any_is_open && self.supervisors.iter().any(Supervisor::is_undecided) {
            return;
        }
        // That a vendor which nobody named is absent is no news, unless it is the best reason that there is for waiting.
        let reason = self.supervisors.iter().position(|supervisor| supervisor.problem() == self.problem());
        for (position, supervisor) in self.supervisors.iter_mut().enumerate() {
            let is_absent = supervisor.unavailable.as_ref().is_some_and(|it| it.absence == Absence::NotInstalled);
            let is_reason = !any_is_open && reason == Some(position);
            if self.options.vendors_are_named || supervisor.is_open() || !is_absent || is_reason {
                supervisor.report(any_is_open);
            }
        }
    }

    pub fn state(&self) -> DaemonState {
        let any = |test: fn(&Supervisor) -> bool| self.supervisors.iter().any(test);
        if self.is_released {
            if any(Supervisor::holds_driver) { DaemonState::Releasing } else { DaemonState::Released }
        } else if any(|supervisor| supervisor.has_gpu(Gpu::is_readable)) {
            DaemonState::Publishing
        } else if self.options.idle_if_no_gpu && !any(Supervisor::has_found_gpus) && !self.is_stalled() {
            DaemonState::Waiting
        } else {
            DaemonState::Recovering
        }
    }

    /// Whether the driver keeps every GPU that could be read from being read. Only a restart may help then.
    pub fn is_stalled(&self) -> bool {
        let (tick, now_ns) = (&self.ticker.tick, clock::boot_ns());
        !self.is_released
            && self.supervisors.iter().any(|supervisor| supervisor.is_stuck(tick, now_ns))
            && !self.supervisors.iter().any(|supervisor| supervisor.has_answering_gpu(tick, now_ns))
    }

    /// Whether it has published, or has found that it must wait.
    pub fn is_settled(&self) -> bool {
        let all_have_failed = self.supervisors.iter().all(|supervisor| supervisor.unavailable.is_some());
        self.published_state.is_some() || self.is_released || self.options.idle_if_no_gpu && all_have_failed
    }

    pub fn has_started(&self) -> bool {
        self.has_started
    }

    pub(super) fn has_job_out(&self) -> bool {
        self.supervisors.iter().any(Supervisor::has_job_out)
    }

    /// Why there is no data. A driver that fails says more than one that is not there.
    pub fn problem(&self) -> Option<&Problem> {
        let failures = self.supervisors.iter().filter_map(|supervisor| supervisor.unavailable.as_ref());
        Some(&failures.min_by_key(|failure| failure.absence == Absence::NotInstalled)?.problem)
    }

    /// The failures of the backends that cannot be opened, each with a vendor that the backend reads.
    pub fn failures(&self) -> impl Iterator<Item = (Vendor, &Unavailable)> {
        self.options.vendors.iter().filter(|_| !self.is_released).filter_map(|&vendor| {
            Some((vendor, self.supervisors.iter().find(|supervisor| supervisor.reads(vendor))?.unavailable.as_ref()?))
        })
    }

    /// Whether every backend has been opened, has failed, or is not to be opened.
    pub fn has_tried_all(&self) -> bool {
        self.is_released || !self.supervisors.iter().any(Supervisor::is_undecided)
    }

    pub fn origin(&self) -> Origin {
        let with_gpus = self.supervisors.iter().find(|supervisor| supervisor.roster.gpu_count > 0);
        with_gpus.or(self.supervisors.first()).map_or(Origin::Nvml, |supervisor| supervisor.origin)
    }

    pub fn patience_ns(&self) -> u64 {
        patience_ns(self.options.interval_ns)
    }

    pub fn next_tick_ns(&self) -> u64 {
        self.ticker.due_ns()
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.merge.snapshot
    }
}
