//! What a vendor's driver must offer. Retrying, holding old values and deciding what is due are done for it.
//!
//! Any method may block for ever unless it says otherwise, and may run on another thread than the call before it.

use super::failure::Failure;
use super::reading::Reading;
use crate::model::{Identity, InstanceId, Kind, Load, Metrics, NamedProcess, Origin, Partition, Pid, Xid};
use crate::support::{clock::Offset, problem::Problem, text::Text};

pub trait Backend: Send {
    /// Must not block.
    fn origin(&self) -> Origin;

    /// For `--check`: what the backend would use, without starting it.
    fn locate(&self) -> Result<String, Unavailable>;

    fn open(&mut self) -> Result<Opened, Unavailable>;
}

pub struct Opened {
    pub session: Box<dyn Session>,
    pub gpu_count: u32,
    pub driver_version: Text<80>,
    /// For `--check`.
    pub versions: String,
    /// For the log, once the session has shown that it works.
    pub greeting: String,
}

pub struct Unavailable {
    pub problem: Problem,
    pub absence: Absence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// No driver was found and none was asked for: the only case in which mock data may stand in.
    NotInstalled,
    /// A path flag leads nowhere, which says nothing about the driver.
    Misconfigured,
    NotWorking,
    /// The driver works, and says that its GPUs do not.
    GpusLost,
    /// It works in a new process, and will never again in this one.
    Exhausted,
}

impl Unavailable {
    pub fn misconfigured(problem: Problem) -> Self {
        Self { problem, absence: Absence::Misconfigured }
    }
}

impl From<Problem> for Unavailable {
    fn from(problem: Problem) -> Self {
        Self { problem, absence: Absence::NotWorking }
    }
}

/// The driver is let go of when this and all its readers have been dropped.
pub trait Session: Send {
    /// Must not block: the GPU is not touched before `GpuReader::open`.
    fn reader(&self, index: usize) -> Box<dyn GpuReader>;

    fn gpu_count(&mut self) -> Result<u32, Failure>;

    /// The next event that is waiting, if there is one.
    fn next_xid(&mut self) -> Result<Option<DriverXid>, Failure>;

    /// Comes once a tick, for a backend that has to find its GPUs' processes by itself.
    fn search_for_clients(&mut self) {}

    /// What cannot be published for want of access or privilege, for the log and `--check`. Must not block.
    fn shortcomings(&self) -> Vec<Problem> {
        Vec::new()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DriverXid {
    pub gpu: GpuKey,
    pub xid: Xid,
    pub process: Option<NamedProcess>,
}

/// Which GPU an event is about. Indices can change between the event and its publication.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GpuKey {
    Uuid(Text<96>),
    PciAddress(Text<32>),
    /// For a GPU that gives neither, or whose index never changes.
    Index(usize),
}

impl GpuKey {
    pub fn of(identity: &Identity, index: usize) -> Self {
        if !identity.uuid.is_empty() {
            Self::Uuid(identity.uuid)
        } else if !identity.pci_address.is_empty() {
            Self::PciAddress(identity.pci_address)
        } else {
            Self::Index(index)
        }
    }
}

pub trait GpuReader: Send {
    /// Starts afresh. Comes first, and again after the GPU has failed.
    fn open(&mut self) -> Result<(), Failure>;

    /// Fills in the part of `answer` that belongs to this reading. A failure's answer is ignored.
    fn read(&mut self, reading: Reading, context: &Context, answer: &mut Answer) -> Result<(), Failure>;

    /// For `--ticket`: the serial number, firmware versions and the like that the card tells, each with its label.
    fn nameplate(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// How long this reading waits by design. Must not block.
    fn waits_ns(&self, _reading: Reading) -> u64 {
        0
    }
}

/// What a reader may need to know besides its GPU.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub offset: Offset,
    pub interval_ns: u64,
    pub is_partitioned: bool,
}

/// The lists are empty when a reading begins.
#[derive(Default)]
pub struct Answer {
    pub identity: Identity,
    pub metrics: Metrics,
    pub listed: Vec<Listed>,
    pub partitions: Vec<Partition>,
    pub samples: Vec<Sample>,
    /// Set if a process without a sample need not be idle.
    pub samples_may_be_missing: bool,
}

impl Answer {
    /// The values are in the order of the reading's row.
    pub fn fill(&mut self, reading: Reading, values: &[Option<u64>]) {
        for (&metric, &value) in reading.row().fills.iter().zip(values) {
            self.metrics[metric] = value;
        }
    }
}

/// An entry in one of the process lists.
#[derive(Clone, Copy, PartialEq)]
pub struct Listed {
    pub pid: Pid,
    pub kind: Kind,
    pub memory: Option<u64>,
    pub instance: Option<InstanceId>,
}

#[derive(Clone, Copy)]
pub enum Sample {
    Taken {
        pid: Pid,
        at_ns: u64,
        load: Load,
    },
    /// It was measured, and did nothing.
    Idle {
        pid: Pid,
    },
    /// The driver said something of this process that makes no sense, so it cannot be called idle.
    Unusable {
        pid: Pid,
    },
}
