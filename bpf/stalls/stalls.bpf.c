// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * The kernel half of gpu-stalls. Each time that a watched thread gets a CPU, it
 * reports the thread's last turn: when it ran, slept and queued, and what woke
 * it. src/bin/gpu-stalls/ draws the conclusions.
 */
#define GPU_BRIDGE_WANT_PID_INFO
#include "../gpu_ebpf_bridge.h"

#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define MAX_THREADS 32768
#define HINTS 65536
/* A thread outside the workload is watched once it has woken one inside, and so is whoever wakes that. */
#define MAX_DISTANCE 2

/* These and `struct turn` have twins in src/bin/gpu-stalls/trace/record.rs. */
enum waker { BY_THREAD, BY_KERNEL_THREAD, BY_TIMER, BY_NETWORK, BY_BLOCK_DEVICE, BY_OTHER_INTERRUPT };
enum loss { LOST_TURNS, LOST_THREADS, LOSSES };

#define TURN_IN_IOWAIT (1 << 0)
#define TURN_ON_SOCKET (1 << 1) /* call_argument is a network socket's descriptor */
#define TURN_THROTTLED (1 << 2) /* its cgroup was out of CPU quota when it became ready */
#define TURN_PREEMPTED (1 << 3)
#define TURN_LAST (1 << 4)
#define TURN_HOLDS_GPU (1 << 5)
#define TURN_STOPPED (1 << 6) /* by a signal or a debugger */

struct turn {
	__u64 ran_at_ns;
	__u64 left_at_ns; /* 0 while it runs */
	__u64 woken_at_ns; /* before left_at_ns if it has not slept */
	__u64 back_at_ns;
	__u64 call_argument;
	__u64 queue; /* only to tell run queues apart */
	__u64 queue_throttled_ns;
	__u32 tid;
	__u32 pid;
	__u32 waker_tid;
	__u32 predecessor_pid; /* who had the CPU before it came back */
	__s32 call;
	__u32 file_system; /* the magic number, if call_argument is a descriptor */
	__u16 looks; /* at its system call while it ran */
	__u16 yields; /* how many of those found sched_yield */
	__u16 flags;
	__u8 waker;
	__u8 distance; /* 0 inside the workload */
	char name[16];
	char waker_name[16]; /* of a kernel thread */
	char predecessor_name[16];
};

/* The kernel has no portable way to ask whether this is an interrupt, so their entries and exits are followed. */
struct interrupts {
	__u32 in_timer;
	__u32 in_hardware;
	__u32 softirq_plus_one;
};

/* Each watched thread's unfinished turn. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_THREADS);
	__type(key, __u32);
	__type(value, struct turn);
} stalls_threads SEC(".maps");

/* By thread id modulo HINTS: 0 if no such thread was ever watched. It spares the rest of the machine the hashing. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, HINTS);
	__type(key, __u32);
	__type(value, __u64);
} stalls_hints SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} stalls_turns SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, LOSSES);
	__type(key, __u32);
	__type(value, __u64);
} stalls_losses SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct interrupts);
} stalls_irqs SEC(".maps");

static __always_inline void count_loss(__u32 loss)
{
	__u64 *count = bpf_map_lookup_elem(&stalls_losses, &loss);

	if (count)
		__sync_fetch_and_add(count, 1);
}

/* The reader comes by on a timer: waking it from here would cost more than all the rest. */
static __always_inline void report(struct turn *turn)
{
	if (bpf_ringbuf_output(&stalls_turns, turn, sizeof(*turn), BPF_RB_NO_WAKEUP))
		count_loss(LOST_TURNS);
}

static __always_inline __u64 *hint_of(__u32 tid)
{
	__u32 index = tid % HINTS;

	return bpf_map_lookup_elem(&stalls_hints, &index);
}

static __always_inline struct turn *turn_of(__u32 tid)
{
	__u64 *hint = hint_of(tid);

	return hint && *hint ? bpf_map_lookup_elem(&stalls_threads, &tid) : 0;
}

