//! Something that happened.

use super::{
    Age, CgroupId, DaemonState, GpuId, GpuIndex, GpuSet, Health, Identity, InstanceId, Pid, Severity, Verdict, Xid,
};
use crate::support::text::Text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Event {
    pub at_ns: u64,
    pub gpu: Option<EventGpu>,
    pub kind: EventKind,
}

/// The GPU that an event is about, as it was just after.
#[derive(Clone, Debug)]
pub struct EventGpu {
    pub id: GpuId,
    /// None if no driver counts it. Its place in the maps may then have been another card's index.
    pub index: Option<GpuIndex>,
    pub identity: Identity,
    pub verdict: Verdict,
    /// Those that had it, for an Xid or a change of health.
    pub workloads: Vec<CgroupId>,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    /// The processes that were on the GPU come with the most memory first.
    Xid {
        error: GpuError,
        processes: Vec<Pid>,
    },
    Health {
        previous: Health,
        processes: Vec<Pid>,
    },
    ThrottleBegin {
        reasons: u64,
    },
    ThrottleEnd {
        reasons: u64,
        duration_ns: u64,
    },
    ProcessStart(ProcessSummary),
    ProcessExit(ProcessSummary),
    /// The operator has cleared its faults. The event has the verdict from before that.
    Cleared,
    State {
        state: DaemonState,
        previous: Option<DaemonState>,
    },
}

#[derive(Clone, Debug)]
pub struct ProcessSummary {
    pub pid: Pid,
    pub name: Text<16>,
    pub cgroup: Option<CgroupId>,
    pub gpus: GpuSet,
    pub peak_memory: u64,
    pub lifetime_ns: u64,
}

/// An error of one GPU, as the driver and the kernel log together report it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuError {
    pub xid: Xid,
    pub severity: Severity,
    /// 0 if the other of them has reported it already, and this only adds to what is known.
    pub count: u64,
    pub instance: Option<InstanceId>,
    pub culprit: Option<Culprit>,
}

/// What the driver or one line of the kernel log has added at one step of the ledger.
#[derive(Clone, Copy)]
pub struct ErrorReport {
    pub gpu: GpuId,
    pub error: GpuError,
    pub at_ns: u64,
    /// How many errors the culprit caused. Some may have been counted before, without it.
    pub blamed: u64,
    pub recovery_action: Option<u8>,
    /// The kernel's line may still name a culprit.
    pub awaits_culprit: bool,
    pub age: Age,
    /// The driver has started the GPU anew since, so it counts and faults nothing.
    pub is_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Culprit {
    pub pid: Pid,
    pub name: Text<16>,
    pub cgroup: Option<CgroupId>,
}
