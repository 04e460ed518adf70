// SPDX-License-Identifier: MIT OR Apache-2.0
/* build.rs compiles this to learn each map's shape and to embed its BTF. */
#define GPU_BRIDGE_WANT_ALL
#include "gpu_ebpf_bridge.h"

/* What one daemon leaves for the next. It is no interface: src/schema/checkpoint.rs has its layout. */
struct gpu_checkpoint_page {
	__u64 words[512];
};

GPU_BRIDGE_MAP(gpu_checkpoint, BPF_MAP_TYPE_ARRAY, 384, __u32, struct gpu_checkpoint_page);
