// SPDX-License-Identifier: MIT OR Apache-2.0
/* Lists gpu_device the way that the gpu_top gadget does. */
#define GPU_BRIDGE_WANT_DEVICE
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__bpf_map_elem {
	struct bpf_iter_meta *meta;
	void *map;
	__u32 *key;
	struct gpu_device_metrics *value;
};

SEC("iter/bpf_map_elem")
int list(struct bpf_iter__bpf_map_elem *context)
{
	struct gpu_device_metrics *device = context->value;
	struct seq_file *out = context->meta->seq;
	__u32 *index = context->key;

	if (index && device && device->timestamp_ns)
		BPF_SEQ_PRINTF(out, "%u:%u ", *index, device->sm_util_pct);
	return 0;
}
