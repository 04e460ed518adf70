apiVersion: v2
name: gpu-ebpf-bridge
description: GPU state in pinned BPF maps, on every node
type: application
version: 0.1.0
appVersion: "0.1.0"
