// SPDX-License-Identifier: MIT OR Apache-2.0
/* Which threads burn CPU while their container's GPUs sit idle? They need not use a GPU themselves. */
#define GPU_BRIDGE_WANT_META
#define GPU_BRIDGE_WANT_STATUS
#define GPU_BRIDGE_WANT_DEVICE_INFO
#define GPU_BRIDGE_WANT_PER_CGROUP
#include <gpu_ebpf_bridge.h>

#include "report.h"

#define IDLE_ENOUGH_NS 500000000ULL
#define SAMPLES_PER_REPORT (SAMPLES_PER_SECOND / 2)

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, __u64);
} samples_by_thread SEC(".maps");

SEC("perf_event")
int on_sample(void *context)
{
	__u32 tid = bpf_get_current_pid_tgid();
	__u64 shortest_ns = ~0ULL, idle_ns, none = 0, *samples;
	struct gpu_cgroup_metrics cgroup;
	struct report report = {};

	if (!tid || !gpu_current_cgroup(&cgroup) || !gpu_all_fresh())
		return 0;
	for (__u32 device = 0; device < GPU_MAX_DEVICES; device++) {
		if (!(cgroup.device_mask >> device & 1))
			continue;
		if (!gpu_device_idle_ns(device, &idle_ns) || idle_ns < IDLE_ENOUGH_NS)
			return 0;
		if (idle_ns < shortest_ns)
			shortest_ns = idle_ns;
	}
	bpf_map_update_elem(&samples_by_thread, &tid, &none, BPF_NOEXIST);
	samples = bpf_map_lookup_elem(&samples_by_thread, &tid);
	if (!samples || ++*samples % SAMPLES_PER_REPORT)
		return 0;
	report.burn.cgroup_memory = cgroup.used_gpu_memory_total;
	report.burn.idle_ns = shortest_ns;
	report.burn.cpu_ms = *samples * (1000 / SAMPLES_PER_SECOND);
	return send(&report);
}
