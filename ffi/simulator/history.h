/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the GPUs did over time: the load that the driver averages, and the energy that it counts. */
#pragma once
#include "scenario.h"

/* Percentages. */
struct load {
	double sm, mem, enc, dec;
};

/* Called after each reading of the scenario. */
void note_changes(void);

/* Means from one boot time to a later one, in microseconds. */
struct load mean_of_gpu(uint64_t gpu, int64_t from_us, int64_t to_us);
struct load mean_of_process(const struct process *process, int64_t from_us, int64_t to_us);

/* The mean over the last window that has ended. */
struct load utilization_of(uint64_t gpu);

uint64_t energy_mj_of(const struct gpu *gpu);

static inline unsigned whole_percent(double percent)
{
	return percent + 0.5;
}
