/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The maps that gpu-ebpf-bridge pins: their records, their declarations, and
 * helpers that read them. The daemon is built from this file. GPL programs can
 * use it under the MIT licence.
 *
 * Name the maps that you want, then include it (after vmlinux.h, if you use one):
 *
 *	#define GPU_BRIDGE_WANT_META
 *	#define GPU_BRIDGE_WANT_STATUS
 *	#define GPU_BRIDGE_WANT_PER_PID
 *	#include <gpu_ebpf_bridge.h>
 *
 *	struct gpu_pid_metrics_aggregated gpu;
 *	if (gpu_is_fresh() && gpu_current_process(&gpu))
 *		event->gpu_bytes = gpu.used_gpu_memory_total;
 *
 * A helper exists when all the maps that it reads were asked for. User-space
 * code gets the records and constants only. maps.md has the rules behind them.
 * Sizes and offsets never change; new fields take the place of _reserved.
 */
#ifndef GPU_EBPF_BRIDGE_H
#define GPU_EBPF_BRIDGE_H

#ifndef __VMLINUX_H__
#include <linux/types.h>
#endif

/* ---- Records shared with Inspektor Gadget, whose header may have come first ---- */

#ifndef __GPU_TYPES_H

#define GPU_SCHEMA_VERSION 1
#define GPU_MAX_DEVICES 16
#define GPU_DEVICE_PRIMARY_MULTI 0xFF

struct gpu_meta {
	__u32 schema_version;
	__u32 n_devices;
	__u64 last_update_boottime_ns;
	__u32 helper_pid;
	__u32 _reserved;
	__s64 clock_offset_ns; /* CLOCK_REALTIME minus CLOCK_BOOTTIME */
};

struct gpu_device_metrics {
	__u64 timestamp_ns; /* CLOCK_REALTIME; 0 marks an empty slot */
	__u32 sm_util_pct;
	__u32 mem_util_pct;
	__u64 mem_total;
	__u64 mem_used;
	__u64 mem_reserved;
	__u32 temp_c;
	__u32 power_mw;
	__u32 sm_clock_mhz;
	__u32 mem_clock_mhz;
	__u64 throttle_reasons; /* GPU_THROTTLE_* */
	__u64 pcie_tx_kbps; /* "kbps" is kilobytes a second */
	__u64 pcie_rx_kbps;
	__u32 enc_util_pct;
	__u32 dec_util_pct;
	__u64 nvlink_tx_kbps;
	__u64 nvlink_rx_kbps;
	__u64 ecc_corrected_total;
	__u64 ecc_uncorrected_total;
	__u32 fan_speed_pct;
	__u32 compute_mode;
};

struct gpu_pid_metrics {
	__u64 timestamp_ns; /* CLOCK_REALTIME of the newest sample; 0 if none */
	__u64 used_gpu_memory;
	__u32 sm_util_pct;
	__u32 mem_util_pct;
	__u32 enc_util_pct;
	__u32 dec_util_pct;
	__u8 gpu_device;
	__u8 mig_instance;
	__u16 _pad;
};

struct gpu_pid_metrics_aggregated {
	__u64 timestamp_ns;
	__u64 used_gpu_memory_total;
	__u32 sm_util_pct_max;
	__u32 mem_util_pct_max;
	__u8 gpu_device_primary; /* or GPU_DEVICE_PRIMARY_MULTI */
	__u8 device_count;
	__u16 _pad;
};

#endif /* __GPU_TYPES_H */

/* ---- Records of this daemon alone. Their times are CLOCK_BOOTTIME. ---- */

#define GPU_HASH_ENTRIES 4096

/* Data is fresh for this many poll intervals, and never for less than the floor. */
#define GPU_FRESH_INTERVALS 3
#define GPU_FRESH_FLOOR_NS 300000000ULL

#define GPU_SOURCE_NVML 1
#define GPU_SOURCE_MOCK 2
#define GPU_SOURCE_DRM 3 /* the kernel's own files, and NVML was not asked for */

#define GPU_STATE_PUBLISHING 1
#define GPU_STATE_WAITING 2 /* for a driver, as --idle-if-no-gpu asks */
#define GPU_STATE_RELEASED 3 /* by SIGUSR1 */
#define GPU_STATE_RECOVERING 4 /* no GPU can be read, and not for want of a driver */
#define GPU_STATE_STOPPED 5
#define GPU_STATE_RELEASING 6 /* by SIGUSR1, but the driver is still open */

/* gpu_status.format. Earlier daemons leave it 0, and write neither workloads nor busy shares. */
#define GPU_FORMAT 4

#define GPU_KERNEL_LOG_OFF 0
#define GPU_KERNEL_LOG_READING 1
#define GPU_KERNEL_LOG_UNREADABLE 2

/* gpu_status.allocation_sources and allocation_failures */
#define GPU_ALLOCATION_DEVICE_PLUGINS (1U << 0)
#define GPU_ALLOCATION_DRA (1U << 1)
#define GPU_ALLOCATION_JOB_FILES (1U << 2)
#define GPU_ALLOCATION_JOBSTATS (1U << 3)
#define GPU_ALLOCATION_HPC_JOB_MAPPING (1U << 4)
#define GPU_ALLOCATION_UNMATCHED (1U << 16) /* a failure: a workload was given a device that the daemon does not see */
#define GPU_ALLOCATION_HIDDEN (1U << 17) /* a failure: a part of kubelet's directory cannot be seen */

struct gpu_status {
	__u32 source; /* GPU_SOURCE_* */
	__u32 state; /* GPU_STATE_* */
	__u64 poll_interval_ns;
	__u64 sequence; /* odd while the maps are being written */
	__u64 tick_ns; /* how long the latest poll took */
	__u64 overruns;
	__u64 nvml_errors;
	__u64 restored_entries; /* vanished from a map, and were put back */
	__u32 dropped_pids; /* the dropped ones do not fit at present */
	__u32 dropped_devices;
	__u32 helper_pid; /* equals gpu_meta's while this daemon is the writer */
	__u32 writer_cpu; /* the one CPU that writes the maps */
	char driver_version[80];
	__u64 driver_ns; /* what the poll thread spent in the driver for the latest tick */
	__u32 stretch_pct; /* the period of the reading that is furthest behind; 100 is on time */
	__u16 second_cpu; /* the CPUs that wrote before writer_cpu, plus one; 0 if none did */
	__u16 third_cpu;
	__u64 evicted_cgroups; /* entries of gpu_cgroup_tree that made room before their time */
	__u32 dropped_cgroups; /* those with GPU processes that do not fit at present */
	__u32 format; /* GPU_FORMAT */
	__u64 fresh_until_boottime_ns; /* for helpers that run without gpu_meta */
	__u64 kernel_log_sequence; /* the number of the first record that has not been read */
	__u64 kernel_log_lost;
	__u64 workload_levels; /* a bit for each cgroup level that has a workload */
	__u16 kernel_log_state; /* GPU_KERNEL_LOG_* */
	__u16 needs_cgroup_v2; /* 1 if a GPU process's workload can only be told from cgroup v1 */
	__u32 dropped_workload_devices;
	__u32 allocation_sources; /* GPU_ALLOCATION_*: those that are being read */
	__u32 allocation_failures; /* those that are or were there, and cannot be used */
	__u32 allocation_doubt_mask; /* GPUs that someone may have been given without its showing */
	__u32 _pad;
	__u64 _reserved[2];
};

