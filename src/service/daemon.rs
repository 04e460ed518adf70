//! The daemon's side of the poll loop: the pins, the maps and systemd.

use super::map_writer::MapWriter;
use super::pipeline::{Output, Pipeline};
use super::systemd::Systemd;
use super::{other_writer, signals};
use crate::cli::ServeOptions;
use crate::host::{self, procfs};
use crate::maps::directory::{Idle, Refusal};
use crate::maps::{Pins, ReaderGroup};
use crate::model::{Event, Origin, State};
use crate::poll::{Poller, Relay, Service};
use crate::records::Handover;
use crate::schema::Records;
use crate::support::clock::{self, MILLISECOND};
use crate::support::{lock, problem::Problem};
use log::{info, warn};
use sd_notify::NotifyState;
use std::sync::{Arc, Mutex};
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
    let daemon = Daemon { options, pins: pins.clone(), systemd, writer: None, upkeep_due_ns: 0 };
    let mut service = Pipeline::new(&source, Box::new(daemon));
    let relay = Relay::new(service.poller().patience_ns());
    let when_stopping = move || notifier.send(&[NotifyState::Stopping], None);
    signals::listen(&relay, when_stopping, move || lock(&pins_when_stuck).close(keep_pins))?;

    let claimed = lock(&pins).claim();
    match claimed {
        Err(Refusal::Taken(problem)) => return Err(problem),
        Ok(()) if !lock(&pins).is_locked() => {
            other_writer::refuse_beside_one(&pin_dir, false)?;
            warn!("something that is no live bridge has locked {}; going on without the lock", pin_dir.display());
        }
        // Any other trouble with the directory can wait until there is something to publish.
        Ok(()) | Err(Refusal::Unusable(_)) => {}
    }
    relay.run(service)
}

struct Daemon {
    options: ServeOptions,
    /// The signal thread needs them when the poll thread is stuck. The lock is never held across a driver call.
    pins: Arc<Mutex<Pins>>,
    systemd: Systemd,
    /// None until a GPU has been opened: a waiting daemon pins nothing.
    writer: Option<MapWriter>,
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
            Some(writer) => writer.upkeep(&mut lock(&self.pins), &mut self.systemd),
            // The directory may have been replaced. A refusal is reported once there is something to publish.
            None => drop(lock(&self.pins).claim()),
        }
        true
    }
}

impl Output for Daemon {
    fn start(&mut self, origin: Origin) -> Result<Handover, Problem> {
        let pin_dir = &self.options.pin_dir;
        lock(&self.pins).claim()?;
        let is_locked = lock(&self.pins).is_locked();
        other_writer::refuse_beside_one(pin_dir, is_locked)?;
        let (writer, handover) = MapWriter::open(&mut lock(&self.pins), origin, &mut self.systemd)?;
        self.writer = Some(writer);
        self.upkeep_due_ns = clock::boot_ns() + UPKEEP_NS;
        let interval = Duration::from_nanos(self.options.source.interval_ns);
        info!("{} publishing to {} every {interval:?}", crate::VERSION_LINE, pin_dir.display());
        if let Some(problem) = procfs::pid_namespace_problem().filter(|_| origin != Origin::Mock) {
            warn!("{problem}");
        }
        Ok(handover)
    }

    fn publish(&mut self, records: &Records, events: &[Event], poller: &Poller) -> Result<(), Problem> {
        // Upkeep rides on the last tick before it falls due, and needs its own wake-up only if ticks are too rare.
        self.upkeep(poller.next_tick_ns());
        if let Some(writer) = &mut self.writer {
            writer.publish(records, events);
        }
        Ok(())
    }

    fn attend(&mut self, records: &Records, poller: &Poller, until_ns: u64) -> Option<u64> {
        // Mends the maps without making their data look newer. Before the first snapshot there is nothing to write.
        if self.upkeep(clock::boot_ns())
            && let Some(writer) = self.writer.as_mut().filter(|_| records.has_status())
        {
            writer.publish(records, &[]);
        }
        lock(&self.pins).mark_idle(match poller.state() {
            State::Waiting => Some(Idle::Waiting),
            State::Released => Some(Idle::Released),
            State::Publishing | State::Releasing | State::Recovering | State::Stopped => None,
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

    fn stop(&mut self, last: &Records, events: &[Event], has_failed: bool) {
        if has_failed && !last.has_status() {
            return lock(&self.pins).abandon();
        }
        if let Some(writer) = self.writer.as_mut().filter(|_| last.has_status()) {
            writer.publish(last, events);
        }
        lock(&self.pins).close(self.options.keep_pins);
        match (&self.writer, self.options.keep_pins) {
            (None, _) => info!("stopped"),
            (Some(_), true) => info!("stopped; pins kept"),
            (Some(_), false) => info!("stopped; pins removed"),
        }
    }
}
