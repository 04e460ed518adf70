// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Keeps every GPU steadily busy until it is killed, with nothing but the driver's libcuda. It prints a line for each
 * GPU, then "ready" if any is loaded. Given a number of seconds, it times small launches and allocations instead.
 *
 * These load the first GPU alone, from the main thread:
 *
 *   working           as above
 *   spinning          a kernel that only polls a word, as a collective does while it waits for a peer
 *   starved           100 ms of work and 150 ms of sleep in turn; the thread spins while it waits, as PyTorch's does
 *   starved-blocking  the same, but the thread sleeps while it waits
 */
#include "cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MIB (1 << 20)
#define DEVICE_BYTES (256 * MIB)
/* Unequal, so that swapped PCIe directions show. A lap must be much shorter than the 20 ms that NVML measures over. */
#define UPLOAD_BYTES (4 * MIB)
#define DOWNLOAD_BYTES MIB
#define BLOCK_THREADS 256
#define SPINNING_BLOCKS 16

/* Each thread stirs one word of the buffer. The driver compiles this for whatever GPU it has, from Maxwell on. */
static const char ptx[] = ".version 6.0\n"
			  ".target sm_50\n"
			  ".address_size 64\n"
			  ".visible .entry stir(.param .u64 buffer)\n"
			  "{\n"
			  "  .reg .pred %again;\n"
			  "  .reg .u32 %block, %width, %index, %word, %left;\n"
			  "  .reg .u64 %address;\n"
			  "  mov.u32 %block, %ctaid.x;\n"
			  "  mov.u32 %width, %ntid.x;\n"
			  "  mov.u32 %index, %tid.x;\n"
			  "  mad.lo.u32 %index, %block, %width, %index;\n"
			  "  ld.param.u64 %address, [buffer];\n"
			  "  cvta.to.global.u64 %address, %address;\n"
			  "  mad.wide.u32 %address, %index, 4, %address;\n"
			  "  ld.global.u32 %word, [%address];\n"
			  "  mov.u32 %left, 128;\n"
			  "step:\n"
			  "  mad.lo.u32 %word, %word, %word, %index;\n"
			  "  sub.u32 %left, %left, 1;\n"
			  "  setp.ne.u32 %again, %left, 0;\n"
			  "  @%again bra step;\n"
			  "  st.global.u32 [%address], %word;\n"
			  "  ret;\n"
			  "}\n"
			  ".visible .entry await(.param .u64 buffer)\n"
			  "{\n"
			  "  .reg .pred %again;\n"
			  "  .reg .u32 %word, %left;\n"
			  "  .reg .u64 %address;\n"
			  "  ld.param.u64 %address, [buffer];\n"
			  "  cvta.to.global.u64 %address, %address;\n"
			  "  mov.u32 %left, 1000000;\n"
			  "poll:\n"
			  "  ld.volatile.global.u32 %word, [%address];\n"
			  "  sub.u32 %left, %left, 1;\n"
			  "  setp.ne.u32 %again, %word, 0x600d;\n"
			  "  setp.ne.and.u32 %again, %left, 0, %again;\n"
			  "  @%again bra poll;\n"
			  "  ret;\n"
			  "}\n";

#define DECLARE(name, ...) static unsigned (*name)(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)

struct load {
	int ordinal;
	bool kernel_spins, thread_spins;
	cuda_kernel kernel;
	device_address buffer;
	void *host;
};

static pthread_barrier_t all_tried;
static atomic_int loaded_gpus;

static bool succeeded(const struct load *load, const char *function, unsigned error)
{
	const char *name = NULL;

	if (!error)
		return true;
	cuGetErrorName(error, &name);
	if (load)
		printf("CUDA device %d: %s failed: %s (%u)\n", load->ordinal, function, name ?: "unknown", error);
	else
		printf("%s failed: %s (%u)\n", function, name ?: "unknown", error);
	return false;
}

#define CALL(load, function, ...) succeeded(load, #function, function(__VA_ARGS__))

static bool prepare(struct load *load)
{
	cuda_context context;
	cuda_module module;
	int device;

	/* A thread that spun while it waited would take a CPU from the daemon that is being measured. */
	return CALL(load, cuDeviceGet, &device, load->ordinal) &&
	       CALL(load, cuCtxCreate_v2, &context, load->thread_spins ? 0 : CONTEXT_BLOCKING_SYNC, device) &&
	       CALL(load, cuModuleLoadData, &module, ptx) &&
	       CALL(load, cuModuleGetFunction, &load->kernel, module, load->kernel_spins ? "await" : "stir") &&
	       CALL(load, cuMemAlloc_v2, &load->buffer, DEVICE_BYTES) &&
	       CALL(load, cuMemAllocHost_v2, &load->host, UPLOAD_BYTES);
}

