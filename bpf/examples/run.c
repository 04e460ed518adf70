// SPDX-License-Identifier: MIT OR Apache-2.0
/* Loads one example, attaches it, and prints its reports until interrupted. */
#define _GNU_SOURCE
#include <bpf/libbpf.h>
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report.h"

#define USAGE                                                      \
	"usage: run [-d PIN_DIR] [-p PID] exit_memory.bpf.o\n"     \
	"       run [-d PIN_DIR] [-p PID] idle_gpu_burn.bpf.o\n"   \
	"       run [-d PIN_DIR] [-p PID] throttled_call.bpf.o FILE FUNCTION"

static int print_report(void *program, void *data, size_t size)
{
	struct report *report = data;

	/* A process chooses its own name, so it could hold terminal escapes. */
	for (char *at = report->comm; *at; at++)
		putchar(isprint((unsigned char)*at) ? *at : '?');
	printf(" (PID %u) ", report->pid);
	switch (bpf_program__type(program)) {
	case BPF_PROG_TYPE_RAW_TRACEPOINT:
		if (WIFSIGNALED((int)report->exit.status))
			printf("was killed by signal %d", WTERMSIG((int)report->exit.status));
		else
			printf("exited with %d", WEXITSTATUS((int)report->exit.status));
		printf(" holding %llu MiB of GPU memory", report->exit.held >> 20);
		if (report->exit.peak)
			printf(" (peak %llu MiB)", report->exit.peak >> 20);
		break;
	case BPF_PROG_TYPE_KPROBE:
		printf("called it with GPU %llu at %llu MHz, ", report->call.device, report->call.sm_clock_mhz);
		printf(report->call.reasons ? "throttled (reasons %#llx)" : "not throttled", report->call.reasons);
		break;
	default:
		printf("thread %u has burnt %llu ms of CPU; its cgroup holds %llu MiB on GPUs idle for %llu ms", report->tid,
		       report->burn.cpu_ms, report->burn.cgroup_memory >> 20, report->burn.idle_ns / 1000000);
	}
	return puts("") < 0 ? -EPIPE : 0;
}

static void sample(struct bpf_program *program, int tid, int cpu)
{
	struct perf_event_attr clock = {
		.size = sizeof(clock),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = 1000000000 / SAMPLES_PER_SECOND,
		.inherit = 1,
	};
	int fd = syscall(SYS_perf_event_open, &clock, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0 && errno == ENODEV) /* an offline CPU */
		return;
	if (fd < 0 || !bpf_program__attach_perf_event(program, fd))
		err(1, "cannot sample the CPU clock");
}

static void attach(struct bpf_program *program, int pid, char **place)
{
	LIBBPF_OPTS(bpf_uprobe_opts, uprobe, .func_name = place[0] ? place[1] : NULL);
	char pattern[32];
	glob_t threads;

	switch (bpf_program__type(program)) {
	case BPF_PROG_TYPE_KPROBE:
		if (!uprobe.func_name)
			errx(2, USAGE);
		if (!bpf_program__attach_uprobe_opts(program, pid ?: -1, place[0], 0, &uprobe))
			err(1, "cannot attach to %s in %s", place[1], place[0]);
		break;
	case BPF_PROG_TYPE_PERF_EVENT:
		for (int cpu = 0; !pid && cpu < libbpf_num_possible_cpus(); cpu++)
			sample(program, -1, cpu);
		snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pid);
		if (pid && glob(pattern, 0, NULL, &threads))
			errx(1, "there is no process %d", pid);
		for (size_t i = 0; pid && i < threads.gl_pathc; i++)
			sample(program, atoi(basename(threads.gl_pathv[i])), -1);
		break;
	default:
		if (!bpf_program__attach(program))
			err(1, "cannot attach");
	}
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, options);
	struct bpf_program *program;
	struct bpf_object *object;
	struct ring_buffer *ring;
	struct bpf_map *constants;
	int pid = 0, flag, result;

	while ((flag = getopt(argc, argv, "d:p:")) != -1) {
		if (flag == 'd')
			options.pin_root_path = optarg;
		else if (flag != 'p' || (pid = atoi(optarg)) <= 0)
			errx(2, USAGE);
	}
	if (optind == argc)
		errx(2, USAGE);
	object = bpf_object__open_file(argv[optind], &options);
	if (!object)
		err(1, "cannot open %s", argv[optind]);
	/* A tracepoint cannot be attached to one process, so that example has only_pid as its one constant. */
	constants = bpf_object__find_map_by_name(object, ".rodata");
	if (constants && bpf_map__set_initial_value(constants, &pid, sizeof(pid)))
		err(1, "cannot set only_pid");
	if (bpf_object__load(object))
		err(1, "cannot load %s (it needs root and a bpffs)", argv[optind]);

	program = bpf_object__next_program(object, NULL);
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "reports"), print_report, program, NULL);
	if (!ring)
		err(1, "cannot read reports");
	attach(program, pid, argv + optind + 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("attached");
	while ((result = ring_buffer__poll(ring, -1)) >= 0 || result == -EINTR)
		;
	return 1;
}
