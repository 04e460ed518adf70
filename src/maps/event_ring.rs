//! gpu_events as its readers and its writer both see it: one ring for each lane.

use super::{Map, RawMap};
use crate::schema::{EVENT_LANE_SIZE, EventRecord, event_place};
use std::io;
use std::sync::Arc;

pub struct EventRing(pub Map<u32, EventRecord>);

impl EventRing {
    pub fn new(map: Arc<RawMap>) -> io::Result<Self> {
        Map::new(map).map(Self)
    }

    /// What is in the place of that event: it, an older one, a newer one, or nothing.
    pub fn at(&self, lane: usize, lane_sequence: u64) -> io::Result<EventRecord> {
        self.0.get(event_place(lane, lane_sequence))
    }

    /// All zeros if the lane is empty.
    pub fn newest(&self, lane: usize) -> io::Result<EventRecord> {
        // From the first place the numbers rise to the newest, and then drop to those of the round before.
        let mut newest = self.at(lane, 1)?;
        let (mut low, mut high) = (1, if newest.sequence == 0 { 1 } else { EVENT_LANE_SIZE });
        while low < high {
            let middle = (low + high).div_ceil(2);
            let found = self.at(lane, middle)?;
            if found.lane_sequence > newest.lane_sequence {
                newest = found;
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Ok(newest)
    }
}
