//! Everything after the snapshot: records, publisher and pins, and what the log says about them.

use super::systemd::Systemd;
use crate::ledger::Ledger;
use crate::maps::{Pins, contents, directory, open_pinned, privilege};
use crate::model::Pid;
use crate::model::{MAX_GPUS, Origin, Snapshot};
use crate::publisher::Publisher;
use crate::records::{Builder, Circumstances, MOST_ENTRIES, restore_ledger};
use crate::schema::{Meta, STATE_STOPPED, Status, spec};
use crate::source::host::procfs;
use crate::support::change_log::ChangeLog;
use crate::support::clock::{self, MILLISECOND, SECOND};
use crate::support::{problem::Problem, text};
use log::{info, warn};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

/// The signal thread needs the pins when the poll thread is stuck. The lock is never held across a driver call.
#[derive(Clone)]
pub struct SharedPins(Arc<Mutex<Pins>>);

impl SharedPins {
    pub fn new(pins: Pins) -> Self {
        Self(Arc::new(Mutex::new(pins)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Pins> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Outlet {
    ledger: Ledger,
    builder: Builder,
    publisher: Publisher,
    pins_mended: usize,
    mended_log: ChangeLog<usize>,
    pin_problem_log: ChangeLog<Option<Problem>>,
    write_error_log: ChangeLog<Option<String>>,
    restored_log: ChangeLog<u64>,
    left_out_log: ChangeLog<(bool, bool)>,
}

impl Outlet {
    pub fn open(directory: &Path, pins: &SharedPins, origin: Origin, systemd: &mut Systemd) -> Result<Self, Problem> {
        pins.lock().claim()?;
        if let Some(pid) = writer_without_lock(directory) {
            return Err(directory::taken(directory, Some(pid)));
        }
        let adopted = pins.lock().establish()?;
        if adopted > 0 {
            info!("adopted {}", text::counted(adopted, "existing map", "existing maps"));
        }
        let maps = pins.lock().maps().clone();
        let unreadable = |error| privilege::explain("read the maps", &error);
        let left = contents::read_records(&maps).map_err(unreadable)?;
        let mut publisher = Publisher::new(&left.status);
        publisher.follow(&maps).map_err(unreadable)?;
        systemd.store(&maps);
        Ok(Self {
            ledger: restore_ledger(&left, origin),
            builder: Builder::default(),
            publisher,
            pins_mended: 0,
            mended_log: ChangeLog::default(),
            pin_problem_log: ChangeLog::default(),
            write_error_log: ChangeLog::default(),
            restored_log: ChangeLog::default(),
            left_out_log: ChangeLog::default(),
        })
    }

    /// As last published.
    pub fn state(&self) -> u32 {
        self.builder.records().status.state
    }

    pub fn publish(&mut self, snapshot: &Snapshot, circumstances: &Circumstances) {
        self.ledger.step(snapshot);
        let Status { dropped_devices, dropped_pids, .. } =
            self.builder.build(snapshot, &self.ledger, circumstances).status;
        self.publish_again();
        if snapshot.read_at_ns.is_some() && self.left_out_log.should_log(&(dropped_devices > 0, dropped_pids > 0)) {
            match (dropped_devices, dropped_pids) {
                (0, 0) => info!("everything fits the maps again"),
                _ => warn!(
                    "left out {dropped_devices} GPUs and {dropped_pids} processes: the maps hold the first {MAX_GPUS} \
                     GPUs and the {MOST_ENTRIES} process entries with the most memory"
                ),
            }
        }
    }

    /// Mends the maps without making their data look newer.
    pub fn publish_again(&mut self) {
        let written = self.publisher.publish(self.builder.records());
        if written.is_err() {
            // Part of it may have been written. If reading fails too, the next write says so.
            let _ = self.publisher.audit();
        }
        self.report_write(written);
    }

    pub fn upkeep(&mut self, pins: &SharedPins, systemd: &mut Systemd) {
        let (mended, problem) = pins.lock().repair();
        self.pins_mended += mended;
        if self.mended_log.should_log(&self.pins_mended) {
            warn!("pins were deleted or replaced, and have been restored ({} so far)", self.pins_mended);
        }
        if self.pin_problem_log.should_log(&problem) {
            problem.map_or_else(|| info!("all pins are in place again"), |problem| warn!("{problem}"));
        }
        if mended > 0 {
            systemd.store(pins.lock().maps());
        }
        let followed = self.publisher.follow(pins.lock().maps());
        if let Err(error) = followed.and_then(|()| self.publisher.audit()) {
            self.report_write(Err(error));
        }
        let restored = self.publisher.restored_entries();
        if self.restored_log.should_log(&restored) {
            warn!(
                "entries vanished from the maps, and have been restored ({restored} so far); if this goes on, start with new pins"
            );
        }
    }

    pub fn mark_stopped(&mut self) {
        let written = self.publisher.write_status(&Status { state: STATE_STOPPED, ..self.builder.records().status });
        self.report_write(written);
    }

    fn report_write(&mut self, written: io::Result<()>) {
        let error = written.err().map(|error| error.to_string());
        if self.write_error_log.should_log(&error) {
            match error {
                Some(error) => warn!("cannot write {error}; stop the bridge, remove the pins and start it again"),
                None => info!("the maps can be written again"),
            }
        }
    }
}

/// The Go daemon takes no lock, so it shows itself only by a freshness stamp that keeps moving.
fn writer_without_lock(directory: &Path) -> Option<u32> {
    const LONGEST_INTERVAL_NS: u64 = 2 * SECOND;
    let maps = open_pinned(directory).ok()?;
    let read = || contents::single::<Meta>(&maps, spec::GPU_META).ok();
    let status: Status = contents::single(&maps, spec::GPU_STATUS).ok()?;
    let first = read().filter(|meta| meta.helper_pid != status.helper_pid)?;
    let is_recent = || clock::boot_ns().wrapping_sub(first.last_update_boottime_ns) < LONGEST_INTERVAL_NS;
    while is_recent() && procfs::start_time_ns(Pid(first.helper_pid)).is_some() {
        thread::sleep(Duration::from_nanos(50 * MILLISECOND));
        if read()?.last_update_boottime_ns != first.last_update_boottime_ns {
            return Some(first.helper_pid);
        }
    }
    None
}
