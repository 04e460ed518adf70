//! The Rust twins of bpf/gpu_ebpf_bridge.h, which the test at the bottom holds them to.

use super::layout::{Plain, Record, Value, record};
use crate::support::text::Text;

record!(Meta = "struct gpu_meta" {
    schema_version: u32,
    n_devices: u32,
    last_update_boottime_ns: u64,
    helper_pid: u32,
    _reserved: u32,
    clock_offset_ns: i64,
});

record!(DeviceMetrics = "struct gpu_device_metrics" {
    timestamp_ns: u64,
    sm_util_pct: u32,
    mem_util_pct: u32,
    mem_total: u64,
    mem_used: u64,
    mem_reserved: u64,
    temp_c: u32,
    power_mw: u32,
    sm_clock_mhz: u32,
    mem_clock_mhz: u32,
    throttle_reasons: u64,
    pcie_tx_kbps: u64,
    pcie_rx_kbps: u64,
    enc_util_pct: u32,
    dec_util_pct: u32,
    nvlink_tx_kbps: u64,
    nvlink_rx_kbps: u64,
    ecc_corrected_total: u64,
    ecc_uncorrected_total: u64,
    fan_speed_pct: u32,
    compute_mode: u32,
});

record!(PidMetrics = "struct gpu_pid_metrics" {
    timestamp_ns: u64,
    used_gpu_memory: u64,
    sm_util_pct: u32,
    mem_util_pct: u32,
    enc_util_pct: u32,
    dec_util_pct: u32,
    gpu_device: u8,
    mig_instance: u8,
    _pad: u16,
    _tail: u32,
});

record!(PidTotals = "struct gpu_pid_metrics_aggregated" {
    timestamp_ns: u64,
    used_gpu_memory_total: u64,
    sm_util_pct_max: u32,
    mem_util_pct_max: u32,
    gpu_device_primary: u8,
    device_count: u8,
    _pad: u16,
    _tail: u32,
});

record!(Status = "struct gpu_status" {
    source: u32,
    state: u32,
    poll_interval_ns: u64,
    sequence: u64,
    tick_ns: u64,
    overruns: u64,
    nvml_errors: u64,
    restored_entries: u64,
    dropped_pids: u32,
    dropped_devices: u32,
    helper_pid: u32,
    writer_cpu: u32,
    driver_version: Text<80>,
    _reserved: [u64; 13],
});

record!(DeviceInfo = "struct gpu_device_info" {
    valid_fields: u64,
    health: u32,
    numa_node: i32,
    minor: u32,
    mig_enabled: u32,
    power_limit_mw: u32,
    last_xid: u32,
    energy_mj: u64,
    last_active_boottime_ns: u64,
    idle_since_boottime_ns: u64,
    xid_count: u64,
    app_xid_count: u64,
    last_xid_boottime_ns: u64,
    uuid: Text<96>,
    name: Text<96>,
    pci_address: Text<32>,
    _reserved: [u64; 10],
});

record!(PidInfo = "struct gpu_pid_info" {
    pid: u32,
    valid_fields: u32,
    device_mask: u32,
    kinds: u32,
    numa_mask: u64,
    cgroup_id: u64,
    start_boottime_ns: u64,
    peak_gpu_memory: u64,
    _reserved: [u64; 6],
});

record!(CgroupMetrics = "struct gpu_cgroup_metrics" {
    cgroup_id: u64,
    used_gpu_memory_total: u64,
    sm_util_pct_max: u32,
    device_mask: u32,
    process_count: u32,
    valid_fields: u32,
    _reserved: [u64; 4],
});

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
    FRESH_INTERVALS: u64 = 3;
    FRESH_FLOOR_NS: u64 = 300_000_000;
    SOURCE_NVML: u32 = 1;
    SOURCE_MOCK: u32 = 2;
    STATE_PUBLISHING: u32 = 1;
    STATE_WAITING: u32 = 2;
    STATE_RELEASED: u32 = 3;
    STATE_RECOVERING: u32 = 4;
    STATE_STOPPED: u32 = 5;
    HEALTH_NO_DEVICE: u32 = 0;
    HEALTH_OK: u32 = 1;
    HEALTH_FAULTED: u32 = 2;
    HEALTH_LOST: u32 = 3;
    HEALTH_RESET_REQUIRED: u32 = 4;
    HEALTH_UNKNOWN: u32 = 5;
    VALID_TIMESTAMP_NS: u64 = 1;
    VALID_MINOR: u64 = 1 << 35;
    VALID_NUMA_NODE: u64 = 1 << 36;
    VALID_XIDS: u64 = 1 << 37;
    PID_VALID_MEMORY: u32 = 1;
    PID_VALID_UTILIZATION: u32 = 1 << 1;
    PID_VALID_CGROUP_ID: u32 = 1 << 2;
    PID_VALID_START_TIME: u32 = 1 << 3;
    PID_VALID_NUMA_MASK: u32 = 1 << 4;
}

#[test]
fn rust_agrees_with_the_c_schema() {
    use crate::source::{Kind, MAX_DEVICES, Metric::*, host::procfs::START_TIME_STEP_NS};
    let metrics = [
        SmUtil,
        MemUtil,
        MemTotal,
        MemUsed,
        MemReserved,
        Temperature,
        Power,
        SmClock,
        MemClock,
        Throttle,
        PcieTx,
        PcieRx,
        Encoder,
        Decoder,
        NvlinkTx,
        NvlinkRx,
        EccCorrected,
        EccUncorrected,
        Fan,
        ComputeMode,
        MigEnabled,
        PowerLimit,
        Energy,
    ];
    let device = DeviceMetrics::default();
    let names =
        device.fields().into_iter().skip(1).map(|field| field.0).chain(["mig_enabled", "power_limit_mw", "energy_mj"]);
    let valid_bits =
        names.zip(metrics).map(|(name, metric)| format!("GPU_VALID_{} == {}", name.to_uppercase(), metric.bit()));
    let kinds = [Kind::Compute, Kind::Graphics, Kind::Mps];
    let claims = [
        Meta::layout_claims(),
        DeviceMetrics::layout_claims(),
        PidMetrics::layout_claims(),
        PidTotals::layout_claims(),
        Status::layout_claims(),
        DeviceInfo::layout_claims(),
        PidInfo::layout_claims(),
        CgroupMetrics::layout_claims(),
        constant_claims(),
        valid_bits.collect(),
        kinds.map(|kind| format!("GPU_KIND_{kind:?} == {}", kind.bit()).to_uppercase()).into(),
        vec![format!("GPU_MAX_DEVICES == {MAX_DEVICES} && GPU_START_TIME_STEP_NS == {START_TIME_STEP_NS}")],
    ];
    crate::support::c_checks::assert_all("#include \"bpf/gpu_ebpf_bridge.h\"", &claims.concat());
}
