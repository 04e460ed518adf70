//! A reader's place in gpu_events.

use crate::maps::{EventRing, open_pinned};
use crate::schema::{EVENT_LANE_SIZE, EVENT_LANES, EventRecord, spec};
use std::io;
use std::path::Path;

pub struct Followed {
    pub event: EventRecord,
    pub lane: usize,
    /// How many events before it in its lane were overwritten unread.
    pub missed: u64,
}

pub struct Follower {
    ring: EventRing,
    /// The last event that was taken from each lane.
    taken: [EventRecord; EVENT_LANES],
}

pub fn pinned_ring(directory: &Path) -> Option<EventRing> {
    EventRing::new(open_pinned(directory).ok()?.newest(spec::GPU_EVENTS)?.clone()).ok()
}

impl Follower {
    pub fn new(ring: EventRing) -> Self {
        Self { ring, taken: Default::default() }
    }

    pub fn newest_sequence(&self) -> io::Result<u64> {
        (0..EVENT_LANES).try_fold(0, |newest, lane| Ok(self.ring.newest(lane)?.sequence.max(newest)))
    }

    pub fn next(&mut self) -> io::Result<Option<Followed>> {
        const ATTEMPTS_AT_A_TORN_RECORD: usize = 3;
        if self.oldest()?.is_none() {
            return Ok(None);
        }
        // An older event can land in a lane just after it was looked at. A second look finds it.
        for _ in 0..ATTEMPTS_AT_A_TORN_RECORD {
            if let Some((lane, event)) = self.oldest()?.filter(|(_, event)| event.sequence == event.sequence_again) {
                let missed = event.lane_sequence - self.taken[lane].lane_sequence - 1;
                self.taken[lane] = event;
                return Ok(Some(Followed { event, lane, missed }));
            }
        }
        Ok(None)
    }

    /// Whether `other` has an event that ours lacks. A daemon that knows both rings writes ours first.
    pub fn is_left_behind_by(&self, other: &EventRing) -> io::Result<bool> {
        if other.0.id() == self.ring.0.id() {
            return Ok(false);
        }
        for lane in 0..EVENT_LANES {
            let newest = other.newest(lane)?;
            if newest.sequence != 0 && !holds(&self.ring, lane, &newest)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Keeps its place if the ring is a copy of ours, and otherwise starts at its beginning.
    pub fn move_to(&mut self, ring: EventRing) -> io::Result<()> {
        for (lane, taken) in self.taken.iter().enumerate() {
            if taken.sequence != 0 && holds(&ring, lane, taken)? {
                self.ring = ring;
                return Ok(());
            }
        }
        *self = Self::new(ring);
        Ok(())
    }

    /// The oldest that is still there and has not been taken, with its lane.
    fn oldest(&self) -> io::Result<Option<(usize, EventRecord)>> {
        let mut oldest: Option<(usize, EventRecord)> = None;
        for (lane, taken) in self.taken.iter().map(|event| event.lane_sequence).enumerate() {
            let mut event = self.ring.at(lane, taken + 1)?;
            if event.lane_sequence > taken + 1 {
                let newest = self.ring.newest(lane)?.lane_sequence;
                event = self.ring.at(lane, newest.saturating_sub(EVENT_LANE_SIZE) + 1)?;
            }
            if event.lane_sequence > taken && oldest.is_none_or(|(_, known)| event.sequence < known.sequence) {
                oldest = Some((lane, event));
            }
        }
        Ok(oldest)
    }
}

fn holds(ring: &EventRing, lane: usize, event: &EventRecord) -> io::Result<bool> {
    Ok(ring.at(lane, event.lane_sequence)? == *event)
}
