//! Keeps the records in the maps and the maps pinned, and logs what goes wrong with either.

use super::systemd::Systemd;
use crate::ledger::Ledger;
use crate::maps::{Pins, contents, privilege};
use crate::model::{Event, MAX_GPUS, Origin};
use crate::publisher::Publisher;
use crate::records::{MOST_ENTRIES, event_record, restore_ledger};
use crate::schema::{Records, STATE_PUBLISHING, Status};
use crate::support::{change_log::ChangeLog, problem::Problem, text};
use log::{info, warn};
use std::io;

pub struct MapWriter {
    publisher: Publisher,
    pins_mended: usize,
    mended_log: ChangeLog<usize>,
    pin_problem_log: ChangeLog<Option<Problem>>,
    write_error_log: ChangeLog<Option<String>>,
    restored_log: ChangeLog<u64>,
    left_out_log: ChangeLog<(bool, bool)>,
}

impl MapWriter {
    /// Also returns what an earlier daemon knew.
    pub fn open(pins: &mut Pins, origin: Origin, systemd: &mut Systemd) -> Result<(Self, Ledger), Problem> {
        let adopted = pins.establish()?;
        if adopted > 0 {
            info!("adopted {}", text::counted(adopted, "existing map", "existing maps"));
        }
        let maps = pins.maps();
        let unreadable = |error| privilege::explain("read the maps", &error);
        let left = contents::read_records(maps).map_err(unreadable)?;
        let mut publisher = Publisher::new(&left.status);
        publisher.follow(maps).map_err(unreadable)?;
        systemd.store(maps);
        let writer = Self {
            publisher,
            pins_mended: 0,
            mended_log: ChangeLog::default(),
            pin_problem_log: ChangeLog::default(),
            write_error_log: ChangeLog::default(),
            restored_log: ChangeLog::default(),
            left_out_log: ChangeLog::default(),
        };
        Ok((writer, restore_ledger(&left, origin)))
    }

    pub fn publish(&mut self, records: &Records, events: &[Event]) {
        let written = self.publisher.publish(records).and(self.append(events, records));
        if written.is_err() {
            // Part of it may have been written. If reading fails too, the next write says so.
            let _ = self.publisher.audit();
        }
        self.report_write(written);
        let Status { dropped_devices, dropped_pids, state, .. } = records.status;
        if state == STATE_PUBLISHING && self.left_out_log.should_log(&(dropped_devices > 0, dropped_pids > 0)) {
            match (dropped_devices, dropped_pids) {
                (0, 0) => info!("everything fits the maps again"),
                _ => warn!(
                    "left out {dropped_devices} GPUs and {dropped_pids} processes: the maps hold the first {MAX_GPUS} \
                     GPUs and the {MOST_ENTRIES} process entries with the most memory"
                ),
            }
        }
    }

    /// After the snapshot, so that whoever reacts to an event finds the maps as it left them.
    fn append(&mut self, events: &[Event], records: &Records) -> io::Result<()> {
        for event in events {
            let (lane, record) = event_record(event, records);
            self.publisher
                .events
                .append(lane, record)
                .map_err(|error| io::Error::other(format!("gpu_events: {error}")))?;
        }
        Ok(())
    }

    pub fn upkeep(&mut self, pins: &mut Pins, systemd: &mut Systemd) {
        let (mended, problem) = pins.repair();
        self.pins_mended += mended;
        if self.mended_log.should_log(&self.pins_mended) {
            warn!("pins were deleted or replaced, and have been restored ({} so far)", self.pins_mended);
        }
        if self.pin_problem_log.should_log(&problem) {
            match problem {
                Some(problem) => warn!("{problem}"),
                None => info!("all pins are in place again"),
            }
        }
        if mended > 0 {
            systemd.store(pins.maps());
        }
        let followed = self.publisher.follow(pins.maps());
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
