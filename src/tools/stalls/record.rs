//! The twin of `struct turn` in bpf/stalls/stalls.bpf.c, which describes the fields.
#![allow(unsafe_code)]

use crate::schema::{Plain, plain_struct};
use crate::support::text::Text;

pub type Name = Text<16>;

pub const BY_THREAD: u8 = 0;
pub const BY_KERNEL_THREAD: u8 = 1;
pub const BY_TIMER: u8 = 2;
pub const BY_NETWORK: u8 = 3;
pub const BY_BLOCK_DEVICE: u8 = 4;

pub const LOST_TURNS: u32 = 0;
pub const LOST_THREADS: u32 = 1;

pub const IN_IOWAIT: u16 = 1 << 0;
pub const ON_SOCKET: u16 = 1 << 1;
pub const THROTTLED: u16 = 1 << 2;
pub const PREEMPTED: u16 = 1 << 3;
pub const LAST: u16 = 1 << 4;
pub const HOLDS_GPU: u16 = 1 << 5;

plain_struct!(TurnRecord {
    ran_at_ns: u64,
    left_at_ns: u64,
    woken_at_ns: u64,
    back_at_ns: u64,
    call_argument: u64,
    queue: u64,
    queue_throttled_ns: u64,
    tid: u32,
    pid: u32,
    waker_tid: u32,
    predecessor_pid: u32,
    call: i32,
    flags: u16,
    waker: u8,
    distance: u8,
    name: Name,
    waker_name: Name,
    predecessor_name: Name,
});

// SAFETY: it is Plain, which asks the same.
unsafe impl aya::Pod for TurnRecord {}

impl TurnRecord {
    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// A thread can also be woken just before it would have gone to sleep, or after it was preempted on its way there.
    pub fn has_slept(&self) -> bool {
        self.woken_at_ns > self.left_at_ns && !self.has(PREEMPTED)
    }
}
