//! Tells what a sleeping thread was waiting for, from what woke it and the system call that it was in.

use super::record::{
    BY_BLOCK_DEVICE, BY_KERNEL_THREAD, BY_NETWORK, BY_THREAD, BY_TIMER, IN_IOWAIT, ON_SOCKET, STOPPED, TurnRecord,
};

/// What a thread is doing, when it is not waiting for another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Running,
    Queued,
    Throttled,
    DiskRead,
    DiskWrite,
    NetworkRead,
    NetworkWrite,
    Timer,
    /// Waiting for a request.
    NoWork,
    /// Waiting for some other device's interrupt. In a process that holds a GPU, that is most likely the GPU.
    Device,
    Stopped,
    Unexplained,
}

impl State {
    /// On a CPU, or ready for one.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Queued | Self::Throttled)
    }

    pub fn is_read(self) -> bool {
        matches!(self, Self::DiskRead | Self::NetworkRead)
    }

    pub fn is_io(self) -> bool {
        matches!(self, Self::DiskRead | Self::DiskWrite | Self::NetworkRead | Self::NetworkWrite)
    }

    /// Reading a thread's stack can itself take its CPU away, so samples cannot tell the active states apart.
    pub fn as_sampled(self) -> Self {
        if self.is_active() { Self::Running } else { self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Wait {
    Thread(u32),
    Own(State),
}

/// How the kernel threads and workqueues that end each kind of wait begin their names.
const KERNEL_THREADS: [(State, &[&str]); 3] = [
    (
        State::NetworkRead,
        &[
            "nfs", "rpciod", "xprtiod", "cifs", "smb3", "ceph", "ptlrpc", "socknal", "kiblnd", "mmfs", "ib-comp",
            "napi/",
        ],
    ),
    (
        State::DiskRead,
        &["jbd2", "ext4", "xfs", "btrfs", "kblockd", "loop", "kcryptd", "dio/", "writeback", "flush-", "z_"],
    ),
    (State::Device, &["irq/", "nv_", "nvidia", "UVM", "amdgpu", "KFD", "kfd"]),
];

/// The magic numbers of NFS, CephFS, SMB (two), 9P, AFS, Lustre, GPFS and BeeGFS.
const NETWORK_FILE_SYSTEMS: [u32; 9] =
    [0x6969, 0x00c3_6400, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x6b41_4653, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Sleep,
    /// These two take a descriptor first.
    Read,
    Write,
    Accept,
    Ioctl,
    Poll,
    Select,
    Epoll,
    Lock,
    AsynchronousIo,
    #[default]
    Other,
}

impl Call {
    pub fn of(number: i32) -> Self {
        match libc::c_long::from(number) {
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Self::Sleep,
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_pread64
            | libc::SYS_preadv
            | libc::SYS_preadv2
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_connect => Self::Read,
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_pwrite64
            | libc::SYS_pwritev
            | libc::SYS_pwritev2
            | libc::SYS_fsync
            | libc::SYS_fdatasync
            | libc::SYS_syncfs
            | libc::SYS_ftruncate
            | libc::SYS_sendto
            | libc::SYS_sendmsg => Self::Write,
            libc::SYS_accept | libc::SYS_accept4 => Self::Accept,
            libc::SYS_ioctl => Self::Ioctl,
            libc::SYS_ppoll => Self::Poll,
            libc::SYS_pselect6 => Self::Select,
            libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Self::Epoll,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => Self::Poll,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => Self::Select,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => Self::Epoll,
            libc::SYS_futex | libc::SYS_flock | libc::SYS_fcntl | libc::SYS_semtimedop => Self::Lock,
            libc::SYS_io_getevents | libc::SYS_io_uring_enter => Self::AsynchronousIo,
            _ => Self::Other,
        }
    }

    /// The state of a thread that waits for a disk or the network in this call.
    pub fn io_state(self, is_network: bool) -> State {
        match (is_network, self == Self::Write) {
            (true, true) => State::NetworkWrite,
            (true, false) => State::NetworkRead,
            (false, true) => State::DiskWrite,
            (false, false) => State::DiskRead,
        }
    }
}

pub fn classify(turn: &TurnRecord) -> Wait {
    let (call, in_iowait) = (Call::of(turn.call), turn.has(IN_IOWAIT));
    let (network, disk) = (call.io_state(true), call.io_state(false));
    let has_descriptor = matches!(call, Call::Read | Call::Write);
    let is_remote = turn.has(ON_SOCKET) || NETWORK_FILE_SYSTEMS.contains(&turn.file_system);
    let by_name = (turn.waker == BY_KERNEL_THREAD).then(|| served_by(turn.waker_name.bytes())).flatten();
    Wait::Own(match turn.waker {
        _ if turn.has(STOPPED) => State::Stopped,
        // A signal may have cut it short.
        _ if call == Call::Sleep => State::Timer,
        // Also on a local socket, and in I/O wait: a FUSE daemon, or another thread that reads the same page.
        BY_THREAD => return Wait::Thread(turn.waker_tid),
        _ if has_descriptor && is_remote => network,
        // i915 counts its waits for the GPU as I/O wait, and so do network file systems.
        _ if call == Call::Ioctl && in_iowait => State::Device,
        _ if turn.waker == BY_NETWORK || by_name == Some(State::NetworkRead) => network,
        BY_BLOCK_DEVICE => disk,
        _ if in_iowait || by_name == Some(State::DiskRead) => disk,
        BY_TIMER if call == Call::Ioctl => State::Device,
        BY_TIMER => State::Timer,
        BY_KERNEL_THREAD => by_name.unwrap_or(State::Unexplained),
        _ if matches!(call, Call::AsynchronousIo | Call::Write) => disk,
        _ if matches!(call, Call::Poll | Call::Ioctl) => State::Device,
        _ => State::Unexplained,
    })
}

fn served_by(name: &[u8]) -> Option<State> {
    let matches = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
    KERNEL_THREADS.iter().find(|(_, prefixes)| matches(prefixes)).map(|&(state, _)| state)
}

#[cfg(test)]
mod tests {
    use super::super::record::{self, Name, TurnRecord};
    use super::{State, Wait, classify};

    const INTERRUPT: u8 = 5;
    const EXT4: u32 = 0xef53;

    #[test]
    fn each_wake_up_is_told_by_its_waker_call_and_file() {
        use record::{BY_BLOCK_DEVICE, BY_KERNEL_THREAD, BY_NETWORK, BY_THREAD, BY_TIMER, IN_IOWAIT};
        let own = Wait::Own;
        for (call, waker, name, flags, file_system, expected) in [
            (libc::SYS_pread64, BY_BLOCK_DEVICE, "", IN_IOWAIT, EXT4, own(State::DiskRead)),
            (libc::SYS_fsync, BY_KERNEL_THREAD, "jbd2/vda-8", 0, EXT4, own(State::DiskWrite)),
            (libc::SYS_write, BY_TIMER, "", IN_IOWAIT, EXT4, own(State::DiskWrite)),
            (libc::SYS_read, BY_KERNEL_THREAD, "events_unbound", IN_IOWAIT, 0x00c3_6400, own(State::NetworkRead)),
            (libc::SYS_pread64, BY_KERNEL_THREAD, "events_unbound", IN_IOWAIT, 0xfe53_4d42, own(State::NetworkRead)),
            (libc::SYS_fsync, BY_KERNEL_THREAD, "events_unbound", IN_IOWAIT, 0x6969, own(State::NetworkWrite)),
            (-1, BY_KERNEL_THREAD, "nfsiod", IN_IOWAIT, 0, own(State::NetworkRead)),
            (libc::SYS_ioctl, INTERRUPT, "", IN_IOWAIT, 0, own(State::Device)),
            (libc::SYS_ppoll, INTERRUPT, "", 0, 0, own(State::Device)),
            (libc::SYS_ppoll, BY_NETWORK, "", 0, 0, own(State::NetworkRead)),
            (libc::SYS_recvfrom, BY_TIMER, "", record::ON_SOCKET, 0, own(State::NetworkRead)),
            (libc::SYS_recvmsg, BY_THREAD, "", 0, 0, Wait::Thread(7)),
            (libc::SYS_futex, BY_THREAD, "", record::STOPPED, 0, own(State::Stopped)),
            (libc::SYS_clock_nanosleep, BY_TIMER, "", 0, 0x6969, own(State::Timer)),
        ] {
            let (call, waker_name) = (call as i32, Name::new(name.as_bytes()));
            let turn = TurnRecord { call, waker, waker_name, flags, file_system, waker_tid: 7, ..Default::default() };
            assert_eq!(classify(&turn), expected, "{turn:?}");
        }
    }
}
