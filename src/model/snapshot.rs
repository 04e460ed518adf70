//! What is known about the GPUs at one tick.

use super::{GpuIndex, InstanceId, MAX_GPUS, Metrics, NamedProcess, Process, Vendor, Xid, header};
use crate::support::clock::{Offset, SECOND};
use crate::support::text::Text;
use serde::{Deserialize, Serialize};

/// A driver call that takes longer counts as hung.
pub const HUNG_AFTER_NS: u64 = 5 * SECOND;

/// For how long after its stamp a snapshot counts as fresh.
pub fn fresh_for_ns(interval_ns: u64) -> u64 {
    interval_ns.saturating_mul(header::FRESH_INTERVALS).max(header::FRESH_FLOOR_NS)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Nvml,
    Drm,
    Mock,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DaemonState {
    Publishing,
    /// For a driver, as the operator asked.
    Waiting,
    /// Asked to let go, while the driver is still open.
    Releasing,
    Released,
    /// No GPU can be read.
    #[default]
    Recovering,
    Stopped,
}

#[derive(Default)]
pub struct Snapshot {
    pub origin: Origin,
    pub state: DaemonState,
    pub interval_ns: u64,
    pub offset: Offset,
    pub taken_at_ns: u64,
    /// The oldest `read_at_ns` of the GPUs that were read for this snapshot.
    pub read_at_ns: Option<u64>,
    /// As the drivers count them, so possibly more than `gpus` holds.
    pub gpu_count: u32,
    /// A driver is still starting, so a card that is not counted may yet come.
    pub is_counting: bool,
    pub gpus: [GpuState; MAX_GPUS],
    /// Sorted by key.
    pub processes: Vec<Process>,
    /// Sorted by GPU and instance.
    pub partitions: Vec<Partition>,
    /// Since the previous snapshot, in order.
    pub xids: Vec<XidReport>,
    pub driver_version: Text<80>,
    pub failed_calls: u64,
    pub overruns: u64,
    /// From the start of the tick until this snapshot.
    pub tick_ns: u64,
    /// What the poll thread has spent in drivers since the previous snapshot.
    pub driver_ns: u64,
    /// The real period of the reading that is furthest behind, as a percentage of the promised one.
    pub stretch_pct: u64,
}

impl Snapshot {
    pub fn counted_gpus(&self) -> &[GpuState] {
        &self.gpus[..MAX_GPUS.min(self.gpu_count as usize)]
    }
}

#[derive(Clone, Copy, Default)]
pub struct GpuState {
    pub identity: Identity,
    pub condition: Condition,
    pub pace: Pace,
    pub read_at_ns: u64,
    pub metrics: Metrics,
    /// A reading says so, although the GPU still answers.
    pub needs_reset: bool,
    pub xids_watched: bool,
    /// Every reading that can show a fault has its value, or is one that this GPU lacks.
    pub is_examined: bool,
    /// Its driver has no recovery action, and so cannot say whether it has been reset since an earlier fault.
    pub lacks_recovery_action: bool,
    /// If not, a process that the snapshot lacks may still be there.
    pub processes_known: bool,
    pub has_processes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    NoDevice,
    Readable,
    Lost,
    ResetRequired,
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    #[default]
    Normal,
    /// Its last values are kept for a moment, and the stamp does not vouch for them.
    Held,
    Slow,
    Hung,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    pub vendor: Option<Vendor>,
    pub uuid: Text<96>,
    pub name: Text<96>,
    pub pci_address: Text<32>,
    pub minor: Option<u32>,
    pub numa_node: Option<u16>,
    /// Its power and energy are those of another GPU too, as on the two dies of an MI250.
    pub shares_meter: bool,
    pub is_integrated: bool,
}

impl Identity {
    pub fn is_known(&self) -> bool {
        !self.uuid.is_empty() || !self.pci_address.is_empty()
    }

    /// The address decides only if one of them has no UUID. With two different UUIDs, one card has replaced the other.
    pub fn is_same_card(&self, other: &Self) -> bool {
        match self.uuid.is_empty() || other.uuid.is_empty() {
            true => self.has_address_of(other),
            false => self.uuid == other.uuid,
        }
    }

    pub fn has_address_of(&self, other: &Self) -> bool {
        self.pci_address == other.pci_address && !self.pci_address.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct XidReport {
    pub gpu: GpuIndex,
    pub xid: Xid,
    /// How often it came in a row.
    pub count: u64,
    pub at_ns: u64,
    /// Only the mock names one.
    pub process: Option<NamedProcess>,
}

/// A MIG instance, or a compute partition.
#[derive(Clone, Copy, Default)]
pub struct Partition {
    /// The merge fills this in.
    pub gpu: GpuIndex,
    pub instance: InstanceId,
    pub uuid: Text<96>,
    pub profile: Text<32>,
    pub mem_total: Option<u64>,
    pub mem_used: Option<u64>,
    pub sm_active: Option<u8>,
    pub tensor_active: Option<u8>,
    /// The N of /dev/dri/renderDN, for a partition of an AMD GPU.
    pub render_minor: Option<u32>,
}
