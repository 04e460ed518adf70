// SPDX-License-Identifier: MIT OR Apache-2.0
/* build.rs compiles this to learn each map's shape and to embed its BTF. */
#define GPU_BRIDGE_WANT_ALL
#include "gpu_ebpf_bridge.h"

/* These maps are no interface. */

struct gpu_checkpoint_page {
	__u64 words[512];
};

/* What one daemon leaves for the next: src/memory/checkpoint.rs has its layout. */
GPU_BRIDGE_MAP(gpu_ledger, BPF_MAP_TYPE_ARRAY, 2048, __u32, struct gpu_checkpoint_page);

/* The same in format 3. It is read after an upgrade, and never written. */
GPU_BRIDGE_MAP(gpu_checkpoint, BPF_MAP_TYPE_ARRAY, 384, __u32, struct gpu_checkpoint_page);

struct gpu_request {
	__u64 words[32];
};

/* --clear-faults adds entries, and the daemon deletes each that it has carried out. */
GPU_BRIDGE_MAP(gpu_request, BPF_MAP_TYPE_HASH, 64, __u64, struct gpu_request);
