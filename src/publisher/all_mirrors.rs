//! A mirror for each row of the table of maps.

use super::mirror::Mirrors;
use crate::maps::MapSet;
use crate::schema::{
    CgroupMetrics, CgroupTotals, DeviceInfo, DeviceMetrics, Meta, PartitionRecord, PidInfo, PidMetrics, PidTotals,
    Records, Status, WorkloadDevice, WorkloadRecord, spec, with_maps,
};
use std::io;

macro_rules! all_mirrors {
    (
        singles { $($single:ident: $single_spec:ident, $single_type:ty;)* }
        per_gpu { $($array:ident: $array_spec:ident, $array_type:ty;)* }
        hashes { $($hash:ident: $hash_spec:ident, $key:ty, $hash_type:ty;)* }
    ) => {
        pub struct AllMirrors {
            $(pub $single: Mirrors<u32, $single_type>,)*
            $(pub $array: Mirrors<u32, $array_type>,)*
            $(pub $hash: Mirrors<$key, $hash_type>,)*
        }

        impl AllMirrors {
            pub fn new() -> Self {
                Self {
                    $($single: Mirrors::new(spec::$single_spec),)*
                    $($array: Mirrors::new(spec::$array_spec),)*
                    $($hash: Mirrors::new(spec::$hash_spec),)*
                }
            }

            pub fn follow(&mut self, maps: &MapSet) -> io::Result<()> {
                $(self.$single.follow(maps)?;)*
                $(self.$array.follow(maps)?;)*
                $(self.$hash.follow(maps)?;)*
                Ok(())
            }

            /// Returns how many entries had gone missing. One map that cannot be read does not keep the others from it.
            pub fn reload(&mut self) -> io::Result<u64> {
                [$(self.$single.reload(),)* $(self.$array.reload(),)* $(self.$hash.reload(),)*].into_iter().sum()
            }

            pub fn update_hashes(&mut self, records: &Records) -> io::Result<()> {
                $(self.$hash.update(&records.$hash)?;)*
                Ok(())
            }

            pub fn update_arrays(&mut self, records: &Records) -> io::Result<()> {
                $(self.$array.edit(|index, _| records.$array.get(index).copied())?;)*
                Ok(())
            }

            pub fn remove_departed(&mut self, records: &Records) -> io::Result<()> {
                $(self.$hash.remove_departed(&records.$hash)?;)*
                Ok(())
            }
        }
    };
}

with_maps!(all_mirrors);
