//! The flags that say how GPUs are judged, and those of `--gpu-health`.

use super::flags;
use super::words::Given;
use crate::model::{HealthRules, Member, Set, Severity, Warning, Xid};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Debug, PartialEq)]
pub struct GpuHealthOptions {
    pub pin_dir: PathBuf,
    pub format: GpuHealthFormat,
    pub expected_gpus: Option<usize>,
    /// Besides those that the daemon ignores.
    pub ignored_warnings: Set<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuHealthFormat {
    Plain,
    Json,
    Brief,
}

pub fn for_gpu_health(given: &Given, pin_dir: PathBuf) -> Result<GpuHealthOptions, String> {
    use GpuHealthFormat::{Brief, Json, Plain};
    Ok(GpuHealthOptions {
        pin_dir,
        format: given.choice(flags::FORMAT, &[("plain", Plain), ("json", Json), ("brief", Brief)])?.unwrap_or(Plain),
        expected_gpus: given.text(flags::EXPECT_GPUS).as_deref().map(expected_gpus).transpose()?,
        ignored_warnings: rules(given)?.ignored_warnings,
    })
}

pub fn rules(given: &Given) -> Result<HealthRules, String> {
    let list = |flag| given.text(flag).unwrap_or_default();
    Ok(HealthRules {
        xid_classes: xid_classes(&list(flags::XID_CLASS))?,
        ignored_warnings: items(&list(flags::IGNORE_WARNINGS)).map(warning).collect::<Result<_, _>>()?,
        lists_intel_processes: given.is_on(flags::DRM_CLIENTS),
        ..HealthRules::default()
    })
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn expected_gpus(text: &str) -> Result<usize, String> {
    text.trim().parse().map_err(|_| format!("--expect-gpus cannot be {text:?}; write a number such as 8"))
}

fn xid_classes(list: &str) -> Result<BTreeMap<Xid, Severity>, String> {
    let mut classes = BTreeMap::new();
    for item in items(list) {
        let (number, class) = item.split_once(':').unwrap_or((item, ""));
        let Some(xid) = number.trim().parse().ok().map(Xid).filter(|_| !class.is_empty()) else {
            return Err(format!("--xid-class: {item:?} is not XID:CLASS; write a list such as 74:warning,31:fault"));
        };
        let class = named(class, &Severity::ALL, Severity::name)
            .map_err(|reason| format!("--xid-class: the class {reason}"))?;
        if let Some(other) = classes.insert(xid, class).filter(|&other| other != class) {
            return Err(format!("--xid-class: Xid {xid} is both {} and {}; choose one", other.name(), class.name()));
        }
    }
    Ok(classes)
}

fn warning(name: &str) -> Result<Warning, String> {
    named(name, Warning::ALL, Warning::name).map_err(|reason| format!("--ignore-warnings: the warning {reason}"))
}

/// In any letter case, and with `_` for `-` as in the C header.
fn named<Kind: Copy>(name: &str, all: &[Kind], name_of: fn(Kind) -> &'static str) -> Result<Kind, String> {
    let wanted = name.trim().to_lowercase().replace('_', "-");
    all.iter().copied().find(|&known| name_of(known) == wanted).ok_or_else(|| {
        let known: Vec<&str> = all.iter().copied().map(name_of).collect();
        format!("{name:?} is unknown; use one of {}", known.join(", "))
    })
}
