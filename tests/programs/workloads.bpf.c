// SPDX-License-Identifier: MIT OR Apache-2.0
/* Calls the header's helpers for workloads and busy shares, and times them. A share is replied plus one. */
#define GPU_BRIDGE_WANT_ALL
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

static __always_inline int find(__u64 task, struct gpu_workload_summary *out)
{
	return task ? gpu_task_workload((void *)task, out) : gpu_current_workload(out);
}

SEC("raw_tp")
int own_workload(void *context)
{
	struct gpu_workload_summary workload;

	if (find(exchange.in[0] ? bpf_get_current_task() : 0, &workload))
		REPLY(workload.cgroup_id), REPLY(workload.device_mask), REPLY(gpu_workload_busy_pct(&workload) + 1);
	return 0;
}

SEC("raw_tp")
int busy_shares(void *context)
{
	REPLY(gpu_process_busy_pct(exchange.in[0]) + 1), REPLY(gpu_cgroup_busy_pct(exchange.in[1]) + 1);
	return 0;
}

#define ROUNDS 1000

/* Not static, so that the verifier looks at each once and the compiler keeps every call. */
__attribute__((noinline)) int has_workload(__u64 task)
{
	struct gpu_workload_summary workload;

	return find(task, &workload);
}

/* Nanoseconds, rounds, and how many of them got an answer. */
SEC("raw_tp")
int time_workload(void *context)
{
	/* A tracepoint hands its program the task. */
	__u64 task = exchange.in[0] ? bpf_get_current_task() : 0;
	__u64 start = bpf_ktime_get_ns(), known = 0;

	for (int i = 0; i < ROUNDS; i++)
		known += has_workload(task);
	REPLY(bpf_ktime_get_ns() - start), REPLY(ROUNDS), REPLY(known);
	return 0;
}
