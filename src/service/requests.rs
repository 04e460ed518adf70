//! The daemon's side of gpu_request, through which `--clear-faults` reaches it.

use crate::maps::{Map, MapSet};
use crate::model::{GpuIndex, Identity};
use crate::schema::{Request, spec};
use crate::support::clock;

#[derive(Default)]
pub struct Requests {
    /// Those that have been read, and not handed to the ledger yet.
    waiting: Vec<(u64, Request)>,
    /// The keys of those that the ledger has had.
    carried_out: Vec<u64>,
}

impl Requests {
    pub fn read(&mut self, maps: &MapSet) {
        let entries = map(maps).and_then(|map| map.read().ok()).unwrap_or_default();
        self.waiting = entries.into_iter().filter(|(key, _)| !self.carried_out.contains(key)).collect();
    }

    pub fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn take_cleared_cards(&mut self) -> Vec<(Identity, GpuIndex)> {
        self.carried_out.extend(self.waiting.iter().map(|(key, _)| key));
        let is_current = |made_ns: u64| clock::boot_ns().abs_diff(made_ns) < Request::LIFETIME_NS;
        let wanted =
            self.waiting.drain(..).filter(|(key, request)| is_current(*key) && request.kind == Request::CLEAR_FAULTS);
        let card = |(_, Request { uuid, pci_address, index, .. })| {
            Some((Identity { uuid, pci_address, ..Identity::default() }, GpuIndex::new(index as usize)?))
        };
        wanted.filter_map(card).collect()
    }

    /// For when the maps show their effect.
    pub fn acknowledge(&mut self, maps: &MapSet) {
        if !self.carried_out.is_empty() && map(maps).is_none_or(|map| map.delete(&self.carried_out).is_ok()) {
            self.carried_out.clear();
        }
    }
}

fn map(maps: &MapSet) -> Option<Map<u64, Request>> {
    Map::new(maps.newest(spec::GPU_REQUEST)?.clone()).ok()
}
