//! The part of NVML's C interface that the daemon uses. Each name, offset, constant and signature is declared together
//! with its C spelling, and the test at the bottom has the C compiler compare them with NVIDIA's nvml.h.
#![allow(unsafe_code)]

use libloading::Library;
use std::ffi::{c_ulong, c_void};
use std::mem::transmute;

pub type Return = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

// SAFETY: a handle is never dereferenced here, and nvml.h allows calls from any thread, also at the same time.
unsafe impl Send for Handle {}
// SAFETY: the same.
unsafe impl Sync for Handle {}

impl Default for Handle {
    fn default() -> Self {
        Self(std::ptr::null_mut())
    }
}

/// Names that tell the header test which of the opaque C types is meant.
pub type Device = Handle;
pub type EventSet = Handle;
pub type GpmSample = Handle;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr, $c_name:literal;)*) => {
        $(pub const $name: $type = $value;)*
        #[cfg(test)]
        fn constant_claims() -> Vec<String> {
            vec![$(format!("{} == {}ULL", $c_name, $name)),*]
        }
    };
}

constants! {
    SUCCESS: Return = 0, "NVML_SUCCESS";
    UNINITIALIZED: Return = 1, "NVML_ERROR_UNINITIALIZED";
    INVALID_ARGUMENT: Return = 2, "NVML_ERROR_INVALID_ARGUMENT";
    NOT_SUPPORTED: Return = 3, "NVML_ERROR_NOT_SUPPORTED";
    NO_PERMISSION: Return = 4, "NVML_ERROR_NO_PERMISSION";
    NOT_FOUND: Return = 6, "NVML_ERROR_NOT_FOUND";
    INSUFFICIENT_SIZE: Return = 7, "NVML_ERROR_INSUFFICIENT_SIZE";
    INSUFFICIENT_POWER: Return = 8, "NVML_ERROR_INSUFFICIENT_POWER";
    DRIVER_NOT_LOADED: Return = 9, "NVML_ERROR_DRIVER_NOT_LOADED";
    TIMEOUT: Return = 10, "NVML_ERROR_TIMEOUT";
    IRQ_ISSUE: Return = 11, "NVML_ERROR_IRQ_ISSUE";
    FUNCTION_NOT_FOUND: Return = 13, "NVML_ERROR_FUNCTION_NOT_FOUND";
    GPU_IS_LOST: Return = 15, "NVML_ERROR_GPU_IS_LOST";
    RESET_REQUIRED: Return = 16, "NVML_ERROR_RESET_REQUIRED";
    OPERATING_SYSTEM: Return = 17, "NVML_ERROR_OPERATING_SYSTEM";
    LIB_RM_VERSION_MISMATCH: Return = 18, "NVML_ERROR_LIB_RM_VERSION_MISMATCH";
    NO_DATA: Return = 21, "NVML_ERROR_NO_DATA";
    ARGUMENT_VERSION_MISMATCH: Return = 25, "NVML_ERROR_ARGUMENT_VERSION_MISMATCH";
    DEPRECATED: Return = 26, "NVML_ERROR_DEPRECATED";
    NOT_READY: Return = 27, "NVML_ERROR_NOT_READY";
    GPU_NOT_FOUND: Return = 28, "NVML_ERROR_GPU_NOT_FOUND";
    UNKNOWN: Return = 999, "NVML_ERROR_UNKNOWN";

    MEMORY_V2: u32 = size_of::<MemoryV2>() as u32 | 2 << 24, "nvmlMemory_v2";
    TEMPERATURE_V1: u32 = size_of::<Temperature>() as u32 | 1 << 24, "nvmlTemperature_v1";
    TEXT_SIZE: usize = 96, "NVML_DEVICE_UUID_V2_BUFFER_SIZE";
    SENSOR_GPU: u32 = 0, "NVML_TEMPERATURE_GPU";
    CLOCK_SM: u32 = 1, "NVML_CLOCK_SM";
    CLOCK_MEMORY: u32 = 2, "NVML_CLOCK_MEM";
    PCIE_TX: u32 = 0, "NVML_PCIE_UTIL_TX_BYTES";
    PCIE_RX: u32 = 1, "NVML_PCIE_UTIL_RX_BYTES";
    ECC_CORRECTED: u32 = 0, "NVML_MEMORY_ERROR_TYPE_CORRECTED";
    ECC_UNCORRECTED: u32 = 1, "NVML_MEMORY_ERROR_TYPE_UNCORRECTED";
    ECC_VOLATILE: u32 = 0, "NVML_VOLATILE_ECC";
    SCOPE_NODE: u32 = 0, "NVML_AFFINITY_SCOPE_NODE";
    EVENT_XID: u64 = 8, "nvmlEventTypeXidCriticalError";
    FIELD_NVLINK_TX_KIB: u32 = 138, "NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX";
    FIELD_NVLINK_RX_KIB: u32 = 139, "NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX";
    FIELD_NVLINK_TX_BYTES: u32 = 202, "NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES";
    FIELD_NVLINK_RX_BYTES: u32 = 204, "NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES";
    EVENT_UNAVAILABLE: u64 = 0x4000, "nvmlEventTypeGpuUnavailableError";
    EVENT_RECOVERY_ACTION: u64 = 0x8000, "nvmlEventTypeGpuRecoveryAction";
    FIELD_RECOVERY_ACTION: u32 = 230, "NVML_FI_DEV_GET_GPU_RECOVERY_ACTION";
    FIELD_RETIRED_SINGLE_BIT: u32 = 29, "NVML_FI_DEV_RETIRED_SBE";
    FIELD_RETIRED_DOUBLE_BIT: u32 = 30, "NVML_FI_DEV_RETIRED_DBE";
    FIELD_RETIREMENT_PENDING: u32 = 31, "NVML_FI_DEV_RETIRED_PENDING";
    FIELD_REMAP_PENDING: u32 = 144, "NVML_FI_DEV_REMAPPED_PENDING";
    FIELD_REMAP_FAILED: u32 = 145, "NVML_FI_DEV_REMAPPED_FAILURE";
    FIELD_PCIE_REPLAYS: u32 = 94, "NVML_FI_DEV_PCIE_REPLAY_COUNTER";
    FIELD_NVLINK_COUNT: u32 = 91, "NVML_FI_DEV_NVLINK_LINK_COUNT";
    FIELD_NVLINK_REPLAYS: u32 = 161, "NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY";
    FIELD_NVLINK_RECOVERIES: u32 = 162, "NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY";
    FIELD_NVLINK_CRC_ERRORS: u32 = 163, "NVML_FI_DEV_NVLINK_ERROR_DL_CRC";
    FIELD_NVLINK5_FAILED_RECOVERIES: u32 = 214, "NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS";
    FIELD_NVLINK5_SYMBOL_ERRORS: u32 = 221, "NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS";
    FABRIC_V2: u32 = 0x0200_0024, "nvmlGpuFabricInfo_v2";
    FABRIC_V3: u32 = size_of::<Fabric>() as u32 | 3 << 24, "nvmlGpuFabricInfo_v3";
    FABRIC_UNHEALTHY: u8 = 2, "NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY";
    FABRIC_LIMITED: u8 = 3, "NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY";
    FABRIC_SETUP_SHIFT: u32 = 8, "NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION";
    FABRIC_SETUP_CORRECT: u32 = 1, "NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE";
    FIELD_NVLINK_STATE: u32 = 165, "NVML_FI_DEV_NVLINK_GET_STATE";
    NVLINK_DOWN: u64 = 0, "NVML_NVLINK_STATE_INACTIVE";
    SRAM_STATUS_V1: u32 = size_of::<SramStatus>() as u32 | 1 << 24, "nvmlEccSramErrorStatus_v1";
    REPAIR_STATUS_V1: u32 = size_of::<RepairStatus>() as u32 | 1 << 24, "nvmlRepairStatus_v1";
    FABRIC_UNSUPPORTED: u8 = 0, "NVML_GPU_FABRIC_STATE_NOT_SUPPORTED";
    FABRIC_COMPLETED: u8 = 3, "NVML_GPU_FABRIC_STATE_COMPLETED";
    FABRIC_DEGRADED_SHIFT: u32 = 0, "NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW";
    FABRIC_REROUTING_SHIFT: u32 = 2, "NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY";
    FABRIC_BAD_ROUTE_SHIFT: u32 = 4, "NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY";
    FABRIC_TIMEOUT_SHIFT: u32 = 6, "NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY";
    SAMPLE_LIST_V1: u32 = size_of::<SampleList>() as u32 | 1 << 24, "nvmlProcessesUtilizationInfo_v1";
    GPM_SUPPORT_V1: u32 = 1, "NVML_GPM_SUPPORT_VERSION";
    GPM_REQUEST_V1: u32 = 1, "NVML_GPM_METRICS_GET_VERSION";
    GPM_SM_ACTIVE: u32 = 2, "NVML_GPM_METRIC_SM_UTIL";
    GPM_OCCUPANCY: u32 = 3, "NVML_GPM_METRIC_SM_OCCUPANCY";
    GPM_TENSOR_ACTIVE: u32 = 5, "NVML_GPM_METRIC_ANY_TENSOR_UTIL";
    GPM_DRAM_ACTIVE: u32 = 10, "NVML_GPM_METRIC_DRAM_BW_UTIL";
    GPM_PCIE_TX_MIB: u32 = 20, "NVML_GPM_METRIC_PCIE_TX_PER_SEC";
    GPM_PCIE_RX_MIB: u32 = 21, "NVML_GPM_METRIC_PCIE_RX_PER_SEC";
    VALUE_F64: u32 = 0, "NVML_VALUE_TYPE_DOUBLE";
    VALUE_U32: u32 = 1, "NVML_VALUE_TYPE_UNSIGNED_INT";
    VALUE_ULONG: u32 = 2, "NVML_VALUE_TYPE_UNSIGNED_LONG";
    VALUE_U64: u32 = 3, "NVML_VALUE_TYPE_UNSIGNED_LONG_LONG";
    VALUE_I64: u32 = 4, "NVML_VALUE_TYPE_SIGNED_LONG_LONG";
    VALUE_I32: u32 = 5, "NVML_VALUE_TYPE_SIGNED_INT";
    VALUE_U16: u32 = 6, "NVML_VALUE_TYPE_UNSIGNED_SHORT";
}

