//! Tells what a sleeping thread was waiting for, from what woke it and the system call that it was in.

use crate::cause::State;
use crate::record::{
    BY_BLOCK_DEVICE, BY_KERNEL_THREAD, BY_NETWORK, BY_THREAD, BY_TIMER, IN_IOWAIT, ON_SOCKET, TurnRecord,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Thread(u32),
    Own(State),
}

/// How the kernel threads and workqueues that end each kind of wait begin their names.
const KERNEL_THREADS: [(State, &[&str]); 3] = [
    (
        State::Network,
        &[
            "nfs", "rpciod", "xprtiod", "cifs", "smb3", "ceph", "ptlrpc", "socknal", "kiblnd", "mmfs", "ib-comp",
            "napi/",
        ],
    ),
    (State::Disk, &["jbd2", "ext4", "xfs", "btrfs", "kblockd", "loop", "kcryptd", "dio/", "writeback", "flush-", "z_"]),
    (State::Device, &["irq/", "nv_", "nvidia", "UVM", "amdgpu", "KFD", "kfd"]),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Sleep,
    /// Takes a descriptor first, and moves data through it.
    Transfer,
    /// Of the kinds that GPU drivers wait in.
    PollOrIoctl,
    AsynchronousIo,
    Other,
}

impl Call {
    pub fn of(number: i32) -> Self {
        match libc::c_long::from(number) {
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Self::Sleep,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_connect
            | libc::SYS_accept
            | libc::SYS_accept4 => Self::Transfer,
            libc::SYS_ioctl | libc::SYS_ppoll => Self::PollOrIoctl,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => Self::PollOrIoctl,
            libc::SYS_io_getevents | libc::SYS_io_uring_enter => Self::AsynchronousIo,
            _ => Self::Other,
        }
    }
}

pub fn classify(turn: &TurnRecord) -> Wait {
    let (call, in_iowait) = (Call::of(turn.call), turn.has(IN_IOWAIT));
    let by_name = (turn.waker == BY_KERNEL_THREAD).then(|| served_by(turn.waker_name.bytes())).flatten();
    Wait::Own(match turn.waker {
        _ if call == Call::Transfer && turn.has(ON_SOCKET) => State::Network,
        // Also in I/O wait: a FUSE daemon, or another thread that reads the same page.
        BY_THREAD => return Wait::Thread(turn.waker_tid),
        BY_NETWORK => State::Network,
        // Network file systems count their waits as I/O wait too.
        _ if by_name == Some(State::Network) => State::Network,
        _ if in_iowait => State::Disk,
        BY_BLOCK_DEVICE => State::Disk,
        BY_TIMER if libc::c_long::from(turn.call) == libc::SYS_ioctl => State::Device,
        BY_TIMER => State::Timer,
        BY_KERNEL_THREAD => by_name.unwrap_or(State::Unexplained),
        _ if call == Call::AsynchronousIo => State::Disk,
        _ if call == Call::PollOrIoctl => State::Device,
        _ => State::Unexplained,
    })
}

fn served_by(name: &[u8]) -> Option<State> {
    let matches = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    KERNEL_THREADS.iter().find(|(_, prefixes)| matches(prefixes)).map(|&(state, _)| state)
}