#define GPU_HEALTH_NO_DEVICE 0
#define GPU_HEALTH_OK 1
#define GPU_HEALTH_FAULTED 2 /* answers, but is not fit for work: see fault_causes */
#define GPU_HEALTH_LOST 3
#define GPU_HEALTH_RESET_REQUIRED 4
#define GPU_HEALTH_UNKNOWN 5 /* the driver is released, gone or too slow, or may not open this GPU */

/* gpu_device_info.fault_causes: why health is not ok. */
#define GPU_FAULT_XID (1U << 0) /* one that is neither harmless nor an application's */
#define GPU_FAULT_RECOVERY_ACTION (1U << 1) /* the driver asks for a reset or a reboot */
#define GPU_FAULT_UNCORRECTED_ECC (1U << 2)
#define GPU_FAULT_REMAP_FAILURE (1U << 3)
#define GPU_FAULT_RETIRED_PAGES (1U << 4) /* no more can be retired */
#define GPU_FAULT_FABRIC (1U << 5)
#define GPU_FAULT_RESET_REQUIRED (1U << 6) /* a reading said so */
#define GPU_FAULT_LOST (1U << 7)
#define GPU_FAULT_MISSING (1U << 8) /* the node has it or had it, and the driver does not count it */
#define GPU_FAULT_SRAM_THRESHOLD (1U << 9) /* more SRAM errors than NVIDIA allows */
#define GPU_FAULT_UNREPAIRABLE_MEMORY (1U << 10)

/* gpu_device_info.warnings, which leave health as it is. */
#define GPU_WARN_XID (1U << 0) /* one that it recovered from, in the last ten minutes */
#define GPU_WARN_RECOVERY_ACTION (1U << 1) /* one short of a reset */
#define GPU_WARN_REMAP_PENDING (1U << 2) /* or a page retirement */
#define GPU_WARN_FABRIC (1U << 3)
#define GPU_WARN_LINK_WIDTH (1U << 4)
#define GPU_WARN_PCIE_REPLAYS (1U << 5)
#define GPU_WARN_NVLINK_ERRORS (1U << 6)
#define GPU_WARN_POWER_BRAKE (1U << 7)
#define GPU_WARN_HW_SLOWDOWN (1U << 8)
#define GPU_WARN_BUSY_WITHOUT_PROCESS (1U << 9)
#define GPU_WARN_PROCESSES_UNKNOWN (1U << 10) /* its processes cannot be listed */
#define GPU_WARN_REPAIR_PENDING (1U << 11) /* of a memory channel or a TPC */
#define GPU_WARN_NVLINK_DOWN (1U << 12)
#define GPU_WARN_DEFERRED_ECC (1U << 13) /* memory is poisoned, and has not been read since */
#define GPU_WARN_CORRECTED_ECC (1U << 14) /* many, in the last ten minutes */

/* gpu_device_info.doubts: why a health of ok proves nothing. gpu_device_health() takes them into account. */
#define GPU_DOUBT_MOCK (1U << 0) /* nobody asked for the mock that makes it up */
#define GPU_DOUBT_ERRORS_UNHEARD (1U << 1) /* neither the driver's events nor the kernel log can be read */
#define GPU_DOUBT_UNEXAMINED (1U << 2) /* a reading that can show a fault has not come yet, or fails */

/* gpu_device_info.recovery_action, as NVIDIA numbers it. Other values can occur. */
#define GPU_RECOVERY_NONE 0
#define GPU_RECOVERY_RESET 1
#define GPU_RECOVERY_REBOOT 2
#define GPU_RECOVERY_DRAIN_P2P 3
#define GPU_RECOVERY_DRAIN_AND_RESET 4
#define GPU_RECOVERY_IMEX_DOMAIN 5
#define GPU_RECOVERY_BUS_RESET 6
#define GPU_RECOVERY_SYSTEM_REBOOT 7

#define GPU_VENDOR_NVIDIA 1
#define GPU_VENDOR_AMD 2
#define GPU_VENDOR_INTEL 3

#define GPU_PACE_NORMAL 0 /* if its slot is filled, gpu_meta's stamp vouches for it */
#define GPU_PACE_HELD 1 /* its last values are kept, for a second at most */
#define GPU_PACE_SLOW 2 /* left out whenever its answers come too late */
#define GPU_PACE_HUNG 3 /* a call has gone unanswered for five seconds */

/* gpu_device_info.valid_fields: first the fields of gpu_device_metrics, then its own. */
#define GPU_VALID_TIMESTAMP_NS (1ULL << 0)
#define GPU_VALID_SM_UTIL_PCT (1ULL << 1)
#define GPU_VALID_MEM_UTIL_PCT (1ULL << 2)
#define GPU_VALID_MEM_TOTAL (1ULL << 3)
#define GPU_VALID_MEM_USED (1ULL << 4)
#define GPU_VALID_MEM_RESERVED (1ULL << 5)
#define GPU_VALID_TEMP_C (1ULL << 6)
#define GPU_VALID_POWER_MW (1ULL << 7)
#define GPU_VALID_SM_CLOCK_MHZ (1ULL << 8)
#define GPU_VALID_MEM_CLOCK_MHZ (1ULL << 9)
#define GPU_VALID_THROTTLE_REASONS (1ULL << 10)
#define GPU_VALID_PCIE_TX_KBPS (1ULL << 11)
#define GPU_VALID_PCIE_RX_KBPS (1ULL << 12)
#define GPU_VALID_ENC_UTIL_PCT (1ULL << 13)
#define GPU_VALID_DEC_UTIL_PCT (1ULL << 14)
#define GPU_VALID_NVLINK_TX_KBPS (1ULL << 15)
#define GPU_VALID_NVLINK_RX_KBPS (1ULL << 16)
#define GPU_VALID_ECC_CORRECTED_TOTAL (1ULL << 17)
#define GPU_VALID_ECC_UNCORRECTED_TOTAL (1ULL << 18)
#define GPU_VALID_FAN_SPEED_PCT (1ULL << 19)
#define GPU_VALID_COMPUTE_MODE (1ULL << 20)
#define GPU_VALID_MIG_ENABLED (1ULL << 32)
#define GPU_VALID_POWER_LIMIT_MW (1ULL << 33)
#define GPU_VALID_ENERGY_MJ (1ULL << 34)
#define GPU_VALID_MINOR (1ULL << 35)
#define GPU_VALID_NUMA_NODE (1ULL << 36)
#define GPU_VALID_XIDS (1ULL << 37) /* Xid events are being watched */
#define GPU_VALID_RECOVERY_ACTION (1ULL << 38)
#define GPU_VALID_SM_ACTIVE_PCT (1ULL << 39)
#define GPU_VALID_TENSOR_ACTIVE_PCT (1ULL << 40)
#define GPU_VALID_SM_OCCUPANCY_PCT (1ULL << 41)
#define GPU_VALID_DRAM_ACTIVE_PCT (1ULL << 42)
#define GPU_VALID_LINK_WIDTH (1ULL << 43)
#define GPU_VALID_MAX_LINK_WIDTH (1ULL << 44)
#define GPU_VALID_NVLINKS_UP (1ULL << 45)

#define GPU_THROTTLE_IDLE 0x1ULL
#define GPU_THROTTLE_APP_CLOCKS 0x2ULL
#define GPU_THROTTLE_POWER_CAP 0x4ULL
#define GPU_THROTTLE_HW_SLOWDOWN 0x8ULL
#define GPU_THROTTLE_SYNC_BOOST 0x10ULL
#define GPU_THROTTLE_SW_THERMAL 0x20ULL
#define GPU_THROTTLE_HW_THERMAL 0x40ULL
#define GPU_THROTTLE_POWER_BRAKE 0x80ULL
#define GPU_THROTTLE_DISPLAY_CLOCKS 0x100ULL

