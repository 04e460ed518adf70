//! What a workload is billed.

use super::{CgroupId, WorkloadName};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A workload's own part of the node's GPU time. A shared GPU is divided, and the workloads inside it are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bill {
    pub allocated_ns: u64,
    /// Held on a GPU that nobody is known to be allocated.
    pub unallocated_ns: u64,
    pub busy_ns: u64,
    /// The part of the first two in which nobody's work ran.
    pub wasted_ns: u64,
    /// The part of the first two in which that could not be seen.
    pub unknown_ns: u64,
    /// None if none was measured.
    pub energy_uj: Option<u64>,
}

impl Bill {
    pub fn add_work(&mut self, busy_ns: u64, energy_uj: Option<u64>) {
        self.busy_ns = self.busy_ns.saturating_add(busy_ns);
        if let Some(energy_uj) = energy_uj {
            self.energy_uj = Some(self.energy_uj.unwrap_or(0).saturating_add(energy_uj));
        }
    }

    pub fn times(&self) -> [(&'static str, u64); 5] {
        [
            ("allocated", self.allocated_ns),
            ("unallocated", self.unallocated_ns),
            ("busy", self.busy_ns),
            ("wasted", self.wasted_ns),
            ("unknown", self.unknown_ns),
        ]
    }

    pub fn energy_mj(&self) -> Option<u64> {
        self.energy_uj.map(|energy_uj| energy_uj / 1000)
    }

    pub fn to_json(self) -> Value {
        let mut object = Value::from_iter(self.times().map(|(name, time_ns)| (format!("{name}_ns"), time_ns)));
        object["energy_mj"] = json!(self.energy_mj());
        object
    }
}

/// Tells a workload from all others of its node. Names are used again, and after a reboot so are cgroup ids.
pub fn run_id(cgroup: CgroupId, first_seen_ns: u64) -> String {
    format!("{cgroup}-{first_seen_ns}")
}

/// The last word on a workload.
#[derive(Clone, Serialize, Deserialize)]
pub struct FinalBill {
    pub name: WorkloadName,
    pub run: String,
    pub ending: Ending,
    /// Since 1970, because they outlast a reboot.
    pub first_seen_wall_ns: u64,
    pub last_seen_wall_ns: u64,
    pub lacks_beginning: bool,
    /// It still had a GPU when the daemon last saw it.
    pub lacks_end: bool,
    pub is_estimated: bool,
    pub bill: Bill,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Removed,
    Reboot,
    /// It made room for others, or turned out to be a part of a pod or job. If it goes on, that is another run.
    Forgotten,
}
