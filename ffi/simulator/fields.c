// SPDX-License-Identifier: MIT OR Apache-2.0
/* Field values. */
#include "entry.h"

#define ABSENT UINT64_MAX

static uint64_t link_total(const struct gpu *gpu, uint64_t kib_per_second, int in_bytes, unsigned scope)
{
	unsigned __int128 elapsed_us = now_us(CLOCK_BOOTTIME) - gpu->nvlink_since_ms * 1000;

	if (!gpu->nvlinks || gpu->nvlinks == ABSENT || in_bytes != !!gpu->nvlink5)
		return ABSENT;
	return elapsed_us * kib_per_second * (in_bytes ? 1024 : 1) / 1000000 / (scope == UINT32_MAX ? 1 : gpu->nvlinks);
}

static uint64_t value_of(const struct gpu *gpu, unsigned id, unsigned scope)
{
	int retires_pages = gpu->retired != ABSENT;

	switch (id) {
	case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX:
	case NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES:
		return link_total(gpu, gpu->nvlink_tx, id == NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES, scope);
	case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX:
	case NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES:
		return link_total(gpu, gpu->nvlink_rx, id == NVML_FI_DEV_NVLINK_COUNT_RCV_BYTES, scope);
	case NVML_FI_DEV_NVLINK_LINK_COUNT:
		return gpu->nvlinks;
	case NVML_FI_DEV_NVLINK_GET_STATE:
		if (scope < gpu->nvlinks_down)
			return NVML_NVLINK_STATE_INACTIVE;
		return scope < gpu->nvlinks_down + gpu->nvlinks_asleep ? NVML_NVLINK_STATE_SLEEP : NVML_NVLINK_STATE_ACTIVE;
	/* Only the last link has errors. */
	case NVML_FI_DEV_NVLINK_ERROR_DL_CRC:
	case NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS:
		if ((id == NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS) != !!gpu->nvlink5)
			return ABSENT;
		return scope == gpu->nvlinks - 1 ? gpu->link_errors : 0;
	case NVML_FI_DEV_PCIE_REPLAY_COUNTER:
		return gpu->replays;
	case NVML_FI_DEV_GET_GPU_RECOVERY_ACTION:
		return gpu->action;
	case NVML_FI_DEV_REMAPPED_PENDING:
		return retires_pages || gpu->mig ? ABSENT : gpu->remap_pending;
	case NVML_FI_DEV_REMAPPED_FAILURE:
		return retires_pages || gpu->mig ? ABSENT : gpu->remap_failed;
	case NVML_FI_DEV_RETIRED_PENDING:
		return retires_pages ? gpu->remap_pending : ABSENT;
	case NVML_FI_DEV_RETIRED_SBE:
		return retires_pages ? gpu->retired / 2 : ABSENT;
	case NVML_FI_DEV_RETIRED_DBE:
		return retires_pages ? gpu->retired - gpu->retired / 2 : ABSENT;
	default:
		return ABSENT;
	}
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
	ENTER_AS(INDEX(device), device, fields, count * sizeof(*fields));
	for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
		field->value.ullVal = value_of(GPU, field->fieldId, field->scopeId);
		field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
		field->nvmlReturn = field->value.ullVal == ABSENT ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
	}
	return NVML_SUCCESS;
}
