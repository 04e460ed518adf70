// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Stands in for an Inspektor Gadget gadget. It uses nothing from bpf/: it has
 * its own declarations of the four maps, and reads at the released offsets.
 */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "exchange.h"

#define PINNED(name, kind, entries, key_bytes, value_bytes) \
	struct {                                            \
		__uint(type, kind);                         \
		__uint(max_entries, entries);               \
		__uint(key_size, key_bytes);                \
		__uint(value_size, value_bytes);            \
		__uint(pinning, LIBBPF_PIN_BY_NAME);        \
	} name SEC(".maps")

PINNED(gpu_meta, BPF_MAP_TYPE_ARRAY, 1, 4, 32);
PINNED(gpu_device, BPF_MAP_TYPE_ARRAY, 16, 4, 128);
PINNED(gpu_per_pid, BPF_MAP_TYPE_LRU_HASH, 4096, 4, 32);
PINNED(gpu_per_pid_per_device, BPF_MAP_TYPE_LRU_HASH, 4096, 8, 40);

#define FIND(map, key_type, key_value)                  \
	key_type key = (key_value);                     \
	char *record = bpf_map_lookup_elem(&map, &key); \
	if (!record)                                    \
		return 0
#define U8(offset) REPLY(*(__u8 *)(record + offset))
#define U32(offset) REPLY(*(__u32 *)(record + offset))
#define U64(offset) REPLY(*(__u64 *)(record + offset))

/* Whether the data is at most 300 ms old, then each field. */
SEC("raw_tp")
int meta(void *context)
{
	FIND(gpu_meta, __u32, 0);
	__u64 stamp = *(volatile __u64 *)(record + 8);

	REPLY(bpf_ktime_get_boot_ns() - stamp <= 300000000);
	U32(0), U32(4), U64(8), U32(16), U64(24);
	return 0;
}

SEC("raw_tp")
int device(void *context)
{
	FIND(gpu_device, __u32, exchange.in[0]);
	U64(0), U32(8), U32(12), U64(16), U64(24), U64(32), U32(40), U32(44), U32(48), U32(52), U64(56);
	U64(64), U64(72), U32(80), U32(84), U64(88), U64(96), U64(104), U64(112), U32(120), U32(124);
	return 0;
}

SEC("raw_tp")
int process(void *context)
{
	FIND(gpu_per_pid, __u32, exchange.in[0]);
	U64(0), U64(8), U32(16), U32(20), U8(24), U8(25);
	return 0;
}

SEC("raw_tp")
int process_on(void *context)
{
	FIND(gpu_per_pid_per_device, __u64, exchange.in[0] << 32 | exchange.in[1]);
	U64(0), U64(8), U32(16), U32(20), U32(24), U32(28), U8(32), U8(33);
	return 0;
}

/* How many of the in[1] PIDs from in[0] on are missing from either per-PID map. They are all on GPU 0. */
SEC("raw_tp")
int missing(void *context)
{
	__u64 lost = 0;

	for (__u32 i = 0; i < 64 && i < exchange.in[1]; i++) {
		__u32 pid = exchange.in[0] + i;
		__u64 on_gpu_0 = (__u64)pid << 32;

		lost += !bpf_map_lookup_elem(&gpu_per_pid, &pid) || !bpf_map_lookup_elem(&gpu_per_pid_per_device, &on_gpu_0);
	}
	REPLY(lost);
	return 0;
}

/* The age of gpu_meta, and that of the oldest record among the GPUs in the mask in[0]. An empty slot is ancient. */
SEC("raw_tp")
int ages(void *context)
{
	FIND(gpu_meta, __u32, 0);
	__u64 stamp = *(volatile __u64 *)(record + 8), offset = *(volatile __u64 *)(record + 24), oldest = ~0ULL, now;

	for (__u32 i = 0; i < 16; i++) {
		__u32 index = i;
		__u64 *timestamp = bpf_map_lookup_elem(&gpu_device, &index);
		__u64 read_at = timestamp && *timestamp ? *timestamp - offset : 0;

		if (exchange.in[0] >> i & 1 && read_at < oldest)
			oldest = read_at;
	}
	now = bpf_ktime_get_boot_ns();
	REPLY(now - stamp), REPLY(now - oldest);
	return 0;
}
