//! Keeps the records in the maps and the maps pinned, and logs what goes wrong with either.

use super::systemd::Systemd;
use crate::maps::{Pins, contents, privilege};
use crate::model::{Event, MAX_GPUS, Origin};
use crate::publisher::Publisher;
use crate::records::{Handover, event_record, take_over};
use crate::schema::checkpoint::QueuedEvent;
use crate::schema::{MOST_ENTRIES, Records, STATE_PUBLISHING, Status};
use crate::support::{change_log::ChangeLog, problem::Problem, text};
use log::{info, warn};
use std::io;

pub struct MapWriter {
    publisher: Publisher,
    /// Those that an earlier daemon did not get to write.
    inherited_events: Vec<QueuedEvent>,
    pins_mended: usize,
    mended_log: ChangeLog<usize>,
    pin_problem_log: ChangeLog<Option<Problem>>,
    write_error_log: ChangeLog<Option<String>>,
    restored_log: ChangeLog<u64>,
    left_out_log: ChangeLog<(bool, bool)>,
}

impl MapWriter {
    /// Also returns what an earlier daemon knew.
    pub fn open(pins: &mut Pins, origin: Origin, systemd: &mut Systemd) -> Result<(Self, Handover), Problem> {
        let adopted = pins.establish()?;
        if adopted > 0 {
            info!("adopted {}", text::counted(adopted, "existing map", "existing maps"));
        }
        let maps = pins.maps();
        let unreadable = |error| privilege::explain("read the maps", &error);
        let left = contents::leftovers(maps).map_err(unreadable)?;
        let mut handover = take_over(&left, origin);
        let mut publisher = Publisher::new(&left.records);
        publisher.follow(maps).map_err(unreadable)?;
        if handover.ledger.is_none() {
            publisher.remove_totals().map_err(|error| privilege::explain("empty the maps", &error))?;
        }
        systemd.store(maps);
        let writer = Self {
            publisher,
            inherited_events: std::mem::take(&mut handover.events),
            pins_mended: 0,
            mended_log: ChangeLog::default(),
            pin_problem_log: ChangeLog::default(),
            write_error_log: ChangeLog::default(),
            restored_log: ChangeLog::default(),
            left_out_log: ChangeLog::default(),
        };
        Ok((writer, handover))
    }

    pub fn publish(&mut self, records: &Records, events: &[Event]) {
        let mut queue = std::mem::take(&mut self.inherited_events);
        queue.extend(events.iter().map(|event| event_record(event, records)));
        let written = self.publisher.publish(records, &queue);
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
