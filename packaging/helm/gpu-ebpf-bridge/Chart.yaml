apiVersion: v2
name: gpu-ebpf-bridge
description: GPU state in pinned BPF maps, on every node
type: application
# `make generated` copies these from Cargo.toml.
version: "0.4.0"
appVersion: "0.4.0"
