//! Where snapshots come from. Nothing here knows of BPF.

pub mod host;
mod mock;
pub mod nvml;

pub use mock::Mock;

use crate::model::Pid;
use crate::support::clock::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Auto,
    Real,
    Mock,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceOptions {
    pub mode: Mode,
    pub interval_ns: u64,
    pub library: nvml::LibrarySearch,
    pub symlink_devices: bool,
    pub idle_if_no_gpu: bool,
    pub mock_pids: Vec<Pid>,
}

/// One turn of the poll loop.
#[derive(Clone, Copy, Default)]
pub struct Tick {
    /// Counts intervals, the skipped ones too.
    pub number: u64,
    pub interval_ns: u64,
    pub started_ns: u64,
    pub offset: Offset,
}
