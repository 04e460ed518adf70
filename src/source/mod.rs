//! Where snapshots come from. Nothing here knows of BPF.
//!
//! The `Poller` decides what to do next. Whatever calls a driver, and so may never return, it hands out as an `Errand`.

mod backend;
mod cadence;
mod device_log;
pub mod diagnosis;
mod drm;
mod errand;
mod failure;
pub mod host;
mod merge;
mod mock;
pub mod nvml;
mod pace;
mod plausible;
mod poller;
mod process_table;
mod reading;
mod schedule;
mod slot;
mod supervisor;
mod ticker;
mod values;

pub use backend::{Backend, Opened};
pub use errand::Errand;
pub use mock::{Mock, Scenario};
pub use poller::{Poller, Request, Step};

use crate::model::{Pid, Vendor};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Auto,
    Real,
    Mock,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SourceOptions {
    pub mode: Mode,
    pub interval_ns: u64,
    pub library: nvml::LibrarySearch,
    pub symlink_devices: bool,
    pub idle_if_no_gpu: bool,
    pub vendors: Vec<Vendor>,
    /// Whether to search other processes' descriptors for clients of AMD and Intel GPUs.
    pub drm_clients: bool,
    pub profiling: bool,
    pub mock_pids: Vec<Pid>,
    pub mock_scenario: Option<Arc<Scenario>>,
}

impl SourceOptions {
    /// In the order in which their GPUs get slots.
    pub fn backends(&self) -> Vec<Box<dyn Backend>> {
        if self.mode == Mode::Mock {
            return vec![Box::new(Mock::new(self))];
        }
        let mut backends: Vec<Box<dyn Backend>> = Vec::new();
        if self.vendors.contains(&Vendor::Nvidia) {
            backends.push(Box::new(nvml::Nvml::new(self)));
        }
        if self.vendors.iter().any(|&vendor| vendor != Vendor::Nvidia) {
            backends.push(Box::new(drm::Drm::new(self)));
        }
        backends
    }
}