static __always_inline void watch(struct turn *turn)
{
	__u64 *hint = hint_of(turn->tid);

	if (hint)
		*hint = 1;
	if (bpf_map_update_elem(&stalls_threads, &turn->tid, turn, BPF_ANY))
		count_loss(LOST_THREADS);
}

/* A thread that spins on sched_yield never sleeps, and a hook on every system call would slow the whole machine. */
static __always_inline void look_for_yield(struct turn *turn, struct task_struct *task)
{
	if (turn->looks < 0xffff) {
		turn->looks++;
		turn->yields += is_yielding(task);
	}
}

/* ---- Context switches ---- */

static __always_inline void leave_cpu(struct turn *turn, struct task_struct *task, int is_preempted, __u64 now)
{
	__u32 tid = turn->tid;

	look_for_yield(turn, task);
	turn->left_at_ns = now;
	turn->flags &= ~(TURN_THROTTLED | TURN_PREEMPTED);
	turn->flags |= (is_throttled(task) ? TURN_THROTTLED : 0) | (is_preempted ? TURN_PREEMPTED : 0);
	if (task->exit_state) {
		turn->back_at_ns = now;
		turn->flags |= TURN_LAST;
		bpf_core_read(turn->name, sizeof(turn->name), &task->comm);
		report(turn);
		bpf_map_delete_elem(&stalls_threads, &tid);
	}
}

static __always_inline void get_cpu(struct turn *turn, struct task_struct *task, struct task_struct *previous, __u64 now)
{
	struct cfs_rq *queue = limited_queue_of(task);
	struct gpu_pid_info gpu;

	if (!(turn->flags & TURN_HOLDS_GPU) && gpu_read_pid_info(turn->pid, &gpu))
		turn->flags |= TURN_HOLDS_GPU;
	turn->back_at_ns = now;
	turn->queue = (__u64)queue;
	turn->queue_throttled_ns = throttled_total_ns(queue);
	turn->predecessor_pid = previous->tgid;
	bpf_core_read(turn->predecessor_name, sizeof(turn->predecessor_name), &previous->comm);
	bpf_core_read(turn->name, sizeof(turn->name), &task->comm);
	report(turn);
	turn->ran_at_ns = now;
	turn->left_at_ns = 0;
	turn->looks = turn->yields = 0;
}

SEC("tp_btf/sched_switch")
int stalls_switch(__u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	struct turn *turn = turn_of(previous->pid);
	__u64 now = 0;

	if (turn) {
		now = bpf_ktime_get_boot_ns();
		leave_cpu(turn, previous, (__u8)arguments[0], now);
	}
	turn = turn_of(next->pid);
	if (turn)
		get_cpu(turn, next, previous, now ?: bpf_ktime_get_boot_ns());
	return 0;
}

/* ---- Wake-ups ---- */

static __always_inline struct interrupts *this_cpus_interrupts(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&stalls_irqs, &zero);
}

/* An interrupt runs on top of whatever task had the CPU, which then only seems to be the waker. */
static __always_inline enum waker kind_of_waker(struct task_struct *current)
{
	struct interrupts *interrupts = this_cpus_interrupts();

	if (!interrupts || interrupts->in_timer)
		return BY_TIMER;
	if (interrupts->in_hardware)
		return BY_OTHER_INTERRUPT;
	switch (interrupts->softirq_plus_one) {
	case 0:
		break;
	case 1 + TIMER_SOFTIRQ:
		return BY_TIMER;
	case 1 + NET_TX_SOFTIRQ:
	case 1 + NET_RX_SOFTIRQ:
		return BY_NETWORK;
	case 1 + BLOCK_SOFTIRQ:
		return BY_BLOCK_DEVICE;
	default:
		return BY_OTHER_INTERRUPT;
	}
	if (!BPF_CORE_READ(current, pid))
		return BY_OTHER_INTERRUPT;
	return BPF_CORE_READ(current, flags) & PF_KTHREAD ? BY_KERNEL_THREAD : BY_THREAD;
}

