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
 * code gets the records and constants only. maps.md describes every field.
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

#define GPU_STATE_PUBLISHING 1
#define GPU_STATE_WAITING 2 /* for a driver, as --idle-if-no-gpu asks */
#define GPU_STATE_RELEASED 3 /* by SIGUSR1 */
#define GPU_STATE_RECOVERING 4 /* no GPU can be read */
#define GPU_STATE_STOPPED 5
#define GPU_STATE_RELEASING 6 /* by SIGUSR1, but the driver is still open */

struct gpu_status {
	__u32 source; /* GPU_SOURCE_* */
	__u32 state; /* GPU_STATE_* */
	__u64 poll_interval_ns;
	__u64 sequence; /* odd while the maps are being written */
	__u64 tick_ns; /* how long the latest poll took */
	__u64 overruns;
	__u64 nvml_errors;
	__u64 restored_entries;
	__u32 dropped_pids;
	__u32 dropped_devices;
	__u32 helper_pid; /* equals gpu_meta's while this daemon is the writer */
	__u32 writer_cpu;
	char driver_version[80];
	__u64 driver_ns; /* what the poll thread spent in the driver for the latest tick */
	__u32 stretch_pct; /* the period of the reading that is furthest behind; 100 is on time */
	__u16 second_cpu; /* the CPUs that wrote before writer_cpu, plus one; 0 if none did */
	__u16 third_cpu;
	__u64 _reserved[11];
};

#define GPU_HEALTH_NO_DEVICE 0
#define GPU_HEALTH_OK 1
#define GPU_HEALTH_FAULTED 2 /* answers, but raised an Xid that is no application's fault */
#define GPU_HEALTH_LOST 3
#define GPU_HEALTH_RESET_REQUIRED 4
#define GPU_HEALTH_UNKNOWN 5 /* NVML is released or gone, or may not open this GPU */

#define GPU_PACE_NORMAL 0 /* if its slot is filled, gpu_meta's stamp vouches for it */
#define GPU_PACE_HELD 1 /* its last values stand in, for a second at most */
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
	__u8 _pad[7];
	__u64 _reserved[9];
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

/* The kernel tells user space a start time in steps of this size, rounded down. */
#define GPU_START_TIME_STEP_NS 10000000ULL

struct gpu_pid_info {
	__u32 pid; /* the key again, so that a copy can be checked */
	__u32 valid_fields; /* GPU_PID_VALID_* */
	__u32 device_mask;
	__u32 kinds; /* GPU_KIND_* */
	__u64 numa_mask;
	__u64 cgroup_id;
	__u64 start_boottime_ns;
	__u64 peak_gpu_memory;
	__u64 _reserved[6];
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

/* ---- Helpers. Those that fill *out return 1 if they did, else 0. ---- */

/* Entries change under a reader, so each is copied out at once. */
#define GPU_BRIDGE_COPY(map, key, out)                                       \
	({                                                                   \
		__typeof__(out) entry_ = bpf_map_lookup_elem(&(map), (key)); \
		if (entry_)                                                  \
			*(out) = *entry_;                                    \
		entry_ != 0;                                                 \
	})

#if defined(GPU_BRIDGE_WANT_META) && defined(GPU_BRIDGE_WANT_STATUS)
static __always_inline int gpu_bridge_fresh(__u64 now_boottime_ns, int needs_status)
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
	else if (needs_status)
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

/* Are all eight maps current? Never under the Go daemon, which writes only four. */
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
	return GPU_BRIDGE_COPY(gpu_pid_info, &pid, out) && out->pid == pid;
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

	return GPU_BRIDGE_COPY(gpu_per_cgroup, &id, out) && out->cgroup_id == id;
}
#endif

#ifdef GPU_BRIDGE_WANT_DEVICE_INFO
/*
 * How long the device is known to have been idle: 0 while it is busy. Fails
 * where utilization cannot be measured, as under MIG.
 */
static __always_inline int gpu_device_idle_ns(__u32 device, __u64 *out)
{
	struct gpu_device_info *info = bpf_map_lookup_elem(&gpu_device_info, &device);
	__u64 since;

	if (!info || !(info->valid_fields & GPU_VALID_SM_UTIL_PCT))
		return 0;
	since = *(volatile __u64 *)&info->idle_since_boottime_ns;
	*out = since ? bpf_ktime_get_boot_ns() - since : 0;
	return 1;
}
#endif

#endif /* __bpf__ */
#endif /* GPU_EBPF_BRIDGE_H */