/* The download waits for the kernel. */
static bool lap(struct load *load)
{
	unsigned blocks = DEVICE_BYTES / sizeof(uint32_t) / BLOCK_THREADS;
	void *parameters[] = { &load->buffer };

	return CALL(load, cuMemcpyHtoD_v2, load->buffer, load->host, UPLOAD_BYTES) &&
	       CALL(load, cuLaunchKernel, load->kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, NULL, parameters, NULL) &&
	       CALL(load, cuMemcpyDtoH_v2, load->host, load->buffer, DOWNLOAD_BYTES);
}

static void *keep_busy(void *ordinal)
{
	struct load load = { .ordinal = (intptr_t)ordinal };
	bool works = prepare(&load) && lap(&load);

	if (works) {
		printf("CUDA device %d: busy, with %d MiB\n", load.ordinal, DEVICE_BYTES / MIB);
		loaded_gpus++;
	}
	pthread_barrier_wait(&all_tried);
	while (works)
		works = lap(&load);
	return NULL;
}

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* On the first device. Each line has the nanoseconds of one launch with its wait, and of one allocation with its release. */
static bool time_calls(int seconds)
{
	struct load load = {};
	void *parameters[] = { &load.buffer };
	device_address spare;

	if (!prepare(&load))
		return false;
	for (long long start = now_ns(), end = start + seconds * 1000000000LL, launched; start < end; start = now_ns()) {
		if (!CALL(&load, cuLaunchKernel, load.kernel, 1, 1, 1, BLOCK_THREADS, 1, 1, 0, NULL, parameters, NULL) ||
		    !succeeded(&load, "cuCtxSynchronize", cuCtxSynchronize()))
			return false;
		launched = now_ns();
		if (!CALL(&load, cuMemAlloc_v2, &spare, 16 * MIB) || !CALL(&load, cuMemFree_v2, spare))
			return false;
		printf("%lld %lld\n", launched - start, now_ns() - launched);
	}
	return true;
}

static bool spin(struct load *load)
{
	void *parameters[] = { &load->buffer };

	return CALL(load, cuLaunchKernel, load->kernel, SPINNING_BLOCKS, 1, 1, 32, 1, 1, 0, NULL, parameters, NULL) &&
	       succeeded(load, "cuCtxSynchronize", cuCtxSynchronize());
}

/* Returns only if it fails. */
static int load_first_gpu(const char *kind)
{
	struct load load = { .kernel_spins = !strcmp(kind, "spinning"), .thread_spins = !strcmp(kind, "starved") };
	bool (*step)(struct load *) = load.kernel_spins ? spin : lap;

	if (!prepare(&load) || !step(&load))
		return 1;
	puts("ready");
	for (;;) {
		for (long long end = now_ns() + 100000000; now_ns() < end;)
			if (!step(&load))
				return 1;
		if (strstr(kind, "starved"))
			usleep(150000);
	}
}

static void *loaded(void *result)
{
	if (!result) {
		printf("%s\n", dlerror());
		exit(1);
	}
	return result;
}

int main(int argc, char **argv)
{
	void *library = loaded(dlopen("libcuda.so.1", RTLD_NOW));
	int count;

	setlinebuf(stdout);
#define RESOLVE(name, ...) name = loaded(dlsym(library, #name));
	CUDA_FUNCTIONS(RESOLVE)
	if (!CALL(NULL, cuInit, 0) || !CALL(NULL, cuDeviceGetCount, &count))
		return 1;
	if (argc > 1)
		return atoi(argv[1]) ? !time_calls(atoi(argv[1])) : load_first_gpu(argv[1]);

	pthread_barrier_init(&all_tried, NULL, count + 1);
	for (intptr_t ordinal = 0; ordinal < count; ordinal++) {
		pthread_t thread;
		int error = pthread_create(&thread, NULL, keep_busy, (void *)ordinal);

		if (error) {
			printf("cannot start a thread: %s\n", strerror(error));
			return 1;
		}
	}
	pthread_barrier_wait(&all_tried);
	if (!loaded_gpus)
		return 1;
	puts("ready");
	pthread_exit(NULL);
}
