// SPDX-License-Identifier: MIT OR Apache-2.0
/* Calls each helper of the consumer header, and times an enrichment. */
#define GPU_BRIDGE_WANT_ALL
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

SEC("raw_tp")
int fresh(void *context)
{
	REPLY(gpu_is_fresh());
	REPLY(gpu_all_fresh());
	return 0;
}

SEC("raw_tp")
int fresh_at(void *context)
{
	REPLY(gpu_is_fresh_at(exchange.in[0]));
	return 0;
}

/* The kernel's cgroup id for the caller, then its cgroup's record if there is one. */
SEC("raw_tp")
int my_cgroup(void *context)
{
	struct gpu_cgroup_metrics cgroup;

	REPLY(bpf_get_current_cgroup_id());
	if (gpu_current_cgroup(&cgroup))
		REPLY(cgroup.used_gpu_memory_total), REPLY(cgroup.device_mask), REPLY(cgroup.process_count);
	return 0;
}

SEC("raw_tp")
int my_process(void *context)
{
	struct gpu_pid_metrics_aggregated process;

	if (gpu_current_process(&process))
		REPLY(process.used_gpu_memory_total);
	return 0;
}

SEC("raw_tp")
int pid_info(void *context)
{
	struct gpu_pid_info info;

	if (gpu_read_pid_info(exchange.in[0], &info))
		REPLY(info.cgroup_id), REPLY(info.peak_gpu_memory), REPLY(gpu_pid_numa_node(exchange.in[0]));
	return 0;
}

SEC("raw_tp")
int idle(void *context)
{
	struct gpu_device_metrics device;
	__u64 idle_ns;

	if (gpu_device_idle_ns(exchange.in[0], &idle_ns) && gpu_read_device(exchange.in[0], &device))
		REPLY(idle_ns), REPLY(device.sm_util_pct);
	return 0;
}

SEC("raw_tp")
int health(void *context)
{
	REPLY(gpu_device_health(exchange.in[0]));
	return 0;
}

#define ROUNDS 1000

/* Not static, so that the verifier looks at it once and the compiler keeps every call. */
__attribute__((noinline)) int enrich(__u64 event_time)
{
	struct gpu_pid_metrics_aggregated process;

	if (!(event_time ? gpu_is_fresh_at(event_time) : gpu_is_fresh()) || !gpu_current_process(&process))
		return 0;
	exchange.out[31] = process.used_gpu_memory_total;
	return 1;
}

/* Nanoseconds, rounds, and how many of them found a fresh record. With in[0] set, each round reads the clock. */
SEC("raw_tp")
int time_enrichment(void *context)
{
	__u64 event_time = exchange.in[0] ? 0 : bpf_ktime_get_boot_ns();
	__u64 start = bpf_ktime_get_ns(), found = 0;

	for (int i = 0; i < ROUNDS; i++)
		found += enrich(event_time);
	REPLY(bpf_ktime_get_ns() - start), REPLY(ROUNDS), REPLY(found);
	return 0;
}

__attribute__((noinline)) int look_up(__u32 pid)
{
	return bpf_map_lookup_elem(&gpu_per_pid, &pid) != 0;
}

/* The same for the least that any program could do. */
SEC("raw_tp")
int time_lookup(void *context)
{
	__u32 pid = bpf_get_current_pid_tgid() >> 32;
	__u64 start = bpf_ktime_get_ns(), found = 0;

	for (int i = 0; i < ROUNDS; i++)
		found += look_up(pid);
	REPLY(bpf_ktime_get_ns() - start), REPLY(ROUNDS), REPLY(found);
	return 0;
}
