//! The contents of gpu_checkpoint: what the next daemon needs if this one ends, and how that is laid out in pages.
//!
//! The pages hold a `Header`, the status, the two lists of GPUs, the processes and the events, with no space between.
//! Later releases must read this layout, so a new field takes reserved space.

use super::layout::{Plain, bytes_of, plain_struct, take};
use super::spec;
use super::structs::{DeviceInfo, EventRecord, Status};
use super::table::Records;
use crate::model::MAX_GPUS;
use crate::support::text::Text;

const VERSION: u32 = 1;
pub const PAGE_BYTES: usize = size_of::<Page>();
const CAPACITY_BYTES: usize = spec::GPU_CHECKPOINT.shape.entries as usize * PAGE_BYTES;
const FIXED_BYTES: usize =
    size_of::<Header>() + size_of::<Status>() + MAX_GPUS * (size_of::<DeviceInfo>() + size_of::<SavedGpu>());
/// Twice what the per-process maps hold. A process past this limit gets a second start after a restart.
const MOST_PROCESSES: usize = 8192;
/// As many as fit beside that many processes.
pub const MOST_EVENTS: usize =
    (CAPACITY_BYTES - FIXED_BYTES - MOST_PROCESSES * size_of::<SavedProcess>()) / size_of::<QueuedEvent>();

pub type Page = [[u64; 32]; 16];

plain_struct!(Header {
    version: u32,
    _pad: u32,
    process_count: u32,
    event_count: u32,
    stepped_at_ns: u64,
    last_event_written: u64,
    _reserved: [u64; 12],
});

// What the ledger knows of a GPU beyond its gpu_device_info. A time of 0 means never.
plain_struct!(SavedGpu {
    flags: u32,
    logged_fault: u32,
    energy_mj: u64,
    uncorrected_errors: u64,
    replays_rose_at_ns: u64,
    nvlink_errors_rose_at_ns: u64,
    widest_link: u64,
    most_nvlinks: u64,
    logged_action: u64,
    read_action: u64,
    _reserved: [u64; 7],
});

impl SavedGpu {
    pub const WAS_RESET: u32 = 1;
    pub const HAS_ENERGY: u32 = 1 << 1;
    pub const HAS_UNCORRECTED_ERRORS: u32 = 1 << 2;
}

// The sets of GPUs have one bit for each place in the checkpoint's own list.
plain_struct!(SavedProcess {
    pid: u32,
    flags: u32,
    listed_on: u16,
    unseen_on: u16,
    ever_on: u16,
    _pad: u16,
    started_at_ns: u64,
    cgroup_id: u64,
    peak_memory: u64,
    born_ns: u64,
    first_seen_ns: u64,
    name: Text<16>,
    _reserved: [u64; 3],
});

impl SavedProcess {
    pub const HAS_START_TIME: u32 = 1;
    pub const HAS_ENDED: u32 = 1 << 1;
    pub const CGROUP_IS_IN_DOUBT: u32 = 1 << 2;
    /// It was found by a release that wrote no events.
    pub const LACKS_START_EVENT: u32 = 1 << 3;
}

// An event that has no sequence numbers yet.
plain_struct!(QueuedEvent { lane: u64, record: EventRecord });

/// The part of the ledger that no public map shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved {
    /// 0 if it is not known.
    pub stepped_at_ns: u64,
    pub gpus: [SavedGpu; MAX_GPUS],
    /// Sorted by PID. It includes those that are unseen, or left out of the maps.
    pub processes: Vec<SavedProcess>,
    /// Those that are still to be written if the daemon ends now, in order.
    pub events: Vec<QueuedEvent>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// Its `sequence` is the one that gpu_status had when the checkpoint was written.
    pub status: Status,
    pub device_info: [DeviceInfo; MAX_GPUS],
    pub saved: Saved,
    /// The sequence number of the newest event in gpu_events at that time.
    pub last_event_written: u64,
}

/// All that a new daemon finds in the maps.
#[derive(Default)]
pub struct Leftovers {
    pub records: Records,
    pub checkpoint: Option<Checkpoint>,
    /// All zeros if there is none.
    pub newest_event: EventRecord,
}

