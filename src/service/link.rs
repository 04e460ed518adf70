//! The daemon's hold on its source: choosing one, waiting for it, losing it, and letting go on request.

use crate::maps::directory::Idle;
use crate::model::{Origin, Snapshot};
use crate::source::SourceOptions as Options;
use crate::source::nvml::{Nvml, Unavailable, device_nodes};
use crate::source::{Mock, Mode, Tick};
use crate::support::backoff::Backoff;
use crate::support::change_log::ChangeLog;
use crate::support::problem::Problem;
use crate::support::{clock, text};
use log::{info, warn};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    /// Trying to open.
    Closed,
    Released,
}

enum Source {
    Nvml(Box<Nvml>),
    Mock(Box<Mock>),
}

pub struct Link<'a> {
    options: &'a Options,
    source: Source,
    state: State,
    retry: Backoff,
    /// Set by --idle-if-no-gpu or by a first success. Otherwise a failure to open ends the daemon.
    may_wait: bool,
    /// Why the source is closed.
    pub problem: Option<Problem>,
    /// What to log once the session has shown that it works.
    greeting: Option<String>,
    /// Either a problem or a greeting.
    log: ChangeLog<String>,
}

impl<'a> Link<'a> {
    pub fn new(options: &'a Options) -> Self {
        let source = match options.mode {
            Mode::Mock => Source::Mock(Box::new(Mock::new(&options.mock_pids))),
            Mode::Real | Mode::Auto => Source::Nvml(Box::new(Nvml::new(options.library.clone()))),
        };
        let (state, retry, may_wait) = (State::Closed, Backoff::default(), options.idle_if_no_gpu);
        Self { options, source, state, retry, may_wait, problem: None, greeting: None, log: ChangeLog::default() }
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn is_open(&self) -> bool {
        self.state == State::Open
    }

    pub fn origin(&self) -> Origin {
        match self.source {
            Source::Nvml(_) => Origin::Nvml,
            Source::Mock(_) => Origin::Mock,
        }
    }

    /// Set if the operator asked for there to be no data.
    pub fn idle(&self) -> Option<Idle> {
        match self.state {
            State::Released => Some(Idle::Released),
            State::Closed if self.options.idle_if_no_gpu => Some(Idle::Waiting),
            State::Closed | State::Open => None,
        }
    }

    pub fn retry_due_ns(&self) -> u64 {
        if self.state == State::Closed { self.retry.due_ns } else { u64::MAX }
    }

    /// Returns whether the source has just been opened.
    pub fn connect_if_due(&mut self, snapshot: &mut Snapshot) -> Result<bool, Problem> {
        if self.retry_due_ns() > clock::boot_ns() {
            return Ok(false);
        }
        match self.open(snapshot) {
            Ok(greeting) => self.greeting = Some(greeting),
            Err(Unavailable { problem, .. }) if self.may_wait => {
                self.lose(problem, snapshot);
                return Ok(false);
            }
            Err(Unavailable { problem, not_installed: true }) if self.options.mode == Mode::Auto => {
                warn!("publishing MOCK data, because {problem}; --mode=real makes this an error");
                self.source = Source::Mock(Box::new(Mock::new(&self.options.mock_pids)));
            }
            Err(Unavailable { problem, .. }) => {
                let mut remedy = problem.remedy + "; to wait for a GPU, set --idle-if-no-gpu";
                if std::env::var_os("INVOCATION_ID").is_some() {
                    remedy +=
                        " (the service takes flags from OPTIONS in /etc/default/gpu-ebpf-bridge or /etc/sysconfig)";
                }
                return Err(Problem::new(problem.cause, remedy));
            }
        }
        (self.state, self.may_wait, self.problem) = (State::Open, true, None);
        Ok(true)
    }

    /// Does nothing while the source is not open.
    pub fn poll(&mut self, tick: &Tick, snapshot: &mut Snapshot) {
        match &mut self.source {
            _ if self.state != State::Open => return,
            Source::Mock(mock) => mock.poll(snapshot),
            Source::Nvml(nvml) => {
                nvml.poll(tick, snapshot);
                if let Some(problem) = nvml.worn_out() {
                    return self.lose(problem, snapshot);
                }
            }
        }
        snapshot.processes.sort_unstable_by_key(crate::model::Process::key);
        if snapshot.read_at_ns.is_some() {
            self.retry = Backoff::default();
            if let Some(greeting) = self.greeting.take_if(|greeting| self.log.should_log(greeting)) {
                info!("{greeting}");
            }
        }
    }

    pub fn use_slack(&mut self, tick: &Tick, next_tick_ns: u64, snapshot: &mut Snapshot) {
        if let Source::Nvml(nvml) = &mut self.source {
            nvml.use_slack(tick, next_tick_ns, snapshot);
        }
    }

    pub fn release(&mut self, snapshot: &mut Snapshot) {
        self.close(State::Released, snapshot);
        info!("released the GPUs; the maps stay, and SIGUSR2 resumes");
    }

    pub fn resume(&mut self) {
        if self.state == State::Released {
            info!("resuming");
            // The operator is watching, so the outcome is logged even if it is the same as before.
            (self.state, self.log) = (State::Closed, ChangeLog::default());
        }
        self.retry = Backoff::default();
    }

    pub fn reload(&mut self, snapshot: &mut Snapshot) {
        self.release(snapshot);
        self.resume();
    }

    /// Returns the line to log.
    fn open(&mut self, snapshot: &mut Snapshot) -> Result<String, Unavailable> {
        let Source::Nvml(nvml) = &mut self.source else { return Ok("the data is MOCK data".into()) };
        if let Some(host_root) = self.options.library.host_root.as_ref().filter(|_| self.options.symlink_devices) {
            device_nodes::link(host_root)?;
        }
        let library = nvml.open(snapshot)?;
        let gpus = text::counted(snapshot.gpu_count as usize, "GPU", "GPUs");
        let unused = if self.options.mock_pids.is_empty() { "" } else { "; --mock-pids needs --mode=mock here" };
        Ok(format!("loaded {}: driver {}, {gpus}{unused}", library.display(), snapshot.driver_version))
    }

    fn lose(&mut self, problem: Problem, snapshot: &mut Snapshot) {
        self.close(State::Closed, snapshot);
        self.retry.postpone(clock::boot_ns());
        if self.log.should_log(&problem.cause) {
            warn!("waiting for a GPU: {problem}");
        }
        self.problem = Some(problem);
    }

    fn close(&mut self, state: State, snapshot: &mut Snapshot) {
        if let Source::Nvml(nvml) = &mut self.source {
            nvml.close();
        }
        snapshot.forget_readings();
        self.state = state;
    }
}