struct gpu_device_info {
	__u64 valid_fields; /* GPU_VALID_* */
	__u32 health; /* GPU_HEALTH_* */
	__s32 numa_node; /* -1 if a GPU's node is unknown */
	__u32 minor;
	__u32 mig_enabled;
	__u32 power_limit_mw;
	__u32 last_xid;
	__u64 energy_mj;
	__u64 last_active_boottime_ns; /* 0 if never seen busy */
	__u64 idle_since_boottime_ns; /* 0 while busy or unmeasured */
	__u64 xid_count;
	__u64 app_xid_count; /* the part of xid_count that applications caused */
	__u64 last_xid_boottime_ns;
	char uuid[96]; /* text ends in NUL, and is empty if unknown */
	char name[96];
	char pci_address[32];
	__u8 pace; /* GPU_PACE_* */
	__u8 vendor; /* GPU_VENDOR_*, or 0 if unknown */
	__u8 recovery_action; /* GPU_RECOVERY_* */
	__u8 _pad;
	__u8 sm_active_pct; /* how much of the GPU works, where sm_util_pct says how often */
	__u8 tensor_active_pct;
	__u8 sm_occupancy_pct;
	__u8 dram_active_pct;
	__u32 fault_causes; /* GPU_FAULT_* */
	__u32 warnings; /* GPU_WARN_* */
	__u32 last_fault_xid; /* a later harmless Xid leaves it alone */
	__u32 past_fault_causes; /* all that it has ever had */
	__u64 last_fault_boottime_ns;
	__u64 fresh_until_boottime_ns; /* as in gpu_status, while utilization is measured */
	__u64 last_warning_xid_boottime_ns;
	__u32 last_warning_xid; /* the latest that raised GPU_WARN_XID */
	__u8 link_width; /* PCIe lanes */
	__u8 max_link_width;
	__u8 nvlinks_up;
	__u8 integrated; /* 1 for the graphics of a CPU */
	__u32 doubts; /* GPU_DOUBT_* */
	__u32 _pad2;
	__u64 _reserved[2];
};

#define GPU_KIND_COMPUTE (1U << 0)
#define GPU_KIND_GRAPHICS (1U << 1)
#define GPU_KIND_MPS (1U << 2)

/* valid_fields of gpu_pid_info; the first two also of gpu_cgroup_metrics. */
#define GPU_PID_VALID_MEMORY (1U << 0)
#define GPU_PID_VALID_UTILIZATION (1U << 1)
#define GPU_PID_VALID_CGROUP_ID (1U << 2)
#define GPU_PID_VALID_START_TIME (1U << 3)
#define GPU_PID_VALID_NUMA_MASK (1U << 4)
#define GPU_PID_VALID_BUSY_PCT (1U << 7) /* also of gpu_cgroup_totals and gpu_workload */

/* The kernel tells user space a start time in steps of this size, rounded down. */
#define GPU_START_TIME_STEP_NS 10000000ULL

/* Whether the GPU work of a process, cgroup or partition is running. */
#define GPU_ACTIVITY_UNKNOWN 0
#define GPU_ACTIVITY_BUSY 1
#define GPU_ACTIVITY_IDLE 2

struct gpu_pid_info {
	__u32 pid; /* the key again, so that a copy can be checked */
	__u32 valid_fields; /* GPU_PID_VALID_* */
	__u32 device_mask;
	__u32 kinds; /* GPU_KIND_* */
	__u64 numa_mask; /* a bit for each node, below 64, that is near one of its GPUs */
	__u64 cgroup_id; /* as bpf_get_current_cgroup_id() gives it */
	__u64 start_boottime_ns;
	__u64 peak_gpu_memory;
	__u32 activity; /* GPU_ACTIVITY_* */
	__u32 busy_pct; /* the recent share of time in which its work ran on its GPUs */
	__u64 idle_since_boottime_ns; /* 0 unless idle */
	__u64 first_seen_boottime_ns; /* on a GPU */
	__u64 _reserved[3];
};

struct gpu_cgroup_metrics {
	__u64 cgroup_id; /* the key again */
	__u64 used_gpu_memory_total;
	__u32 sm_util_pct_max;
	__u32 device_mask;
	__u32 process_count;
	__u32 valid_fields;
	__u64 _reserved[4];
};

/* gpu_cgroup_totals.valid_fields has GPU_PID_VALID_MEMORY, and this if some of its energy was measured. */
#define GPU_CGROUP_VALID_ENERGY (1U << 5)
#define GPU_CGROUP_ESTIMATED (1U << 6) /* some of its busy time and energy is its part of an MPS server's */
#define GPU_CGROUP_LACKS_BEGINNING (1U << 10) /* it had a GPU before a daemon first saw it: its totals are too low */

/* A cgroup with everything below it. */
struct gpu_cgroup_totals {
	__u64 cgroup_id; /* the key again */
	__u64 parent_id; /* 0 at the top */
	__u64 used_gpu_memory_total;
	__u64 peak_gpu_memory;
	__u64 held_ns; /* these five only grow; a whole GPU for a second is 1e9 */
	__u64 busy_ns; /* the part of held_ns in which its work ran */
	__u64 unjudged_ns; /* the part of held_ns that was neither seen busy nor seen idle */
	__u64 unobserved_ns; /* not part of held_ns: it may have held a GPU, but nobody looked */
	__u64 energy_mj;
	__u64 idle_since_boottime_ns; /* 0 unless idle */
	__u64 empty_since_boottime_ns; /* 0 while it has a GPU process */
	__u64 removed_boottime_ns; /* 0 while the cgroup exists */
	__u32 process_count;
	__u32 device_mask;
	__u32 valid_fields;
	__u16 activity; /* GPU_ACTIVITY_* */
	__u16 level; /* 0 is the root, as for bpf_get_current_ancestor_cgroup_id() */
	char name[96]; /* of its directory, cut to fit */
	__u64 caused_xid_count; /* errors that the kernel blames on a process in or below it */
	__u32 last_caused_xid;
	__u32 busy_pct; /* as in gpu_pid_info */
	__u64 _reserved[4];
};

#define GPU_WORKLOAD_POD 1
#define GPU_WORKLOAD_JOB 2
#define GPU_WORKLOAD_CONTAINER 3
#define GPU_WORKLOAD_UNIT 4
#define GPU_WORKLOAD_CGROUP 5 /* none of those */

/* gpu_workload.valid_fields has the bits of gpu_cgroup_totals, and these. */
#define GPU_WORKLOAD_VALID_ALLOCATION (1U << 8) /* allocated_mask and unallocated_mask */
#define GPU_WORKLOAD_VALID_ALLOCATION_TOTALS (1U << 9) /* its allocation has been known at some time */
#define GPU_WORKLOAD_VALID_UNUSED (1U << 12) /* without these three, a 0 in that total says nothing */
#define GPU_WORKLOAD_VALID_XIDS (1U << 13)
#define GPU_WORKLOAD_VALID_THROTTLING (1U << 14)
#define GPU_WORKLOAD_LACKS_END (1U << 15) /* it let go of a GPU while no daemon could look: its totals are too low */

/* The start of gpu_workload. The whole does not fit on a BPF program's stack. */
struct gpu_workload_summary {
	__u64 cgroup_id;
	__u32 kind;
	__u32 valid_fields;
	__u16 activity;
	__u16 level;
	__u32 busy_pct;
	__u32 process_count;
	__u32 device_mask;
	__u32 allocated_mask;
	__u32 unallocated_mask;
	__u64 idle_since_boottime_ns;
	__u64 used_gpu_memory_total;
};

