//! Where snapshots come from. Nothing here knows of BPF.

pub mod host;
mod mock;
pub mod nvml;
mod snapshot;

pub use mock::Mock;
pub use snapshot::*;

use crate::support::clock::Offset;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Auto,
    Real,
    Mock,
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
