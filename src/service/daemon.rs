//! The daemon's side of the poll loop: the pins, the maps and systemd.

use super::driver_watch::DriverWatch;
use super::map_writer::MapWriter;
use super::pipeline::{Output, Pipeline};
use super::requests::Requests;
use super::systemd::Systemd;
use super::{other_writer, signals};
use crate::cli::ServeOptions;
use crate::host::{self, procfs};
use crate::ledger::Ledger;
use crate::maps::directory::{Idle, Refusal};
use crate::maps::{Pins, ReaderGroup, contents, driver_note};
use crate::memory::StateDir;
use crate::model::{DaemonState, GpuIndex, Identity, Origin};
use crate::poll::{Poller, Relay, Service};
use crate::schema::Records;
use crate::support::clock::{self, MILLISECOND};
use crate::support::{lock, problem::Problem};
use log::{info, warn};
use sd_notify::NotifyState;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// Lost entries and pins are back within this time, whatever the poll interval.
const UPKEEP_NS: u64 = 850 * MILLISECOND;

pub fn run(options: ServeOptions) -> Result<(), Problem> {
    host::join_host_namespace();
    let (systemd, stored_maps) = Systemd::connect();
    let readers = options.pin_group.as_deref().map(ReaderGroup::find).transpose()?;
    let pins = Arc::new(Mutex::new(Pins::new(&options.pin_dir, stored_maps, readers)));
    let (notifier, pins_when_stuck, keep_pins) = (systemd.notifier(), pins.clone(), options.keep_pins);
    let (source, pin_dir) = (options.source.clone(), options.pin_dir.clone());
    if let Some(warning) = &options.warning {
        warn!("{warning}");
    }
    let (state_path, state_dir) = (options.state_dir.clone(), Arc::new(OnceLock::new()));
    let state_dir_when_stuck = state_dir.clone();
    let daemon = Daemon {
        options,
        pins: pins.clone(),
        state_dir: state_dir.clone(),
        systemd,
        writer: None,
        requests: Requests::default(),
        driver_watch: DriverWatch::default(),
        upkeep_due_ns: 0,
    };
    let mut service = Pipeline::new(&source, Box::new(daemon));
    let relay = Relay::new(service.poller().patience_ns());
    let when_stopping = move || notifier.send(&[NotifyState::Stopping], None);
    signals::listen(&relay, when_stopping, move || close(&pins_when_stuck, state_dir_when_stuck.get(), keep_pins))?;

    let claimed = lock(&pins).claim();
    match claimed {
        Err(Refusal::Taken(problem)) => return Err(problem),
        Ok(()) if !lock(&pins).is_locked() => {
            other_writer::fail_if_running(&pin_dir, false)?;
            warn!("something that is no live bridge has locked {}; going on without the lock", pin_dir.display());
        }
        // Any other trouble with the directory can wait until there is something to publish.
        Ok(()) | Err(Refusal::Unusable(_)) => {}
    }
    // Only now has the daemon before this one finished with the file, and do new threads leave the signals alone.
    if let Some(path) = state_path {
        state_dir.get_or_init(|| StateDir::open(&path));
    }
    relay.run(service)
}

/// The state is saved first: the next daemon reads it as soon as it gets the pin directory.
fn close(pins: &Mutex<Pins>, state_dir: Option<&StateDir>, keep_pins: bool) {
    if let Some(state_dir) = state_dir {
        let events = contents::events(lock(pins).maps());
        state_dir.finish(events.unwrap_or_default());
    }
    lock(pins).close(keep_pins);
}

struct Daemon {
    options: ServeOptions,
    /// The signal thread needs them when the poll thread is stuck. The lock is never held across a driver call.
    pins: Arc<Mutex<Pins>>,
    state_dir: Arc<OnceLock<StateDir>>,
    systemd: Systemd,
    /// None until a GPU has been opened: a waiting daemon pins nothing.
    writer: Option<MapWriter>,
    requests: Requests,
    driver_watch: DriverWatch,
    upkeep_due_ns: u64,
}