/* A pod, job, container or unit. */
struct gpu_workload {
	__u64 cgroup_id; /* the key again */
	__u32 kind; /* GPU_WORKLOAD_* */
	__u32 valid_fields;
	__u16 activity; /* these and other like names are as in gpu_cgroup_totals */
	__u16 level;
	__u32 busy_pct;
	__u32 process_count;
	__u32 device_mask; /* where it has a process */
	__u32 allocated_mask;
	__u32 unallocated_mask; /* where it has a process and no allocation */
	__u64 idle_since_boottime_ns;
	__u64 used_gpu_memory_total;
	__u32 ever_used_mask;
	__u32 ever_allocated_mask;
	__u64 peak_gpu_memory;
	__u64 first_seen_boottime_ns;
	__u64 last_seen_boottime_ns; /* with a GPU process or an allocation */
	__u64 removed_boottime_ns;
	__u64 allocated_ns; /* from here to caused_xid_count: the sums over its GPUs */
	__u64 unused_ns; /* the part of allocated_ns with no process of it on the GPU */
	__u64 unallocated_ns; /* the part of held_ns without an allocation */
	__u64 held_ns;
	__u64 busy_ns;
	__u64 unjudged_ns;
	__u64 unobserved_ns;
	__u64 energy_mj;
	__u32 xid_count; /* on its GPUs while it had them */
	__u32 caused_xid_count;
	__u64 last_xid_boottime_ns;
	__u32 last_xid;
	__u32 _pad;
	char id[96]; /* a pod's UID, a job's number or SLUID, a container's id, a unit's name, or a path */
	char pod_namespace[64];
	char name[256]; /* a pod's name, or the number of a job whose id is a SLUID */
	char user[56]; /* a job's */
	char account[56];
	__u64 billed_allocated_ns; /* its bill: a shared GPU is divided, and workloads inside it are left out */
	__u64 billed_unallocated_ns;
	__u64 billed_busy_ns;
	__u64 billed_wasted_ns;
	__u64 billed_unknown_ns;
	__u64 billed_energy_mj;
	__u64 _reserved[1];
};

#define GPU_WORKLOAD_DEVICE_ENTRIES 8192

/* gpu_workload_device.flags has GPU_CGROUP_VALID_ENERGY, and these. */
#define GPU_WORKLOAD_DEVICE_ALLOCATED (1U << 0)
#define GPU_WORKLOAD_DEVICE_EVER_ALLOCATED (1U << 1)
#define GPU_WORKLOAD_DEVICE_EVER_USED (1U << 2)
#define GPU_WORKLOAD_DEVICE_HIT (1U << 3) /* it had the GPU when that last became unfit, or got a further fault */

/* One workload's totals on one GPU. */
struct gpu_workload_device {
	__u64 cgroup_id; /* these two are the key again */
	__u32 device; /* from GPU_MAX_DEVICES up for a GPU that the node no longer has */
	__u32 flags;
	__u64 allocated_ns;
	__u64 unused_ns;
	__u64 unallocated_ns;
	__u64 held_ns;
	__u64 busy_ns;
	__u64 unjudged_ns;
	__u64 unobserved_ns;
	__u64 energy_mj;
	__u64 peak_gpu_memory;
	__u64 mem_total; /* of the GPU, or of the partitions that it had */
	__u64 sm_active_ns; /* over sm_measured_ns, its mean sm_active_pct */
	__u64 sm_measured_ns;
	__u64 throttled_ns; /* the part of held_ns in which the GPU was throttled */
	__u64 throttle_reasons;
	__u64 last_xid_boottime_ns;
	__u32 xid_count;
	__u32 caused_xid_count;
	__u32 last_xid;
	__u32 last_caused_xid;
	__u64 counted_until_boottime_ns; /* 0 while it has neither an allocation nor a process */
	__u64 unconfirmed_ns; /* time that joins allocated_ns if the allocation turns out to have lasted */
	char uuid[96];
	__u64 _reserved[7];
};

#define GPU_PARTITION_ENTRIES 256

#define GPU_PARTITION_VALID_MEM_TOTAL (1U << 0)
#define GPU_PARTITION_VALID_MEM_USED (1U << 1)
#define GPU_PARTITION_VALID_SM_ACTIVE_PCT (1U << 2)
#define GPU_PARTITION_VALID_TENSOR_ACTIVE_PCT (1U << 3)

/* A MIG instance, or a compute partition of an AMD GPU. */
struct gpu_partition {
	__u32 device; /* these two are the key again */
	__u32 instance;
	__u32 valid_fields; /* GPU_PARTITION_VALID_* */
	__u32 activity; /* GPU_ACTIVITY_* */
	__u64 mem_total;
	__u64 mem_used;
	__u32 sm_active_pct;
	__u32 tensor_active_pct;
	__u64 idle_since_boottime_ns; /* 0 unless idle */
	char uuid[96];
	char profile[32]; /* such as 1g.10gb */
	__u64 _reserved[10];
};

#define GPU_EVENT_XID 1
#define GPU_EVENT_HEALTH 2
#define GPU_EVENT_THROTTLE 3
#define GPU_EVENT_PROCESS_START 4
#define GPU_EVENT_PROCESS_EXIT 5
#define GPU_EVENT_STATE 6
#define GPU_EVENT_CLEARED 7 /* by --clear-faults; fault_causes has those that were cleared */

/* gpu_event.xid_class: how the daemon judged an Xid, after --xid-class. Releases before 0.3.0 leave it 0. */
#define GPU_XID_CLASS_HARMLESS 1
#define GPU_XID_CLASS_APPLICATION 2
#define GPU_XID_CLASS_WARNING 3
#define GPU_XID_CLASS_FAULT 4

/*
 * gpu_events is one ring for each lane, so that a storm pushes out only its own
 * like. A kind's lane is its number; lane 0 has the Xids that fault a GPU. A
 * lane's nth event, from 1, is at lane * SIZE + (n - 1) % SIZE.
 */
#define GPU_EVENT_LANES 8
#define GPU_EVENT_LANE_SIZE 1024
#define GPU_EVENT_MAX_PIDS 16
#define GPU_EVENT_MAX_WORKLOADS 4
#define GPU_EVENT_NO_DEVICE 0xFFFFFFFFU

struct gpu_event {
	__u64 sequence; /* from 1, over all lanes; 0 marks an empty place */
	__u64 lane_sequence; /* from 1, within its lane */
	__u64 boottime_ns;
	__u64 timestamp_ns; /* CLOCK_REALTIME */
	__u32 kind; /* GPU_EVENT_* */
	__u32 device; /* a process's first GPU; GPU_EVENT_NO_DEVICE for a state, or a missing card */
	__u32 value; /* the Xid, the GPU_HEALTH_*, the GPU_STATE_*, or 1 if throttling begins */
	__u32 previous; /* the health or state before */
	__u32 fault_causes; /* of the GPU, after the event */
	__u32 warnings;
	__u32 throttle_reasons; /* all that were seen while it lasted */
	__u32 device_mask; /* all the GPUs that the process had */
	__u64 count; /* how many Xids this stands for */
	__u64 duration_ns; /* of the throttling, or of the process's time on GPUs */
	__u64 peak_gpu_memory;
	__u64 cgroup_id;
	__u32 pid; /* of the process, or of an Xid's culprit; for a state, of the daemon */
	__u32 pid_count; /* how many processes were on the GPU; the largest are in pids */
	__u32 pids[GPU_EVENT_MAX_PIDS];
	char comm[16];
	char uuid[64];
	__u32 source; /* GPU_SOURCE_*: the events of a mock stay when real data follows */
	__u32 xid_class; /* GPU_XID_CLASS_* */
	__u32 mig_instance_plus_one; /* 0 unless the kernel's line names a GPU instance */
	__u32 workload_count; /* for an Xid or a change of health: how many workloads had the GPU */
	__u64 workloads[GPU_EVENT_MAX_WORKLOADS]; /* the keys of the first in gpu_workload */
	char pci_address[16];
	__u64 sequence_again; /* differs from sequence in a copy that a write has torn */
};

