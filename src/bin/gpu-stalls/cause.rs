//! The causes that are reported.

use crate::trace::wait::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Cpu,
    RunQueue,
    CpuQuota,
    Disk,
    Network,
    Sleep,
    NoWork,
    Other,
}

impl Cause {
    pub const ALL: [Self; 8] =
        [Self::Cpu, Self::RunQueue, Self::CpuQuota, Self::Disk, Self::Network, Self::Sleep, Self::NoWork, Self::Other];

    pub fn of(state: State) -> Self {
        match state {
            State::Running => Self::Cpu,
            State::Queued => Self::RunQueue,
            State::Throttled => Self::CpuQuota,
            State::DiskRead | State::DiskWrite => Self::Disk,
            State::NetworkRead | State::NetworkWrite => Self::Network,
            State::Timer => Self::Sleep,
            State::NoWork => Self::NoWork,
            State::Device | State::Stopped | State::Unexplained => Self::Other,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::RunQueue => "run-queue",
            Self::CpuQuota => "cpu-quota",
            Self::Disk => "disk",
            Self::Network => "network",
            Self::Sleep => "sleep",
            Self::NoWork => "no-work",
            Self::Other => "other",
        }
    }
}

impl serde::Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.word())
    }
}
