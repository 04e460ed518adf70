//! `--clear-faults`: tells the running daemon that a card was repaired, or removed on purpose.

use super::card_name::names_card;
use super::view::View;
use crate::maps::{Map, directory, open_for_writing, privilege};
use crate::model::{Member, PciAddress};
use crate::records::verdict_of;
use crate::schema::{DeviceInfo, HEALTH_NO_DEVICE, Request, spec};
use crate::support::{clock, output, problem::Problem, text};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// Returns false if a fault has come back.
pub fn clear_faults(pin_dir: &Path, name: &str) -> Result<bool, Problem> {
    let view = View::read(pin_dir)?;
    let chosen = choose(&view, name)?;
    let not_running = || Problem::new("no bridge of this release is running", "start it, and then clear the faults");
    directory::writer(pin_dir)
        .filter(|_| view.status().is_some() && !view.is_writer_waiting)
        .ok_or_else(not_running)?;
    let map = open_for_writing(pin_dir, spec::GPU_REQUEST)?.ok_or_else(not_running)?;
    let request = |&(index, DeviceInfo { uuid, pci_address, .. })| Request {
        kind: Request::CLEAR_FAULTS,
        index,
        uuid,
        pci_address,
        ..Request::default()
    };
    let requests: Vec<Request> = chosen.iter().map(request).collect();
    let was_answered = Map::new(Arc::new(map)).and_then(|map| send(&map, &requests));
    if !was_answered.map_err(|error| privilege::explain("write to gpu_request", &error))? {
        return Err(Problem::new("the bridge did not answer, and nothing was cleared", "see its log, and try again"));
    }
    let (after, mut all_are_clear) = (View::read(pin_dir)?, true);
    for (_, card) in &chosen {
        let is_it = |info: &&DeviceInfo| (info.uuid, info.pci_address) == (card.uuid, card.pci_address);
        let now = after.records.device_info.iter().filter(|info| info.health != HEALTH_NO_DEVICE).find(is_it);
        let faults = now.map(|info| Vec::from_iter(verdict_of(info).faults.iter().map(Member::name)));
        all_are_clear &= faults.as_ref().is_none_or(Vec::is_empty);
        let outcome = match faults.as_deref() {
            None => "is no longer expected".into(),
            Some([]) => "has no fault now".into(),
            Some(faults) => format!("is still reported with: {}; see --gpu-health", faults.join(", ")),
        };
        output::print(&format!("The GPU at {} ({}) {outcome}.\n", card.pci_address, card.uuid))?;
    }
    Ok(all_are_clear)
}

/// The slots that the name stands for.
fn choose(view: &View, name: &str) -> Result<Vec<(u32, DeviceInfo)>, Problem> {
    let is_meant = |(slot, info): &(u32, DeviceInfo)| {
        let index = (*slot < view.records.meta.n_devices).then_some(*slot as usize);
        names_card(name, index, info.uuid.bytes(), PciAddress::parse(info.pci_address.bytes()))
    };
    let slots = (0..).zip(view.records.device_info).filter(|(_, info)| info.health != HEALTH_NO_DEVICE);
    let chosen: Vec<_> = slots.filter(is_meant).collect();
    if chosen.is_empty() {
        let cause = format!("the bridge knows no GPU called \"{}\"", text::printable(name.as_bytes()));
        return Err(Problem::new(cause, "give an index, UUID or PCI address from --gpu-health, or all"));
    }
    Ok(chosen)
}

/// Returns whether the daemon has carried them out. If not, they are withdrawn.
fn send(map: &Map<u64, Request>, requests: &[Request]) -> std::io::Result<bool> {
    let now_ns = clock::boot_ns();
    let keys: Vec<u64> = (now_ns..).take(requests.len()).collect();
    map.update(&keys, requests)?;
    while clock::boot_ns() < now_ns + Request::LIFETIME_NS {
        thread::sleep(Duration::from_millis(20));
        if map.read()?.iter().all(|(key, _)| !keys.contains(key)) {
            return Ok(true);
        }
    }
    map.delete(&keys).map(|()| false)
}
