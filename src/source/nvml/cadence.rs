//! How often each reading is taken, and what becomes of it when taking it fails.

use super::error::{Error, Result};
use crate::model::{Kind, Metric};
use crate::source::Tick;
use crate::support::clock::{self, MILLISECOND, SECOND};

/// How long a value outlives the first failure to read it again.
pub const HOLD_NS: u64 = SECOND;
/// The longest wait before asking again for something that is "not supported". MIG mode can change the answer.
const RARELY_NS: u64 = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    MigMode,
    Utilization,
    Memory,
    Power,
    Throttle,
    Temperature,
    SmClock,
    MemClock,
    Encoder,
    Decoder,
    Nvlink,
    EccCorrected,
    EccUncorrected,
    Fan,
    ComputeMode,
    PowerLimit,
    Energy,
    List(Kind),
    ProcessLoad,
    PcieTx,
    PcieRx,
}

pub struct Row {
    pub reading: Reading,
    /// At least this often, or at every tick if ticks are rarer.
    pub period_ns: u64,
    pub fills: &'static [Metric],
}

const fn row(reading: Reading, period_ms: u64, fills: &'static [Metric]) -> Row {
    Row { reading, period_ns: period_ms * MILLISECOND, fills }
}

const EVERY_TICK: u64 = 0;

/// Taken in this order. Utilization decides whether the GPU is readable at all, and depends on the MIG mode.
pub const BEFORE_PUBLISHING: [Row; 21] = [
    row(Reading::MigMode, 1000, &[Metric::MigEnabled]),
    row(Reading::Utilization, EVERY_TICK, &[Metric::SmUtil, Metric::MemUtil]),
    row(Reading::Memory, EVERY_TICK, &[Metric::MemTotal, Metric::MemUsed, Metric::MemReserved]),
    row(Reading::Power, EVERY_TICK, &[Metric::Power]),
    row(Reading::Throttle, EVERY_TICK, &[Metric::Throttle]),
    row(Reading::List(Kind::Compute), EVERY_TICK, &[]),
    row(Reading::List(Kind::Graphics), 500, &[]),
    row(Reading::List(Kind::Mps), 500, &[]),
    row(Reading::ProcessLoad, 250, &[]),
    row(Reading::Temperature, 500, &[Metric::Temperature]),
    row(Reading::SmClock, 500, &[Metric::SmClock]),
    row(Reading::MemClock, 500, &[Metric::MemClock]),
    row(Reading::Encoder, 1000, &[Metric::Encoder]),
    row(Reading::Decoder, 1000, &[Metric::Decoder]),
    row(Reading::Nvlink, 1000, &[Metric::NvlinkTx, Metric::NvlinkRx]),
    row(Reading::EccCorrected, 1000, &[Metric::EccCorrected]),
    row(Reading::EccUncorrected, 1000, &[Metric::EccUncorrected]),
    row(Reading::Fan, 1000, &[Metric::Fan]),
    row(Reading::ComputeMode, 1000, &[Metric::ComputeMode]),
    row(Reading::PowerLimit, 1000, &[Metric::PowerLimit]),
    row(Reading::Energy, 1000, &[Metric::Energy]),
];

/// Each of these blocks for 20 ms.
pub const AFTER_PUBLISHING: [Row; 2] =
    [row(Reading::PcieTx, 2000, &[Metric::PcieTx]), row(Reading::PcieRx, 2000, &[Metric::PcieRx])];

impl Row {
    pub fn period_in_ticks(&self, tick: &Tick) -> u64 {
        (self.period_ns / tick.interval_ns).max(1)
    }
}

pub enum Outcome {
    Fresh,
    /// The read failed, and the previous value still stands.
    Held(Error),
    Gone(Error),
}

/// The schedule of one reading on one GPU. The default is due at once.
#[derive(Clone, Copy, Default)]
pub struct Timer {
    pub due_tick: u64,
    /// A failure that has outlasted the hold.
    pub lasting_error: Option<Error>,
    has_value: bool,
    failing_since_ns: Option<u64>,
    absent_pause_ticks: u64,
}

impl Timer {
    /// Takes note of an attempt. Timers with different `stagger` fall due on different ticks.
    pub fn record(&mut self, result: Result<()>, row: &Row, tick: &Tick, stagger: u64) -> Outcome {
        let period = row.period_in_ticks(tick);
        self.due_tick = tick.number + period - (tick.number + stagger) % period;
        let Err(error) = result else {
            *self = Self { due_tick: self.due_tick, has_value: true, ..Self::default() };
            return Outcome::Fresh;
        };
        let hold_ends_ns = *self.failing_since_ns.get_or_insert(tick.started_ns) + HOLD_NS;
        let hold_is_over = clock::boot_ns().saturating_add(tick.interval_ns) > hold_ends_ns;
        if self.has_value && !hold_is_over {
            self.due_tick = tick.number + 1;
            return Outcome::Held(error);
        }
        self.has_value = false;
        self.lasting_error = hold_is_over.then_some(error);
        if error.is_absent() {
            // Doubling lets a passing "not supported" cost little more time than it lasted.
            self.absent_pause_ticks = (self.absent_pause_ticks * 2).min(RARELY_NS / tick.interval_ns).max(period);
            self.due_tick = tick.number + self.absent_pause_ticks;
        }
        Outcome::Gone(error)
    }

    pub fn ask_again_now(&mut self) {
        (self.due_tick, self.absent_pause_ticks) = (0, 0);
    }
}
