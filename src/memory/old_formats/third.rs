//! gpu_checkpoint, as format 3 wrote it: a header, the status, two lists of GPUs, the processes and the events.

use crate::model::MAX_GPUS;
use crate::schema::{DeviceInfo, QueuedEvent, Status, take};
use crate::support::text::Text;
use bytemuck::{Pod, Zeroable};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Header {
    version: u32,
    _pad: u32,
    process_count: u32,
    event_count: u32,
    stepped_at_ns: u64,
    last_event_written: u64,
    _reserved: [u64; 12],
}

/// What the ledger knows of a GPU beyond its gpu_device_info. A time of 0 means never.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SavedGpu {
    pub flags: u32,
    pub logged_fault: u32,
    pub energy_mj: u64,
    pub uncorrected_errors: u64,
    pub replays_rose_at_ns: u64,
    pub nvlink_errors_rose_at_ns: u64,
    pub widest_link: u64,
    pub most_nvlinks: u64,
    pub logged_action: u64,
    pub read_action: u64,
    pub _reserved: [u64; 7],
}

impl SavedGpu {
    pub const WAS_RESET: u32 = 1;
    pub const HAS_ENERGY: u32 = 1 << 1;
    pub const HAS_UNCORRECTED_ERRORS: u32 = 1 << 2;
}

/// The sets of GPUs have one bit for each place in the checkpoint's own list.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct SavedProcess {
    pub pid: u32,
    pub flags: u32,
    pub listed_on: u16,
    pub unseen_on: u16,
    pub ever_on: u16,
    pub _pad: u16,
    pub started_at_ns: u64,
    pub cgroup_id: u64,
    pub peak_memory: u64,
    pub born_ns: u64,
    pub first_seen_ns: u64,
    pub name: Text<16>,
    pub _reserved: [u64; 3],
}

impl SavedProcess {
    pub const HAS_START_TIME: u32 = 1;
    pub const HAS_ENDED: u32 = 1 << 1;
    pub const CGROUP_IS_IN_DOUBT: u32 = 1 << 2;
    /// It was found by a release that wrote no events.
    pub const LACKS_START_EVENT: u32 = 1 << 3;
}

pub struct OldCheckpoint {
    pub status: Status,
    pub device_info: [DeviceInfo; MAX_GPUS],
    pub gpus: [SavedGpu; MAX_GPUS],
    pub processes: Vec<SavedProcess>,
    pub events: Vec<QueuedEvent>,
    /// 0 if it is not known.
    pub stepped_at_ns: u64,
    pub last_event_written: u64,
}

impl OldCheckpoint {
    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let header = take::<Header>(rest).filter(|header| header.version == VERSION)?;
        Some(Self {
            status: take(rest)?,
            device_info: take(rest)?,
            gpus: take(rest)?,
            processes: (0..header.process_count).map(|_| take(rest)).collect::<Option<_>>()?,
            events: (0..header.event_count).map(|_| take(rest)).collect::<Option<_>>()?,
            stepped_at_ns: header.stepped_at_ns,
            last_event_written: header.last_event_written,
        })
    }
}

pub fn checkpoint_length(mut first_page: &[u8]) -> usize {
    let header = take::<Header>(&mut first_page).unwrap_or_default();
    size_of::<Header>()
        + size_of::<Status>()
        + MAX_GPUS * (size_of::<DeviceInfo>() + size_of::<SavedGpu>())
        + header.process_count as usize * size_of::<SavedProcess>()
        + header.event_count as usize * size_of::<QueuedEvent>()
}
