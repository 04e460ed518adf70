//! Numbers events, appends them to gpu_events, and tells tracers of each.

use crate::maps::{EventRing, MapSet};
use crate::schema::{EVENT_LANE_SIZE, EVENT_LANES, EventRecord, QueuedEvent, event_place, spec};
use std::io;

#[derive(Default)]
pub struct EventWriter {
    rings: Vec<EventRing>,
    sequence: u64,
    lane_sequences: [u64; EVENT_LANES],
}

impl EventWriter {
    /// The numbers go on from whatever the maps hold.
    pub fn follow(&mut self, maps: &MapSet) -> io::Result<()> {
        self.rings.retain(|ring| maps.named(spec::GPU_EVENTS).any(|map| map.id() == ring.0.id()));
        let known_rings = self.rings.len();
        for map in maps.named(spec::GPU_EVENTS) {
            if self.rings.iter().all(|ring| ring.0.id() != map.id()) {
                self.rings.push(EventRing::new(map.clone())?);
            }
        }
        if self.rings.len() > known_rings {
            (0..EVENT_LANES).try_for_each(|lane| self.level_lane(lane))?;
        }
        Ok(())
    }

    /// Gives every ring the events of the one that is furthest on. Readers would wait for ever at an empty place.
    fn level_lane(&mut self, lane: usize) -> io::Result<()> {
        let ends = self.rings.iter().map(|ring| Ok((ring, ring.newest(lane)?))).collect::<io::Result<Vec<_>>>()?;
        let Some((fullest, newest)) = ends.iter().max_by_key(|(_, end)| end.lane_sequence) else { return Ok(()) };
        self.lane_sequences[lane] = newest.lane_sequence;
        self.sequence = newest.sequence.max(self.sequence);
        let oldest = newest.lane_sequence.saturating_sub(EVENT_LANE_SIZE) + 1;
        for (ring, _) in ends.iter().filter(|(_, end)| end != newest) {
            for lane_sequence in oldest..=newest.lane_sequence {
                ring.0.update(&[event_place(lane, lane_sequence)], &[fullest.at(lane, lane_sequence)?])?;
            }
        }
        Ok(())
    }

    /// The number of the newest event.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub fn append(&mut self, QueuedEvent { lane, record }: QueuedEvent) -> io::Result<()> {
        let lane = lane as usize;
        let (sequence, lane_sequence) = (self.sequence.wrapping_add(1), self.lane_sequences[lane].wrapping_add(1));
        let record = EventRecord { sequence, sequence_again: sequence, lane_sequence, ..record };
        for ring in &self.rings {
            ring.0.update(&[event_place(lane, lane_sequence)], &[record])?;
        }
        // Only now: a place that was skipped would hold its readers up.
        self.sequence = sequence;
        self.lane_sequences[lane] = lane_sequence;
        fire_probe(&record);
        Ok(())
    }
}

/// A USDT probe is one no-op instruction, and a note in the binary that says where. It is kept to one place.
#[inline(never)]
#[allow(unsafe_code)]
fn fire_probe(event: &EventRecord) {
    // A tracer reads the record, which the compiler cannot know.
    let event = std::hint::black_box(event);
    probe::probe!(gpu_ebpf_bridge, event, event.kind, event.device, event.value, event.pid, std::ptr::from_ref(event));
}
