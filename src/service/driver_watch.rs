//! Decides whether a driver that cannot be opened makes the node unfit, and keeps the note about that up to date.

use crate::backend::SourceOptions;
use crate::backend::interface::{Absence, Unavailable};
use crate::host::expected_gpus::{BUS_SEARCH_NS, expected_gpus, is_in_container};
use crate::host::pci::PciGpu;
use crate::maps::driver_note;
use crate::model::Vendor;
use crate::poll::Poller;
use crate::support::{clock, problem::Problem};
use std::path::Path;

#[derive(Default)]
pub struct DriverWatch {
    /// As of the last look at the bus.
    failures: Vec<Problem>,
    due_ns: u64,
    /// None while the note is still an earlier daemon's.
    noted: Option<Option<Problem>>,
}

impl DriverWatch {
    pub fn update(&mut self, poller: &Poller, options: &SourceOptions, pin_dir: &Path) {
        let failures = || poller.failures().map(|(_, failure)| &failure.problem);
        if !poller.has_tried_all() || failures().eq(&self.failures) && clock::boot_ns() < self.due_ns {
            return;
        }
        (self.failures, self.due_ns) = (failures().cloned().collect(), clock::boot_ns() + BUS_SEARCH_NS);
        let cards = if self.failures.is_empty() { Vec::new() } else { expected_gpus(&options.vendors) };
        let is_of_a_card = |&(vendor, failure): &(Vendor, &Unavailable)| {
            cards.iter().any(|card| card.vendor == vendor && is_the_drivers_fault(failure.absence, card))
        };
        let broken = poller.failures().find(is_of_a_card).map(|(_, failure)| failure.problem.clone());
        if self.noted.as_ref() != Some(&broken) {
            driver_note::write(pin_dir, self.noted.insert(broken).as_ref());
        }
    }
}

/// A mistake in how the bridge is deployed is the same on every node, and must not drain them all.
fn is_the_drivers_fault(absence: Absence, card: &PciGpu) -> bool {
    match absence {
        Absence::NotWorking | Absence::GpusLost => true,
        Absence::NotInstalled => card.driver.is_none() || card.vendor == Vendor::Nvidia && !is_in_container(),
        Absence::Misconfigured | Absence::Exhausted => false,
    }
}
