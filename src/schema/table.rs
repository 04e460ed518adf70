//! The one table of maps. Reading, writing and printing all follow from it.
//!
//! The header declares the maps, and build.rs takes their names and shapes from there. The table adds the Rust types.

use super::structs::{
    CgroupMetrics, CgroupTotals, DeviceInfo, DeviceMetrics, Meta, PartitionRecord, PidInfo, PidMetrics, PidTotals,
    Status, WorkloadDevice, WorkloadRecord,
};
use crate::model::MAX_GPUS;

/// Calls a macro with the table. A row is the field in `Records`, the map's `spec`, and its types. Hashes are written
/// in this order. The maps that are no part of a snapshot, such as gpu_events, have no row.
macro_rules! with_maps {
    ($user:ident) => {
        $user! {
            singles {
                meta: GPU_META, Meta;
                status: GPU_STATUS, Status;
            }
            per_gpu {
                devices: GPU_DEVICE, DeviceMetrics;
                device_info: GPU_DEVICE_INFO, DeviceInfo;
            }
            hashes {
                per_pid: GPU_PER_PID, u32, PidTotals;
                per_pid_per_device: GPU_PER_PID_PER_DEVICE, u64, PidMetrics;
                pid_info: GPU_PID_INFO, u32, PidInfo;
                per_cgroup: GPU_PER_CGROUP, u64, CgroupMetrics;
                cgroup_tree: GPU_CGROUP_TREE, u64, CgroupTotals;
                partitions: GPU_PARTITION, u64, PartitionRecord;
                workload_devices: GPU_WORKLOAD_DEVICE, u64, WorkloadDevice;
                workloads: GPU_WORKLOAD, u64, WorkloadRecord;
            }
        }
    };
}

pub(crate) use with_maps;

macro_rules! records {
    (
        singles { $($single:ident: $single_spec:ident, $single_type:ty;)* }
        per_gpu { $($array:ident: $array_spec:ident, $array_type:ty;)* }
        hashes { $($hash:ident: $hash_spec:ident, $key:ty, $hash_type:ty;)* }
    ) => {
        /// The contents of the maps. The lists are sorted by key.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Records {
            $(pub $single: $single_type,)*
            $(pub $array: [$array_type; MAX_GPUS],)*
            $(pub $hash: Vec<($key, $hash_type)>,)*
        }

        #[test]
        fn every_map_is_in_the_table_or_is_no_part_of_a_snapshot() {
            use super::spec;
            let rows = [$(spec::$single_spec,)* $(spec::$array_spec,)* $(spec::$hash_spec,)*];
            let others = [spec::GPU_EVENTS, spec::GPU_CHECKPOINT, spec::GPU_LEDGER, spec::GPU_REQUEST];
            for map in spec::ALL {
                assert_eq!(rows.iter().chain(&others).filter(|row| row.name == map.name).count(), 1, "{}", map.name);
            }
        }
    };
}

with_maps!(records);

impl Records {
    /// False under the Go daemon, where the newer maps are missing, empty or left over.
    pub fn has_status(&self) -> bool {
        self.status.helper_pid != 0 && self.status.helper_pid == self.meta.helper_pid
    }
}
