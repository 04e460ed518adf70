//! Dynamic resource allocation: kubelet's record of the claims, and the drivers' records of which only monitor.

use super::devices;
use super::entry::{ClaimedDevice, Contents, Entry, Parsed};
use super::kubelet::{Checkpoint, decode};
use crate::model::{WorkloadKind, WorkloadName};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use std::collections::BTreeMap;

const VERSION: &str = "checkpoint.dra.kubelet.k8s.io/v1";

type Parser = fn(&[u8]) -> Parsed;

/// In kubelet's directory. Only these tell that a claim has `adminAccess`; AMD's driver does not record it.
pub const DRIVER_FILES: [(&str, Parser); 2] = [
    ("plugins/gpu.nvidia.com/checkpoint.json", nvidia_checkpoint),
    ("plugins/gpu.intel.com/preparedClaims.json", intel_checkpoint),
];

#[derive(Deserialize)]
struct Claims {
    #[serde(rename = "apiVersion")]
    api_version: String,
    #[serde(rename = "ClaimInfoStateList")]
    claims: Option<Vec<Claim>>,
}

#[derive(Deserialize)]
struct Claim {
    #[serde(rename = "ClaimUID", default)]
    uid: String,
    #[serde(rename = "PodUIDs")]
    pod_uids: Option<BTreeMap<String, IgnoredAny>>,
    #[serde(rename = "DriverState")]
    drivers: Option<BTreeMap<String, DriverState>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DriverState {
    devices: Option<Vec<Device>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Device {
    device_name: String,
}

pub fn kubelet_state(json: &[u8]) -> Parsed {
    let checkpoint: Checkpoint<String> = decode(json)?;
    if checkpoint.checksum != Some(crc32fast::hash(checkpoint.data.as_bytes()).into()) {
        return Err("its checksum is wrong".into());
    }
    let data: Claims = decode(checkpoint.data.as_bytes())?;
    if data.api_version != VERSION {
        return Err(format!("its version is {:.60}, and only {VERSION} is known", data.api_version));
    }
    Ok(data.claims.iter().flatten().flat_map(entries).collect())
}

fn entries(claim: &Claim) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (driver, state) in claim.drivers.iter().flatten() {
        for Device { device_name } in state.devices.iter().flatten() {
            let device = devices::from_dra_name(driver, device_name).or_else(|| devices::unreadable(driver));
            let Some(device) = device else { continue };
            // Pods can share a claim.
            entries.extend(claim.pod_uids.iter().flatten().map(|(pod_uid, _)| Entry {
                claimed: Some(ClaimedDevice { claim_uid: claim.uid.clone(), device_name: device_name.clone() }),
                ..Entry::new(WorkloadName::new(WorkloadKind::Pod, pod_uid), vec![device.clone()])
            }));
        }
    }
    entries
}

fn nvidia_checkpoint(json: &[u8]) -> Parsed {
    let file: Value = decode(json)?;
    let newest = file.get("v2").or(file.get("v1")).ok_or("its format is unknown (it has neither v1 nor v2)")?;
    Ok(monitored(&newest["preparedClaims"], "/status/allocation/devices/results", "adminAccess", "/device"))
}

fn intel_checkpoint(json: &[u8]) -> Parsed {
    let file: Value = decode(json)?;
    Ok(monitored(&file["PreparedClaims"], "/PreparedDevices", "AdminAccess", "/KubeletpluginDevice/DeviceName"))
}

/// `claims` is an object by UID. `list` points to a claim's devices, and `name` to a device's name.
fn monitored(claims: &Value, list: &str, admin_key: &str, name: &str) -> Contents {
    let mut contents = Contents::default();
    for (uid, claim) in claims.as_object().into_iter().flatten() {
        let devices = claim.pointer(list).and_then(Value::as_array).into_iter().flatten();
        let names =
            devices.filter(|device| device[admin_key] == true).filter_map(|device| device.pointer(name)?.as_str());
        contents.monitored.extend(names.map(|name| ClaimedDevice { claim_uid: uid.clone(), device_name: name.into() }));
    }
    contents
}
