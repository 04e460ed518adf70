//! What must outlast a session: which cards are wedged or refuse to be read, and what has been logged about each.

use crate::model::PciAddress;
use crate::support::lock;
use log::warn;
use std::sync::Mutex;

#[derive(Default)]
pub struct History {
    /// With the inode of the card's directory, so that binding the driver again ends it.
    wedged: Mutex<Vec<(PciAddress, u64)>>,
    refusing_since_ns: Mutex<Vec<(PciAddress, u64)>>,
    logged: Mutex<Vec<(PciAddress, &'static str)>>,
}

impl History {
    /// None if the card works again.
    pub fn set_wedged(&self, address: PciAddress, inode: Option<u64>) {
        let mut wedged = lock(&self.wedged);
        wedged.retain(|card| card.0 != address);
        wedged.extend(inode.map(|inode| (address, inode)));
    }

    pub fn is_wedged(&self, address: PciAddress, inode: u64) -> bool {
        lock(&self.wedged).contains(&(address, inode))
    }

    /// Returns for how long the card's sensors have refused without a break.
    pub fn note_refusal(&self, address: PciAddress, is_refused: bool, now_ns: u64) -> u64 {
        let mut refusing = lock(&self.refusing_since_ns);
        let since_ns = refusing.extract_if(.., |card| card.0 == address).next().map_or(now_ns, |card| card.1);
        refusing.extend(is_refused.then_some((address, since_ns)));
        now_ns.saturating_sub(since_ns)
    }

    pub fn warn_once(&self, address: PciAddress, cause: &'static str) {
        let mut logged = lock(&self.logged);
        if !logged.contains(&(address, cause)) {
            logged.push((address, cause));
            warn!("the GPU at {address}: {cause}; please report this with a capture of the card (docs/real-gpu.md)");
        }
    }
}
