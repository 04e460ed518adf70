//! What the command line says about where GPUs are read from.

use super::mock::Scenario;
use crate::model::{HealthRules, NodePaths, Pid, Vendor};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Auto,
    Real,
    Mock,
}

/// Where to look for NVML.
#[derive(Clone, Debug, PartialEq)]
pub struct LibrarySearch {
    pub exact: Option<PathBuf>,
    pub host_root: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceOptions {
    pub mode: Mode,
    pub interval_ns: u64,
    pub library: LibrarySearch,
    pub symlink_devices: bool,
    pub idle_if_no_gpu: bool,
    pub vendors: Vec<Vendor>,
    /// If `--vendors` is not given, all vendors are read, but no integrated graphics.
    pub vendors_are_named: bool,
    /// Whether to search other processes' descriptors for clients of AMD and Intel GPUs.
    pub drm_clients: bool,
    pub profiling: bool,
    pub health_rules: HealthRules,
    /// None if it is not to be read.
    pub kernel_log: Option<PathBuf>,
    pub node_paths: NodePaths,
    pub mock_pids: Vec<Pid>,
    pub mock_scenario: Option<Arc<Scenario>>,
}
