// SPDX-License-Identifier: MIT OR Apache-2.0
/* A sched_ext scheduler: round robin, except that threads whose GPU is waiting for them go first. schedule.c loads it. */
#define GPU_BRIDGE_WANT_META
#define GPU_BRIDGE_WANT_STATUS
#define GPU_BRIDGE_WANT_PID_INFO
#define GPU_BRIDGE_WANT_WORKLOAD
#include <gpu_ebpf_bridge.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* While others wait, the favoured get only every other turn on a CPU, but longer ones. */
#define FAVOURED_SLICE_NS 20000000
#define ORDINARY_SLICE_NS 5000000
/* A GPU that is busier than this has all the work that it can take. */
#define STARVED_BELOW_PCT 90
/* A GPU that has been idle for longer is parked, not waiting. */
#define LONGEST_WAIT_NS 10000000000ULL

enum queue { FAVOURED, ORDINARY };

/* What is needed of the kernel's types. libbpf matches members by name, so this builds on any machine. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_struct { int tgid; };
#pragma clang attribute pop

struct sched_ext_ops {
	int (*init)(void *);
	int (*enqueue)(void *);
	int (*dispatch)(void *);
	char name[128];
};

extern int scx_bpf_create_dsq(__u64 queue, int node) __ksym;
extern void scx_bpf_dsq_insert(struct task_struct *task, __u64 queue, __u64 slice_ns, __u64 flags) __ksym;
extern _Bool scx_bpf_dsq_move_to_local(__u64 queue) __ksym;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} last_turn_was_favoured SEC(".maps");

static __always_inline int is_starved(int busy_pct, __u64 idle_ns)
{
	return busy_pct != GPU_BUSY_UNKNOWN && busy_pct < STARVED_BELOW_PCT && idle_ns < LONGEST_WAIT_NS;
}

static __always_inline int gpu_waits_for(struct task_struct *task)
{
	struct gpu_workload_summary workload;
	__u64 idle_ns = 0;

	/* A data loader holds no GPU, but its pod or job does. The root cgroup holds everybody's. */
	if (gpu_task_workload(task, &workload) && workload.level > 0) {
		if (workload.activity == GPU_ACTIVITY_IDLE)
			idle_ns = bpf_ktime_get_boot_ns() - workload.idle_since_boottime_ns;
		return is_starved(gpu_workload_busy_pct(&workload), idle_ns);
	}
	gpu_process_activity(task->tgid, &idle_ns);
	return is_starved(gpu_process_busy_pct(task->tgid), idle_ns);
}

SEC("struct_ops/init")
int init(void *context)
{
	return scx_bpf_create_dsq(FAVOURED, -1) ?: scx_bpf_create_dsq(ORDINARY, -1);
}

SEC("struct_ops/enqueue")
int enqueue(void *context)
{
	__u64 *arguments = context, flags = arguments[1];
	struct task_struct *task = (void *)arguments[0];

	if (gpu_waits_for(task))
		scx_bpf_dsq_insert(task, FAVOURED, FAVOURED_SLICE_NS, flags);
	else
		scx_bpf_dsq_insert(task, ORDINARY, ORDINARY_SLICE_NS, flags);
	return 0;
}

SEC("struct_ops/dispatch")
int dispatch(void *context)
{
	__u32 zero = 0, *was_favoured = bpf_map_lookup_elem(&last_turn_was_favoured, &zero);

	if (!was_favoured)
		return 0;
	if (!*was_favoured && scx_bpf_dsq_move_to_local(FAVOURED))
		*was_favoured = 1;
	else if (scx_bpf_dsq_move_to_local(ORDINARY))
		*was_favoured = 0;
	else
		scx_bpf_dsq_move_to_local(FAVOURED);
	return 0;
}

SEC(".struct_ops")
struct sched_ext_ops gpu_first = { .init = init, .enqueue = enqueue, .dispatch = dispatch, .name = "gpu_first" };
