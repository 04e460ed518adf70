//! Which of the header's constants stands for what in the model.

use crate::model::{Activity, AllocationSource, DaemonState, Health, Kind, LogState, Severity, WorkloadKind, header};

pub const KIND_BITS: [(Kind, u32); 3] =
    [(Kind::Compute, header::KIND_COMPUTE), (Kind::Graphics, header::KIND_GRAPHICS), (Kind::Mps, header::KIND_MPS)];

pub const HEALTH_NUMBERS: &[(Health, u32)] = &[
    (Health::NoDevice, header::HEALTH_NO_DEVICE),
    (Health::Ok, header::HEALTH_OK),
    (Health::Faulted, header::HEALTH_FAULTED),
    (Health::Lost, header::HEALTH_LOST),
    (Health::ResetRequired, header::HEALTH_RESET_REQUIRED),
    (Health::Unknown, header::HEALTH_UNKNOWN),
];

pub const XID_CLASS_NUMBERS: &[(Severity, u32)] = &[
    (Severity::Harmless, header::XID_CLASS_HARMLESS),
    (Severity::Application, header::XID_CLASS_APPLICATION),
    (Severity::Warning, header::XID_CLASS_WARNING),
    (Severity::Fault, header::XID_CLASS_FAULT),
];

pub const STATE_NUMBERS: &[(DaemonState, u32)] = &[
    (DaemonState::Publishing, header::STATE_PUBLISHING),
    (DaemonState::Waiting, header::STATE_WAITING),
    (DaemonState::Released, header::STATE_RELEASED),
    (DaemonState::Recovering, header::STATE_RECOVERING),
    (DaemonState::Stopped, header::STATE_STOPPED),
    (DaemonState::Releasing, header::STATE_RELEASING),
];

pub const KERNEL_LOG_NUMBERS: &[(LogState, u16)] = &[
    (LogState::Off, header::KERNEL_LOG_OFF),
    (LogState::Reading, header::KERNEL_LOG_READING),
    (LogState::Unreadable, header::KERNEL_LOG_UNREADABLE),
];

pub const WORKLOAD_KIND_NUMBERS: &[(WorkloadKind, u32)] = &[
    (WorkloadKind::Pod, header::WORKLOAD_POD),
    (WorkloadKind::Job, header::WORKLOAD_JOB),
    (WorkloadKind::Container, header::WORKLOAD_CONTAINER),
    (WorkloadKind::Unit, header::WORKLOAD_UNIT),
    (WorkloadKind::Cgroup, header::WORKLOAD_CGROUP),
];

pub const ALLOCATION_SOURCE_BITS: &[(AllocationSource, u32)] = &[
    (AllocationSource::DevicePlugins, header::ALLOCATION_DEVICE_PLUGINS),
    (AllocationSource::Dra, header::ALLOCATION_DRA),
    (AllocationSource::JobFiles, header::ALLOCATION_JOB_FILES),
    (AllocationSource::Jobstats, header::ALLOCATION_JOBSTATS),
    (AllocationSource::DcgmMapping, header::ALLOCATION_HPC_JOB_MAPPING),
];

pub const ACTIVITY_NUMBERS: &[(Activity, u16)] = &[
    (Activity::Unknown, header::ACTIVITY_UNKNOWN),
    (Activity::Busy, header::ACTIVITY_BUSY),
    (Activity::Idle, header::ACTIVITY_IDLE),
];

pub fn number_of<Name: PartialEq, Number: Copy + Default>(table: &[(Name, Number)], name: Name) -> Number {
    table.iter().find(|(listed, _)| *listed == name).map(|(_, number)| *number).unwrap_or_default()
}

pub fn name_of<Name: Copy, Number: PartialEq>(table: &[(Name, Number)], number: Number) -> Option<Name> {
    table.iter().find(|(_, listed)| *listed == number).map(|(name, _)| *name)
}

/// The bits of those entries of `table` that are `present`.
pub fn bits_of<Name: Copy, Bits>(table: &[(Name, Bits)], present: impl Fn(Name) -> bool) -> Bits
where
    Bits: Copy + Default + std::ops::BitOr<Output = Bits>,
{
    table.iter().filter(|(name, _)| present(*name)).fold(Bits::default(), |bits, (_, bit)| bits | *bit)
}

pub fn bit_if<Bits: Default>(condition: bool, bit: Bits) -> Bits {
    if condition { bit } else { Bits::default() }
}