/* One reader's place. All zeros is before the first event. Keep it in a global variable or a map. */
struct gpu_event_cursor {
	__u64 taken[GPU_EVENT_LANES]; /* the last lane_sequence of each lane */
	__u64 missed; /* grows when the reader was overtaken */
};

#ifdef __bpf__

/* ---- Maps ---- */

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#endif
#include <bpf/bpf_helpers.h>

#ifdef GPU_BRIDGE_WANT_ALL
#define GPU_BRIDGE_WANT_META
#define GPU_BRIDGE_WANT_DEVICE
#define GPU_BRIDGE_WANT_PER_PID
#define GPU_BRIDGE_WANT_PER_PID_PER_DEVICE
#define GPU_BRIDGE_WANT_STATUS
#define GPU_BRIDGE_WANT_DEVICE_INFO
#define GPU_BRIDGE_WANT_PID_INFO
#define GPU_BRIDGE_WANT_PER_CGROUP
#define GPU_BRIDGE_WANT_CGROUP_TREE
#define GPU_BRIDGE_WANT_PARTITION
#define GPU_BRIDGE_WANT_EVENTS
#define GPU_BRIDGE_WANT_WORKLOAD
#define GPU_BRIDGE_WANT_WORKLOAD_DEVICE
#endif

#define GPU_BRIDGE_MAP(name, kind, entries, key_type, value_type) \
	struct {                                                  \
		__uint(type, kind);                               \
		__uint(max_entries, entries);                     \
		__type(key, key_type);                            \
		__type(value, value_type);                        \
		__uint(pinning, LIBBPF_PIN_BY_NAME);              \
	} name SEC(".maps")

/* Inspektor Gadget's gpu_bridge_maps.h declares these four from the same macros. */
#ifndef __GPU_BRIDGE_MAPS_H
#ifdef GPU_BRIDGE_WANT_META
GPU_BRIDGE_MAP(gpu_meta, BPF_MAP_TYPE_ARRAY, 1, __u32, struct gpu_meta);
#endif
#ifdef GPU_BRIDGE_WANT_DEVICE
GPU_BRIDGE_MAP(gpu_device, BPF_MAP_TYPE_ARRAY, GPU_MAX_DEVICES, __u32, struct gpu_device_metrics);
#endif
#ifdef GPU_BRIDGE_WANT_PER_PID
GPU_BRIDGE_MAP(gpu_per_pid, BPF_MAP_TYPE_LRU_HASH, GPU_HASH_ENTRIES, __u32, struct gpu_pid_metrics_aggregated);
#endif
#ifdef GPU_BRIDGE_WANT_PER_PID_PER_DEVICE /* key: pid << 32 | device */
GPU_BRIDGE_MAP(gpu_per_pid_per_device, BPF_MAP_TYPE_LRU_HASH, GPU_HASH_ENTRIES, __u64, struct gpu_pid_metrics);
#endif
#endif /* __GPU_BRIDGE_MAPS_H */

#ifdef GPU_BRIDGE_WANT_STATUS
GPU_BRIDGE_MAP(gpu_status, BPF_MAP_TYPE_ARRAY, 1, __u32, struct gpu_status);
#endif
#ifdef GPU_BRIDGE_WANT_DEVICE_INFO
GPU_BRIDGE_MAP(gpu_device_info, BPF_MAP_TYPE_ARRAY, GPU_MAX_DEVICES, __u32, struct gpu_device_info);
#endif
#ifdef GPU_BRIDGE_WANT_PID_INFO
GPU_BRIDGE_MAP(gpu_pid_info, BPF_MAP_TYPE_HASH, GPU_HASH_ENTRIES, __u32, struct gpu_pid_info);
#endif
#ifdef GPU_BRIDGE_WANT_PER_CGROUP
GPU_BRIDGE_MAP(gpu_per_cgroup, BPF_MAP_TYPE_HASH, GPU_HASH_ENTRIES, __u64, struct gpu_cgroup_metrics);
#endif
#ifdef GPU_BRIDGE_WANT_CGROUP_TREE
GPU_BRIDGE_MAP(gpu_cgroup_tree, BPF_MAP_TYPE_HASH, GPU_HASH_ENTRIES, __u64, struct gpu_cgroup_totals);
#endif
#ifdef GPU_BRIDGE_WANT_PARTITION /* key: device << 32 | instance */
GPU_BRIDGE_MAP(gpu_partition, BPF_MAP_TYPE_HASH, GPU_PARTITION_ENTRIES, __u64, struct gpu_partition);
#endif
#ifdef GPU_BRIDGE_WANT_EVENTS
GPU_BRIDGE_MAP(gpu_events, BPF_MAP_TYPE_ARRAY, (GPU_EVENT_LANES * GPU_EVENT_LANE_SIZE), __u32, struct gpu_event);
#endif
#ifdef GPU_BRIDGE_WANT_WORKLOAD
GPU_BRIDGE_MAP(gpu_workload, BPF_MAP_TYPE_HASH, GPU_HASH_ENTRIES, __u64, struct gpu_workload);
#endif
#ifdef GPU_BRIDGE_WANT_WORKLOAD_DEVICE /* key: cgroup id << 8 | device */
GPU_BRIDGE_MAP(gpu_workload_device, BPF_MAP_TYPE_HASH, GPU_WORKLOAD_DEVICE_ENTRIES, __u64, struct gpu_workload_device);
#endif

/* ---- Helpers. Those that fill *out return 1 if they did, else 0. ---- */

/* Entries change under a reader, so each is copied out at once. */
#define GPU_BRIDGE_COPY(map, key, out)                                       \
	({                                                                   \
		__typeof__(out) entry_ = bpf_map_lookup_elem(&(map), (key)); \
		if (entry_)                                                  \
			*(out) = *entry_;                                    \
		entry_ != 0;                                                 \
	})

/*
 * Keeps the loads before it from passing those after it, which arm64 would allow.
 * BPF has no such instruction before Linux 6.15, but the kernel reads its clock
 * between two read barriers.
 */
static __always_inline void gpu_bridge_read_barrier(void)
{
	asm volatile("" ::: "memory");
	bpf_ktime_get_ns();
	asm volatile("" ::: "memory");
}

/*
 * A hash map can give an entry to another key while it is being copied. This copies it
 * and returns the entry itself, or 0, so that the caller can read its key once more.
 */
#define GPU_BRIDGE_COPY_FOR_RECHECK(map, key, out)                           \
	({                                                                   \
		__typeof__(out) entry_ = bpf_map_lookup_elem(&(map), (key)); \
		if (entry_) {                                                \
			*(out) = *entry_;                                    \
			gpu_bridge_read_barrier();                           \
		}                                                            \
		entry_;                                                      \
	})

