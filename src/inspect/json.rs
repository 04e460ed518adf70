//! `--dump --format=json`: every map by name, with the C field names in C order.

use super::view::View;
use crate::schema::*;
use crate::support::{problem::Problem, text};
use serde::{Serialize, Serializer};

/// serde_json's own `Value` would sort the keys.
pub enum Json {
    Null,
    Flag(bool),
    Number(i128),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(&'static str, Json)>),
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Flag(flag) => out.serialize_bool(*flag),
            Self::Number(number) => out.serialize_i128(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::List(items) => out.collect_seq(items),
            Self::Object(members) => out.collect_map(members.iter().map(|(name, value)| (name, value))),
        }
    }
}

impl Json {
    pub fn number(value: Option<impl Into<i128>>) -> Self {
        value.map_or(Self::Null, |value| Self::Number(value.into()))
    }

    pub fn text(value: Option<impl Into<String>>) -> Self {
        value.map_or(Self::Null, |value| Self::Text(value.into()))
    }

    pub fn indented(&self) -> Result<String, Problem> {
        finish(serde_json::to_string_pretty(self))
    }

    pub fn line(&self) -> Result<String, Problem> {
        finish(serde_json::to_string(self))
    }
}

fn finish(text: serde_json::Result<String>) -> Result<String, Problem> {
    text.map(|text| text + "\n").map_err(|error| Problem::unexpected("write JSON", error))
}

/// What every document starts with.
pub fn caveats(view: &View) -> Vec<(&'static str, Json)> {
    vec![
        ("mock", Json::Flag(view.is_mock())),
        ("stale", Json::Flag(!view.is_fresh())),
        ("age_ns", Json::number(view.age_ns())),
    ]
}

/// Stands in a stream for a document when there are no maps.
pub fn no_data(problem: &Problem) -> Json {
    let reason = text::printable(problem.to_string().as_bytes());
    Json::Object(vec![("stale", Json::Flag(true)), ("error", Json::Text(reason))])
}

pub fn document(view: &View) -> Json {
    let mut members = caveats(view);
    let mut maps = maps(&view.records);
    maps.sort_by_key(|(name, _)| spec::ALL.iter().position(|spec| spec.name == *name));
    for (name, contents) in maps {
        // What is left in the newer maps under the Go daemon describes another time.
        let is_current = spec::V1.iter().any(|spec| spec.name == name) || view.status().is_some();
        members.push((name, if is_current && !view.missing.contains(&name) { contents } else { Json::Null }));
    }
    Json::Object(members)
}

macro_rules! maps {
    (
        singles { $($single:ident: $single_spec:ident, $single_type:ty;)* }
        per_gpu { $($array:ident: $array_spec:ident, $array_type:ty;)* }
        hashes { $($hash:ident: $hash_spec:ident, $key:ty, $hash_type:ty;)* }
    ) => {
        fn maps(records: &Records) -> Vec<(&'static str, Json)> {
            vec![
                $((spec::$single_spec.name, object(&[], &records.$single)),)*
                $((spec::$array_spec.name, occupied_slots(&records.$array)),)*
                $((spec::$hash_spec.name, entries(spec::$hash_spec, &records.$hash)),)*
            ]
        }
    };
}

with_maps!(maps);

fn occupied_slots<Slot: Record>(slots: &[Slot]) -> Json {
    let occupied = (0..).zip(slots).filter(|(_, slot)| **slot != Slot::default());
    Json::List(occupied.map(|(index, slot)| object(&[("device", index)], slot)).collect())
}

/// The records of the newer maps repeat their keys. The others get theirs put in front.
fn entries<Key: Copy + Into<u64>>(map: &spec::Spec, entries: &[(Key, impl Record)]) -> Json {
    let key_members = |key: u64| {
        let (high, low) = split_pid_device_key(key);
        if map.name == spec::GPU_PER_PID.name {
            vec![("pid", low)]
        } else if map.name == spec::GPU_PER_PID_PER_DEVICE.name {
            vec![("pid", high), ("device", low)]
        } else {
            Vec::new()
        }
    };
    Json::List(entries.iter().map(|(key, record)| object(&key_members((*key).into()), record)).collect())
}

fn object(key: &[(&'static str, u32)], record: &impl Record) -> Json {
    let key = key.iter().map(|&(name, number)| (name, Value::Number(number.into())));
    let members = key.chain(record.fields()).map(|(name, value)| match value {
        Value::Number(number) => (name, Json::Number(number)),
        Value::Text(bytes) => (name, Json::Text(text::printable(bytes))),
    });
    Json::Object(members.collect())
}
