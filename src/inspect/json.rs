//! `--dump --format=json`: every map by name, with the C field names in C order.

use super::view::View;
use crate::maps::spec::{self, Spec};
use crate::records::schema::HEALTH_NO_DEVICE;
use crate::records::{Record, Value, split_pid_device_key};
use crate::support::{problem::Problem, text};
use serde::{Serialize, Serializer};

/// serde_json's own `Value` would sort the keys.
enum Json {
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

pub fn render(view: &View) -> Result<String, Problem> {
    let records = &view.records;
    let devices = (0..).zip(&records.devices).filter(|(_, device)| device.timestamp_ns != 0);
    let infos = (0..).zip(&records.device_info).filter(|(_, info)| info.health != HEALTH_NO_DEVICE);
    let per_device = records.per_pid_per_device.iter().map(|(key, entry)| {
        let (pid, index) = split_pid_device_key(*key);
        object(&[("pid", pid), ("device", index)], entry)
    });
    // What is left in the newer maps under the Go daemon describes another time.
    let newer = |spec: &Spec, json| (spec.name, view.status().and(view.maps.newest(spec)).map_or(Json::Null, |_| json));
    let document = Json::Object(vec![
        ("mock", Json::Flag(view.is_mock())),
        ("stale", Json::Flag(!view.is_fresh())),
        ("age_ns", view.age_ns().map_or(Json::Null, |age_ns| Json::Number(age_ns.into()))),
        (spec::GPU_META.name, object(&[], &records.meta)),
        (spec::GPU_DEVICE.name, list(devices.map(|(index, device)| object(&[("device", index)], device)))),
        (spec::GPU_PER_PID.name, list(records.per_pid.iter().map(|(pid, totals)| object(&[("pid", *pid)], totals)))),
        (spec::GPU_PER_PID_PER_DEVICE.name, list(per_device)),
        newer(spec::GPU_STATUS, object(&[], &records.status)),
        newer(spec::GPU_DEVICE_INFO, list(infos.map(|(index, info)| object(&[("device", index)], info)))),
        newer(spec::GPU_PID_INFO, list(records.pid_info.iter().map(|(_, info)| object(&[], info)))),
        newer(spec::GPU_PER_CGROUP, list(records.per_cgroup.iter().map(|(_, cgroup)| object(&[], cgroup)))),
    ]);
    serde_json::to_string_pretty(&document)
        .map(|text| text + "\n")
        .map_err(|error| Problem::unexpected("write JSON", error))
}

fn list(items: impl Iterator<Item = Json>) -> Json {
    Json::List(items.collect())
}

fn object(key: &[(&'static str, u32)], record: &impl Record) -> Json {
    let key = key.iter().map(|&(name, number)| (name, Value::Number(number.into())));
    let members = key.chain(record.fields()).map(|(name, value)| match value {
        Value::Number(number) => (name, Json::Number(number)),
        Value::Text(bytes) => (name, Json::Text(text::printable(bytes))),
    });
    Json::Object(members.collect())
}
