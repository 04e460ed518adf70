// SPDX-License-Identifier: MIT OR Apache-2.0
/* gpu_task_workload() alone, so that it loads on kernels too old for gpu_current_workload(). */
#define GPU_BRIDGE_WANT_ALL
#include <gpu_ebpf_bridge.h>

#include "exchange.h"

SEC("raw_tp")
int own_workload(void *context)
{
	struct gpu_workload_summary workload;

	if (gpu_task_workload((void *)bpf_get_current_task(), &workload))
		REPLY(workload.cgroup_id), REPLY(workload.device_mask);
	return 0;
}