#if defined(GPU_BRIDGE_WANT_META) && defined(GPU_BRIDGE_WANT_STATUS)
/* With needs_all_maps, it fails under the Go daemon, which writes four and leaves the others as they were. */
static __always_inline int gpu_bridge_fresh(__u64 now_boottime_ns, int needs_all_maps)
{
	/* A snapshot can land between the caller's reading of the clock and ours of the stamp. */
	const __u64 race_ns = 1000000;
	__u32 zero = 0;
	struct gpu_meta *meta = bpf_map_lookup_elem(&gpu_meta, &zero);
	struct gpu_status *status = bpf_map_lookup_elem(&gpu_status, &zero);
	__u64 limit = 0, stamp;

	if (!meta)
		return 0;
	if (status && status->helper_pid == meta->helper_pid)
		limit = status->poll_interval_ns * GPU_FRESH_INTERVALS;
	else if (needs_all_maps)
		return 0;
	if (limit < GPU_FRESH_FLOOR_NS)
		limit = GPU_FRESH_FLOOR_NS;
	stamp = meta->last_update_boottime_ns;
	return stamp && now_boottime_ns + race_ns - stamp <= limit + race_ns;
}

/* Are gpu_device and the gpu_per_pid maps current? Also works under the Go daemon. */
static __always_inline int gpu_is_fresh(void)
{
	return gpu_bridge_fresh(bpf_ktime_get_boot_ns(), 0);
}

/* The same, for a program that has read bpf_ktime_get_boot_ns() already: that is most of the cost. */
static __always_inline int gpu_is_fresh_at(__u64 now_boottime_ns)
{
	return gpu_bridge_fresh(now_boottime_ns, 0);
}

/* Are all the maps current? Never under the Go daemon, which writes only four. */
static __always_inline int gpu_all_fresh(void)
{
	return gpu_bridge_fresh(bpf_ktime_get_boot_ns(), 1);
}
#endif

#ifdef GPU_BRIDGE_WANT_DEVICE
static __always_inline int gpu_read_device(__u32 device, struct gpu_device_metrics *out)
{
	return GPU_BRIDGE_COPY(gpu_device, &device, out) && out->timestamp_ns;
}
#endif

#ifdef GPU_BRIDGE_WANT_PER_PID
static __always_inline int gpu_read_process(__u32 pid, struct gpu_pid_metrics_aggregated *out)
{
	return GPU_BRIDGE_COPY(gpu_per_pid, &pid, out);
}

static __always_inline int gpu_current_process(struct gpu_pid_metrics_aggregated *out)
{
	return gpu_read_process(bpf_get_current_pid_tgid() >> 32, out);
}
#endif

#ifdef GPU_BRIDGE_WANT_PID_INFO
static __always_inline int gpu_read_pid_info(__u32 pid, struct gpu_pid_info *out)
{
	volatile struct gpu_pid_info *entry = GPU_BRIDGE_COPY_FOR_RECHECK(gpu_pid_info, &pid, out);

	return entry && entry->pid == pid;
}

/* Is this the record of the process whose leader has that task_struct.start_boottime? */
static __always_inline int gpu_same_process(const struct gpu_pid_info *info, __u64 start_boottime_ns)
{
	return (info->valid_fields & GPU_PID_VALID_START_TIME) &&
	       start_boottime_ns - info->start_boottime_ns < GPU_START_TIME_STEP_NS;
}

/* The lowest NUMA node that is near one of the process's GPUs, or -1. */
static __always_inline int gpu_pid_numa_node(__u32 pid)
{
	struct gpu_pid_info info;
	int node = 0;

	if (!gpu_read_pid_info(pid, &info) || !info.numa_mask)
		return -1;
	for (int width = 32; width; width /= 2) {
		if (!(info.numa_mask & ((1ULL << width) - 1))) {
			info.numa_mask >>= width;
			node += width;
		}
	}
	return node;
}
#endif

#ifdef GPU_BRIDGE_WANT_PER_CGROUP
static __always_inline int gpu_current_cgroup(struct gpu_cgroup_metrics *out)
{
	__u64 id = bpf_get_current_cgroup_id();
	volatile struct gpu_cgroup_metrics *entry = GPU_BRIDGE_COPY_FOR_RECHECK(gpu_per_cgroup, &id, out);

	return entry && entry->cgroup_id == id;
}
#endif

#ifdef GPU_BRIDGE_WANT_DEVICE_INFO
/*
 * How long the device is known to have been idle: 0 while it is busy. Fails
 * where utilization cannot be measured, as under MIG, and once the data is stale.
 */
static __always_inline int gpu_device_idle_ns(__u32 device, __u64 *out)
{
	volatile struct gpu_device_info *info = bpf_map_lookup_elem(&gpu_device_info, &device);
	__u64 since, fresh_until, now;

	if (!info || !(info->valid_fields & GPU_VALID_SM_UTIL_PCT))
		return 0;
	since = info->idle_since_boottime_ns;
	fresh_until = info->fresh_until_boottime_ns;
	now = bpf_ktime_get_boot_ns();
	if (now > fresh_until)
		return 0;
	*out = since ? now - since : 0;
	return 1;
}
#endif

#if defined(GPU_BRIDGE_WANT_META) && defined(GPU_BRIDGE_WANT_STATUS) && defined(GPU_BRIDGE_WANT_DEVICE_INFO)
/* A GPU_HEALTH_*. Unlike the record's field, it is ok only while the data is fresh and there is no doubt. */
static __always_inline int gpu_device_health(__u32 device)
{
	volatile struct gpu_device_info *info = bpf_map_lookup_elem(&gpu_device_info, &device);
	int health = info ? info->health : GPU_HEALTH_NO_DEVICE;

	if (info && health == GPU_HEALTH_OK && (info->doubts || !gpu_all_fresh()))
		return GPU_HEALTH_UNKNOWN;
	return health;
}
#endif

#ifdef GPU_BRIDGE_WANT_CGROUP_TREE
static __always_inline int gpu_read_cgroup_totals(__u64 cgroup_id, struct gpu_cgroup_totals *out)
{
	volatile struct gpu_cgroup_totals *entry = GPU_BRIDGE_COPY_FOR_RECHECK(gpu_cgroup_tree, &cgroup_id, out);

	return entry && entry->cgroup_id == cgroup_id;
}
#endif

#ifdef GPU_BRIDGE_WANT_PARTITION
static __always_inline int gpu_read_partition(__u32 device, __u32 instance, struct gpu_partition *out)
{
	__u64 key = (__u64)device << 32 | instance;
	volatile struct gpu_partition *entry = GPU_BRIDGE_COPY_FOR_RECHECK(gpu_partition, &key, out);

	return entry && entry->device == device && entry->instance == instance;
}
#endif

/* ---- Busy, idle or unknown. These check freshness, and set *idle_ns, to 0 unless the answer is idle. ---- */

#if defined(GPU_BRIDGE_WANT_META) && defined(GPU_BRIDGE_WANT_STATUS)
static __always_inline int gpu_bridge_activity(int activity, __u64 idle_since, __u64 *idle_ns)
{
	__u64 now;

	if (activity == GPU_ACTIVITY_UNKNOWN)
		return activity;
	now = bpf_ktime_get_boot_ns();
	/* The two fields disagree only if they were read across a write. */
	if (!gpu_bridge_fresh(now, 1) || (activity == GPU_ACTIVITY_IDLE) != (idle_since != 0))
		return GPU_ACTIVITY_UNKNOWN;
	if (idle_since && idle_since < now)
		*idle_ns = now - idle_since;
	return activity;
}

#ifdef GPU_BRIDGE_WANT_PID_INFO
/* A process that holds no GPU is unknown. */
static __always_inline int gpu_process_activity(__u32 pid, __u64 *idle_ns)
{
	volatile struct gpu_pid_info *info = bpf_map_lookup_elem(&gpu_pid_info, &pid);
	__u64 idle_since;
	int activity;

	*idle_ns = 0;
	if (!info)
		return GPU_ACTIVITY_UNKNOWN;
	activity = info->activity;
	idle_since = info->idle_since_boottime_ns;
	/* This reads the clock, which keeps the key from being read before the fields. */
	activity = gpu_bridge_activity(activity, idle_since, idle_ns);
	if (info->pid == pid)
		return activity;
	*idle_ns = 0;
	return GPU_ACTIVITY_UNKNOWN;
}

