// SPDX-License-Identifier: MIT OR Apache-2.0
/* Loads one example, attaches it, and prints its reports until interrupted. */
#define _GNU_SOURCE
#include <bpf/libbpf.h>
#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report.h"

#define USAGE                                                                \
	"usage: run [-d PIN_DIR] [-p PID] exit_memory.bpf.o\n"               \
	"       run [-d PIN_DIR] [-p PID] [-l LEVEL] idle_gpu_burn.bpf.o\n"  \
	"       run [-d PIN_DIR] [-p PID] throttled_call.bpf.o FILE FUNCTION\n" \
	"       run [-p PID_OF_BRIDGE] gpu_fault.bpf.o FILE_OF_BRIDGE"

static bool hooks(const struct bpf_program *program, const char *section)
{
	return !strcmp(bpf_program__section_name(program), section);
}

static void print_caller(const struct report *report)
{
	/* A process chooses its own name, so it could hold terminal escapes. */
	for (const char *at = report->comm; *at; at++)
		putchar(isprint((unsigned char)*at) ? *at : '?');
	printf(" (PID %u) ", report->pid);
}

static void print_exit(const struct report *report)
{
	print_caller(report);
	if (WIFSIGNALED((int)report->exit.status))
		printf("was killed by signal %d", WTERMSIG((int)report->exit.status));
	else
		printf("exited with %d", WEXITSTATUS((int)report->exit.status));
	printf(" holding %llu MiB of GPU memory", report->exit.held >> 20);
	if (report->exit.peak)
		printf(" (peak %llu MiB)", report->exit.peak >> 20);
}

static void print_call(const struct report *report)
{
	print_caller(report);
	printf("called it with GPU %llu at %llu MHz, ", report->call.device, report->call.sm_clock_mhz);
	printf(report->call.reasons ? "throttled (reasons %#llx)" : "not throttled", report->call.reasons);
}

static void print_burn(const struct report *report)
{
	print_caller(report);
	printf("thread %u has burnt %llu ms of CPU; its cgroup holds %llu MiB on GPUs that are %llu%% busy", report->tid,
	       report->burn.cpu_ms, report->burn.cgroup_memory >> 20, report->burn.busy_pct);
}

static void print_fault(const struct report *report)
{
	const __u32 room = sizeof(report->fault.pids) / sizeof(*report->fault.pids);

	printf("Xid %u on GPU %u, which was used by", report->fault.xid, report->fault.device);
	for (__u32 i = 0; i < report->fault.pid_count && i < room; i++)
		printf("%s PID %u", i ? "," : "", report->fault.pids[i]);
	if (report->fault.pid_count > room)
		printf(" and %u more", report->fault.pid_count - room);
	if (!report->fault.pid_count)
		printf(" no known process");
}

static int print_report(void *program, void *report, size_t size)
{
	if (hooks(program, "usdt"))
		print_fault(report);
	else if (hooks(program, "uprobe"))
		print_call(report);
	else if (hooks(program, "perf_event"))
		print_burn(report);
	else
		print_exit(report);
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

static void sample_process_or_all(struct bpf_program *program, int pid)
{
	char pattern[32];
	glob_t threads;

	for (int cpu = 0; !pid && cpu < libbpf_num_possible_cpus(); cpu++)
		sample(program, -1, cpu);
	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pid);
	if (pid && glob(pattern, 0, NULL, &threads))
		errx(1, "there is no process %d", pid);
	for (size_t i = 0; pid && i < threads.gl_pathc; i++)
		sample(program, atoi(basename(threads.gl_pathv[i])), -1);
}

static void attach(struct bpf_program *program, int pid, char **place)
{
	LIBBPF_OPTS(bpf_uprobe_opts, uprobe, .func_name = place[0] ? place[1] : NULL);

	if (hooks(program, "usdt")) {
		if (!place[0])
			errx(2, USAGE);
		if (!bpf_program__attach_usdt(program, pid ?: -1, place[0], "gpu_ebpf_bridge", "event", NULL))
			err(1, "cannot attach to the bridge's probe in %s", place[0]);
	} else if (hooks(program, "uprobe")) {
		if (!uprobe.func_name)
			errx(2, USAGE);
		if (!bpf_program__attach_uprobe_opts(program, pid ?: -1, place[0], 0, &uprobe))
			err(1, "cannot attach to %s in %s", place[1], place[0]);
	} else if (hooks(program, "perf_event")) {
		sample_process_or_all(program, pid);
	} else if (!bpf_program__attach(program)) {
		err(1, "cannot attach");
	}
}

static int positive(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number <= 0 || number > INT_MAX)
		errx(2, "\"%s\" is not a number from 1 up", text);
	return number;
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_object_open_opts, options);
	struct settings settings = {};
	struct bpf_program *program;
	struct bpf_object *object;
	struct ring_buffer *ring;
	struct bpf_map *constants;
	int flag, result;

	while ((flag = getopt(argc, argv, "d:p:l:")) != -1) {
		if (flag == 'd')
			options.pin_root_path = optarg;
		else if (flag == 'p')
			settings.only_pid = positive(optarg);
		else if (flag == 'l')
			settings.cgroup_level = positive(optarg);
		else
			errx(2, USAGE);
	}
	if (optind == argc)
		errx(2, USAGE);
	object = bpf_object__open_file(argv[optind], &options);
	if (!object)
		err(1, "cannot open %s", argv[optind]);
	constants = bpf_object__find_map_by_name(object, ".rodata.settings");
	if (!constants || bpf_map__set_initial_value(constants, &settings, sizeof(settings)))
		errx(2, USAGE);
	if (bpf_object__load(object))
		err(1, "cannot load %s (it needs root and a bpffs)", argv[optind]);

	program = bpf_object__next_program(object, NULL);
	ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "reports"), print_report, program, NULL);
	if (!ring)
		err(1, "cannot read reports");
	attach(program, settings.only_pid, argv + optind + 1);
	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("attached");
	while ((result = ring_buffer__poll(ring, -1)) >= 0 || result == -EINTR)
		;
	return 1;
}
