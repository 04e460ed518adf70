//! An Intel card's own memory, which only a query on its render node tells.
#![allow(unsafe_code)]

use crate::backend::drm::cards::Driver;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// `DRM_IOCTL_I915_QUERY` and `DRM_IOCTL_XE_DEVICE_QUERY`, and what each calls the query for memory regions.
const I915_QUERY: u32 = 0xc010_6479;
const I915_MEMORY_REGIONS: u64 = 4;
const XE_QUERY: u32 = 0xc028_6440;
const XE_MEMORY_REGIONS: u32 = 1;
/// Both drivers describe a region in 88 bytes, which begin with its class; its size and one more figure follow.
const REGION_WORDS: usize = 11;
const DEVICE_CLASS: u64 = 1;

type Reply = [u64; 2 + 16 * REGION_WORDS];

#[repr(C)]
struct I915Query {
    item_count: u32,
    flags: u32,
    items: u64,
}

#[repr(C)]
struct I915Item {
    query: u64,
    /// The room, and afterwards what was written or an error.
    length: i32,
    flags: u32,
    data: u64,
}

#[derive(Default)]
#[repr(C)]
struct XeQuery {
    extensions: u64,
    query: u32,
    size: u32,
    data: u64,
    reserved: [u64; 2],
}

/// Total and used bytes. The total is 0 on an integrated GPU, and use reads as 0 where it takes CAP_PERFMON.
pub fn query(node: &File, driver: Driver) -> io::Result<(u64, u64)> {
    let mut reply: Reply = [0; _];
    let header_words = if driver == Driver::Xe { ask_xe(node, &mut reply)? } else { ask_i915(node, &mut reply)? };
    let regions = reply[header_words..].chunks_exact(REGION_WORDS).take(reply[0] as u32 as usize);
    let (mut total, mut used) = (0u64, 0u64);
    for region in regions.filter(|region| region[0] & 0xffff == DEVICE_CLASS) {
        total = total.saturating_add(region[1]);
        // i915 gives what is free.
        used = used.saturating_add(if driver == Driver::Xe { region[2] } else { region[1].saturating_sub(region[2]) });
    }
    Ok((total, used))
}

/// Returns how many words precede the regions.
fn ask_i915(node: &File, reply: &mut Reply) -> io::Result<usize> {
    let data = reply.as_mut_ptr() as u64;
    let mut item = I915Item { query: I915_MEMORY_REGIONS, length: size_of::<Reply>() as i32, flags: 0, data };
    let mut query = I915Query { item_count: 1, flags: 0, items: &raw mut item as u64 };
    // SAFETY: the kernel writes to the item, and at most `length` bytes to the reply. Both outlive the call.
    checked(unsafe { libc::ioctl(node.as_raw_fd(), I915_QUERY as _, &raw mut query) })?;
    if item.length < 0 { Err(io::Error::from_raw_os_error(item.length.saturating_neg())) } else { Ok(2) }
}

/// xe must first be asked for the exact size.
fn ask_xe(node: &File, reply: &mut Reply) -> io::Result<usize> {
    let mut query = XeQuery { query: XE_MEMORY_REGIONS, data: reply.as_mut_ptr() as u64, ..XeQuery::default() };
    for _ in 0..2 {
        if query.size as usize > size_of::<Reply>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the kernel writes to the query, and at most `size` bytes to the reply, which has room for them.
        checked(unsafe { libc::ioctl(node.as_raw_fd(), XE_QUERY as _, &raw mut query) })?;
    }
    Ok(1)
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
