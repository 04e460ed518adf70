//! What /proc said of a workload's processes, and of their threads when the trace ended.

use super::record::{Name, TurnRecord};
use super::wait::Call;
use std::collections::BTreeSet;
use std::net::SocketAddr;

#[derive(Default)]
pub struct Process {
    pub name: Name,
    pub parent: u32,
    /// As its launcher gave it.
    pub rank: Option<u32>,
    pub python: Python,
    pub open_files: OpenFiles,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Python {
    #[default]
    NotTried,
    Read,
    Absent,
    /// With the reason.
    Unreadable(String),
}

#[derive(Default)]
pub struct OpenFiles {
    /// By inode.
    pub pipes: BTreeSet<u64>,
    pub has_listener: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Descriptor {
    Listener,
    Connection(SocketAddr),
    /// Of the network, with no peer that /proc tells.
    Socket,
    Pipe(u64),
    LocalSocket,
    File,
    Other,
}

/// What a thread was doing when the trace ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doing {
    Running,
    Stopped,
    /// In that call, on these descriptors, the most telling first.
    Waiting(Call, Vec<Descriptor>),
    Unknown,
}

/// A thread's last turn, which nothing has ended.
pub struct Unfinished {
    /// With the call that it is in now.
    pub turn: TurnRecord,
    pub doing: Doing,
}
