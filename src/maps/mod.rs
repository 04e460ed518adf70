//! The BPF maps as kernel objects: their pins, and who may write them.

mod bpf;
pub mod contents;
pub mod directory;
pub mod driver_note;
mod event_ring;
mod lock_holder;
mod pins;
pub mod privilege;
mod readers;
mod set;

pub use bpf::{Access, Btf, Map, RawMap};
pub use event_ring::EventRing;
pub use pins::{Pins, create_map, open_for_writing, open_pinned};
pub use readers::ReaderGroup;
pub use set::MapSet;
