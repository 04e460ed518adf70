//! How a line about a fault names the card. An index alone may be another card's by the time that the line is read.

use crate::support::text::Text;
use std::fmt::Display;

/// Such as "GPU 3 (UUID at ADDRESS)". A card that no driver counts has no index.
pub fn card_label<const N: usize>(index: Option<impl Display>, uuid: &Text<96>, address: &Text<N>) -> String {
    match index {
        Some(index) => format!("GPU {index}{}", enclosed("()", uuid, address)),
        None if uuid.is_empty() || uuid.bytes() == address.bytes() => format!("the GPU at {address}"),
        None => format!("the GPU at {address} ({uuid})"),
    }
}

/// For the end of a line that begins with the index: " [UUID at ADDRESS]", or as much of that as is known.
pub fn card_identity<const M: usize, const N: usize>(uuid: &Text<M>, address: &Text<N>) -> String {
    enclosed("[]", uuid, address)
}

fn enclosed<const M: usize, const N: usize>(brackets: &str, uuid: &Text<M>, address: &Text<N>) -> String {
    let (open, close) = brackets.split_at(1);
    match (uuid.is_empty(), address.is_empty()) {
        (true, true) => String::new(),
        (true, false) => format!(" {open}at {address}{close}"),
        (false, true) => format!(" {open}{uuid}{close}"),
        (false, false) => format!(" {open}{uuid} at {address}{close}"),
    }
}
