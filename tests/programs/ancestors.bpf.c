// SPDX-License-Identifier: MIT OR Apache-2.0
/* Holds gpu_cgroup_tree against the kernel's own idea of the caller's ancestors. */
#define GPU_BRIDGE_WANT_ALL
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

/* The kernel's id of the ancestor at level in[0], then its record's level, parent and processes, and its activity. */
SEC("raw_tp")
int ancestor(void *context)
{
	__u64 id = bpf_get_current_ancestor_cgroup_id(exchange.in[0]), idle_ns;
	struct gpu_cgroup_totals totals;

	REPLY(id);
	if (gpu_read_cgroup_totals(id, &totals)) {
		REPLY(totals.level), REPLY(totals.parent_id), REPLY(totals.process_count);
		REPLY(gpu_ancestor_activity(exchange.in[0], &idle_ns));
	}
	return 0;
}