impl Daemon {
    /// Returns whether it was due by that time.
    fn upkeep(&mut self, by_ns: u64) -> bool {
        if self.upkeep_due_ns > by_ns {
            return false;
        }
        self.upkeep_due_ns = clock::boot_ns() + UPKEEP_NS;
        match &mut self.writer {
            Some(writer) => {
                writer.upkeep(&mut lock(&self.pins), &mut self.systemd);
                self.requests.read(lock(&self.pins).maps());
            }
            // The directory may have been replaced. A refusal is reported once there is something to publish.
            None => drop(lock(&self.pins).claim()),
        }
        true
    }
}

impl Output for Daemon {
    fn start(&mut self, origin: Origin) -> Result<Ledger, Problem> {
        let pin_dir = &self.options.pin_dir;
        lock(&self.pins).claim()?;
        let is_locked = lock(&self.pins).is_locked();
        other_writer::fail_if_running(pin_dir, is_locked)?;
        let (state_dir, is_mock) = (self.state_dir.get().cloned(), origin == Origin::Mock);
        let (writer, ledger) = MapWriter::open(&mut lock(&self.pins), state_dir, is_mock, &mut self.systemd)?;
        self.writer = Some(writer);
        self.upkeep_due_ns = clock::boot_ns() + UPKEEP_NS;
        let interval = Duration::from_nanos(self.options.source.interval_ns);
        info!("{} publishing to {} every {interval:?}", crate::VERSION_LINE, pin_dir.display());
        if let Some(problem) = procfs::pid_namespace_problem().filter(|_| origin != Origin::Mock) {
            warn!("{problem}");
        }
        Ok(ledger)
    }

    fn has_requests(&self) -> bool {
        self.requests.are_waiting()
    }

    fn take_cleared_cards(&mut self) -> Vec<(Identity, GpuIndex)> {
        self.requests.take_cleared_cards()
    }

    fn publish(&mut self, records: &Records, ledger: &Ledger, poller: &Poller) -> Result<(), Problem> {
        // Upkeep rides on the last tick before it falls due, and needs its own wake-up only if ticks are too rare.
        self.upkeep(poller.next_tick_ns());
        if let Some(writer) = &mut self.writer {
            writer.publish(records, ledger);
        }
        self.requests.acknowledge(lock(&self.pins).maps());
        Ok(())
    }

    fn between_ticks(&mut self, records: &Records, poller: &Poller, until_ns: u64) -> Option<u64> {
        // Mends the maps without making their data look newer. Before the first snapshot there is nothing to write.
        if self.upkeep(clock::boot_ns())
            && let Some(writer) = self.writer.as_mut().filter(|_| records.has_status())
        {
            writer.mend(records);
        }
        self.driver_watch.update(poller, &self.options.source, &self.options.pin_dir);
        lock(&self.pins).mark_idle(match poller.state() {
            DaemonState::Waiting => Some(Idle::Waiting),
            DaemonState::Released => Some(Idle::Released),
            DaemonState::Publishing | DaemonState::Releasing | DaemonState::Recovering | DaemonState::Stopped => None,
        });
        let wake_ns = until_ns.min(self.upkeep_due_ns);
        // Silence is what makes systemd restart a daemon whose driver has stalled.
        if poller.is_stalled() {
            return Some(wake_ns);
        }
        if poller.is_settled() {
            self.systemd.report(poller);
        }
        Some(self.systemd.feed_watchdog(wake_ns))
    }

    fn stop(&mut self, last: &Records, ledger: &Ledger, poller: &Poller, has_failed: bool) {
        match has_failed {
            true => self.driver_watch.update(poller, &self.options.source, &self.options.pin_dir),
            false => driver_note::write(&self.options.pin_dir, None),
        }
        if has_failed && !last.has_status() {
            return lock(&self.pins).abandon();
        }
        if let Some(writer) = self.writer.as_mut().filter(|_| last.has_status()) {
            writer.publish(last, ledger);
        }
        close(&self.pins, self.state_dir.get(), self.options.keep_pins);
        match (&self.writer, self.options.keep_pins) {
            (None, _) => info!("stopped"),
            (Some(_), true) => info!("stopped; pins kept"),
            (Some(_), false) => info!("stopped; pins removed"),
        }
    }
}
