//! The header's constants, and which of them stands for what in the model.

pub use crate::model::header::*;
use crate::model::{
    Activity, AllocationSource, Doubt, Fault, Health, Kind, LogState, Severity, State, Warning, WorkloadKind,
};

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*
        #[cfg(test)]
        fn constant_claims() -> Vec<String> {
            vec![$(format!("GPU_{} == {}", stringify!($name), $name)),*]
        }
    };
}

constants! {
    SCHEMA_VERSION: u32 = 1;
    DEVICE_PRIMARY_MULTI: u8 = 0xFF;
    HASH_ENTRIES: usize = 4096;
    SOURCE_NVML: u32 = 1;
    SOURCE_MOCK: u32 = 2;
    STATE_PUBLISHING: u32 = 1;
    STATE_WAITING: u32 = 2;
    STATE_RELEASED: u32 = 3;
    STATE_RECOVERING: u32 = 4;
    STATE_STOPPED: u32 = 5;
    STATE_RELEASING: u32 = 6;
    PACE_NORMAL: u8 = 0;
    PACE_HELD: u8 = 1;
    PACE_SLOW: u8 = 2;
    PACE_HUNG: u8 = 3;
    HEALTH_NO_DEVICE: u32 = 0;
    HEALTH_OK: u32 = 1;
    HEALTH_FAULTED: u32 = 2;
    HEALTH_LOST: u32 = 3;
    HEALTH_RESET_REQUIRED: u32 = 4;
    HEALTH_UNKNOWN: u32 = 5;
    KIND_COMPUTE: u32 = 1;
    KIND_GRAPHICS: u32 = 1 << 1;
    KIND_MPS: u32 = 1 << 2;
    PID_VALID_MEMORY: u32 = 1;
    PID_VALID_UTILIZATION: u32 = 1 << 1;
    PID_VALID_CGROUP_ID: u32 = 1 << 2;
    PID_VALID_START_TIME: u32 = 1 << 3;
    PID_VALID_NUMA_MASK: u32 = 1 << 4;
    SOURCE_DRM: u32 = 3;
    ACTIVITY_UNKNOWN: u16 = 0;
    ACTIVITY_BUSY: u16 = 1;
    ACTIVITY_IDLE: u16 = 2;
    CGROUP_VALID_ENERGY: u32 = 1 << 5;
    PARTITION_VALID_MEM_TOTAL: u32 = 1;
    PARTITION_VALID_MEM_USED: u32 = 1 << 1;
    PARTITION_VALID_SM_ACTIVE_PCT: u32 = 1 << 2;
    PARTITION_VALID_TENSOR_ACTIVE_PCT: u32 = 1 << 3;
    EVENT_XID: u32 = 1;
    EVENT_HEALTH: u32 = 2;
    EVENT_THROTTLE: u32 = 3;
    EVENT_PROCESS_START: u32 = 4;
    EVENT_PROCESS_EXIT: u32 = 5;
    EVENT_STATE: u32 = 6;
    EVENT_CLEARED: u32 = 7;
    XID_CLASS_HARMLESS: u32 = 1;
    XID_CLASS_APPLICATION: u32 = 2;
    XID_CLASS_WARNING: u32 = 3;
    XID_CLASS_FAULT: u32 = 4;
    FORMAT: u32 = 4;
    KERNEL_LOG_OFF: u16 = 0;
    KERNEL_LOG_READING: u16 = 1;
    KERNEL_LOG_UNREADABLE: u16 = 2;
    ALLOCATION_DEVICE_PLUGINS: u32 = 1;
    ALLOCATION_DRA: u32 = 1 << 1;
    ALLOCATION_JOB_FILES: u32 = 1 << 2;
    ALLOCATION_JOBSTATS: u32 = 1 << 3;
    ALLOCATION_HPC_JOB_MAPPING: u32 = 1 << 4;
    ALLOCATION_UNMATCHED: u32 = 1 << 16;
    ALLOCATION_HIDDEN: u32 = 1 << 17;
    PID_VALID_BUSY_PCT: u32 = 1 << 7;
    CGROUP_ESTIMATED: u32 = 1 << 6;
    CGROUP_LACKS_BEGINNING: u32 = 1 << 10;
    WORKLOAD_POD: u32 = 1;
    WORKLOAD_JOB: u32 = 2;
    WORKLOAD_CONTAINER: u32 = 3;
    WORKLOAD_UNIT: u32 = 4;
    WORKLOAD_CGROUP: u32 = 5;
    WORKLOAD_VALID_ALLOCATION: u32 = 1 << 8;
    WORKLOAD_VALID_ALLOCATION_TOTALS: u32 = 1 << 9;
    WORKLOAD_VALID_UNUSED: u32 = 1 << 12;
    WORKLOAD_VALID_XIDS: u32 = 1 << 13;
    WORKLOAD_VALID_THROTTLING: u32 = 1 << 14;
    WORKLOAD_LACKS_END: u32 = 1 << 15;
    WORKLOAD_DEVICE_ENTRIES: usize = 8192;
    WORKLOAD_DEVICE_ALLOCATED: u32 = 1;
    WORKLOAD_DEVICE_EVER_ALLOCATED: u32 = 1 << 1;
    WORKLOAD_DEVICE_EVER_USED: u32 = 1 << 2;
    WORKLOAD_DEVICE_HIT: u32 = 1 << 3;
    EVENT_LANES: usize = 8;
    EVENT_LANE_SIZE: u64 = 1024;
    EVENT_NO_DEVICE: u32 = u32::MAX;
}

