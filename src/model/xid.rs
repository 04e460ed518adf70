//! Xids, and what NVIDIA's catalogue says to do about each.

/// The number of an error in NVIDIA's catalogue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Xid(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub const FALLEN_OFF_THE_BUS: Self = Self(79);
    pub const RECOVERY_ACTION_CHANGED: Self = Self(154);
    pub const UNKNOWN: Self = Self(999);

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
            // The clean-up after a job that failed or was killed.
            43 | 45 => Severity::Application,
            14 | 37 | 38 | 44 | 66 | 67 | 93 | 106..=108 | 137 | 141 | 152..=154 | 157 | 160..=162 => {
                Severity::Harmless
            }
            _ => Severity::Fault,
        }
    }

    pub fn is_from_application(self) -> bool {
        self.severity() == Severity::Application || self.0 == 109
    }
}
