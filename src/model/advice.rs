//! What to tell an operator of each fault and warning. docs/health.md has the same table.

use super::{Fault, Severity, Verdict, Warning, Xid};
use crate::support::problem::Problem;

const RESET: &str = "drain the GPU and reset it";
const REBOOT: &str = "drain the node and reboot it; if it happens again, replace the GPU";
const REPLACE: &str = "drain the GPU and replace it";

impl Xid {
    /// The cause goes on from "GPU 1 ".
    pub fn advice(self) -> Problem {
        let (meaning, remedy) = match (self.0, self.severity()) {
            (0, _) => return Problem::new("was reset by its driver", "restart the jobs that were on it"),
            (48, _) => ("an uncorrectable memory error", RESET),
            (63, _) => ("a memory row that was marked for repair", "reset the GPU when it is next free"),
            (64, _) => ("a failed memory repair", REPLACE),
            (74, _) => ("an NVLink error", RESET),
            (79, _) => ("a fall off the bus", REBOOT),
            (94, _) => ("a memory error that was contained", "restart the job that it hit"),
            (95, _) => ("a memory error that was not contained", RESET),
            (109, _) => ("a context switch that timed out", "restart the job"),
            (119 | 120, _) => ("a failure of its firmware", RESET),
            (154, _) => ("a change of its recovery action", "nothing, unless that action asks for more"),
            (_, Severity::Harmless) => ("which is harmless", "nothing needs doing"),
            (_, Severity::Application) => ("an application's fault", "restart the job"),
            (_, Severity::Warning) => ("an error that it corrected", "watch whether it happens again"),
            (_, Severity::Fault) => ("a fault of the GPU or its driver", RESET),
        };
        Problem::new(format!("raised Xid {self}, {meaning}"), remedy)
    }
}

impl Fault {
    /// The cause goes on from "GPU 1 ".
    pub fn advice(self, verdict: &Verdict) -> Problem {
        let (cause, remedy) = match self {
            Self::Xid => return verdict.fault_xid.advice(),
            Self::RecoveryAction if verdict.recovery_action == 2 => ("needs a reboot, says its driver", REBOOT),
            Self::RecoveryAction | Self::ResetRequired => ("needs a reset, says its driver", RESET),
            Self::UncorrectedEcc => {
                ("has uncorrected memory errors", "drain the GPU and reset it; if they return, replace it")
            }
            Self::RemapFailure => ("has failed to remap a memory row", REPLACE),
            Self::RetiredPages => ("has retired as many memory pages as it can", REPLACE),
            Self::Fabric => {
                ("has no working NVLink fabric", "see the fabric manager's log, then drain the GPU and reset it")
            }
            Self::Lost => ("is lost", REBOOT),
            Self::Missing => ("is missing: the driver no longer counts it", REBOOT),
        };
        Problem::new(cause, remedy)
    }
}

impl Warning {
    /// The cause goes on from "GPU 1 ".
    pub fn advice(self) -> Problem {
        let (cause, remedy) = match self {
            Self::Xid => {
                ("has lately had an error that it rode out", "restart any job that failed; --events has details")
            }
            Self::RecoveryAction => ("needs a recovery short of a reset", "see GPU Recovery Action in nvidia-smi -q"),
            Self::RemapPending => ("has a memory repair pending", "reset it when it is next free"),
            Self::Fabric => ("has an NVLink fabric that is degraded or not ready", "see the fabric manager's log"),
            Self::LinkWidth => ("has a PCIe link below its full width", "reseat it, or check the slot"),
            Self::PcieReplays => ("has many PCIe replays", "reseat it, or check the slot"),
            Self::NvlinkErrors => ("has new NVLink errors", "check its bridge or cables if they go on"),
            Self::PowerBrake => ("is held back by a lasting power brake", "check the node's power supplies"),
            Self::HardwareSlowdown => ("is held back by a lasting hardware slowdown", "check its cooling and power"),
            Self::BusyWithoutProcess => ("is busy with no process on it", "reset it if that lasts"),
            Self::ProcessesUnknown => ("has processes that cannot be listed", "see the bridge's log"),
        };
        Problem::new(cause, remedy)
    }
}
