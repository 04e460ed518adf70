//! What to tell an operator of an Xid, a fault or a warning. Each cause continues a sentence that begins "GPU 1 ".

use super::causes::{REBOOT, REPLACE, RESET};
use super::{Fault, Member, Severity, Verdict, Warning, Xid};
use crate::support::problem::Problem;

impl Xid {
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
    /// More exact than the table's, where the verdict has details.
    pub fn advice(self, verdict: &Verdict) -> Problem {
        match self {
            Self::Xid => verdict.fault_xid.advice(),
            Self::RecoveryAction if verdict.recovery_action == 2 => {
                Problem::new("needs a reboot, says its driver", REBOOT)
            }
            _ => self.general_advice(),
        }
    }
}

impl Warning {
    pub fn advice(self) -> Problem {
        self.general_advice()
    }
}
