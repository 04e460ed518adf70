//! Xids, and what NVIDIA's catalogue says to do about each.

use super::{InstanceId, Pid};
use crate::support::text::Text;
use serde::{Deserialize, Serialize};

/// The number of an error in NVIDIA's catalogue. From 10000 up it is an SXid, an error of an NVSwitch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Xid(pub u32);

super::ids::display_as_number!(Xid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Harmless,
    /// The application's own fault. The GPU is fine.
    Application,
    /// The GPU goes on working, but deserves a look.
    Warning,
    Fault,
}

impl Severity {
    pub const ALL: [Self; 4] = [Self::Harmless, Self::Application, Self::Warning, Self::Fault];

    pub fn name(self) -> &'static str {
        match self {
            Self::Harmless => "harmless",
            Self::Application => "application",
            Self::Warning => "warning",
            Self::Fault => "fault",
        }
    }
}

impl Xid {
    /// For drivers that have no Xids: the GPU was reset, and works again.
    pub const RESET: Self = Self(0);
    /// These two are NVIDIA's numbers, which the same errors of AMD's and Intel's GPUs get too.
    pub const PAGE_FAULT: Self = Self(31);
    pub const CONTAINED_MEMORY_ERROR: Self = Self(94);
    pub const FALLEN_OFF_THE_BUS: Self = Self(79);
    pub const RECOVERY_ACTION_CHANGED: Self = Self(154);
    pub const UNKNOWN: Self = Self(999);
    /// These stand for lines of the kernel log that have no number.
    pub const FAILED_TO_START: Self = Self(1000);
    pub const RECOVERY_FAILED: Self = Self(1001);
    /// Unlike after Xid 79, the card's files go on answering.
    pub const LOST_BY_DRIVER: Self = Self(1002);
    pub const HARDWARE_ERROR: Self = Self(1003);
    pub const WORN_OUT: Self = Self(1004);
    /// No error, and never published: an AMD or Intel driver has reset the card successfully, or started it anew.
    pub const RECOVERED: Self = Self(1099);

    /// By the catalogue alone. `HealthRules::classify` also knows what the operator and the kernel log say.
    pub fn severity(self) -> Severity {
        match self.0 {
            // After 109 the catalogue asks for a reset, which users dispute. The recovery action decides.
            0 | 63 | 92 | 94 | 109 | 121 => Severity::Warning,
            // NVLink 5. The catalogue asks for a reset only after a fatal one, which the number does not show.
            144..=150 => Severity::Warning,
            // A vGPU that did not start, and power smoothing that is off or wearing out.
            78 | 163..=165 => Severity::Warning,
            8 | 11 | 13 | 25 | 31 | 32 | 39..=41 | 60 | 68..=72 | 75..=77 | 80 | 82..=86 | 88 | 89 => {
                Severity::Application
            }
            96..=105 | 126..=135 | 139 => Severity::Application,
            // A rate of PCIe errors that were all corrected.
            176 => Severity::Warning,
            // The clean-up after a job that failed or was killed.
            43 | 45 | 174 => Severity::Application,
            14 | 37 | 38 | 44 | 66 | 67 | 93 | 106..=108 | 137 | 141 | 152..=154 | 157 | 160..=162 => {
                Severity::Harmless
            }
            // These SXids take down the whole fabric. Another fatal one also raises an Xid on the GPU that it hits.
            10003 | 12020 | 22003 | 22011 | 23001..=23017 => Severity::Fault,
            _ if self.is_from_switch() => Severity::Warning,
            _ => Severity::Fault,
        }
    }

    pub fn is_from_application(self) -> bool {
        self.severity() == Severity::Application || self.0 == 109
    }

    /// NVML tells of these only that the GPU is unavailable, which may come without a number.
    pub fn may_come_without_number(self) -> bool {
        matches!(self.0, 79 | 119 | 120)
    }

    /// The driver raises it for every job that it stops, whatever the reason.
    pub fn is_clean_up(self) -> bool {
        matches!(self.0, 45 | 174)
    }

    pub fn is_from_switch(self) -> bool {
        self.0 >= 10_000
    }

    /// Whether it says that the driver cannot reach the GPU at all.
    pub fn means_unreachable(self) -> bool {
        self == Self::FALLEN_OFF_THE_BUS || self == Self::FAILED_TO_START
    }
}

/// What a line of the kernel log says besides the number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct XidDetails {
    pub instance: Option<InstanceId>,
    pub is_fatal: bool,
    /// The new one.
    pub recovery_action: Option<u8>,
    pub caused_by: Option<Xid>,
    /// It need not be to blame.
    pub process: Option<NamedProcess>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedProcess {
    pub pid: Pid,
    pub name: Text<16>,
}
