// SPDX-License-Identifier: MIT OR Apache-2.0
/* Calls the header's helpers for activity, totals, partitions and whole snapshots, and times the first. */
#define GPU_BRIDGE_WANT_ALL
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

SEC("raw_tp")
int of_process(void *context)
{
	__u64 idle_ns;

	REPLY(gpu_process_activity(exchange.in[0], &idle_ns));
	REPLY(idle_ns);
	return 0;
}

SEC("raw_tp")
int of_ancestor(void *context)
{
	__u64 idle_ns;

	REPLY(gpu_ancestor_activity(exchange.in[0], &idle_ns));
	REPLY(idle_ns);
	return 0;
}

SEC("raw_tp")
int totals(void *context)
{
	struct gpu_cgroup_totals cgroup;

	if (gpu_read_cgroup_totals(exchange.in[0], &cgroup))
		REPLY(cgroup.used_gpu_memory_total), REPLY(cgroup.held_ns);
	return 0;
}

SEC("raw_tp")
int partition(void *context)
{
	struct gpu_partition found;

	if (gpu_read_partition(exchange.in[0], exchange.in[1], &found))
		REPLY(found.mem_total), REPLY(found.sm_active_pct);
	return 0;
}

/* The sequence now, and whether a read that began at in[0], or now, is intact. */
SEC("raw_tp")
int intact(void *context)
{
	__u64 begun = gpu_snapshot_begin();

	REPLY(begun);
	REPLY(gpu_snapshot_intact(exchange.in[0] ?: begun));
	return 0;
}

#define ROUNDS 1000

/* Not static, so that the verifier looks at it once and the compiler keeps every call. */
__attribute__((noinline)) int is_known(__u64 by_cgroup)
{
	__u64 idle_ns;

	return (by_cgroup ? gpu_ancestor_activity(0, &idle_ns) : gpu_current_activity(&idle_ns)) != GPU_ACTIVITY_UNKNOWN;
}

/* Nanoseconds, rounds, and how many of them got an answer. With in[0] set, it asks for the root cgroup. */
SEC("raw_tp")
int time_activity(void *context)
{
	__u64 start = bpf_ktime_get_ns(), known = 0;

	for (int i = 0; i < ROUNDS; i++)
		known += is_known(exchange.in[0]);
	REPLY(bpf_ktime_get_ns() - start), REPLY(ROUNDS), REPLY(known);
	return 0;
}
