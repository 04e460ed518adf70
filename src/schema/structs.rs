//! The records. A test in table.rs holds them to the header.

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
    driver_ns: u64,
    stretch_pct: u32,
    second_cpu: u16,
    third_cpu: u16,
    _reserved: [u64; 11],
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
    pace: u8,
    _pad: [u8; 7],
    _reserved: [u64; 9],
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