/// As a field's scope: the sum over all links.
pub const ALL_LINKS: u32 = u32::MAX;
/// As an instance id: outside MIG.
pub const NO_INSTANCE: u32 = u32::MAX;

macro_rules! structs {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty = $c_field:literal,)* })*) => {
        $(
            #[derive(Clone, Copy, Default)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
        )*
        #[cfg(test)]
        fn struct_claims() -> Vec<String> {
            use crate::support::c_checks::field;
            vec![$(
                format!("sizeof({}) == {}", $c_name, size_of::<$name>()),
                $(field($c_name, $c_field, std::mem::offset_of!($name, $field), size_of::<$type>()),)*
            )*]
        }
        #[cfg(test)]
        const C_STRUCTS: &[(&str, &str)] = &[$((stringify!($name), $c_name)),*];
    };
}

structs! {
    Utilization = "nvmlUtilization_t" {
        gpu: u32 = "gpu",
        memory: u32 = "memory",
    }
    MemoryV1 = "nvmlMemory_t" {
        total: u64 = "total",
        free: u64 = "free",
        used: u64 = "used",
    }
    MemoryV2 = "nvmlMemory_v2_t" {
        version: u32 = "version",
        total: u64 = "total",
        reserved: u64 = "reserved",
        free: u64 = "free",
        used: u64 = "used",
    }
    Temperature = "nvmlTemperature_t" {
        version: u32 = "version",
        sensor: u32 = "sensorType",
        celsius: i32 = "temperature",
    }
    PciInfo = "nvmlPciInfo_t" {
        short_bus_id: [u8; 16] = "busIdLegacy",
        domain: u32 = "domain",
        bus: u32 = "bus",
        device: u32 = "device",
        device_id: u32 = "pciDeviceId",
        subsystem_id: u32 = "pciSubSystemId",
        bus_id: [u8; 32] = "busId",
    }
    ProcessV1 = "nvmlProcessInfo_v1_t" {
        pid: u32 = "pid",
        memory: u64 = "usedGpuMemory",
    }
    ProcessV2 = "nvmlProcessInfo_v2_t" {
        pid: u32 = "pid",
        memory: u64 = "usedGpuMemory",
        gpu_instance: u32 = "gpuInstanceId",
        compute_instance: u32 = "computeInstanceId",
    }
    ProcessDetail = "nvmlProcessDetail_v1_t" {
        pid: u32 = "pid",
        memory: u64 = "usedGpuMemory",
        gpu_instance: u32 = "gpuInstanceId",
        compute_instance: u32 = "computeInstanceId",
        protected_memory: u64 = "usedGpuCcProtectedMemory",
    }
    ProcessSample = "nvmlProcessUtilizationSample_t" {
        pid: u32 = "pid",
        wall_us: u64 = "timeStamp",
        sm: u32 = "smUtil",
        memory: u32 = "memUtil",
        encoder: u32 = "encUtil",
        decoder: u32 = "decUtil",
    }
    FieldValue = "nvmlFieldValue_t" {
        id: u32 = "fieldId",
        scope: u32 = "scopeId",
        wall_us: i64 = "timestamp",
        latency_us: i64 = "latencyUsec",
        value_type: u32 = "valueType",
        result: Return = "nvmlReturn",
        bits: u64 = "value",
    }
    NewerSample = "nvmlProcessUtilizationInfo_v1_t" {
        wall_us: u64 = "timeStamp",
        pid: u32 = "pid",
        sm: u32 = "smUtil",
        memory: u32 = "memUtil",
        encoder: u32 = "encUtil",
        decoder: u32 = "decUtil",
        jpeg: u32 = "jpgUtil",
        optical_flow: u32 = "ofaUtil",
    }
    SampleList = "nvmlProcessesUtilizationInfo_t" {
        version: u32 = "version",
        count: u32 = "processSamplesCount",
        since_wall_us: u64 = "lastSeenTimeStamp",
        samples: *mut NewerSample = "procUtilArray",
    }
    Fabric = "nvmlGpuFabricInfoV_t" {
        version: u32 = "version",
        cluster: [u8; 16] = "clusterUuid",
        status: Return = "status",
        clique: u32 = "cliqueId",
        state: u8 = "state",
        health_mask: u32 = "healthMask",
        summary: u8 = "healthSummary",
    }
    OlderFabric = "nvmlGpuFabricInfo_t" {
        cluster: [u8; 16] = "clusterUuid",
        status: Return = "status",
        clique: u32 = "cliqueId",
        state: u8 = "state",
    }
    SramStatus = "nvmlEccSramErrorStatus_t" {
        version: u32 = "version",
        parity: u64 = "aggregateUncParity",
        sec_ded: u64 = "aggregateUncSecDed",
        corrected: u64 = "aggregateCor",
        volatile_parity: u64 = "volatileUncParity",
        volatile_sec_ded: u64 = "volatileUncSecDed",
        volatile_corrected: u64 = "volatileCor",
        in_l2: u64 = "aggregateUncBucketL2",
        in_sm: u64 = "aggregateUncBucketSm",
        in_pcie: u64 = "aggregateUncBucketPcie",
        in_mcu: u64 = "aggregateUncBucketMcu",
        elsewhere: u64 = "aggregateUncBucketOther",
        is_over_threshold: u32 = "bThresholdExceeded",
    }
    RepairStatus = "nvmlRepairStatus_t" {
        version: u32 = "version",
        channel_pending: u32 = "bChannelRepairPending",
        tpc_pending: u32 = "bTpcRepairPending",
    }
    UnrepairableMemory = "nvmlUnrepairableMemoryStatus_v1_t" {
        is_unrepairable: u32 = "bUnrepairableMemory",
    }
    GpmSupport = "nvmlGpmSupport_t" {
        version: u32 = "version",
        is_supported: u32 = "isSupportedDevice",
    }
    GpmMetric = "nvmlGpmMetric_t" {
        id: u32 = "metricId",
        result: Return = "nvmlReturn",
        value: f64 = "value",
        names: [usize; 3] = "metricInfo",
    }
    Event = "nvmlEventData_t" {
        device: Device = "device",
        kind: u64 = "eventType",
        data: u64 = "eventData",
        gpu_instance: u32 = "gpuInstanceId",
        compute_instance: u32 = "computeInstanceId",
    }
}

