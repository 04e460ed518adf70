/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* How consumer.c passes numbers to a BPF program, and gets numbers back. */
#pragma once

struct exchange {
	__u64 in[2];
	__u64 count;
	__u64 out[32];
};

#ifdef __bpf__
char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct exchange exchange;

#define REPLY(value) (exchange.out[exchange.count++ & 31] = (value))
#endif
