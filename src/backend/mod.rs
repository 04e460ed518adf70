//! The vendors' drivers, behind one narrow interface. Nothing here knows of BPF, threads or the schedule.

mod drm;
pub mod failure;
pub mod interface;
mod mock;
pub mod nvml;
mod options;
pub mod reading;

pub use interface::{Backend, Opened};
pub use mock::{Mock, Scenario};
pub use options::{LibrarySearch, Mode, SourceOptions};

use crate::model::Vendor;

/// In the order in which their GPUs get slots.
pub fn select(options: &SourceOptions) -> Vec<Box<dyn Backend>> {
    if options.mode == Mode::Mock {
        return vec![mock(options)];
    }
    let mut backends: Vec<Box<dyn Backend>> = Vec::new();
    if options.vendors.contains(&Vendor::Nvidia) {
        backends.push(Box::new(nvml::Nvml::new(options)));
    }
    if options.vendors.iter().any(|&vendor| vendor != Vendor::Nvidia) {
        backends.push(Box::new(drm::Drm::new(options)));
    }
    backends
}

pub fn mock(options: &SourceOptions) -> Box<dyn Backend> {
    Box::new(Mock::new(options.mock_pids.clone(), options.profiling, options.mock_scenario.clone()))
}
