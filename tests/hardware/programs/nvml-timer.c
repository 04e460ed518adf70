// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * Stands between the daemon and the NVML at $NVML_TIMER_LIBRARY. For each call it appends "NAME" to the file
 * $NVML_TIMER_LOG, and then "NAME NANOSECONDS RESULT", so that a call that never returns leaves a trace too.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION_NOT_FOUND 13

/* NVML takes only integers and pointers, and these six travel in registers whether or not the caller set them. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef unsigned nvml_function(PARAMETERS);

static void *library;
static int log_fd;

static void require(int condition, const char *problem)
{
	if (!condition) {
		fprintf(stderr, "NVML timer: %s\n", problem);
		_exit(1);
	}
}

__attribute__((constructor)) static void open_files(void)
{
	const char *library_path = getenv("NVML_TIMER_LIBRARY"), *log_path = getenv("NVML_TIMER_LOG");

	require(library_path && log_path, "set NVML_TIMER_LIBRARY and NVML_TIMER_LOG");
	library = dlopen(library_path, RTLD_LAZY);
	require(library != NULL, dlerror());
	log_fd = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	require(log_fd >= 0, "cannot open its log");
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* A line is one write, so those of several threads do not mix. */
static unsigned timed(const char *name, PARAMETERS)
{
	nvml_function *function = dlsym(library, name);
	unsigned long long start_ns, took_ns;
	unsigned result;

	if (!function)
		return FUNCTION_NOT_FOUND;
	dprintf(log_fd, "%s\n", name);
	start_ns = now_ns();
	result = function(a, b, c, d, e, f);
	took_ns = now_ns() - start_ns;
	dprintf(log_fd, "%s %llu %u\n", name, took_ns, result);
	return result;
}

#define FORWARD(name)                                  \
	unsigned name(PARAMETERS)                      \
	{                                              \
		return timed(#name, a, b, c, d, e, f); \
	}

/* Made from ffi/nvml.rs. */
#include <nvml-names.h>