static __always_inline int gpu_current_activity(__u64 *idle_ns)
{
	return gpu_process_activity(bpf_get_current_pid_tgid() >> 32, idle_ns);
}
#endif

#ifdef GPU_BRIDGE_WANT_CGROUP_TREE
static __always_inline int gpu_cgroup_activity(__u64 cgroup_id, __u64 *idle_ns)
{
	volatile struct gpu_cgroup_totals *totals = bpf_map_lookup_elem(&gpu_cgroup_tree, &cgroup_id);
	__u64 idle_since;
	int activity;

	*idle_ns = 0;
	if (!totals)
		return GPU_ACTIVITY_UNKNOWN;
	activity = totals->activity;
	idle_since = totals->idle_since_boottime_ns;
	activity = gpu_bridge_activity(activity, idle_since, idle_ns);
	if (totals->cgroup_id == cgroup_id)
		return activity;
	*idle_ns = 0;
	return GPU_ACTIVITY_UNKNOWN;
}

/* Of the caller's ancestor at that level, such as its pod. The root is level 0. */
static __always_inline int gpu_ancestor_activity(int level, __u64 *idle_ns)
{
	return gpu_cgroup_activity(bpf_get_current_ancestor_cgroup_id(level), idle_ns);
}
#endif
#endif

/* ---- The recent busy share, from 0 to 100, as the driver averages it. These check freshness. ---- */

#define GPU_BUSY_UNKNOWN (-1)

#if defined(GPU_BRIDGE_WANT_META) && defined(GPU_BRIDGE_WANT_STATUS)
/* Reading the clock keeps the key from being read again before the fields. */
#define GPU_BRIDGE_BUSY_PCT(map, key, key_field)                                                            \
	({                                                                                                  \
		volatile __typeof__(*(map).value) *entry_ = bpf_map_lookup_elem(&(map), &(key));            \
		int pct_ = GPU_BUSY_UNKNOWN;                                                                \
		if (entry_ && (entry_->valid_fields & GPU_PID_VALID_BUSY_PCT)) {                            \
			pct_ = entry_->busy_pct;                                                            \
			if (!gpu_bridge_fresh(bpf_ktime_get_boot_ns(), 1) || entry_->key_field != (key))   \
				pct_ = GPU_BUSY_UNKNOWN;                                                    \
		}                                                                                           \
		pct_;                                                                                       \
	})

#ifdef GPU_BRIDGE_WANT_PID_INFO
static __always_inline int gpu_process_busy_pct(__u32 pid)
{
	return GPU_BRIDGE_BUSY_PCT(gpu_pid_info, pid, pid);
}

static __always_inline int gpu_current_busy_pct(void)
{
	return gpu_process_busy_pct(bpf_get_current_pid_tgid() >> 32);
}
#endif

#ifdef GPU_BRIDGE_WANT_CGROUP_TREE
static __always_inline int gpu_cgroup_busy_pct(__u64 cgroup_id)
{
	return GPU_BRIDGE_BUSY_PCT(gpu_cgroup_tree, cgroup_id, cgroup_id);
}
#endif

#ifdef GPU_BRIDGE_WANT_WORKLOAD
/* Of a summary that gpu_current_workload() or gpu_task_workload() has filled. */
static __always_inline int gpu_workload_busy_pct(const struct gpu_workload_summary *workload)
{
	return workload->valid_fields & GPU_PID_VALID_BUSY_PCT ? (int)workload->busy_pct : GPU_BUSY_UNKNOWN;
}
#endif
#endif

/* ---- Workloads ---- */

#ifdef GPU_BRIDGE_WANT_WORKLOAD
/* With its names and totals. *out must be in a map or a ring buffer: it is too large for the stack. */
static __always_inline int gpu_read_workload(__u64 cgroup_id, struct gpu_workload *out)
{
	volatile struct gpu_workload *entry = GPU_BRIDGE_COPY_FOR_RECHECK(gpu_workload, &cgroup_id, out);

	return entry && entry->cgroup_id == cgroup_id;
}
#endif

#ifdef GPU_BRIDGE_WANT_WORKLOAD_DEVICE
static __always_inline int gpu_read_workload_device(__u64 cgroup_id, __u32 device, struct gpu_workload_device *out)
{
	__u64 key = cgroup_id << 8 | device;
	volatile struct gpu_workload_device *entry = GPU_BRIDGE_COPY_FOR_RECHECK(gpu_workload_device, &key, out);

	return entry && entry->cgroup_id == cgroup_id && entry->device == device;
}
#endif

#if defined(GPU_BRIDGE_WANT_META) && defined(GPU_BRIDGE_WANT_STATUS) && defined(GPU_BRIDGE_WANT_WORKLOAD)
#include <bpf/bpf_core_read.h>

/* What leads from a task to its cgroups' ids. The loader ignores the part of a name after "___". */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node___gpu { __u64 id; };
struct cgroup___gpu {
	int level;
	struct kernfs_node___gpu *kn;
	__u64 ancestor_ids[1]; /* before Linux 6.1 */
	void *ancestors[1];
};
struct css_set___gpu { struct cgroup___gpu *dfl_cgrp; };
struct task_struct___gpu { struct css_set___gpu *cgroups; };
#pragma clang attribute pop

struct task_struct;

/* Call it outside any loop: from a loop, the compiler would move the missing field out of its branch. */
static __always_inline __u64 *gpu_bridge_ancestors(struct cgroup___gpu *cgroup)
{
	void *array;

	if (bpf_core_field_exists(cgroup->ancestor_ids))
		array = &cgroup->ancestor_ids;
	else
		array = &cgroup->ancestors;
	asm volatile("" : "+r"(array));
	return array;
}

/* Each probe read costs as much as a look-up. These two fields are near each other, so one read gets both. */
static __always_inline __u32 gpu_bridge_level_and_node(struct cgroup___gpu *cgroup, struct kernfs_node___gpu **node)
{
	union { __u32 level; struct kernfs_node___gpu *words[6]; } both;
	__u64 distance = bpf_core_field_offset(cgroup->kn) - bpf_core_field_offset(cgroup->level);

	if (distance >= sizeof(both) || distance % 8) {
		*node = BPF_CORE_READ(cgroup, kn);
		return BPF_CORE_READ(cgroup, level);
	}
	bpf_core_read(&both, sizeof(both), &cgroup->level);
	*node = both.words[distance / 8];
	return both.level;
}

static __always_inline __u64 gpu_bridge_ancestor_id(struct cgroup___gpu *cgroup, __u64 *ancestors, int level)
{
	struct cgroup___gpu *ancestor = 0;

	bpf_probe_read_kernel(&ancestor, 8, ancestors + level);
	if (bpf_core_field_exists(cgroup->ancestor_ids))
		return (__u64)ancestor;
	return BPF_CORE_READ(ancestor, kn, id);
}

