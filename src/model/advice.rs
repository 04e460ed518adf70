//! What to tell an operator of an Xid, a fault or a warning. Each cause continues a sentence that begins "GPU 1 ".

use super::causes::{REBOOT, REPLACE, RESET};
use super::{Fault, Member, RecoveryAction, Severity, Verdict, Warning, Xid};
use crate::support::clock::{self, Offset};
use crate::support::problem::Problem;

impl Xid {
    /// `severity` is the class that it was given, which need not be the catalogue's.
    pub fn advice(self, severity: Severity) -> Problem {
        Problem::new(self.cause(""), self.remedy(severity))
    }

    /// `when` is empty, or like " at noon".
    fn cause(self, when: &str) -> String {
        let meaning = match (self.0, self.severity()) {
            (0, _) => return format!("was reset by its driver{when}"),
            (1000, _) => return format!("failed to start{when}"),
            (1001, _) => return format!("hung{when}, and its driver could not reset it"),
            (1002, _) => return format!("was lost from the bus{when}, says its driver"),
            (1003, _) => return format!("had a hardware error that could not be corrected{when}"),
            (1004, _) => return "has more bad memory pages than its driver allows".into(),
            _ if self.is_from_switch() => return format!("is on an NVSwitch that raised SXid {self}{when}"),
            _ if self.is_clean_up() => "the clean-up after a job that was stopped",
            (48 | 171 | 172, _) => "an uncorrectable memory error",
            (63, _) => "a memory row that was marked for repair",
            (64, _) => "a failed memory repair",
            (74 | 144..=150, _) => "an NVLink error",
            (78, _) => "a vGPU that did not start",
            (79, _) => "a fall off the bus",
            (94, _) => "a memory error that was contained",
            (95, _) => "a memory error that was not contained",
            (109, _) => "a context switch that timed out",
            (119 | 120, _) => "a failure of its firmware",
            (154, _) => "a change of its recovery action",
            (162..=165, _) => "a notice about power smoothing",
            (176, _) => "many PCIe errors that were corrected",
            (_, Severity::Harmless) => "a notice",
            (_, Severity::Application) => "an application's fault",
            (_, Severity::Warning) => "an error that it corrected",
            (_, Severity::Fault) => "a fault of the GPU or its driver",
        };
        format!("raised Xid {self}{when}, {meaning}")
    }

    fn remedy(self, severity: Severity) -> &'static str {
        match (severity, self.0) {
            (Severity::Fault, 64 | 1004) => REPLACE,
            (Severity::Fault, 79 | 1000..=1002) => REBOOT,
            (Severity::Fault, _) if self.is_from_switch() => "drain the node, then reset all its GPUs and NVSwitches",
            (Severity::Fault, _) => RESET,
            (Severity::Warning, 0) => "restart the jobs that were on it",
            (Severity::Warning, 63) => "reset the GPU when it is next free",
            (Severity::Warning, 78) => "match the guest's driver to the host's",
            (Severity::Warning, 94) => "restart the job that it hit",
            (Severity::Warning, 176) => "reseat it, or check the slot",
            (Severity::Application, _) if self.is_clean_up() => "nothing, unless another error came before it",
            (Severity::Warning, 109) | (Severity::Application, _) => "restart the job",
            (Severity::Warning, _) => "watch whether it happens again",
            (Severity::Harmless, 154) => "nothing, unless that action asks for more",
            (Severity::Harmless, _) => "nothing needs doing",
        }
    }
}

impl Fault {
    /// More exact than the table's, where the verdict has details.
    pub fn advice(self, verdict: &Verdict) -> Problem {
        match self {
            Self::Xid => verdict.fault_xid.advice(Severity::Fault),
            Self::RecoveryAction if RecoveryAction(verdict.recovery_action.into()).needs_reboot() => {
                Problem::new("needs a reboot, says its driver", REBOOT)
            }
            _ => self.general_advice(),
        }
    }
}

impl Warning {
    /// More exact than the table's, where the verdict has details.
    pub fn advice(self, verdict: &Verdict, offset: Offset) -> Problem {
        match self {
            Self::Xid if verdict.warning_xid_at_ns != 0 => {
                let when = format!(" at {}", clock::rfc3339_seconds(offset.to_wall(verdict.warning_xid_at_ns)));
                Problem::new(verdict.warning_xid.cause(&when), verdict.warning_xid.remedy(Severity::Warning))
            }
            _ => self.general_advice(),
        }
    }
}