static __always_inline void watch_current_thread(__u8 distance, __u64 now)
{
	__u64 ids = bpf_get_current_pid_tgid();
	struct turn turn = { .ran_at_ns = now, .tid = ids, .pid = ids >> 32, .distance = distance };

	bpf_get_current_comm(turn.name, sizeof(turn.name));
	watch(&turn);
	/* An empty turn tells the reader from when on this thread is known. */
	turn.left_at_ns = turn.back_at_ns = now;
	report(&turn);
}

SEC("tp_btf/sched_waking")
int stalls_waking(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0], *current;
	struct turn *turn = turn_of(task->pid);
	struct file *file;

	if (!turn)
		return 0;
	current = (void *)bpf_get_current_task();
	turn->woken_at_ns = bpf_ktime_get_boot_ns();
	turn->waker = kind_of_waker(current);
	turn->waker_tid = bpf_get_current_pid_tgid();
	turn->call = system_call_of(task, &turn->call_argument);
	turn->flags &= ~(TURN_IN_IOWAIT | TURN_ON_SOCKET | TURN_THROTTLED | TURN_STOPPED);
	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
		turn->flags |= TURN_IN_IOWAIT;
	if (is_throttled(task))
		turn->flags |= TURN_THROTTLED;
	if (is_stopped(task))
		turn->flags |= TURN_STOPPED;

	if (turn->waker == BY_KERNEL_THREAD)
		read_kernel_thread_name(current, turn->waker_name);
	if (turn->waker == BY_THREAD) {
		if (turn->distance < MAX_DISTANCE && !turn_of(turn->waker_tid))
			watch_current_thread(turn->distance + 1, turn->woken_at_ns);
		return 0;
	}
	file = file_of(task, turn->call_argument);
	turn->file_system = file ? BPF_CORE_READ(file, f_inode, i_sb, s_magic) : 0;
	if (file && is_network_socket(file))
		turn->flags |= TURN_ON_SOCKET;
	return 0;
}

/* A new thread counts as woken by its parent, so that a wait for it leads on to what the parent did before. */
SEC("tp_btf/sched_process_fork")
int stalls_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	struct turn *parents = turn_of(parent->pid), turn = {};

	if (!parents || parents->distance)
		return 0;
	turn.ran_at_ns = turn.left_at_ns = 1;
	turn.woken_at_ns = bpf_ktime_get_boot_ns();
	turn.tid = child->pid;
	turn.pid = child->tgid;
	turn.waker = BY_THREAD;
	turn.waker_tid = parent->pid;
	turn.call = -1;
	watch(&turn);
	return 0;
}

/* ---- Interrupts. The loader chooses the tracepoints. ---- */

#define ON_INTERRUPT(name, member, value)                               \
	SEC("raw_tp")                                                   \
	int name(__u64 *arguments)                                      \
	{                                                               \
		struct interrupts *interrupts = this_cpus_interrupts(); \
		if (interrupts)                                         \
			interrupts->member = (value);                   \
		return 0;                                               \
	}

SEC("raw_tp")
int stalls_timer_in(__u64 *arguments)
{
	struct interrupts *interrupts = this_cpus_interrupts();
	struct turn *turn = turn_of(bpf_get_current_pid_tgid());

	if (interrupts)
		interrupts->in_timer = 1;
	if (turn)
		look_for_yield(turn, current_task());
	return 0;
}

ON_INTERRUPT(stalls_timer_out, in_timer, 0)
ON_INTERRUPT(stalls_irq_in, in_hardware, 1)
ON_INTERRUPT(stalls_irq_out, in_hardware, 0)
ON_INTERRUPT(stalls_soft_in, softirq_plus_one, arguments[0] + 1)
ON_INTERRUPT(stalls_soft_out, softirq_plus_one, 0)
