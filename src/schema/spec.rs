//! Each map's definition, which build.rs takes from bpf/maps.bpf.c.

use std::fmt;

pub struct Spec {
    pub name: &'static str,
    pub shape: Shape,
    /// Type ids in `BTF`.
    pub key_type: u32,
    pub value_type: u32,
}

/// Everything that libbpf and cilium/ebpf compare before they reuse a pin.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub kind: u32,
    pub key_size: u32,
    pub value_size: u32,
    pub entries: u32,
    pub flags: u32,
}

include!(concat!(env!("OUT_DIR"), "/map_specs.rs"));

pub const BTF: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/maps.btf"));

/// The maps that the Go daemon also has.
pub const V1: [&Spec; 4] = [GPU_META, GPU_DEVICE, GPU_PER_PID, GPU_PER_PID_PER_DEVICE];

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            libbpf_sys::BPF_MAP_TYPE_ARRAY => write!(out, "array"),
            libbpf_sys::BPF_MAP_TYPE_HASH => write!(out, "hash"),
            libbpf_sys::BPF_MAP_TYPE_LRU_HASH => write!(out, "lru_hash"),
            kind => write!(out, "type {kind}"),
        }?;
        let Self { key_size, value_size, entries, flags, .. } = self;
        write!(out, ", key {key_size} B, value {value_size} B, {entries} entries, flags {flags:#x}")
    }
}
