// SPDX-License-Identifier: MIT OR Apache-2.0
/* Follows gpu_events inside the kernel. */
#define GPU_BRIDGE_WANT_EVENTS
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct gpu_event_cursor);
} place SEC(".maps");

SEC("raw_tp")
int next(void *context)
{
	__u32 zero = 0;
	struct gpu_event_cursor *cursor = bpf_map_lookup_elem(&place, &zero);
	struct gpu_event event;

	if (cursor && gpu_next_event(cursor, &event))
		REPLY(event.sequence), REPLY(event.kind), REPLY(event.value), REPLY(cursor->missed);
	return 0;
}
