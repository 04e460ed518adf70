//! What the maps hold. build.rs writes a Rust struct for each that the header declares: see bpf/rust_declarations.rs.

use crate::model::header;
use crate::support::{clock::SECOND, text::Text};
use bytemuck::{Pod, Zeroable};
use serde::{Serialize, Serializer};

/// What can be copied to and from the kernel.
pub trait Plain: Pod + Default + PartialEq {}

impl<Type: Pod + Default + PartialEq> Plain for Type {}

include!(concat!(env!("OUT_DIR"), "/header_records.rs"));

/// One entry of gpu_ledger or gpu_checkpoint.
pub type Page = [[u64; 32]; 16];

/// An event that has no sequence numbers yet.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct QueuedEvent {
    pub lane: u64,
    pub record: EventRecord,
}

/// An entry of gpu_request.
#[derive(Clone, Copy, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Request {
    pub kind: u32,
    /// It counts only for a card that has neither a UUID nor an address.
    pub index: u32,
    pub uuid: Text<96>,
    pub pci_address: Text<32>,
    pub _reserved: [u64; 15],
}

impl Request {
    pub const CLEAR_FAULTS: u32 = 1;
    /// The key of a request is the boot time at which it was made. One that nobody waits for any more is dropped.
    pub const LIFETIME_NS: u64 = 10 * SECOND;
}

/// Takes one value from the start of the bytes. None if they are too few.
pub fn take<Item: Pod>(bytes: &mut &[u8]) -> Option<Item> {
    bytemuck::try_pod_read_unaligned(bytes.split_off(..size_of::<Item>())?).ok()
}

fn as_printable<const N: usize, Out: Serializer>(text: &Text<N>, out: Out) -> Result<Out::Ok, Out::Error> {
    out.collect_str(text)
}

#[test]
fn the_c_compiler_lays_the_records_out_alike() {
    crate::support::c_checks::assert_all("#include \"bpf/gpu_ebpf_bridge.h\"", &layout_claims());
}
