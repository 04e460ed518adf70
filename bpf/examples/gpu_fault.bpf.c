// SPDX-License-Identifier: MIT OR Apache-2.0
/* Who was on the GPU when it failed? The daemon's probe runs this at each event, so it needs no map and no polling. */
#include <gpu_ebpf_bridge.h>

#include "report.h"
#include <asm/ptrace.h>
#include <stdbool.h>
#include <bpf/usdt.bpf.h>

SEC("usdt")
int BPF_USDT(on_event, __u32 kind, __u32 device, __u32 value, __u32 pid, const struct gpu_event *in_daemon)
{
	struct report report = {};
	struct gpu_event event;

	if (kind != GPU_EVENT_XID || bpf_probe_read_user(&event, sizeof(event), in_daemon))
		return 0;
	report.fault.device = device;
	report.fault.xid = value;
	report.fault.pid_count = event.pid_count;
	__builtin_memcpy(report.fault.pids, event.pids, sizeof(report.fault.pids));
	return send(&report);
}
