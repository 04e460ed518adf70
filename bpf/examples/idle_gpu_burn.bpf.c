// SPDX-License-Identifier: MIT OR Apache-2.0
/* Which threads burn CPU while the GPUs of their container or pod wait for work? They need not use a GPU themselves. */
#define GPU_BRIDGE_WANT_META
#define GPU_BRIDGE_WANT_STATUS
#define GPU_BRIDGE_WANT_CGROUP_TREE
#include <gpu_ebpf_bridge.h>

#include "report.h"

/* The driver averages, so a job that stalls for half of each step reads a steady 50%, and never 0. */
#define STARVED_BELOW_PCT 80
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
	__u32 tid = bpf_get_current_pid_tgid(), level = settings.cgroup_level;
	__u64 cgroup_id = level ? bpf_get_current_ancestor_cgroup_id(level) : bpf_get_current_cgroup_id();
	int busy_pct = gpu_cgroup_busy_pct(cgroup_id);
	__u64 none = 0, *samples;
	struct gpu_cgroup_totals cgroup;
	struct report report = {};

	if (!tid || busy_pct == GPU_BUSY_UNKNOWN || busy_pct >= STARVED_BELOW_PCT)
		return 0;
	bpf_map_update_elem(&samples_by_thread, &tid, &none, BPF_NOEXIST);
	samples = bpf_map_lookup_elem(&samples_by_thread, &tid);
	if (!samples || ++*samples % SAMPLES_PER_REPORT || !gpu_read_cgroup_totals(cgroup_id, &cgroup))
		return 0;
	report.burn.cgroup_memory = cgroup.used_gpu_memory_total;
	report.burn.busy_pct = busy_pct;
	report.burn.cpu_ms = *samples * (1000 / SAMPLES_PER_SECOND);
	return send(&report);
}
