//! Kubelet's record of the devices that plugins have given out. The format is private to it, so anything unexpected is
//! an error.

use super::devices;
use super::entry::{Contents, Entry, Parsed};
use crate::model::{DeviceName, WorkloadKind, WorkloadName};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Checkpoint<Data> {
    pub data: Data,
    pub checksum: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DevicePluginData {
    /// Go writes an empty list as null, but never leaves this key out.
    #[serde(deserialize_with = "Option::deserialize")]
    pod_device_entries: Option<Vec<PodDevices>>,
    registered_devices: Option<BTreeMap<String, Option<Vec<String>>>>,
}

#[derive(Deserialize)]
struct PodDevices {
    #[serde(rename = "PodUID")]
    pod_uid: String,
    #[serde(rename = "ResourceName", default)]
    resource: String,
    #[serde(rename = "DeviceIDs", deserialize_with = "Option::deserialize")]
    device_ids: Option<DeviceIds>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DeviceIds {
    ByNumaNode(BTreeMap<String, Option<Vec<String>>>),
    /// Before Kubernetes 1.20.
    List(Vec<String>),
}

/// Resource names can be configured, so GPUs are recognised by their ids.
pub fn device_plugin_checkpoint(json: &[u8]) -> Parsed {
    let Checkpoint::<DevicePluginData> { data, .. } = decode(json)?;
    let entry = |pod: PodDevices| {
        let ids = match pod.device_ids? {
            DeviceIds::ByNumaNode(nodes) => nodes.into_values().flatten().flatten().collect(),
            DeviceIds::List(ids) => ids,
        };
        let device = |id: &String| devices::from_id(id).or_else(|| devices::unreadable(&pod.resource));
        let devices: Vec<DeviceName> = ids.iter().filter_map(device).collect();
        (!devices.is_empty()).then(|| Entry::new(WorkloadName::new(WorkloadKind::Pod, &pod.pod_uid), devices))
    };
    let registered = data.registered_devices.unwrap_or_default().into_values().flatten().flatten();
    Ok(Contents {
        registered: registered.filter_map(|id| devices::from_id(&id)).collect(),
        ..data.pod_device_entries.into_iter().flatten().filter_map(entry).collect()
    })
}

pub fn decode<Shape: DeserializeOwned>(json: &[u8]) -> Result<Shape, String> {
    serde_json::from_slice(json).map_err(|error| {
        let cause = if error.is_data() { "its format is unknown" } else { "it is damaged or half written" };
        format!("{cause} ({:.120})", error.to_string())
    })
}
