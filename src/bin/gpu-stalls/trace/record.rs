//! The twin of `struct turn` in bpf/stalls/stalls.bpf.c, which describes the fields.

use bytemuck::{Pod, Zeroable};
use gpu_ebpf_bridge::common::text::Text;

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
pub const STOPPED: u16 = 1 << 6;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct TurnRecord {
    pub ran_at_ns: u64,
    pub left_at_ns: u64,
    pub woken_at_ns: u64,
    pub back_at_ns: u64,
    pub call_argument: u64,
    pub queue: u64,
    pub queue_throttled_ns: u64,
    pub tid: u32,
    pub pid: u32,
    pub waker_tid: u32,
    pub predecessor_pid: u32,
    pub call: i32,
    pub file_system: u32,
    pub looks: u16,
    pub yields: u16,
    pub flags: u16,
    pub waker: u8,
    pub distance: u8,
    pub name: Name,
    pub waker_name: Name,
    pub predecessor_name: Name,
}

#[allow(unsafe_code)]
// SAFETY: aya asks for what bytemuck's `Pod` has checked.
unsafe impl aya::Pod for TurnRecord {}

impl TurnRecord {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytemuck::try_pod_read_unaligned(bytes.get(..size_of::<Self>())?).ok()
    }

    pub fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// A thread can also be woken just before it would have gone to sleep, or after it was preempted on its way there.
    pub fn has_slept(&self) -> bool {
        self.woken_at_ns > self.left_at_ns && !self.has(PREEMPTED)
    }
}
