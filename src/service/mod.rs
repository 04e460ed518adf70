//! The daemon: one thread that polls and publishes, and one that waits for signals.

mod link;
mod outlet;
mod probe;
mod schedule;
mod signals;
mod systemd;

pub use probe::probe;

use crate::cli::ServeOptions as Options;
use crate::maps::Pins;
use crate::maps::directory::Refusal;
use crate::model::{Origin, Snapshot};
use crate::records::Circumstances;
use crate::schema;
use crate::source::Tick;
use crate::source::host::{Owners, procfs};
use crate::support::clock::{self, MILLISECOND};
use crate::support::problem::Problem;
use crossbeam_channel::{Receiver, Select};
use link::{Link, State};
use log::{info, warn};
use outlet::{Outlet, SharedPins};
use schedule::Schedule;
use signals::Request;
use std::time::Duration;
use systemd::Systemd;

/// Lost entries and pins are back within this time, whatever the poll interval.
const UPKEEP_NS: u64 = 850 * MILLISECOND;

pub fn run(options: &Options) -> Result<(), Problem> {
    signals::block()?;
    let (systemd, stored_maps) = Systemd::connect();
    let pins = SharedPins::new(Pins::new(&options.pin_dir, stored_maps));
    let requests = signals::listen(pins.clone(), options.keep_pins, systemd.notifier())?;
    options.warning.iter().for_each(|warning| warn!("{warning}"));

    // Any other trouble with the directory can wait until there is something to publish.
    if let Err(Refusal::Taken(problem)) = pins.lock().claim() {
        return Err(problem);
    }
    let mut service = Service::new(options, pins.clone(), systemd);
    let outcome = service.run(&requests);
    match outcome {
        Ok(()) => service.stop(),
        Err(_) => pins.lock().abandon(),
    }
    // NVML shuts down only now, as the service is dropped, because that can hang.
    outcome
}

struct Service<'a> {
    options: &'a Options,
    pins: SharedPins,
    systemd: Systemd,
    link: Link<'a>,
    /// Both None until the source has worked once: a waiting daemon pins nothing.
    outlet: Option<Outlet>,
    owners: Option<Owners>,
    schedule: Schedule,
    snapshot: Snapshot,
    tick: Tick,
    upkeep_due_ns: u64,
    pid: u32,
}

impl<'a> Service<'a> {
    fn new(options: &'a Options, pins: SharedPins, systemd: Systemd) -> Self {
        Self {
            options,
            pins,
            systemd,
            link: Link::new(&options.source),
            outlet: None,
            owners: None,
            schedule: Schedule::new(options.source.interval_ns),
            snapshot: Snapshot::default(),
            tick: Tick { interval_ns: options.source.interval_ns, ..Tick::default() },
            upkeep_due_ns: 0,
            pid: std::process::id(),
        }
    }

    fn run(&mut self, requests: &Receiver<Request>) -> Result<(), Problem> {
        // Not `recv_timeout`: it yields the CPU four times after the deadline, which on a busy one makes ticks late.
        let mut sleeper = Select::new();
        sleeper.recv(requests);
        loop {
            let wake_ns = self.step()?;
            let wake_ns = self.systemd.feed_watchdog(wake_ns);
            let woken = sleeper.select_timeout(Duration::from_nanos(wake_ns.saturating_sub(clock::boot_ns())));
            match woken.ok().map(|message| message.recv(requests).unwrap_or(Request::Stop)) {
                None => {}
                Some(Request::Stop) => return Ok(()),
                Some(Request::Release) => self.link.release(&mut self.snapshot),
                Some(Request::Resume) => self.link.resume(),
                Some(Request::Reload) => self.link.reload(&mut self.snapshot),
            }
        }
    }