pub const KIND_BITS: [(Kind, u32); 3] =
    [(Kind::Compute, KIND_COMPUTE), (Kind::Graphics, KIND_GRAPHICS), (Kind::Mps, KIND_MPS)];

pub const FAULT_BITS: &[(Fault, u32)] = Fault::BITS;
pub const DOUBT_BITS: &[(Doubt, u32)] = Doubt::BITS;
pub const WARNING_BITS: &[(Warning, u32)] = Warning::BITS;

pub const HEALTH_NUMBERS: &[(Health, u32)] = &[
    (Health::NoDevice, HEALTH_NO_DEVICE),
    (Health::Ok, HEALTH_OK),
    (Health::Faulted, HEALTH_FAULTED),
    (Health::Lost, HEALTH_LOST),
    (Health::ResetRequired, HEALTH_RESET_REQUIRED),
    (Health::Unknown, HEALTH_UNKNOWN),
];

pub const XID_CLASS_NUMBERS: &[(Severity, u32)] = &[
    (Severity::Harmless, XID_CLASS_HARMLESS),
    (Severity::Application, XID_CLASS_APPLICATION),
    (Severity::Warning, XID_CLASS_WARNING),
    (Severity::Fault, XID_CLASS_FAULT),
];

pub const STATE_NUMBERS: &[(State, u32)] = &[
    (State::Publishing, STATE_PUBLISHING),
    (State::Waiting, STATE_WAITING),
    (State::Released, STATE_RELEASED),
    (State::Recovering, STATE_RECOVERING),
    (State::Stopped, STATE_STOPPED),
    (State::Releasing, STATE_RELEASING),
];

pub const KERNEL_LOG_NUMBERS: &[(LogState, u16)] = &[
    (LogState::Off, KERNEL_LOG_OFF),
    (LogState::Reading, KERNEL_LOG_READING),
    (LogState::Unreadable, KERNEL_LOG_UNREADABLE),
];

pub const WORKLOAD_KIND_NUMBERS: &[(WorkloadKind, u32)] = &[
    (WorkloadKind::Pod, WORKLOAD_POD),
    (WorkloadKind::Job, WORKLOAD_JOB),
    (WorkloadKind::Container, WORKLOAD_CONTAINER),
    (WorkloadKind::Unit, WORKLOAD_UNIT),
    (WorkloadKind::Cgroup, WORKLOAD_CGROUP),
];

pub const ALLOCATION_SOURCE_BITS: &[(AllocationSource, u32)] = &[
    (AllocationSource::DevicePlugins, ALLOCATION_DEVICE_PLUGINS),
    (AllocationSource::Dra, ALLOCATION_DRA),
    (AllocationSource::JobFiles, ALLOCATION_JOB_FILES),
    (AllocationSource::Jobstats, ALLOCATION_JOBSTATS),
    (AllocationSource::DcgmMapping, ALLOCATION_HPC_JOB_MAPPING),
];

pub const ACTIVITY_NUMBERS: &[(Activity, u16)] =
    &[(Activity::Unknown, ACTIVITY_UNKNOWN), (Activity::Busy, ACTIVITY_BUSY), (Activity::Idle, ACTIVITY_IDLE)];

pub fn number_of<Name: PartialEq, Number: Copy + Default>(table: &[(Name, Number)], name: Name) -> Number {
    table.iter().find(|(listed, _)| *listed == name).map(|(_, number)| *number).unwrap_or_default()
}

pub fn name_of<Name: Copy, Number: PartialEq>(table: &[(Name, Number)], number: Number) -> Option<Name> {
    table.iter().find(|(_, listed)| *listed == number).map(|(name, _)| *name)
}

pub fn names_in<Name: Copy>(table: &[(Name, u32)], bits: u32) -> impl Iterator<Item = Name> {
    table.iter().filter(move |(_, bit)| bits & bit != 0).map(|(name, _)| *name)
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

#[test]
fn constants_agree_with_the_header() {
    use crate::model::{MAX_GPUS, START_TIME_STEP_NS, fresh_for_ns, throttle};
    let mut claims = constant_claims();
    claims.push(format!("GPU_MAX_DEVICES == {MAX_GPUS} && GPU_START_TIME_STEP_NS == {START_TIME_STEP_NS}"));
    claims.push(format!("GPU_FRESH_FLOOR_NS == {}", fresh_for_ns(0)));
    claims.push(format!("GPU_FRESH_INTERVALS == {}", fresh_for_ns(1 << 40) >> 40));
    let reasons = [
        ("IDLE", throttle::IDLE),
        ("APP_CLOCKS", throttle::APP_CLOCKS),
        ("POWER_CAP", throttle::POWER_CAP),
        ("HW_SLOWDOWN", throttle::HW_SLOWDOWN),
        ("SYNC_BOOST", throttle::SYNC_BOOST),
        ("SW_THERMAL", throttle::SW_THERMAL),
        ("HW_THERMAL", throttle::HW_THERMAL),
        ("POWER_BRAKE", throttle::POWER_BRAKE),
        ("DISPLAY_CLOCKS", throttle::DISPLAY_CLOCKS),
    ];
    claims.extend(reasons.map(|(name, bit)| format!("GPU_THROTTLE_{name} == {bit}")));
    crate::support::c_checks::assert_all("#include \"bpf/gpu_ebpf_bridge.h\"", &claims);
}