/// Whole pages. `queue` comes before the events of `saved`. What does not fit is left out.
pub fn encode(
    status: Status,
    device_info: &[DeviceInfo; MAX_GPUS],
    saved: &Saved,
    queue: &[QueuedEvent],
    last_event_written: u64,
) -> Vec<u8> {
    let processes = &saved.processes[..saved.processes.len().min(MOST_PROCESSES)];
    let events: Vec<QueuedEvent> = queue.iter().chain(&saved.events).take(MOST_EVENTS).copied().collect();
    let header = Header {
        version: VERSION,
        process_count: processes.len() as u32,
        event_count: events.len() as u32,
        stepped_at_ns: saved.stepped_at_ns,
        last_event_written,
        ..Header::default()
    };
    let padding = vec![0; header.page_count() * PAGE_BYTES - header.length()];
    let lists = [bytes_of(device_info), bytes_of(&saved.gpus), bytes_of(processes), bytes_of(&events), &padding];
    [&[bytes_of(&[header]), bytes_of(&[status])][..], &lists].concat().concat()
}

impl Checkpoint {
    /// None if the pages hold none.
    pub fn decode<Error>(read_page: impl Fn(u32) -> Result<Page, Error>) -> Result<Option<Self>, Error> {
        let header = take::<Header>(&mut bytes_of(&[read_page(0)?]));
        let Some(header) = header.filter(|header| header.version == VERSION && header.length() <= CAPACITY_BYTES)
        else {
            return Ok(None);
        };
        let pages = (0..header.page_count() as u32).map(read_page).collect::<Result<Vec<_>, _>>()?;
        Ok(Self::take(&mut bytes_of(&pages)))
    }

    fn take(rest: &mut &[u8]) -> Option<Self> {
        let header: Header = take(rest)?;
        Some(Self {
            status: take(rest)?,
            device_info: take(rest)?,
            saved: Saved {
                stepped_at_ns: header.stepped_at_ns,
                gpus: take(rest)?,
                processes: (0..header.process_count).map(|_| take(rest)).collect::<Option<_>>()?,
                events: (0..header.event_count).map(|_| take(rest)).collect::<Option<_>>()?,
            },
            last_event_written: header.last_event_written,
        })
    }
}

impl Header {
    fn length(&self) -> usize {
        FIXED_BYTES
            + self.process_count as usize * size_of::<SavedProcess>()
            + self.event_count as usize * size_of::<QueuedEvent>()
    }

    fn page_count(&self) -> usize {
        self.length().div_ceil(PAGE_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> Option<Checkpoint> {
        Checkpoint::decode(|page| take(&mut &bytes[page as usize * PAGE_BYTES..]).ok_or(())).unwrap()
    }

    fn saved(processes: usize, events: usize) -> Saved {
        Saved {
            stepped_at_ns: 5,
            processes: (0..processes as u32).map(|pid| SavedProcess { pid, ..Default::default() }).collect(),
            events: (0..events as u64).map(|lane| QueuedEvent { lane, ..Default::default() }).collect(),
            ..Saved::default()
        }
    }

    #[test]
    fn a_checkpoint_of_any_size_reads_back_as_far_as_it_fits() {
        for (processes, events) in [(0, 0), (1, 1), (3500, 2000), (20_000, 20_000)] {
            let bytes = encode(Status::default(), &Default::default(), &saved(processes, events), &[], 6);
            let saved = saved(processes.min(MOST_PROCESSES), events.min(MOST_EVENTS));
            assert!(bytes.len() <= CAPACITY_BYTES);
            assert!(decode(&bytes) == Some(Checkpoint { saved, last_event_written: 6, ..Default::default() }));
        }
    }

    #[test]
    fn an_empty_or_damaged_map_holds_no_checkpoint() {
        let mut bytes = [0; PAGE_BYTES];
        assert!(decode(&bytes).is_none());
        bytes[..12].copy_from_slice(bytes_of(&[VERSION, 0, u32::MAX]));
        assert!(decode(&bytes).is_none());
    }

    #[test]
    fn the_layout_stays_as_released() {
        let sizes = [size_of::<Header>(), size_of::<SavedGpu>(), size_of::<SavedProcess>(), size_of::<QueuedEvent>()];
        assert_eq!(sizes, [128, 128, 96, 328]);
    }
}
