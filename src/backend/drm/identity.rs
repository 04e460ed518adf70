//! What a card is, and what its partitions are.

use super::card_files::{CardFiles, Place};
use super::kfd::Kfd;
use crate::backend::failure::Failure;
use crate::model::{Identity, Partition};
use crate::support::text::Text;

/// Each is two GPUs, of which the first has the power and energy of both.
const MI250: [(u16, u16); 2] = [(0x1002, 0x7408), (0x1002, 0x740c)];

/// Also returns a failure that may pass. The UUID is then left empty, or the card would seem to be another one.
pub fn read(files: &CardFiles) -> (Identity, Option<Failure>) {
    let card = files.card;
    let if_any = |name| match files.text::<96>(Place::Device, name) {
        Err(failure) if failure.is_absent() => Ok(None),
        text => text.map(|text| Some(text).filter(|text| !text.is_empty())),
    };
    let address = card.address.to_string();
    let maker = card.driver.vendor().title();
    let from_pci_id = Text::new(format!("{maker} GPU {:04x}:{:04x}", card.pci_id.0, card.pci_id.1).as_bytes());
    let uuid = if_any("unique_id").map(|id| id.unwrap_or(Text::new(address.as_bytes())));
    let identity = Identity {
        vendor: Some(card.driver.vendor()),
        uuid: uuid.unwrap_or_default(),
        name: if_any("product_name").ok().flatten().unwrap_or(from_pci_id),
        pci_address: Text::new(address.as_bytes()),
        minor: card.render_minor,
        // Where there is no node the kernel writes -1, which does not parse.
        numa_node: files.number(Place::Device, "numa_node", u16::MAX.into()).ok().map(|node| node as u16),
        shares_meter: MI250.contains(&card.pci_id),
        is_integrated: card.is_integrated(),
    };
    (identity, uuid.err())
}

/// Only amdgpu has these files, and the first two only for data centre cards.
pub fn nameplate(files: &CardFiles) -> Vec<(&'static str, String)> {
    let read = |(label, name)| match files.text::<96>(Place::Device, name) {
        Ok(text) => (label, text.to_string()),
        Err(failure) => (label, format!("unknown: {failure}")),
    };
    [("Serial number", "serial_number"), ("Part number", "product_number"), ("VBIOS", "vbios_version")].map(read).into()
}

/// `SPX` is the whole GPU.
pub fn partition_mode(files: &CardFiles) -> Result<Text<32>, Failure> {
    const FILE: &str = "current_compute_partition";
    match files.text(Place::Device, FILE)? {
        mode if mode.bytes().ends_with(b"PX") => Ok(mode),
        _ => Err(Failure::unsupported(FILE)),
    }
}

/// `dies` says how busy each compute die is. The partitions have equal runs of them, in order.
pub fn partitions(
    files: &CardFiles,
    (uuid, mode): (Text<96>, Text<32>),
    kfd: &Kfd,
    dies: [Option<u8>; 8],
    partitions: &mut Vec<Partition>,
) {
    let address = files.card.address;
    let [uuid, profile] = [uuid.bytes(), mode.bytes()].map(|text| str::from_utf8(text).unwrap_or_default());
    for node in kfd.nodes_of(address) {
        let own_dies = node.die_count.filter(|&count| count > 0).and_then(|count| {
            let own = dies.chunks_exact(count as usize).nth(node.partition.0.into())?;
            Some(own.iter().map(|&die| die.map(u64::from)).sum::<Option<u64>>()?.div_ceil(count) as u8)
        });
        let uses = kfd.uses_of(address).filter(|used| used.node.gpu_id == node.gpu_id);
        partitions.push(Partition {
            instance: node.partition,
            // The kernel gives all partitions the card's id, in every mode.
            uuid: Text::new(format!("{uuid}-{profile}-{}", node.partition).as_bytes()),
            profile: mode,
            mem_total: node.memory,
            mem_used: uses.map(|used| used.memory).sum(),
            sm_active: own_dies,
            render_minor: node.render_minor.and_then(|minor| minor.try_into().ok()),
            ..Partition::default()
        });
    }
}
