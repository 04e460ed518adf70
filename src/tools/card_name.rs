//! How `--ticket` and `--clear-faults` name a card.

use crate::model::PciAddress;

/// `name` is `all`, or the card's index, UUID or PCI address. A card that no driver counts has no index.
pub fn names_card(name: &str, index: Option<usize>, uuid: &[u8], address: Option<PciAddress>) -> bool {
    name.eq_ignore_ascii_case("all")
        || index.is_some() && index == name.parse().ok()
        || !uuid.is_empty() && uuid.eq_ignore_ascii_case(name.as_bytes())
        || address.is_some() && address == PciAddress::parse_short(name)
}
