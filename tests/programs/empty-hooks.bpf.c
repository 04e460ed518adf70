// SPDX-License-Identifier: MIT OR Apache-2.0
/* The least that any tracer of the scheduler costs. The benchmark holds gpu-stalls against it. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("tp_btf/sched_switch")
int sched_switch(void *arguments)
{
	return 0;
}

SEC("tp_btf/sched_waking")
int sched_waking(void *arguments)
{
	return 0;
}
