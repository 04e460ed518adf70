//! Keeps the records in the maps and the maps pinned, and logs what goes wrong with either.

use super::systemd::Systemd;
use crate::ledger::Ledger;
use crate::maps::{Map, MapSet, Pins, privilege};
use crate::memory::{Checkpoint, Leftovers, Stamp, StateDir};
use crate::model::MAX_GPUS;
use crate::publisher::Publisher;
use crate::records::event_record;
use crate::schema::{EventRecord, MOST_ENTRIES, QueuedEvent, Records, STATE_PUBLISHING, Status, spec};
use crate::support::{change_log::ChangeLog, problem::Problem, text};
use log::{info, warn};
use std::io;
use std::sync::Arc;

pub struct MapWriter {
    publisher: Publisher,
    state_dir: Option<StateDir>,
    is_mock: bool,
    /// Of the latest step.
    checkpoint: Arc<Vec<u8>>,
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
    pub fn open(
        pins: &mut Pins,
        state_dir: Option<StateDir>,
        is_mock: bool,
        systemd: &mut Systemd,
    ) -> Result<(Self, Ledger), Problem> {
        let adopted = pins.establish()?;
        if adopted > 0 {
            info!("adopted {}", text::counted(adopted, "existing map", "existing maps"));
        }
        let maps = pins.maps();
        let unreadable = |error| privilege::explain("read the maps", &error);
        let left = Leftovers::read(maps).map_err(unreadable)?;
        let (mut earlier, mut newest_sequence) = (left.checkpoint(is_mock), left.newest_event.sequence);
        let saved = state_dir.as_ref().and_then(|folder| folder.take_saved(is_mock, earlier.is_none()));
        if let Some(saved) = saved.filter(|_| earlier.is_none()) {
            earlier = Some(saved.checkpoint);
            if newest_sequence == 0 {
                newest_sequence = put_back(saved.events, maps).map_err(unreadable)?;
            }
        }
        let mut publisher = Publisher::new(&left.records);
        publisher.follow(maps).map_err(unreadable)?;
        systemd.store(maps);
        let writer = Self {
            publisher,
            state_dir,
            is_mock,
            checkpoint: Arc::default(),
            inherited_events: earlier.as_ref().map(|it| it.unwritten_events(newest_sequence)).unwrap_or_default(),
            pins_mended: 0,
            mended_log: ChangeLog::default(),
            pin_problem_log: ChangeLog::default(),
            write_error_log: ChangeLog::default(),
            restored_log: ChangeLog::default(),
            left_out_log: ChangeLog::default(),
        };
        Ok((writer, earlier.map(|checkpoint| checkpoint.ledger).unwrap_or_default()))
    }

    /// The records must be those of the ledger's latest step.
    pub fn publish(&mut self, records: &Records, ledger: &Ledger) {
        let mut queue = std::mem::take(&mut self.inherited_events);
        queue.extend(ledger.events.iter().map(|event| event_record(event, records, ledger.cards.numbering())));
        let stamp = Stamp { is_mock: self.is_mock, last_event_written: self.publisher.event_sequence() };
        self.checkpoint = Arc::new(Checkpoint::encode(ledger, stamp, &queue, self.checkpoint.len()));
        self.write(records, &queue);
        if let Some(state_dir) = &self.state_dir {
            state_dir.offer(&self.checkpoint, self.is_mock, ledger.needs_saving);
        }
    }

    /// Writes the latest records again, where the maps have lost them.
    pub fn mend(&mut self, records: &Records) {
        self.write(records, &[]);
    }

    fn write(&mut self, records: &Records, events: &[QueuedEvent]) {
        let written = self.publisher.publish(&self.checkpoint, records, events);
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

/// Fills a new gpu_events with what it held at a stop. Returns the number of the newest event.
fn put_back(events: Vec<(u32, EventRecord)>, maps: &MapSet) -> io::Result<u64> {
    let (places, events): (Vec<u32>, Vec<EventRecord>) = events.into_iter().unzip();
    for map in maps.named(spec::GPU_EVENTS) {
        Map::new(map.clone())?.update(&places, &events)?;
    }
    Ok(events.iter().map(|event| event.sequence).max().unwrap_or(0))
}
