//! Which history belongs to which GPU, when indices change.

use super::gpus::GpuHistory;
use crate::model::{Condition, GpuIndex, GpuState, Identity, MAX_GPUS, Snapshot, State};

/// For each former index, where that GPU is now.
pub type NewPlaces = [Option<GpuIndex>; MAX_GPUS];

/// Puts each history where its GPU now is, because indices can change between sessions. Those of GPUs that have gone
/// missing come after the others. Returns None if all were in place.
pub fn follow_identities(histories: &mut [GpuHistory; MAX_GPUS], snapshot: &Snapshot) -> Option<NewPlaces> {
    // Releasing the GPUs announces maintenance, after which the operator knows best which there should be.
    let keeps_missing = snapshot.state != State::Released;
    let is_in_place = |(history, gpu): (&GpuHistory, &GpuState)| match gpu.condition {
        Condition::NoDevice => !history.identity.is_known() || history.is_missing && keeps_missing,
        _ => !history.is_missing && (history.identity.uuid == gpu.identity.uuid || gpu.identity.uuid.is_empty()),
    };
    if histories.iter().zip(&snapshot.gpus).all(is_in_place) {
        return None;
    }
    let counted = &snapshot.gpus[..MAX_GPUS.min(snapshot.gpu_count as usize)];
    let mut sources = match_up(histories, counted);
    for (place, history) in histories.iter().enumerate() {
        let address = history.identity.pci_address;
        let is_replaced = !address.is_empty() && counted.iter().any(|gpu| gpu.identity.pci_address == address);
        let is_missed = keeps_missing && history.identity.is_known() && !history.is_only_restored && !is_replaced;
        if is_missed && !sources.contains(&Some(place)) {
            sources.push(Some(place));
        }
    }
    let mut before = std::mem::take(histories);
    let mut new_places = [None; _];
    for (index, source) in GpuIndex::all().zip(sources) {
        if let Some(source) = source {
            histories[index.get()] = std::mem::take(&mut before[source]);
            histories[index.get()].is_missing = index.get() >= counted.len();
            new_places[source] = Some(index);
        }
    }
    Some(new_places)
}

/// The place of each GPU's history, if it has one.
fn match_up(histories: &[GpuHistory; MAX_GPUS], gpus: &[GpuState]) -> Vec<Option<usize>> {
    type Test = fn(&Identity, &Identity, bool) -> bool;
    // The surest matches come first. A GPU that cannot say what it is, is taken for the one that was at its index.
    const TESTS: [Test; 5] = [
        |known, now, same_index| same_index && known.uuid == now.uuid && !now.uuid.is_empty(),
        |known, now, _| known.uuid == now.uuid && !now.uuid.is_empty(),
        |known, now, _| is_at_one_address(known, now),
        |known, now, same_index| same_index && (now.uuid.is_empty() || !known.is_known()),
        |known, now, _| now.uuid.is_empty() && !known.uuid.is_empty(),
    ];
    let mut sources = vec![None; gpus.len()];
    for test in TESTS {
        for (index, gpu) in gpus.iter().enumerate() {
            let mut free = (0..MAX_GPUS).filter(|place| !sources.contains(&Some(*place)));
            let found = free.find(|&place| test(&histories[place].identity, &gpu.identity, place == index));
            sources[index] = sources[index].or(found);
        }
    }
    sources
}

/// For when one of the two has no UUID. With two different UUIDs, one GPU has replaced the other.
fn is_at_one_address(known: &Identity, now: &Identity) -> bool {
    (known.uuid.is_empty() || now.uuid.is_empty())
        && known.pci_address == now.pci_address
        && !now.pci_address.is_empty()
}
