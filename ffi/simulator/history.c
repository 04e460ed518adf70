// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A change of the scenario counts from the first call that sees it. A GPU or a
 * process that is new has always had the load that it appears with.
 */
#include "history.h"
#include "entry.h"
#include "phases.h"

#include <string.h>

#define MAX_CHANGES 8192
#define WHOLE_GPU ANY

/* A ring, in the order of time. */
static struct change {
	int64_t at_us;
	uint64_t gpu, pid;
	struct load before;
} changes[MAX_CHANGES];
static uint64_t change_count;

/* The loads of the scenario before this one. */
static struct {
	unsigned process_count;
	struct load load;
	struct {
		uint64_t pid;
		struct load load;
	} processes[MAX_PROCESSES];
} previous[MAX_GPUS];
static uint64_t previous_gpus;

#define LOAD(of) ((struct load){ (of)->sm, (of)->mem, (of)->enc, (of)->dec })

static void note_load(uint64_t gpu, uint64_t pid, struct load before, struct load now)
{
	if (memcmp(&before, &now, sizeof(now)))
		changes[change_count++ % MAX_CHANGES] = (struct change){ now_us(CLOCK_BOOTTIME), gpu, pid, before };
}

static void note_process(uint64_t gpu, unsigned position)
{
	const struct process *process = &scenario.processes[gpu][position];
	unsigned count = previous[gpu].process_count;

	/* It has usually kept its position, so the search starts there. */
	for (unsigned tried = 0; tried < count; tried++) {
		unsigned i = (position + tried) % count;

		if (previous[gpu].processes[i].pid == process->pid)
			return note_load(gpu, process->pid, previous[gpu].processes[i].load, LOAD(process));
	}
}

/* Brings the GPU's meter up to now, at the power that it last saw. */
static struct meter *run_meter(const struct gpu *gpu)
{
	struct meter *meter = shared->meters;
	uint64_t now = now_us(CLOCK_BOOTTIME);

	while (meter < shared->meters + MAX_GPUS - 1 && *meter->uuid && strcmp(meter->uuid, gpu->uuid))
		meter++;
	if (meter->since_ms != gpu->energy_since_ms) {
		*meter = (struct meter){ .since_ms = gpu->energy_since_ms, .read_us = gpu->energy_since_ms * 1000,
					 .power = gpu->power };
		strcpy(meter->uuid, gpu->uuid);
	}
	if (now > meter->read_us) {
		meter->microjoules += (unsigned __int128)(now - meter->read_us) * meter->power / 1000;
		meter->read_us = now;
	}
	meter->power = gpu->power;
	return meter;
}

uint64_t energy_mj_of(const struct gpu *gpu)
{
	return gpu->energy + (gpu->energy_since_ms ? run_meter(gpu)->microjoules / 1000 : 0);
}

void note_changes(void)
{
	for (uint64_t gpu = 0; gpu < scenario.driver.gpus; gpu++) {
		if (gpu < previous_gpus) {
			note_load(gpu, WHOLE_GPU, previous[gpu].load, LOAD(&scenario.gpus[gpu]));
			for (unsigned i = 0; i < scenario.process_count[gpu]; i++)
				note_process(gpu, i);
		}
		previous[gpu].load = LOAD(&scenario.gpus[gpu]);
		previous[gpu].process_count = scenario.process_count[gpu];
		for (unsigned i = 0; i < scenario.process_count[gpu]; i++) {
			previous[gpu].processes[i].pid = scenario.processes[gpu][i].pid;
			previous[gpu].processes[i].load = LOAD(&scenario.processes[gpu][i]);
		}
		if (scenario.gpus[gpu].energy_since_ms)
			run_meter(&scenario.gpus[gpu]);
	}
	previous_gpus = scenario.driver.gpus;
}

static void add(struct load *sum, struct load load, double weight)
{
	sum->sm += load.sm * weight;
	sum->mem += load.mem * weight;
	sum->enc += load.enc * weight;
	sum->dec += load.dec * weight;
}

/* The part of from..to that lies in start..end, from 0 to 1. */
static double overlap(int64_t start_us, int64_t end_us, int64_t from_us, int64_t to_us)
{
	int64_t length_us = (end_us < to_us ? end_us : to_us) - (start_us > from_us ? start_us : from_us);

	return length_us > 0 ? (double)length_us / (to_us - from_us) : 0;
}

/* Walks back from the present load through its changes. */
static struct load scripted_mean(uint64_t gpu, uint64_t pid, struct load load, int64_t from_us, int64_t to_us)
{
	int64_t end_us = INT64_MAX;
	struct load mean = {};

	if (!scenario.driver.window_ms)
		return load;
	for (uint64_t i = change_count; i && change_count - i < MAX_CHANGES; i--) {
		const struct change *change = &changes[(i - 1) % MAX_CHANGES];

		if (change->at_us <= from_us)
			break;
		if (change->gpu == gpu && change->pid == pid) {
			add(&mean, load, overlap(change->at_us, end_us, from_us, to_us));
			load = change->before;
			end_us = change->at_us;
		}
	}
	add(&mean, load, overlap(from_us, end_us, from_us, to_us));
	return mean;
}

static double share_in_phases(const struct phases *phases, int64_t from_us, int64_t to_us)
{
	uint64_t count = __atomic_load_n(&phases->count, __ATOMIC_ACQUIRE);
	int64_t end_us = INT64_MAX;
	double share = 0;

	if (!scenario.driver.window_ms)
		return count % 2;
	for (uint64_t i = count; i && count - i < PHASE_MARKS && end_us > from_us; i--) {
		int64_t mark_us = phases->boot_ns[(i - 1) % PHASE_MARKS] / 1000;
		int begins_a_phase = (i - 1) % 2 == 0;

		if (begins_a_phase)
			share += overlap(mark_us, end_us, from_us, to_us);
		end_us = mark_us;
	}
	return share;
}

struct load mean_of_process(const struct process *process, int64_t from_us, int64_t to_us)
{
	struct load mean = {};

	add(&mean, scripted_mean(process->gpu, process->pid, LOAD(process), from_us, to_us),
	    process->marks ? share_in_phases(process->marks, from_us, to_us) : 1);
	return mean;
}

struct load mean_of_gpu(uint64_t gpu, int64_t from_us, int64_t to_us)
{
	struct load mean = scripted_mean(gpu, WHOLE_GPU, LOAD(&scenario.gpus[gpu]), from_us, to_us);

	for (unsigned i = 0; i < scenario.process_count[gpu]; i++) {
		if (!scenario.processes[gpu][i].marks)
			continue;
		add(&mean, mean_of_process(&scenario.processes[gpu][i], from_us, to_us), 1);
		mean.sm = mean.sm < 100 ? mean.sm : 100;
		mean.mem = mean.mem < 100 ? mean.mem : 100;
	}
	return mean;
}

struct load utilization_of(uint64_t gpu)
{
	int64_t window_us = scenario.driver.window_ms * 1000 ?: 1;
	/* Windows end at round wall-clock times, as the processes' samples do. */
	int64_t into_window_us = now_us(CLOCK_REALTIME) % window_us;
	int64_t end_us = now_us(CLOCK_BOOTTIME) - into_window_us;

	return mean_of_gpu(gpu, end_us - window_us, end_us);
}
