//! GPU errors as the kernel log tells of them.

use super::{PciAddress, Xid, XidDetails};
use serde::{Deserialize, Serialize};

/// What the log has given since the last snapshot.
#[derive(Default)]
pub struct LogFacts {
    pub errors: Vec<LoggedError>,
    /// If NVIDIA's driver was loaded anew, how many of the errors came before that.
    pub errors_before_driver_load: Option<usize>,
    pub progress: LogProgress,
    /// Its lines come through another program, and so may come after the driver's report of the same error.
    pub may_lag: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogProgress {
    pub state: LogState,
    /// The number of the first record that has not been read.
    pub next_sequence: u64,
    pub lost: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum LogState {
    #[default]
    Off,
    Reading,
    Unreadable,
}

/// A line, and how often it came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoggedError {
    pub line: LogLine,
    pub age: Age,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub device: Device,
    pub xid: Xid,
    pub reported_by: ReportedBy,
    pub details: XidDetails,
}

impl LogLine {
    pub fn new(device: Device, xid: Xid) -> Self {
        Self { device, xid, reported_by: ReportedBy::Line, details: XidDetails::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Device {
    Nvidia(PciAddress),
    /// An NVSwitch.
    Switch(PciAddress),
    /// Older kernels do not say which GPU has hung.
    Amd(Option<PciAddress>),
    Intel(PciAddress),
}

/// One error can be reported once by each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReportedBy {
    /// An NVML event, or a DRM driver's uevent.
    Driver,
    Line,
    /// Other lines, which may or may not come with the first.
    SecondLine,
    ThirdLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Age {
    /// Logged while the GPUs were being watched.
    New,
    /// Logged while the daemon was restarting or stopped. It has not been counted yet.
    Missed,
    /// Logged before the first start. It is never counted.
    Old,
}
