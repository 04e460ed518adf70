//! Reads whole maps back into records.

use super::{EventRing, Map, MapSet};
use crate::schema::checkpoint::{Checkpoint, Leftovers};
use crate::schema::spec::{self, Spec};
use crate::schema::{EVENT_LANES, EventRecord, Plain, Records, with_maps};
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
                saved: Default::default(),
            })
        }
    };
}

with_maps!(read_records);

pub fn leftovers(maps: &MapSet) -> io::Result<Leftovers> {
    Ok(Leftovers { records: read_records(maps)?, checkpoint: checkpoint(maps)?, newest_event: newest_event(maps)? })
}

fn checkpoint(maps: &MapSet) -> io::Result<Option<Checkpoint>> {
    let Some(map) = maps.newest(spec::GPU_CHECKPOINT).cloned().map(Map::new).transpose()? else { return Ok(None) };
    Checkpoint::decode(|page: u32| map.get(page))
}

/// All zeros if there is none.
fn newest_event(maps: &MapSet) -> io::Result<EventRecord> {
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