#[repr(C)]
pub struct GpmRequest {
    pub version: u32,
    pub count: u32,
    pub older: GpmSample,
    pub newer: GpmSample,
    /// More than in any header so far: the array has grown twice under the same version.
    pub metrics: [GpmMetric; 512],
}

/// A function that this driver may or may not have.
#[derive(Clone, Copy)]
pub struct Symbol<Function> {
    pub name: &'static str,
    pub function: Option<Function>,
}

type AnyFunction = unsafe extern "C" fn();

/// Not generic, so that the binary does not hold a copy for each signature.
fn find(library: &Library, name: &str) -> Option<AnyFunction> {
    // SAFETY: every name is that of a function, which is not called as this type.
    unsafe { library.get(name) }.ok().map(|symbol| *symbol)
}

macro_rules! functions {
    ($($field:ident = $name:ident($($argument:ty),*);)*) => {
        /// Valid only while the library that it was resolved from stays loaded.
        pub struct Functions {
            $(pub $field: Symbol<unsafe extern "C" fn($($argument),*) -> Return>,)*
        }

        impl Functions {
            pub fn resolve(library: &Library) -> Self {
                Self {
                    $($field: Symbol {
                        name: stringify!($name),
                        function: find(library, stringify!($name)).map(|found| {
                            // SAFETY: this is the function's signature in nvml.h.
                            unsafe { transmute::<AnyFunction, unsafe extern "C" fn($($argument),*) -> Return>(found) }
                        }),
                    },)*
                }
            }
        }

        #[cfg(test)]
        const SIGNATURES: &[(&str, &[&str])] = &[$((stringify!($name), &[$(stringify!($argument)),*])),*];
    };
}

