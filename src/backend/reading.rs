//! Everything that is asked of a GPU, and how often.

use crate::model::{Kind, Metric};
use crate::support::clock::{MILLISECOND, SECOND};

pub struct Row {
    pub name: &'static str,
    /// At least this often on a quick driver, or at every tick if ticks are rarer.
    pub period_ns: u64,
    pub fills: &'static [Metric],
}

macro_rules! readings {
    ($($(#[$doc:meta])* $reading:ident: $name:literal, $period_ms:expr, [$($metric:ident),*];)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reading { $($(#[$doc])* $reading,)* }

        impl Reading {
            pub const ALL: &[Self] = &[$(Self::$reading,)*];
            const ROWS: &[Row] =
                &[$(Row { name: $name, period_ns: $period_ms * MILLISECOND, fills: &[$(Metric::$metric),*] },)*];
        }
    };
}

const EVERY_TICK: u64 = 0;
const HEALTH_PERIOD: u64 = 10_000;

// A GPU that has just been opened is asked in this order.
readings! {
    /// Makes no call once all of it is known.
    Identity: "identity", 1000, [];
    /// Comes with the identity, because it decides how the rest is read.
    MigMode: "mig-mode", 1000, [MigEnabled];
    Utilization: "utilization", EVERY_TICK, [SmUtil, MemUtil];
    ComputeList: "compute-list", EVERY_TICK, [];
    Memory: "memory", EVERY_TICK, [MemTotal, MemUsed, MemReserved];
    Power: "power", EVERY_TICK, [Power];
    Throttle: "throttle", EVERY_TICK, [Throttle];
    GraphicsList: "graphics-list", 500, [];
    MpsList: "mps-list", 500, [];
    ProcessLoad: "process-utilization", 250, [];
    /// Makes no call while the GPU's events are being watched.
    XidWatch: "xids", 1000, [];
    /// Before the clocks, which are checked against it.
    Limits: "limits", 60_000, [MaxSmClock, MaxMemClock, MaxLinkWidth];
    Recovery: "recovery-action", 1000, [RecoveryAction];
    /// Taken only while `MigEnabled` is 1.
    Partitions: "partitions", 1000, [];
    Profiling: "profiling", 1000, [SmActive, TensorActive, Occupancy, DramActive, ProfiledPcieTx, ProfiledPcieRx];
    Temperature: "temperature", 500, [Temperature];
    SmClock: "sm-clock", 500, [SmClock];
    MemClock: "mem-clock", 500, [MemClock];
    Encoder: "encoder", 1000, [Encoder];
    Decoder: "decoder", 1000, [Decoder];
    Nvlink: "nvlink", 1000, [NvlinkTx, NvlinkRx];
    EccCorrected: "ecc-corrected", 1000, [EccCorrected];
    EccUncorrected: "ecc-uncorrected", 1000, [EccUncorrected, EccDeferred];
    Fan: "fan", 1000, [Fan];
    ComputeMode: "compute-mode", 1000, [ComputeMode];
    PowerLimit: "power-limit", 1000, [PowerLimit];
    Energy: "energy", 1000, [Energy];
    MemoryRepairs: "memory-repairs", HEALTH_PERIOD, [RemapPending, RemapFailed, RetiredPages];
    UnitRepairs: "unit-repairs", HEALTH_PERIOD, [RepairPending];
    SramErrors: "sram-errors", HEALTH_PERIOD, [SramThresholdExceeded];
    UnrepairableMemory: "unrepairable-memory", HEALTH_PERIOD, [UnrepairableMemory];
    Fabric: "fabric", HEALTH_PERIOD, [FabricStarting, FabricDegraded, FabricFailed];
    NvlinkState: "nvlink-state", HEALTH_PERIOD, [NvlinksUp];
    LinkWidth: "link-width", HEALTH_PERIOD, [LinkWidth];
    LinkErrors: "link-errors", HEALTH_PERIOD, [PcieReplays, NvlinkErrors];
    PcieTx: "pcie-tx", 2000, [PcieTx];
    PcieRx: "pcie-rx", 2000, [PcieRx];
}

// A metric that no reading fills would be absent for ever.
const _: () = {
    let (mut filled, mut row) = (0u128, 0);
    while row < Reading::ROWS.len() {
        let mut rest = Reading::ROWS[row].fills;
        while let [metric, others @ ..] = rest {
            filled |= 1 << *metric as u32;
            rest = others;
        }
        row += 1;
    }
    assert!(filled.count_ones() as usize == Metric::COUNT, "a metric is in no reading's row");
};

impl Reading {
    pub const COUNT: usize = Self::ALL.len();
    pub const AT_OPENING: [Self; 2] = [Self::Identity, Self::MigMode];
    /// What freshness needs. The others are *secondary*, and are taken as time allows.
    pub const PRIMARY: [Self; 2] = [Self::Utilization, Self::ComputeList];
    /// Any of these shows that a GPU which gives neither primary reading is there.
    pub const SIGNS_OF_LIFE: [Self; 3] = [Self::Memory, Self::Power, Self::Throttle];

    /// Each of these can show a fault, so no GPU is fit before it has given them or has said that it lacks them.
    pub const SIGNS_OF_FAULTS: [Self; 6] = [
        Self::Recovery,
        Self::EccUncorrected,
        Self::MemoryRepairs,
        Self::SramErrors,
        Self::UnrepairableMemory,
        Self::Fabric,
    ];

    pub fn row(self) -> &'static Row {
        &Self::ROWS[self as usize]
    }

    pub fn is_primary(self) -> bool {
        Self::PRIMARY.contains(&self)
    }

    pub fn list(self) -> Option<Kind> {
        match self {
            Self::ComputeList => Some(Kind::Compute),
            Self::GraphicsList => Some(Kind::Graphics),
            Self::MpsList => Some(Kind::Mps),
            _ => None,
        }
    }

    pub fn period_ns(self, interval_ns: u64) -> u64 {
        self.row().period_ns.max(interval_ns)
    }

    /// A value that is older than this is absent.
    pub fn lifetime_ns(self, interval_ns: u64) -> u64 {
        // The schedule serves values before they expire, so this is also how soon a fault shows on a slow driver.
        let is_about_health = self == Self::Recovery || self.row().period_ns == HEALTH_PERIOD * MILLISECOND;
        self.period_ns(interval_ns).saturating_mul(if is_about_health { 3 } else { 5 }).max(3 * SECOND)
    }
}

#[derive(Clone, Copy, Default)]
pub struct ReadingSet(u64);

impl ReadingSet {
    pub fn contains(self, reading: Reading) -> bool {
        self.0 >> reading as u32 & 1 == 1
    }

    pub fn set(&mut self, reading: Reading, is_member: bool) {
        self.0 = self.0 & !(1 << reading as u32) | u64::from(is_member) << reading as u32;
    }

    pub fn iter(self) -> impl Iterator<Item = Reading> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let lowest = *Reading::ALL.get(rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(lowest)
        })
    }
}
