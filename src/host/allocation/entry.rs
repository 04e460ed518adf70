//! What one allocation file says.

use crate::model::{DeviceName, WorkloadName};
use std::path::PathBuf;

#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    pub entries: Vec<Entry>,
    /// The devices that device plugins have to give out.
    pub registered: Vec<DeviceName>,
    /// The devices that a claim may watch, and has not been given.
    pub monitored: Vec<ClaimedDevice>,
}

/// What it says about one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub workload: WorkloadName,
    /// For a scheduler whose cgroups cannot be recognised by their names.
    pub cgroup_path: Option<PathBuf>,
    pub devices: Vec<DeviceName>,
    /// Under DRA, each device of a claim has an entry.
    pub claimed: Option<ClaimedDevice>,
    /// The name of the job's own file.
    pub job_file: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimedDevice {
    pub claim_uid: String,
    pub device_name: String,
}

impl Entry {
    pub fn new(workload: WorkloadName, devices: Vec<DeviceName>) -> Self {
        Self { workload, cgroup_path: None, devices, claimed: None, job_file: None }
    }
}

impl FromIterator<Entry> for Contents {
    fn from_iter<Entries: IntoIterator<Item = Entry>>(entries: Entries) -> Self {
        Self { entries: entries.into_iter().collect(), ..Self::default() }
    }
}

/// The error says what is wrong with the file.
pub type Parsed = Result<Contents, String>;
