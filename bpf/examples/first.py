# SPDX-License-Identifier: MIT OR Apache-2.0
"""usage: sudo python3 first.py

The first program of consumers.md, for BCC. Start the bridge before it. The header has its full path, because BCC
searches only the kernel's headers.
"""

from bcc import BPF

bpf = BPF(text=r"""
#include "/usr/include/gpu_ebpf_bridge.h"

BPF_TABLE_PINNED("array", u32, struct gpu_meta, gpu_meta, 1, "/sys/fs/bpf/gpu_meta");
BPF_TABLE_PINNED("lru_hash", u32, struct gpu_pid_metrics_aggregated, gpu_per_pid, GPU_HASH_ENTRIES,
                 "/sys/fs/bpf/gpu_per_pid");
BPF_RINGBUF_OUTPUT(events, 16);

struct event { u64 pid, bytes; };

RAW_TRACEPOINT_PROBE(sched_process_fork)
{
    u32 zero = 0, pid = bpf_get_current_pid_tgid() >> 32;
    struct gpu_pid_metrics_aggregated *gpu = gpu_per_pid.lookup(&pid);
    struct gpu_meta *meta = gpu_meta.lookup(&zero);

    if (!gpu || !meta)
        return 0;
    struct event event = { pid, gpu->used_gpu_memory_total };
    u64 stamp = meta->last_update_boottime_ns;

    if (bpf_ktime_get_boot_ns() - stamp <= GPU_FRESH_FLOOR_NS)
        events.ringbuf_output(&event, sizeof(event), 0);
    return 0;
}
""")

def show(context: object, data: int, size: int) -> None:
    event = bpf["events"].event(data)
    print(f"PID {event.pid} forked while holding {event.bytes >> 20} MiB", flush=True)

bpf["events"].open_ring_buffer(show)
while True:
    bpf.ring_buffer_poll()
