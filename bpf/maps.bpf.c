// SPDX-License-Identifier: MIT OR Apache-2.0
/* build.rs compiles this to learn each map's shape and to embed its BTF. */
#define GPU_BRIDGE_WANT_ALL
#include "gpu_ebpf_bridge.h"
