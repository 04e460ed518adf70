#!/bin/bash
# PID 1 of the arm64 guest. The emulator keeps its host's order of loads, so no race of real hardware shows here.
# shellcheck source=tests/system/guest/bare.sh
. /opt/test/bare.sh
mount -t cgroup2 cgroup2 /sys/fs/cgroup

consumer() { LD_LIBRARY_PATH=lib ./consumer "$1.bpf.o" /sys/fs/bpf; }
printf '%s\n' "driver gpus=2" "process gpu=1 pid=1 memory=4242 sm=9" >/driver/scenario
flags=(--mode=real --nvml-library-path=/driver/libnvidia-ml.so.1 --log-level=error)

check "the kernel is arm64" is aarch64 uname -m
check "--check passes" says "on aarch64.*The bridge can run" gpu-ebpf-bridge "${flags[@]}" --check
gpu-ebpf-bridge "${flags[@]}" &
daemon=$!
check "the daemon pins every map" eventually is "$(<map-count)" pins
start_gadget consumer gadget
check "a gadget reads every field of the device" eventually says "$device_1" ask "device 1"
check "  and the process" says "^[0-9]+ 4242 9 0 1 1$" ask "process 1"
check "the consumer header loads, and finds the data fresh" eventually is $'loaded\n1 1' eval 'consumer kit <<<fresh'
check "--dump reads the same" says "pid 1 dev 1.*UsedGpuMemory:4242 SmUtilPct:9" gpu-ebpf-bridge --dump
# shellcheck source=tests/system/guest/stall-checks.sh
. stall-checks.sh
start_job 167 ./stalled-job /driver/job sleep 300
check "gpu-stalls finds a loader that sleeps" finds sleep 8
stop_job
kill $daemon
check "SIGTERM exits 0" wait $daemon
check "  and leaves no pins" is 0 pins
echo finished
sleep 1
poweroff -f
