// SPDX-License-Identifier: MIT OR Apache-2.0
/* Profiling. It aborts where the real library would corrupt memory. */
#include "entry.h"
#include "history.h"

#include <math.h>
#include <stdlib.h>

#define MAX_SAMPLES 512

static struct gpm_sample {
	uint64_t is_allocated, gpu, instance, layout, taken_us;
} samples[MAX_SAMPLES];

static struct gpm_sample *find(nvmlGpmSample_t handle)
{
	struct gpm_sample *sample = (struct gpm_sample *)handle;

	if (sample < samples || sample >= samples + MAX_SAMPLES)
		return NULL;
	if (!sample->is_allocated)
		abort();
	return sample;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *out)
{
	ENTER(out);
	out->isSupportedDevice = !!GPU->gpm;
	return out->version == NVML_GPM_SUPPORT_VERSION ? NVML_SUCCESS : NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out)
{
	struct gpm_sample *sample = samples;

	ENTER_SYSTEM(out, sizeof(*out));
	while (sample->is_allocated)
		if (++sample == samples + MAX_SAMPLES)
			return NVML_ERROR_MEMORY;
	*sample = (struct gpm_sample){ .is_allocated = 1 };
	*out = (nvmlGpmSample_t)sample;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t handle)
{
	ENTER_SYSTEM(NULL, 0);
	if (!find(handle))
		return NVML_ERROR_INVALID_ARGUMENT;
	find(handle)->is_allocated = 0;
	return NVML_SUCCESS;
}

static nvmlReturn_t take(nvmlDevice_t device, uint64_t instance, nvmlGpmSample_t handle)
{
	if (!find(handle) || IS_MIG(device))
		return NVML_ERROR_INVALID_ARGUMENT;
	*find(handle) = (struct gpm_sample){ 1, INDEX(device), instance, GPU->mig_layout, now_us(CLOCK_BOOTTIME) };
	return GPU->gpm ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t handle)
{
	ENTER_AS(INDEX(device), device, NULL, 0);
	return take(device, ANY, handle);
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t handle)
{
	ENTER_AS(INDEX(device), device, NULL, 0);
	return take(device, instance, handle);
}

static double value_of(const struct gpm_sample *older, const struct gpm_sample *newer, unsigned id)
{
	const struct gpu *gpu = &scenario.gpus[newer->gpu];

	if (id == NVML_GPM_METRIC_PCIE_TX_PER_SEC || id == NVML_GPM_METRIC_PCIE_RX_PER_SEC)
		return id == NVML_GPM_METRIC_PCIE_TX_PER_SEC ? gpu->gpm_tx_mib : gpu->gpm_rx_mib;
	if (gpu->gpm == 2)
		return NAN;
	/* Counters of two different instances give a plausible number that means nothing. */
	if (newer->instance != ANY && older->layout != newer->layout)
		return 99;
	switch (id) {
	case NVML_GPM_METRIC_GRAPHICS_UTIL:
		return gpu->mig ? 0 : mean_of_gpu(newer->gpu, older->taken_us, newer->taken_us).sm;
	case NVML_GPM_METRIC_SM_UTIL:
		return newer->instance == ANY ? gpu->sm_active : (newer->instance == 5 ? gpu->sm_active_5 : gpu->sm_active_6) / 100.0;
	case NVML_GPM_METRIC_SM_OCCUPANCY:
		return gpu->occupancy;
	case NVML_GPM_METRIC_ANY_TENSOR_UTIL:
		return gpu->tensor;
	case NVML_GPM_METRIC_DRAM_BW_UTIL:
		return gpu->dram;
	default:
		return NAN;
	}
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request)
{
	ENTER_SYSTEM(request->metrics, sizeof(request->metrics));
	struct gpm_sample *older = find(request->sample1), *newer = find(request->sample2);

	if (request->version != NVML_GPM_METRICS_GET_VERSION || !older || !newer || !older->taken_us ||
	    newer->taken_us <= older->taken_us + 100000 || older->instance != newer->instance)
		return NVML_ERROR_INVALID_ARGUMENT;
	for (nvmlGpmMetric_t *metric = request->metrics; metric < request->metrics + request->numMetrics; metric++) {
		metric->nvmlReturn = NVML_SUCCESS;
		metric->value = value_of(older, newer, metric->metricId);
	}
	return NVML_SUCCESS;
}
