#!/bin/sh
# Prints the name of each map. The daemon's definitions are the one list, which the unit, its helpers and the system tests follow.
sed -n 's/^GPU_BRIDGE_MAP(\([a-z0-9_]*\),.*/\1/p' bpf/gpu_ebpf_bridge.h bpf/maps.bpf.c