functions! {
    init = nvmlInit_v2();
    shutdown = nvmlShutdown();
    driver_version = nvmlSystemGetDriverVersion(*mut u8, u32);
    library_version = nvmlSystemGetNVMLVersion(*mut u8, u32);
    count = nvmlDeviceGetCount_v2(*mut u32);
    handle = nvmlDeviceGetHandleByIndex_v2(u32, *mut Device);

    uuid = nvmlDeviceGetUUID(Device, *mut u8, u32);
    name = nvmlDeviceGetName(Device, *mut u8, u32);
    serial = nvmlDeviceGetSerial(Device, *mut u8, u32);
    part_number = nvmlDeviceGetBoardPartNumber(Device, *mut u8, u32);
    vbios_version = nvmlDeviceGetVbiosVersion(Device, *mut u8, u32);
    inforom_version = nvmlDeviceGetInforomImageVersion(Device, *mut u8, u32);
    pci_info = nvmlDeviceGetPciInfo_v3(Device, *mut PciInfo);
    minor = nvmlDeviceGetMinorNumber(Device, *mut u32);
    memory_affinity = nvmlDeviceGetMemoryAffinity(Device, u32, *mut c_ulong, u32);

    utilization = nvmlDeviceGetUtilizationRates(Device, *mut Utilization);
    memory_v2 = nvmlDeviceGetMemoryInfo_v2(Device, *mut MemoryV2);
    memory_v1 = nvmlDeviceGetMemoryInfo(Device, *mut MemoryV1);
    temperature_v1 = nvmlDeviceGetTemperatureV(Device, *mut Temperature);
    temperature = nvmlDeviceGetTemperature(Device, u32, *mut u32);
    power = nvmlDeviceGetPowerUsage(Device, *mut u32);
    power_limit = nvmlDeviceGetEnforcedPowerLimit(Device, *mut u32);
    energy = nvmlDeviceGetTotalEnergyConsumption(Device, *mut u64);
    clock = nvmlDeviceGetClockInfo(Device, u32, *mut u32);
    event_reasons = nvmlDeviceGetCurrentClocksEventReasons(Device, *mut u64);
    throttle_reasons = nvmlDeviceGetCurrentClocksThrottleReasons(Device, *mut u64);
    pcie = nvmlDeviceGetPcieThroughput(Device, u32, *mut u32);
    encoder = nvmlDeviceGetEncoderUtilization(Device, *mut u32, *mut u32);
    decoder = nvmlDeviceGetDecoderUtilization(Device, *mut u32, *mut u32);
    fields = nvmlDeviceGetFieldValues(Device, i32, *mut FieldValue);
    ecc = nvmlDeviceGetTotalEccErrors(Device, u32, u32, *mut u64);
    fan = nvmlDeviceGetFanSpeed(Device, *mut u32);
    compute_mode = nvmlDeviceGetComputeMode(Device, *mut u32);
    max_clock = nvmlDeviceGetMaxClockInfo(Device, u32, *mut u32);
    link_width = nvmlDeviceGetCurrPcieLinkWidth(Device, *mut u32);
    max_link_width = nvmlDeviceGetMaxPcieLinkWidth(Device, *mut u32);
    fabric = nvmlDeviceGetGpuFabricInfoV(Device, *mut Fabric);
    older_fabric = nvmlDeviceGetGpuFabricInfo(Device, *mut OlderFabric);
    nvlink_state = nvmlDeviceGetNvLinkState(Device, u32, *mut u32);
    sram_status = nvmlDeviceGetSramEccErrorStatus(Device, *mut SramStatus);
    repair_status = nvmlDeviceGetRepairStatus(Device, *mut RepairStatus);
    unrepairable_memory = nvmlDeviceGetUnrepairableMemoryFlag_v1(Device, *mut UnrepairableMemory);

    gpm_support = nvmlGpmQueryDeviceSupport(Device, *mut GpmSupport);
    gpm_allocate = nvmlGpmSampleAlloc(*mut GpmSample);
    gpm_free = nvmlGpmSampleFree(GpmSample);
    gpm_sample = nvmlGpmSampleGet(Device, GpmSample);
    gpm_instance_sample = nvmlGpmMigSampleGet(Device, u32, GpmSample);
    gpm_metrics = nvmlGpmMetricsGet(*mut GpmRequest);

    compute_v1 = nvmlDeviceGetComputeRunningProcesses(Device, *mut u32, *mut ProcessV1);
    compute_v2 = nvmlDeviceGetComputeRunningProcesses_v2(Device, *mut u32, *mut ProcessV2);
    compute_v3 = nvmlDeviceGetComputeRunningProcesses_v3(Device, *mut u32, *mut ProcessV2);
    graphics_v1 = nvmlDeviceGetGraphicsRunningProcesses(Device, *mut u32, *mut ProcessV1);
    graphics_v2 = nvmlDeviceGetGraphicsRunningProcesses_v2(Device, *mut u32, *mut ProcessV2);
    graphics_v3 = nvmlDeviceGetGraphicsRunningProcesses_v3(Device, *mut u32, *mut ProcessV2);
    mps_v1 = nvmlDeviceGetMPSComputeRunningProcesses(Device, *mut u32, *mut ProcessV1);
    mps_v2 = nvmlDeviceGetMPSComputeRunningProcesses_v2(Device, *mut u32, *mut ProcessV2);
    mps_v3 = nvmlDeviceGetMPSComputeRunningProcesses_v3(Device, *mut u32, *mut ProcessV2);
    process_samples = nvmlDeviceGetProcessUtilization(Device, *mut ProcessSample, *mut u32, u64);
    newer_samples = nvmlDeviceGetProcessesUtilizationInfo(Device, *mut SampleList);

    mig_mode = nvmlDeviceGetMigMode(Device, *mut u32, *mut u32);
    mig_slots = nvmlDeviceGetMaxMigDeviceCount(Device, *mut u32);
    mig_handle = nvmlDeviceGetMigDeviceHandleByIndex(Device, u32, *mut Device);
    gpu_instance = nvmlDeviceGetGpuInstanceId(Device, *mut u32);

    create_events = nvmlEventSetCreate(*mut EventSet);
    register_events = nvmlDeviceRegisterEvents(Device, u64, EventSet);
    wait_for_event = nvmlEventSetWait_v2(EventSet, *mut Event, u32);
    free_events = nvmlEventSetFree(EventSet);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::{c_checks, fixtures};
    use std::mem::offset_of;

    fn c_type(rust: &str) -> String {
        if let Some(pointee) = rust.strip_prefix("*mut ") {
            return format!("{} *", c_type(pointee));
        }
        let scalars = [
            ("u8", "char"),
            ("u32", "unsigned int"),
            ("i32", "int"),
            ("u64", "unsigned long long"),
            ("c_ulong", "unsigned long"),
            ("Device", "nvmlDevice_t"),
            ("EventSet", "nvmlEventSet_t"),
            ("GpmSample", "nvmlGpmSample_t"),
            ("GpmRequest", "nvmlGpmMetricsGet_t"),
        ];
        scalars.iter().chain(C_STRUCTS).find(|(name, _)| *name == rust).expect(rust).1.into()
    }

    #[test]
    fn declarations_agree_with_nvml_h() {
        let signatures = SIGNATURES.iter().map(|(name, arguments)| {
            let arguments: Vec<String> = arguments.iter().map(|argument| c_type(argument)).collect();
            format!(
                "__builtin_types_compatible_p(__typeof__({name}), nvmlReturn_t({}))",
                match arguments.len() {
                    0 => "void".into(),
                    _ => arguments.join(", "),
                }
            )
        });
        let request = [
            c_checks::field("nvmlGpmMetricsGet_t", "numMetrics", offset_of!(GpmRequest, count), 4),
            c_checks::field("nvmlGpmMetricsGet_t", "sample1", offset_of!(GpmRequest, older), 8),
            c_checks::field("nvmlGpmMetricsGet_t", "sample2", offset_of!(GpmRequest, newer), 8),
            c_checks::field(
                "nvmlGpmMetricsGet_t",
                "metrics[0]",
                offset_of!(GpmRequest, metrics),
                size_of::<GpmMetric>(),
            ),
            format!("sizeof(nvmlGpmMetricsGet_t) <= {}", size_of::<GpmRequest>()),
        ];
        let claims = [constant_claims(), struct_claims(), signatures.collect(), request.into()].concat();
        let header = fixtures::built("nvml.h");
        c_checks::assert_all(&format!("#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include {header:?}"), &claims);
    }

    #[test]
    fn names_are_exported_by_nvidias_library() {
        let Some(library) = fixtures::nvidia_library() else { return };
        let listing = std::process::Command::new("nm").args(["-Dj", "--defined-only"]).arg(library).output().unwrap();
        let exported = String::from_utf8(listing.stdout).unwrap();
        let names = SIGNATURES.iter().map(|(name, _)| *name);
        let missing: Vec<&str> = names.filter(|name| !exported.lines().any(|line| line == *name)).collect();
        // Those came with drivers from 550 on, and this library is 535.
        let newer =
            ["TemperatureV", "GpuFabricInfoV", "RepairStatus", "UnrepairableMemoryFlag_v1", "ProcessesUtilizationInfo"];
        assert_eq!(missing, newer.map(|name| format!("nvmlDeviceGet{name}")));
    }
}
