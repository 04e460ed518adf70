// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * A libcuda with two devices, which refuses work without a context, on another device's memory or out of bounds. It
 * appends what each device was given to the file $CUDA_LOG. $CUDA_FAULT is "hang", or "full" for no memory on device 1.
 */
#include "cuda.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEVICES 2
#define INVALID_VALUE 1
#define OUT_OF_MEMORY 2

#define DECLARE(name, ...) unsigned name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)

static bool initialized;
static __thread struct CUctx_st {
	bool exists, logged;
	int device;
	device_address buffer;
	size_t allocated, host_bytes, uploaded, threads;
} current;

static bool has_fault(const char *fault)
{
	return !strcmp(getenv("CUDA_FAULT") ?: "", fault);
}

static unsigned require(bool condition)
{
	return initialized && condition ? 0 : INVALID_VALUE;
}

static unsigned require_memory(device_address address, size_t bytes)
{
	return require(current.exists && address == current.buffer && bytes <= current.allocated);
}

unsigned cuInit(unsigned flags)
{
	while (has_fault("hang"))
		pause();
	initialized = true;
	return require(!flags);
}

unsigned cuGetErrorName(unsigned error, const char **name)
{
	*name = error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_INVALID_VALUE";
	return 0;
}

unsigned cuDeviceGetCount(int *count)
{
	*count = DEVICES;
	return require(true);
}

unsigned cuDeviceGet(int *device, int ordinal)
{
	*device = ordinal;
	return require(ordinal < DEVICES);
}

unsigned cuCtxCreate_v2(cuda_context *context, unsigned flags, int device)
{
	current = (struct CUctx_st){ .exists = true, .device = device };
	*context = &current;
	return require(device < DEVICES);
}

unsigned cuModuleLoadData(cuda_module *module, const void *image)
{
	*module = (cuda_module)image;
	return require(current.exists);
}

unsigned cuModuleGetFunction(cuda_kernel *kernel, cuda_module module, const char *name)
{
	char entry[64];

	snprintf(entry, sizeof(entry), ".entry %s(", name);
	*kernel = (cuda_kernel)strstr((const char *)module, entry);
	return require(*kernel);
}

unsigned cuMemAlloc_v2(device_address *address, size_t bytes)
{
	if (has_fault("full") && current.device == 1)
		return OUT_OF_MEMORY;
	current.buffer = (current.device + 1ULL) << 40;
	current.allocated = bytes;
	*address = current.buffer;
	return require(current.exists);
}

unsigned cuMemFree_v2(device_address address)
{
	return require_memory(address, 0);
}

unsigned cuCtxSynchronize(void)
{
	return require(current.exists);
}

unsigned cuMemAllocHost_v2(void **address, size_t bytes)
{
	*address = malloc(bytes);
	current.host_bytes = bytes;
	return require(current.exists);
}

unsigned cuMemcpyHtoD_v2(device_address to, const void *from, size_t bytes)
{
	current.uploaded = bytes;
	return require(from && bytes <= current.host_bytes) ?: require_memory(to, bytes);
}

/* The kernel touches four bytes for each thread. */
unsigned cuLaunchKernel(cuda_kernel kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
			unsigned block_y, unsigned block_z, unsigned shared_bytes, cuda_stream stream, void **parameters,
			void **extra)
{
	current.threads = (size_t)grid_x * grid_y * grid_z * block_x * block_y * block_z;
	usleep(10000);
	return require(kernel && block_x <= 1024) ?: require_memory(*(device_address *)parameters[0], current.threads * 4);
}

unsigned cuMemcpyDtoH_v2(void *to, device_address from, size_t bytes)
{
	FILE *log = current.logged ? NULL : fopen(getenv("CUDA_LOG"), "a");

	if (log) {
		fprintf(log, "device %d: %zu up, %zu threads, %zu down\n", current.device, current.uploaded,
			current.threads, bytes);
		fclose(log);
		current.logged = true;
	}
	return require(to && bytes <= current.host_bytes) ?: require_memory(from, bytes);
}
