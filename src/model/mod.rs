//! What is known about GPUs and their processes, as plain types. Nothing here knows of drivers or BPF.
//!
//! `None` means not measured, and every time is CLOCK_BOOTTIME.

mod advice;
mod bill;
mod card_name;
mod causes;
mod events;
pub mod header;
mod health;
mod host;
mod ids;
mod kernel_log;
mod metrics;
mod pci;
mod process;
mod recovery;
mod rules;
mod snapshot;
pub mod throttle;
mod vendor;
mod workloads;
mod xid;

pub use bill::{Bill, Ending, FinalBill, run_id};
pub use card_name::{card_identity, card_label};
pub use causes::{Doubt, Fault, Member, Warning};
pub use events::{Culprit, ErrorReport, Event, EventGpu, EventKind, GpuError, ProcessSummary};
pub use health::{Health, Set, Verdict};
pub use host::{EmptyCgroups, HostFacts, OnBus, Owner};
pub use ids::{CgroupId, GpuId, GpuIndex, GpuSet, InstanceId, MAX_GPUS, Numbering, Pid};
pub use kernel_log::{Age, Device, LogFacts, LogLine, LogProgress, LogState, LoggedError, ReportedBy};
pub(crate) use metrics::with_metrics;
pub use metrics::{Metric, Metrics};
pub use pci::PciAddress;
pub use process::{Activity, Kind, Load, Process, total_memory};
pub use recovery::RecoveryAction;
pub use rules::HealthRules;
pub use snapshot::{
    Condition, DaemonState, GpuState, HUNG_AFTER_NS, Identity, Origin, Pace, Partition, Snapshot, XidReport,
    fresh_for_ns,
};
pub use vendor::Vendor;
pub use workloads::{
    AllocationSource, Allocations, CgroupPlace, DeviceName, DevicePart, Grant, Grants, NodePaths, SHORT_CONTAINER_ID,
    WorkloadKind, WorkloadName, ancestry, is_sluid,
};
pub use xid::{NamedProcess, Severity, Xid, XidDetails};
