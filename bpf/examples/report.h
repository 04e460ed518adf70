/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* How the examples hand their findings to run.c. */
#pragma once

struct report {
	__u32 pid, tid;
	char comm[16];
	union {
		struct { __u64 held, peak, status; } exit;
		struct { __u64 device, reasons, sm_clock_mhz; } call;
		struct { __u64 cgroup_memory, busy_pct, cpu_ms; } burn;
		struct { __u32 device, xid, pid_count, pids[4]; } fault;
	};
};

/* From run.c's command line. */
struct settings {
	__u32 only_pid; /* for a tracepoint, which cannot be attached to one process */
	__u32 cgroup_level; /* 0 means the caller's own cgroup */
};

#define SAMPLES_PER_SECOND 50

#ifdef __bpf__
/* Some of the kernel's helpers are for GPL-compatible programs only. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings SEC(".rodata.settings") = {};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} reports SEC(".maps");

static __always_inline int send(struct report *report)
{
	__u64 ids = bpf_get_current_pid_tgid();

	report->pid = ids >> 32;
	report->tid = ids;
	bpf_get_current_comm(report->comm, sizeof(report->comm));
	bpf_ringbuf_output(&reports, report, sizeof(*report), 0);
	return 0;
}
#endif
