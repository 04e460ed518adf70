// SPDX-License-Identifier: MIT OR Apache-2.0
/* How much GPU memory did this process hold when it exited or was killed? */
#define GPU_BRIDGE_WANT_META
#define GPU_BRIDGE_WANT_STATUS
#define GPU_BRIDGE_WANT_PER_PID
#define GPU_BRIDGE_WANT_PID_INFO
#include <gpu_ebpf_bridge.h>

#include "report.h"
#include <bpf/bpf_core_read.h>

/* The two members that are needed. libbpf finds their offsets in the running kernel. */
struct task_struct {
	int exit_code;
	__u64 start_boottime;
} __attribute__((preserve_access_index));

SEC("raw_tp/sched_process_exit")
int on_exit(void *context)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 ids = bpf_get_current_pid_tgid();
	__u32 pid = ids >> 32;
	struct gpu_pid_metrics_aggregated gpu;
	struct gpu_pid_info info;
	struct report report = {};

	if (pid != (__u32)ids || (settings.only_pid && pid != settings.only_pid))
		return 0;
	if (!gpu_current_process(&gpu) || !gpu_is_fresh())
		return 0;
	report.exit.held = gpu.used_gpu_memory_total;
	report.exit.status = BPF_CORE_READ(task, exit_code);
	if (gpu_read_pid_info(pid, &info) && gpu_same_process(&info, BPF_CORE_READ(task, start_boottime)))
		report.exit.peak = info.peak_gpu_memory;
	return send(&report);
}
