//! The states that a thread can be in, and the causes that are reported for them.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Cpu,
    RunQueue,
    CpuQuota,
    Disk,
    Network,
    Sleep,
    Other,
}

impl Cause {
    pub const ALL: [Self; 7] =
        [Self::Cpu, Self::RunQueue, Self::CpuQuota, Self::Disk, Self::Network, Self::Sleep, Self::Other];

    pub fn word(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::RunQueue => "run-queue",
            Self::CpuQuota => "cpu-quota",
            Self::Disk => "disk",
            Self::Network => "network",
            Self::Sleep => "sleep",
            Self::Other => "other",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Cpu => "computing",
            Self::RunQueue => "ready, and no CPU was free",
            Self::CpuQuota => "throttled by the cgroup's CPU limit",
            Self::Disk => "block I/O and major page faults",
            Self::Network => "a socket or a network file system",
            Self::Sleep => "a timer",
            Self::Other => "cannot be told",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Cpu => "use more loader workers, make the transforms cheaper, or move that work to the GPU",
            Self::RunQueue => "give the job CPUs of its own or a higher CPU request, or run fewer threads",
            Self::CpuQuota => "raise or remove the CPU limit of the pod or cgroup",
            Self::Disk => "prefetch with more workers, read larger files, or use a faster disk",
            Self::Network => "cache the data on the node, or prefetch with more workers",
            Self::Sleep => "look for a sleep, a retry or a rate limit in those threads",
            Self::Other => "trace for longer, or look at those threads' stacks with py-spy or gdb",
        }
    }
}

impl serde::Serialize for Cause {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.word())
    }
}

/// What a thread is doing, when it is not waiting for another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Running,
    Queued,
    Throttled,
    Disk,
    Network,
    Timer,
    /// Waiting for some other device's interrupt. In a process that holds a GPU, that is most likely the GPU.
    Device,
    Unexplained,
}

impl State {
    pub const ALL: [Self; 8] = [
        Self::Running,
        Self::Queued,
        Self::Throttled,
        Self::Disk,
        Self::Network,
        Self::Timer,
        Self::Device,
        Self::Unexplained,
    ];

    pub fn cause(self) -> Cause {
        match self {
            Self::Running => Cause::Cpu,
            Self::Queued => Cause::RunQueue,
            Self::Throttled => Cause::CpuQuota,
            Self::Disk => Cause::Disk,
            Self::Network => Cause::Network,
            Self::Timer => Cause::Sleep,
            Self::Device | Self::Unexplained => Cause::Other,
        }
    }
}
