//! The tables of faults, warnings and doubts. docs/development.md says how to add one.

use super::header::{
    DOUBT_ERRORS_UNHEARD, DOUBT_MOCK, DOUBT_UNEXAMINED, FAULT_FABRIC, FAULT_LOST, FAULT_MISSING, FAULT_RECOVERY_ACTION,
    FAULT_REMAP_FAILURE, FAULT_RESET_REQUIRED, FAULT_RETIRED_PAGES, FAULT_SRAM_THRESHOLD, FAULT_UNCORRECTED_ECC,
    FAULT_UNREPAIRABLE_MEMORY, FAULT_XID, WARN_BUSY_WITHOUT_PROCESS, WARN_CORRECTED_ECC, WARN_DEFERRED_ECC,
    WARN_FABRIC, WARN_HW_SLOWDOWN, WARN_LINK_WIDTH, WARN_NVLINK_DOWN, WARN_NVLINK_ERRORS, WARN_PCIE_REPLAYS,
    WARN_POWER_BRAKE, WARN_PROCESSES_UNKNOWN, WARN_RECOVERY_ACTION, WARN_REMAP_PENDING, WARN_REPAIR_PENDING, WARN_XID,
};
use crate::support::problem::Problem;

pub(super) const RESET: &str = "drain the GPU and reset it";
pub(super) const REBOOT: &str = "drain the node and reboot it; if it happens again, replace the GPU";
pub(super) const REPLACE: &str = "drain the GPU and replace it";

/// What faults, warnings and doubts have in common.
pub trait Member: Copy + 'static {
    const ALL: &[Self];

    /// Its bit in the maps.
    fn bit(self) -> u32;
    /// Its name in tables, JSON, metrics and flags.
    fn name(self) -> &'static str;
    /// The cause continues a sentence that begins "GPU 1 ".
    fn general_advice(self) -> Problem;
}

/// A row is `Variant = HEADER_CONSTANT, "name", "cause", "remedy";`.
macro_rules! causes {
    ($type:ident { $($variant:ident = $bit:ident, $name:literal, $cause:literal, $remedy:expr;)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum $type { $($variant = $bit,)* }

        impl Member for $type {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            fn bit(self) -> u32 {
                self as u32
            }

            fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn general_advice(self) -> Problem {
                match self { $(Self::$variant => Problem::new($cause, $remedy),)* }
            }
        }
    };
}

causes!(Fault {
    Xid = FAULT_XID, "xid", "raised an Xid that is a fault", RESET;
    RecoveryAction = FAULT_RECOVERY_ACTION, "recovery-action", "needs a reset, says its driver", RESET;
    UncorrectedEcc = FAULT_UNCORRECTED_ECC, "uncorrected-ecc",
        "has uncorrected memory errors", "drain the GPU and reset it; if they return, replace it";
    RemapFailure = FAULT_REMAP_FAILURE, "remap-failure", "has failed to remap a memory row", REPLACE;
    RetiredPages = FAULT_RETIRED_PAGES, "retired-pages", "has retired as many memory pages as it can", REPLACE;
    Fabric = FAULT_FABRIC, "fabric",
        "has no working NVLink fabric", "see the fabric manager's log, then drain the GPU and reset it";
    ResetRequired = FAULT_RESET_REQUIRED, "reset-required", "needs a reset, says its driver", RESET;
    Lost = FAULT_LOST, "lost", "is lost", REBOOT;
    Missing = FAULT_MISSING, "missing", "is missing: the driver does not count it", REBOOT;
    SramThreshold = FAULT_SRAM_THRESHOLD, "sram-threshold", "has had more SRAM errors than NVIDIA allows", REPLACE;
    UnrepairableMemory = FAULT_UNREPAIRABLE_MEMORY, "unrepairable-memory", "has memory that cannot be repaired", REPLACE;
});

causes!(Warning {
    Xid = WARN_XID, "xid",
        "recovered from an error in the last 10 minutes", "restart any job that failed";
    RecoveryAction = WARN_RECOVERY_ACTION, "recovery-action",
        "needs a recovery short of a reset", "see GPU Recovery Action in nvidia-smi -q";
    RemapPending = WARN_REMAP_PENDING, "remap-pending", "has a memory repair pending", "reset it when it is next free";
    Fabric = WARN_FABRIC, "fabric",
        "has an NVLink fabric that is degraded or not ready", "see the fabric manager's log";
    LinkWidth = WARN_LINK_WIDTH, "link-width", "has a PCIe link that is narrower than it was, or than its neighbours'", "reseat it, or check the slot";
    PcieReplays = WARN_PCIE_REPLAYS, "pcie-replays", "has many PCIe replays", "reseat it, or check the slot";
    NvlinkErrors = WARN_NVLINK_ERRORS, "nvlink-errors",
        "has new NVLink errors", "check its bridge or cables if they go on";
    PowerBrake = WARN_POWER_BRAKE, "power-brake",
        "is held back by a lasting power brake", "check the node's power supplies";
    HardwareSlowdown = WARN_HW_SLOWDOWN, "hw-slowdown",
        "is held back by a lasting hardware slowdown", "check its cooling and power";
    BusyWithoutProcess = WARN_BUSY_WITHOUT_PROCESS, "busy-without-process",
        "is busy with no process on it", "reset it if that lasts";
    ProcessesUnknown = WARN_PROCESSES_UNKNOWN, "processes-unknown",
        "has processes that cannot be listed", "see the bridge's log";
    RepairPending = WARN_REPAIR_PENDING, "repair-pending",
        "has a repair of a memory channel or a TPC pending", "reset it when it is next free";
    NvlinkDown = WARN_NVLINK_DOWN, "nvlink-down",
        "has lost NVLinks that were up", "reset it; if they stay down, check its bridge or cables";
    DeferredEcc = WARN_DEFERRED_ECC, "deferred-ecc",
        "has poisoned memory that nothing has read yet", "reset it when it is next free";
    CorrectedEcc = WARN_CORRECTED_ECC, "corrected-ecc",
        "is correcting many memory errors", "reset it when it is next free; if they go on, replace it";
});

causes!(Doubt {
    Mock = DOUBT_MOCK, "mock", "is made up: the bridge has turned to MOCK data", "run the bridge with --mode=real";
    ErrorsUnheard = DOUBT_ERRORS_UNHEARD, "errors-unheard",
        "could fail unheard: its errors reach the bridge by no way", "let the bridge read the kernel log";
    Unexamined = DOUBT_UNEXAMINED, "unexamined",
        "has not given all its health readings", "try again; if that lasts, see the bridge's log";
});

#[test]
fn every_cause_is_in_the_manual() {
    let manual = include_str!("../../docs/health.md");
    let names = Fault::ALL.iter().map(|fault| fault.name()).chain(Warning::ALL.iter().map(|warning| warning.name()));
    for name in names.chain(Doubt::ALL.iter().map(|doubt| doubt.name())) {
        assert!(manual.contains(&format!("\n| `{name}` |")), "docs/health.md has no row for {name}");
    }
}