    /// Does whatever is due. Returns when the next thing is.
    fn step(&mut self) -> Result<u64, Problem> {
        if self.link.connect_if_due(&mut self.snapshot)? {
            self.start_publishing()?;
        }
        let now_ns = clock::boot_ns();
        let tick_is_due = self.link.is_open() && self.schedule.due_ns() <= now_ns;
        if tick_is_due {
            (self.tick.number, self.tick.started_ns) = (self.schedule.begin_tick(now_ns), now_ns);
        }
        // Upkeep rides on the last tick before it falls due, and needs its own wake-up only if ticks are too rare.
        let upkeep_is_due = self.upkeep_due_ns <= if tick_is_due { self.schedule.due_ns() } else { now_ns };
        if upkeep_is_due {
            self.upkeep_due_ns = now_ns + UPKEEP_NS;
            match &mut self.outlet {
                Some(outlet) => outlet.upkeep(&self.pins, &mut self.systemd),
                // The directory may have been replaced. A refusal is reported once there is something to publish.
                None => drop(self.pins.lock().claim()),
            }
        }
        if tick_is_due || self.outlet.as_ref().is_some_and(|outlet| outlet.state() != self.state_number()) {
            self.publish_snapshot();
        } else if upkeep_is_due {
            self.outlet.iter_mut().for_each(Outlet::publish_again);
        }
        self.pins.lock().mark_idle(self.link.idle());
        self.systemd.report(&self.link, &self.snapshot);
        if tick_is_due {
            self.owners.iter_mut().for_each(Owners::recheck);
            self.link.use_slack(&self.tick, self.schedule.due_ns(), &mut self.snapshot);
        }
        let next_ns = if self.link.is_open() { self.schedule.due_ns() } else { self.link.retry_due_ns() };
        Ok(next_ns.min(self.upkeep_due_ns))
    }

    fn start_publishing(&mut self) -> Result<(), Problem> {
        if self.outlet.is_none() {
            self.outlet = Some(Outlet::open(&self.options.pin_dir, &self.pins, self.link.origin(), &mut self.systemd)?);
            self.owners = Some(Owners::new());
            self.upkeep_due_ns = clock::boot_ns() + UPKEEP_NS;
            let interval = Duration::from_nanos(self.options.source.interval_ns);
            info!("{} publishing to {} every {interval:?}", crate::VERSION_LINE, self.options.pin_dir.display());
            if self.link.origin() == Origin::Nvml {
                procfs::pid_namespace_problem().iter().for_each(|problem| warn!("{problem}"));
            }
        }
        self.schedule.restart(clock::boot_ns());
        Ok(())
    }

    fn publish_snapshot(&mut self) {
        let started_ns = clock::boot_ns();
        self.tick.offset.remeasure();
        self.link.poll(&self.tick, &mut self.snapshot);
        self.owners.iter_mut().for_each(|owners| owners.identify(&mut self.snapshot));
        let circumstances = Circumstances {
            origin: self.link.origin(),
            state: self.state_number(),
            helper_pid: self.pid,
            offset: self.tick.offset,
            interval_ns: self.options.source.interval_ns,
            tick_ns: clock::boot_ns() - started_ns,
            overruns: self.schedule.skipped(),
        };
        self.outlet.iter_mut().for_each(|outlet| outlet.publish(&self.snapshot, &circumstances));
        self.snapshot.gpus.iter_mut().for_each(|device| device.new_xids = Default::default());
    }

    fn state_number(&self) -> u32 {
        match self.link.state() {
            State::Open => schema::STATE_PUBLISHING,
            State::Released => schema::STATE_RELEASED,
            State::Closed if self.options.source.idle_if_no_gpu => schema::STATE_WAITING,
            State::Closed => schema::STATE_RECOVERING,
        }
    }

    fn stop(&mut self) {
        self.outlet.iter_mut().for_each(Outlet::mark_stopped);
        self.pins.lock().close(self.options.keep_pins);
        match (&self.outlet, self.options.keep_pins) {
            (None, _) => info!("stopped"),
            (Some(_), true) => info!("stopped; pins kept"),
            (Some(_), false) => info!("stopped; pins removed"),
        }
    }
}
