//! What amdgpu and Intel's drivers each answer in their own way.

use super::card_files::CardFiles;
use crate::backend::failure::Failure;
use crate::backend::reading::Reading;
use crate::model::{Load, throttle};

/// In the order of the reading's row. No reading that a card has fills more.
pub type Values = [Option<u64>; 2];

pub const MOST_BYTES: u64 = 1 << 50;
pub const MOST_CELSIUS: u64 = 200;
pub const MOST_WATTS: u64 = 10_000;
pub const MOST_MHZ: u64 = 30_000;
pub const MICRO: u64 = 1_000_000;

pub use throttle::{POWER_CAP, SW_THERMAL};
/// With "hardware slowdown", as NVIDIA's GPUs report it.
pub const HW_THERMAL: u64 = throttle::HW_THERMAL | throttle::HW_SLOWDOWN;

pub struct ReadContext<'a> {
    pub files: &'a CardFiles,
    pub interval_ns: u64,
    /// The sum over all clients, if it is known.
    pub clients_load: Option<Load>,
}

pub trait Sensors: Send {
    /// Once a tick while the GPU is awake, before `read`. Returns its utilization.
    fn sample(&mut self, context: &ReadContext<'_>) -> Result<Values, Failure>;

    fn read(&mut self, reading: Reading, context: &ReadContext<'_>) -> Result<Values, Failure>;

    /// The GPU is not to be asked for now. Whatever was sampled is dropped.
    fn rest(&mut self);

    /// Must not ask the GPU anything.
    fn read_at_rest(&mut self, _reading: Reading, _files: &CardFiles) -> Result<Values, Failure> {
        Ok([None; 2])
    }

    /// The highest utilization that an idle GPU shows.
    fn idle_pct(&self) -> u64 {
        0
    }

    /// Whether its memory is the host's. None until that is known.
    fn is_apu(&self) -> Option<bool> {
        None
    }

    /// The average busy percentage of each compute die since the last call.
    fn take_die_activity(&mut self) -> [Option<u8>; 8] {
        [None; _]
    }
}

pub fn one(value: u64) -> Values {
    [Some(value), None]
}
