/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What stalls.bpf.c reads of the kernel. The loader finds each member by name in
 * the running kernel's BTF, and ignores the part of a type's name after "___".
 */
#pragma once
#include <bpf/bpf_core_read.h>

#define PF_WQ_WORKER 0x00000020
#define PF_KTHREAD 0x00200000
#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define AF_UNIX 1
#define TASK_STOPPED_OR_TRACED (4 | 8)

#define TIMER_SOFTIRQ 1
#define NET_TX_SOFTIRQ 2
#define NET_RX_SOFTIRQ 3
#define BLOCK_SOFTIRQ 4

#define KERNEL_STACK_SIZE 16384 /* on x86-64 and arm64; needed only before Linux 5.15 */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct cfs_rq { int throttle_count; __u64 throttled_clock_pelt_time; };
struct cfs_rq___before_5_18 { __u64 throttled_clock_task_time; };
struct sched_entity { struct cfs_rq *cfs_rq; };
struct super_block { unsigned long s_magic; };
struct inode { unsigned short i_mode; struct super_block *i_sb; };
struct file { struct inode *f_inode; void *private_data; };
struct sock_common { unsigned short skc_family; };
struct sock { struct sock_common __sk_common; };
struct socket { struct sock *sk; };
struct fdtable { unsigned int max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct kthread { void *data; };
struct worker { char desc[24]; };
struct pt_regs___x86 { unsigned long di, orig_ax; };
struct pt_regs___arm64 { __u64 orig_x0; int syscallno; };

struct task_struct___before_5_14 { long state; };
struct task_struct {
	unsigned int __state;
	void *stack;
	unsigned int flags;
	struct sched_entity se;
	int exit_state;
	unsigned int in_iowait : 1;
	int pid, tgid;
	void *worker_private; /* since Linux 5.17 */
	int *set_child_tid; /* which had its job before */
	char comm[16];
	struct files_struct *files;
};
#pragma clang attribute pop

enum bpf_func_id___since_5_15 { BPF_FUNC_task_pt_regs___since_5_15 };

/* bpf_task_pt_regs takes only the typed pointer, which older kernels cannot give. */
static __always_inline struct task_struct *current_task(void)
{
	if (bpf_core_enum_value_exists(enum bpf_func_id___since_5_15, BPF_FUNC_task_pt_regs___since_5_15))
		return bpf_get_current_task_btf();
	return (void *)bpf_get_current_task();
}

/* The system call that a task is in, or -1, and its first argument. */
static __always_inline int system_call_of(struct task_struct *task, __u64 *argument)
{
	void *registers;

	if (bpf_core_enum_value_exists(enum bpf_func_id___since_5_15, BPF_FUNC_task_pt_regs___since_5_15))
		registers = (void *)bpf_task_pt_regs(task);
	else
		registers = BPF_CORE_READ(task, stack) + KERNEL_STACK_SIZE - bpf_core_type_size(struct pt_regs___x86);

	struct pt_regs___x86 *x86 = registers;
	struct pt_regs___arm64 *arm64 = registers;

	if (bpf_core_field_exists(x86->orig_ax)) {
		*argument = BPF_CORE_READ(x86, di);
		return BPF_CORE_READ(x86, orig_ax);
	}
	if (bpf_core_field_exists(arm64->syscallno)) {
		*argument = BPF_CORE_READ(arm64, orig_x0);
		return BPF_CORE_READ(arm64, syscallno);
	}
	return -1;
}

static __always_inline int is_yielding(struct task_struct *task)
{
	__u64 argument;
	int sched_yield = bpf_core_field_exists(((struct pt_regs___x86 *)0)->orig_ax) ? 24 : 124;

	return system_call_of(task, &argument) == sched_yield;
}

static __always_inline int is_stopped(struct task_struct *task)
{
	struct task_struct___before_5_14 *older = (void *)task;

	if (bpf_core_field_exists(task->__state))
		return BPF_CORE_READ(task, __state) & TASK_STOPPED_OR_TRACED;
	return BPF_CORE_READ(older, state) & TASK_STOPPED_OR_TRACED;
}

static __always_inline struct file *file_of(struct task_struct *task, __u64 descriptor)
{
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = 0;

	if (descriptor < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + descriptor);
	return file;
}

static __always_inline int is_network_socket(struct file *file)
{
	struct socket *socket = BPF_CORE_READ(file, private_data);

	return (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFSOCK &&
	       BPF_CORE_READ(socket, sk, __sk_common.skc_family) != AF_UNIX;
}

/* A kworker's own name says nothing, so it goes by the workqueue that it is serving. */
static __always_inline void read_kernel_thread_name(struct task_struct *task, char name[16])
{
	struct kthread *kthread;
	struct worker *worker;

	if (!(BPF_CORE_READ(task, flags) & PF_WQ_WORKER)) {
		bpf_core_read(name, 16, &task->comm);
		return;
	}
	if (bpf_core_field_exists(task->worker_private))
		kthread = BPF_CORE_READ(task, worker_private);
	else
		kthread = (void *)BPF_CORE_READ(task, set_child_tid);
	worker = BPF_CORE_READ(kthread, data);
	bpf_core_read(name, 16, &worker->desc);
}

/* The run queue of the task's cgroup on its CPU, or null on a kernel that has no CPU limits. */
static __always_inline struct cfs_rq *limited_queue_of(struct task_struct *task)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count) ? BPF_CORE_READ(task, se.cfs_rq) : 0;
}

static __always_inline int is_throttled(struct task_struct *task)
{
	struct cfs_rq *queue = limited_queue_of(task);

	return bpf_core_field_exists(queue->throttle_count) && BPF_CORE_READ(queue, throttle_count) > 0;
}

/* Grows each time that the queue is let run again. */
static __always_inline __u64 throttled_total_ns(struct cfs_rq *queue)
{
	struct cfs_rq___before_5_18 *older = (void *)queue;

	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return BPF_CORE_READ(queue, throttled_clock_pelt_time);
	if (bpf_core_field_exists(older->throttled_clock_task_time))
		return BPF_CORE_READ(older, throttled_clock_task_time);
	return 0;
}
