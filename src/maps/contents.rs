//! Reads whole maps back into records.

use super::spec::{self, Spec};
use super::{Map, MapSet};
use crate::records::{Plain, Records};
use std::io;

/// A map that is missing reads as empty.
pub fn read_records(maps: &MapSet) -> io::Result<Records> {
    let [status] = array(maps, spec::GPU_STATUS)?;
    let [meta] = array(maps, spec::GPU_META)?;
    Ok(Records {
        status,
        meta,
        devices: array(maps, spec::GPU_DEVICE)?,
        device_info: array(maps, spec::GPU_DEVICE_INFO)?,
        per_pid: entries(maps, spec::GPU_PER_PID)?,
        per_pid_per_device: entries(maps, spec::GPU_PER_PID_PER_DEVICE)?,
        pid_info: entries(maps, spec::GPU_PID_INFO)?,
        per_cgroup: entries(maps, spec::GPU_PER_CGROUP)?,
    })
}

pub fn array<Value: Plain, const N: usize>(maps: &MapSet, spec: &Spec) -> io::Result<[Value; N]> {
    let entries = entries::<u32, Value>(maps, spec)?;
    Ok(std::array::from_fn(|index| entries.get(index).map(|entry| entry.1).unwrap_or_default()))
}

fn entries<Key: Plain + Ord, Value: Plain>(maps: &MapSet, spec: &Spec) -> io::Result<Vec<(Key, Value)>> {
    let mut entries = Vec::new();
    if let Some(map) = maps.newest(spec) {
        Map::new(map.clone())?.read(&mut entries, &mut Vec::new(), &mut Vec::new())?;
    }
    Ok(entries)
}
