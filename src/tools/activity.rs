//! Whether something is using its GPU now.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Unknown,
    Busy,
    Idle { for_ns: u64 },
}

impl Activity {
    /// 0 while busy.
    pub fn idle_ns(self) -> Option<u64> {
        match self {
            Self::Unknown => None,
            Self::Busy => Some(0),
            Self::Idle { for_ns } => Some(for_ns),
        }
    }
}
