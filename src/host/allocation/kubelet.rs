//! Kubelet's two records of who has which device. Both formats are private to it, so anything unexpected is an error.

use super::devices;
use super::entry::{Entry, Parsed};
use crate::model::{DeviceName, WorkloadKind, WorkloadName};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::collections::BTreeMap;

const DRA_VERSION: &str = "checkpoint.dra.kubelet.k8s.io/v1";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Checkpoint<Data> {
    data: Data,
    checksum: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DevicePluginData {
    /// Go writes an empty list as null, but never leaves this key out.
    #[serde(deserialize_with = "Option::deserialize")]
    pod_device_entries: Option<Vec<PodDevices>>,
}

#[derive(Deserialize)]
struct PodDevices {
    #[serde(rename = "PodUID")]
    pod_uid: String,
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

#[derive(Deserialize)]
struct DraData {
    #[serde(rename = "apiVersion")]
    api_version: String,
    #[serde(rename = "ClaimInfoStateList")]
    claims: Option<Vec<Claim>>,
}

#[derive(Deserialize)]
struct Claim {
    #[serde(rename = "PodUIDs")]
    pod_uids: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(rename = "DriverState")]
    drivers: Option<BTreeMap<String, DriverState>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DriverState {
    devices: Option<Vec<DraDevice>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DraDevice {
    device_name: String,
}

/// Resource names can be configured, so GPUs are recognised by their ids.
pub fn device_plugin_checkpoint(json: &[u8]) -> Parsed {
    let checkpoint: Checkpoint<DevicePluginData> = decode(json)?;
    let entry = |pod: PodDevices| {
        let ids = match pod.device_ids? {
            DeviceIds::ByNumaNode(nodes) => nodes.into_values().flatten().flatten().collect(),
            DeviceIds::List(ids) => ids,
        };
        pod_entry(&pod.pod_uid, ids.iter().filter_map(|id| devices::from_id(id)).collect())
    };
    Ok(checkpoint.data.pod_device_entries.into_iter().flatten().filter_map(entry).collect())
}

pub fn dra_state(json: &[u8]) -> Parsed {
    let checkpoint: Checkpoint<String> = decode(json)?;
    if checkpoint.checksum != Some(crc32fast::hash(checkpoint.data.as_bytes()).into()) {
        return Err("its checksum is wrong".into());
    }
    let data: DraData = decode(checkpoint.data.as_bytes())?;
    if data.api_version != DRA_VERSION {
        return Err(format!("its version is {:.60}, and only {DRA_VERSION} is known", data.api_version));
    }
    let mut entries = Vec::new();
    for claim in data.claims.into_iter().flatten() {
        let nvidia = claim.drivers.unwrap_or_default().remove("gpu.nvidia.com");
        let names = nvidia.and_then(|driver| driver.devices).unwrap_or_default();
        let devices: Vec<_> = names.iter().filter_map(|device| devices::from_dra_name(&device.device_name)).collect();
        // Pods can share a claim.
        entries.extend(claim.pod_uids.unwrap_or_default().keys().filter_map(|uid| pod_entry(uid, devices.clone())));
    }
    Ok(entries)
}

fn pod_entry(uid: &str, devices: Vec<DeviceName>) -> Option<Entry> {
    (!devices.is_empty()).then(|| Entry::new(WorkloadName::new(WorkloadKind::Pod, uid), devices))
}

fn decode<Shape: DeserializeOwned>(json: &[u8]) -> Result<Shape, String> {
    serde_json::from_slice(json).map_err(|error| {
        let cause = if error.is_data() { "its format is unknown" } else { "it is damaged or half written" };
        format!("{cause} ({:.120})", error.to_string())
    })
}
