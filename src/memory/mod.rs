//! What one daemon leaves for the next: in gpu_ledger for a restart, and in the state folder for a stop or a reboot.

mod checkpoint;
mod old_formats;
mod state_dir;
mod state_file;

pub use checkpoint::{Checkpoint, Stamp};
pub use state_dir::StateDir;

use crate::maps::{MapSet, contents};
use crate::schema::{EventRecord, Records, spec};
use std::io;

/// All that a new daemon finds in the maps.
#[derive(Default)]
pub struct Leftovers {
    pub records: Records,
    /// The pages of gpu_ledger that are in use.
    pub ledger: Vec<u8>,
    /// Those of gpu_checkpoint.
    pub old_checkpoint: Vec<u8>,
    /// All zeros if there is none.
    pub newest_event: EventRecord,
}

impl Leftovers {
    pub fn read(maps: &MapSet) -> io::Result<Self> {
        Ok(Self {
            records: contents::read_records(maps)?,
            ledger: contents::pages(maps, spec::GPU_LEDGER, checkpoint::length_in_bytes)?,
            old_checkpoint: contents::pages(maps, spec::GPU_CHECKPOINT, old_formats::checkpoint_length)?,
            newest_event: contents::newest_event(maps)?,
        })
    }

    /// None if the maps hold nothing to carry on from. Mock data and real data never continue each other.
    pub fn checkpoint(&self, is_mock: bool) -> Option<Checkpoint> {
        let found = [old_formats::migrate(self), Checkpoint::decode(&self.ledger)].into_iter().flatten();
        let newest = found.max_by_key(|checkpoint| checkpoint.ledger.stepped_at_ns);
        newest.filter(|checkpoint| checkpoint.stamp.is_mock == is_mock)
    }
}

#[cfg(test)]
mod tests;
