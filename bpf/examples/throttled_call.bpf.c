// SPDX-License-Identifier: MIT OR Apache-2.0
/* Was the GPU throttled when this library function was called? */
#define GPU_BRIDGE_WANT_META
#define GPU_BRIDGE_WANT_STATUS
#define GPU_BRIDGE_WANT_DEVICE
#define GPU_BRIDGE_WANT_PID_INFO
#include <gpu_ebpf_bridge.h>

#include "report.h"

/* The other reasons are settings, or an idle GPU. */
#define HELD_BACK                                                                                            \
	(GPU_THROTTLE_POWER_CAP | GPU_THROTTLE_HW_SLOWDOWN | GPU_THROTTLE_SW_THERMAL | GPU_THROTTLE_HW_THERMAL | \
	 GPU_THROTTLE_POWER_BRAKE)

SEC("uprobe")
int on_call(void *context)
{
	struct gpu_device_metrics gpu;
	struct gpu_pid_info process;
	struct report report = {};

	if (!gpu_read_pid_info(bpf_get_current_pid_tgid() >> 32, &process) || !gpu_all_fresh())
		return 0;
	for (__u32 device = 0; device < GPU_MAX_DEVICES; device++) {
		if (process.device_mask >> device & 1 && gpu_read_device(device, &gpu)) {
			report.call.device = device;
			report.call.reasons = gpu.throttle_reasons & HELD_BACK;
			report.call.sm_clock_mhz = gpu.sm_clock_mhz;
			send(&report);
		}
	}
	return 0;
}
