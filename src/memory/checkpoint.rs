//! A ledger as bytes: a header, the ledger in MessagePack, and the events that were about to be written.

use crate::ledger::Ledger;
use crate::schema::{EVENT_LANES, Page, QueuedEvent, take};
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};

const VERSION: u32 = 4;
/// Enough for each process that the maps hold to start at one step.
const MOST_EVENTS: usize = 4096;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Header {
    version: u32,
    is_mock: u32,
    ledger_bytes: u32,
    event_count: u32,
    last_event_written: u64,
}

pub struct Checkpoint {
    pub ledger: Ledger,
    pub stamp: Stamp,
    /// Those that were to follow `stamp.last_event_written`.
    pub events: Vec<QueuedEvent>,
}

#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub is_mock: bool,
    /// The sequence number of the newest event in gpu_events when the checkpoint was made.
    pub last_event_written: u64,
}

impl Checkpoint {
    /// Whole pages. `expected_bytes` saves growing the buffer.
    pub fn encode(ledger: &Ledger, stamp: Stamp, events: &[QueuedEvent], expected_bytes: usize) -> Vec<u8> {
        let events = &events[..events.len().min(MOST_EVENTS)];
        let mut bytes = Vec::with_capacity(expected_bytes);
        bytes.resize(size_of::<Header>(), 0);
        // Writing to memory cannot fail.
        let _ = rmp_serde::encode::write(&mut bytes, ledger);
        let header = Header {
            version: VERSION,
            is_mock: stamp.is_mock.into(),
            ledger_bytes: (bytes.len() - size_of::<Header>()) as u32,
            event_count: events.len() as u32,
            last_event_written: stamp.last_event_written,
        };
        bytes[..size_of::<Header>()].copy_from_slice(bytes_of(&header));
        bytes.extend_from_slice(cast_slice(events));
        bytes.resize(bytes.len().next_multiple_of(size_of::<Page>()), 0);
        bytes
    }

    /// None if the bytes hold none that this release can read.
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let header = take::<Header>(&mut bytes).filter(|header| header.version == VERSION)?;
        Some(Self {
            ledger: rmp_serde::from_slice(bytes.split_off(..header.ledger_bytes as usize)?).ok()?,
            stamp: Stamp { is_mock: header.is_mock != 0, last_event_written: header.last_event_written },
            events: (0..header.event_count).map(|_| take(&mut bytes)).collect::<Option<_>>()?,
        })
    }

    /// The events that its daemon did not get to write, given the number of the newest one that it did.
    pub fn unwritten_events(&self, newest_sequence: u64) -> Vec<QueuedEvent> {
        let written = newest_sequence.saturating_sub(self.stamp.last_event_written) as usize;
        self.events.iter().skip(written).filter(|event| event.lane < EVENT_LANES as u64).copied().collect()
    }
}

pub fn length_in_bytes(mut first_page: &[u8]) -> usize {
    let header = take::<Header>(&mut first_page).unwrap_or_default();
    size_of::<Header>() + header.ledger_bytes as usize + header.event_count as usize * size_of::<QueuedEvent>()
}