/* Sets every bit below the highest, and counts them. It has no branches for the verifier to follow. */
static __always_inline int gpu_bridge_highest_bit(__u64 bits)
{
	bits >>= 1;
	bits |= bits >> 1 | bits >> 2 | bits >> 3;
	bits |= bits >> 4 | bits >> 8 | bits >> 12;
	bits |= bits >> 16 | bits >> 32 | bits >> 48;
	bits -= bits >> 1 & 0x5555555555555555;
	bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
	asm volatile("" : "+r"(bits));
	return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* Tries the levels that have a workload, the deepest first. Returns the entry that it finds, and its key in *id. */
static __always_inline void *gpu_bridge_find_workload(int of_caller, struct cgroup___gpu *cgroup, __u64 levels, __u64 *id)
{
	/* Workloads at more levels than this are not searched for. */
	const int most_levels = 8;
	__u64 *ancestors = of_caller ? 0 : gpu_bridge_ancestors(cgroup);
	void *entry = 0;

	for (int tried = 0; tried < most_levels && levels && !entry; tried++) {
		int level = gpu_bridge_highest_bit(levels);

		levels ^= 1ULL << level;
		if (!of_caller)
			*id = gpu_bridge_ancestor_id(cgroup, ancestors, level);
		else /* The root cgroup is the workload only of those that are directly in it. */
			*id = level ? bpf_get_current_ancestor_cgroup_id(level) : bpf_get_current_cgroup_id();
		entry = *id ? bpf_map_lookup_elem(&gpu_workload, id) : 0;
	}
	return entry;
}

static __always_inline __u64 gpu_bridge_workload_levels(void)
{
	__u32 zero = 0;
	struct gpu_status *status = bpf_map_lookup_elem(&gpu_status, &zero);

	return status ? status->workload_levels : 0;
}

static __always_inline int gpu_bridge_copy_summary(void *entry, __u64 id, struct gpu_workload_summary *out)
{
	/* Otherwise clang copies registers that were never written, which the verifier refuses. */
	__builtin_memset(out, 0, sizeof(*out));
	if (!entry)
		return 0;
	*out = *(struct gpu_workload_summary *)entry;
	asm volatile("" ::: "memory");
	return gpu_bridge_fresh(bpf_ktime_get_boot_ns(), 1) && ((volatile struct gpu_workload_summary *)entry)->cgroup_id == id;
}

/* The innermost pod, job, container or unit that the caller is in, if it has or had a GPU. This checks freshness. */
static __always_inline int gpu_current_workload(struct gpu_workload_summary *out)
{
	__u64 id = 0;
	void *entry = gpu_bridge_find_workload(1, 0, gpu_bridge_workload_levels(), &id);

	return gpu_bridge_copy_summary(entry, id, out);
}

/* The same for another task, as at a wake-up or a switch. It needs the kernel's BTF, and a GPL-compatible licence. */
static __always_inline int gpu_task_workload(const struct task_struct *task, struct gpu_workload_summary *out)
{
	__u64 levels = gpu_bridge_workload_levels(), id = 0;
	void *entry = 0;

	if (levels) {
		struct cgroup___gpu *cgroup = BPF_CORE_READ((struct task_struct___gpu *)task, cgroups, dfl_cgrp);
		struct kernfs_node___gpu *node;
		__u32 level = gpu_bridge_level_and_node(cgroup, &node);
		__u64 own = level < 64 ? 1ULL << level : 0;

		if (levels & own) {
			id = BPF_CORE_READ(node, id);
			entry = bpf_map_lookup_elem(&gpu_workload, &id);
		}
		/* Then the ancestors, but not the root. */
		if (!entry)
			entry = gpu_bridge_find_workload(0, cgroup, levels & (own - 1) & ~1ULL, &id);
	}
	return gpu_bridge_copy_summary(entry, id, out);
}
#endif

/* ---- Reading several records of one snapshot ---- */

#ifdef GPU_BRIDGE_WANT_STATUS
/* Call this, copy the records, and trust them only if gpu_snapshot_intact() accepts what it returned. */
static __always_inline __u64 gpu_snapshot_begin(void)
{
	__u32 zero = 0;
	volatile struct gpu_status *status = bpf_map_lookup_elem(&gpu_status, &zero);
	__u64 sequence = status ? status->sequence : 0;

	gpu_bridge_read_barrier();
	return sequence;
}

/* The Go daemon writes gpu_meta and leaves our status, with its even sequence, as it was. */
static __always_inline int gpu_bridge_status_is_the_writers(volatile struct gpu_status *status)
{
#ifdef GPU_BRIDGE_WANT_META
	__u32 zero = 0;
	volatile struct gpu_meta *meta = bpf_map_lookup_elem(&gpu_meta, &zero);

	return meta && meta->helper_pid == status->helper_pid;
#else
	return bpf_ktime_get_boot_ns() <= status->fresh_until_boottime_ns;
#endif
}

static __always_inline int gpu_snapshot_intact(__u64 begun)
{
	__u32 zero = 0;
	volatile struct gpu_status *status = bpf_map_lookup_elem(&gpu_status, &zero);

	gpu_bridge_read_barrier();
	return status && begun && begun % 2 == 0 && status->sequence == begun &&
	       gpu_bridge_status_is_the_writers(status);
}
#endif

/* ---- Events ---- */

#ifdef GPU_BRIDGE_WANT_EVENTS
static __always_inline volatile struct gpu_event *gpu_bridge_event_after(__u32 lane, __u64 taken)
{
	__u32 place = lane * GPU_EVENT_LANE_SIZE + taken % GPU_EVENT_LANE_SIZE;

	return bpf_map_lookup_elem(&gpu_events, &place);
}

/* Moves an overtaken reader to just before the oldest event that the lane still has. */
static __always_inline void gpu_bridge_catch_up(struct gpu_event_cursor *cursor, __u32 lane, __u64 found)
{
	__u64 newest = found;

	/* A binary search: past the newest event, the ring has older ones. */
	for (__u32 step = GPU_EVENT_LANE_SIZE / 2; step; step /= 2) {
		volatile struct gpu_event *event = gpu_bridge_event_after(lane, newest + step - 1);

		found = event ? event->lane_sequence : 0;
		if (found > newest)
			newest = found;
	}
	cursor->missed += newest - GPU_EVENT_LANE_SIZE - cursor->taken[lane];
	cursor->taken[lane] = newest - GPU_EVENT_LANE_SIZE;
}

/* The oldest event that is still there and that this reader has not had. */
static __always_inline int gpu_next_event(struct gpu_event_cursor *cursor, struct gpu_event *out)
{
	volatile struct gpu_event *oldest = 0, *event;
	__u64 sequence = ~0ULL, *taken = 0;

	for (__u32 lane = 0; lane < GPU_EVENT_LANES; lane++) {
		__u64 found;

		event = gpu_bridge_event_after(lane, cursor->taken[lane]);
		found = event ? event->lane_sequence : 0;
		if (__builtin_expect(found > cursor->taken[lane] + GPU_EVENT_LANE_SIZE, 0))
			gpu_bridge_catch_up(cursor, lane, found);
	}
	for (__u32 lane = 0; lane < GPU_EVENT_LANES; lane++) {
		event = gpu_bridge_event_after(lane, cursor->taken[lane]);
		if (event && event->lane_sequence > cursor->taken[lane] && event->sequence < sequence) {
			sequence = event->sequence;
			oldest = event;
			taken = &cursor->taken[lane];
		}
	}
	/* The daemon writes from the front, so the end is checked first and the front last. */
	if (!oldest || !taken || oldest->sequence_again != sequence)
		return 0;
	gpu_bridge_read_barrier();
	*out = *(struct gpu_event *)oldest;
	gpu_bridge_read_barrier();
	if (oldest->sequence != sequence)
		return 0;
	cursor->missed += out->lane_sequence - *taken - 1;
	*taken = out->lane_sequence;
	return 1;
}
#endif

#endif /* __bpf__ */
#endif /* GPU_EBPF_BRIDGE_H */
