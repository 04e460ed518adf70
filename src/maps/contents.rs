//! Reads whole maps back into records.

use super::{EventRing, Map, MapSet};
use crate::schema::spec::{self, Spec};
use crate::schema::{EVENT_LANES, EventRecord, Page, Plain, Records, with_maps};
use bytemuck::bytes_of;
use std::io;

macro_rules! read_records {
    (
        singles { $($single:ident: $single_spec:ident, $single_type:ty;)* }
        per_gpu { $($array:ident: $array_spec:ident, $array_type:ty;)* }
        hashes { $($hash:ident: $hash_spec:ident, $key:ty, $hash_type:ty;)* }
    ) => {
        /// A map that is missing reads as empty.
        pub fn read_records(maps: &MapSet) -> io::Result<Records> {
            Ok(Records {
                $($single: single(maps, spec::$single_spec)?,)*
                $($array: array(maps, spec::$array_spec)?,)*
                $($hash: hash(maps, spec::$hash_spec)?,)*
            })
        }
    };
}

with_maps!(read_records);

/// `length_of` tells from the first page of a map how many of its bytes are in use.
pub fn pages(maps: &MapSet, spec: &Spec, length_of: fn(&[u8]) -> usize) -> io::Result<Vec<u8>> {
    let Some(map) = maps.newest(spec).cloned().map(Map::<u32, Page>::new).transpose()? else { return Ok(Vec::new()) };
    let count = length_of(bytes_of(&map.get(0)?)).div_ceil(size_of::<Page>()).min(spec.shape.entries as usize);
    let mut bytes = Vec::with_capacity(count * size_of::<Page>());
    for page in 0..count as u32 {
        bytes.extend_from_slice(bytes_of(&map.get(page)?));
    }
    Ok(bytes)
}

/// Every event that gpu_events holds, with its place.
pub fn events(maps: &MapSet) -> io::Result<Vec<(u32, EventRecord)>> {
    let mut events = entries::<u32, EventRecord>(maps, spec::GPU_EVENTS)?;
    events.retain(|(_, event)| event.sequence != 0);
    Ok(events)
}

/// All zeros if there is none.
pub fn newest_event(maps: &MapSet) -> io::Result<EventRecord> {
    let mut newest = Vec::new();
    for map in maps.named(spec::GPU_EVENTS) {
        let ring = EventRing::new(map.clone())?;
        newest.extend((0..EVENT_LANES).map(|lane| ring.newest(lane)).collect::<io::Result<Vec<_>>>()?);
    }
    Ok(newest.into_iter().max_by_key(|event| event.sequence).unwrap_or_default())
}

pub fn single<Value: Plain>(maps: &MapSet, spec: &Spec) -> io::Result<Value> {
    array(maps, spec).map(|[value]| value)
}

fn array<Value: Plain, const N: usize>(maps: &MapSet, spec: &Spec) -> io::Result<[Value; N]> {
    let entries = entries::<u32, Value>(maps, spec)?;
    Ok(std::array::from_fn(|index| entries.get(index).map(|entry| entry.1).unwrap_or_default()))
}

fn hash<Key: Plain + Ord, Value: Plain>(maps: &MapSet, spec: &Spec) -> io::Result<Vec<(Key, Value)>> {
    let mut entries = entries(maps, spec)?;
    entries.sort_by_key(|(key, _)| *key);
    Ok(entries)
}

fn entries<Key: Plain, Value: Plain>(maps: &MapSet, spec: &Spec) -> io::Result<Vec<(Key, Value)>> {
    maps.newest(spec).map_or(Ok(Vec::new()), |map| Map::new(map.clone())?.read())
}
