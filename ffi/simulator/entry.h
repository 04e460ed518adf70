/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What every simulated function does first: count the call, check the handle, and apply faults. */
#pragma once

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#pragma GCC visibility push(default)
#include <nvml.h>
#pragma GCC visibility pop

#include "scenario.h"
#include <stddef.h>
#include <time.h>

#define PROCEED (-1)
#define GARBAGE 0xEE

/* A handle holds the GPU index, the MIG slot plus one, and the number of resets. */
#define HANDLE(index, slot_plus_one) \
	((nvmlDevice_t)(uintptr_t)((scenario.driver.resets + 1) << 16 | (slot_plus_one) << 8 | (index)))
#define INDEX(device) ((uintptr_t)(device) & 0xFF)
#define SLOT(device) ((((uintptr_t)(device) >> 8) & 0xFF) - 1)
#define IS_MIG(device) (SLOT(device) != ANY)
#define INSTANCE(device) instance_in(INDEX(device), SLOT(device))
#define GPU (&scenario.gpus[INDEX(device)])

/* Returns PROCEED, or the call's result. "out" is where garbage goes. Only one thread is inside, except while it waits. */
int enter(struct counter **counter, const char *function, uint64_t index, nvmlDevice_t device, void *out, size_t size);
void leave(int *verdict);

#define ENTER_AS(index, device, out, size)                                                                     \
	static struct counter *counter;                                                                        \
	__attribute__((cleanup(leave))) int verdict = enter(&counter, __func__, (index), (device), (out), size); \
	if (verdict != PROCEED)                                                                                \
		return verdict
#define ENTER_SYSTEM(out, size) ENTER_AS(ANY, NULL, out, size)
#define ENTER(out) ENTER_AS(INDEX(device), device, out, sizeof(*(out)))

extern unsigned sessions;

/* NULL for an empty slot. */
const struct instance *instance_in(uint64_t gpu, uint64_t slot);

uint64_t now_us(clockid_t clock);
/* Lets other threads in meanwhile. */
void wait_us(uint64_t microseconds);
