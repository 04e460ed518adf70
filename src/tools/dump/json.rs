//! `--dump --format=json`: every map by name, with the C field names in C order.

use crate::schema::{Records, spec, split_pid_device_key, with_maps};
use crate::support::{problem::Problem, text};
use crate::tools::text::json::append;
use crate::tools::view::View;
use serde::Serialize;
use serde_json::{Value as Json, json};

/// What a stream has in place of a document when there are no maps.
pub fn no_data(problem: &Problem) -> Json {
    json!({"stale": true, "error": text::printable(problem.to_string().as_bytes())})
}

/// The maps come in the header's order.
pub fn document(view: &View) -> Json {
    let mut document = view.caveats_in_json();
    for map in spec::ALL {
        // The Go daemon does not update the newer maps, so what they hold then is out of date.
        let is_current = spec::V1.iter().any(|old| old.name == map.name) || view.status().is_some();
        if let Some(contents) = contents(map, &view.records) {
            document[map.name] = (is_current && !view.missing.contains(&map.name)).then_some(contents).into();
        }
    }
    document
}

macro_rules! contents {
    (
        singles { $($single:ident: $single_spec:ident, $single_type:ty;)* }
        per_gpu { $($array:ident: $array_spec:ident, $array_type:ty;)* }
        hashes { $($hash:ident: $hash_spec:ident, $key:ty, $hash_type:ty;)* }
    ) => {
        /// None for a map that is no part of a snapshot.
        fn contents(map: &spec::Spec, records: &Records) -> Option<Json> {
            match map.name {
                $(name if name == spec::$single_spec.name => Some(json!(records.$single)),)*
                $(name if name == spec::$array_spec.name => Some(occupied_slots(&records.$array)),)*
                $(name if name == spec::$hash_spec.name => Some(entries(map, &records.$hash)),)*
                _ => None,
            }
        }
    };
}

with_maps!(contents);

fn occupied_slots<Slot: Serialize + Default + PartialEq>(slots: &[Slot]) -> Json {
    let occupied = slots.iter().enumerate().filter(|(_, slot)| **slot != Slot::default());
    occupied.map(|(index, slot)| with_key(json!({"device": index}), slot)).collect()
}

/// The records of the newer maps repeat their keys. The others get theirs put in front.
fn entries<Key: Copy + Into<u64>>(map: &spec::Spec, entries: &[(Key, impl Serialize)]) -> Json {
    let key_members = |key: u64| match split_pid_device_key(key) {
        (_, pid) if map.name == spec::GPU_PER_PID.name => json!({"pid": pid}),
        (pid, device) if map.name == spec::GPU_PER_PID_PER_DEVICE.name => json!({"pid": pid, "device": device}),
        _ => json!({}),
    };
    entries.iter().map(|(key, record)| with_key(key_members((*key).into()), record)).collect()
}

fn with_key(mut key: Json, record: &impl Serialize) -> Json {
    append(&mut key, json!(record));
    key
}
