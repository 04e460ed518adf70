//! What one allocation file says about one workload.

use crate::model::{DeviceName, WorkloadName};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub workload: WorkloadName,
    /// For a scheduler whose cgroups cannot be recognised by their names.
    pub cgroup_path: Option<PathBuf>,
    pub devices: Vec<DeviceName>,
}

impl Entry {
    pub fn new(workload: WorkloadName, devices: Vec<DeviceName>) -> Self {
        Self { workload, cgroup_path: None, devices }
    }
}

/// The error says what is wrong with the file.
pub type Parsed = Result<Vec<Entry>, String>;
