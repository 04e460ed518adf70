#!/bin/bash
# PID 1 of a guest with a slow disk. It plants the causes that need a machine of one's own.
# shellcheck source=tests/system/guest/bare.sh
. /opt/test/bare.sh
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# shellcheck source=tests/system/guest/stall-checks.sh
. stall-checks.sh
: >/driver/scenario
gpu-ebpf-bridge --mode=real --log-level=error --nvml-library-path=/driver/libnvidia-ml.so.1 &
eventually test -b /dev/nvme0n1

for window_ms in 167 1000; do
	for stall_ms in 20 300; do
		start_job $window_ms stalled-job /driver/job disk $stall_ms /dev/nvme0n1
		check "a slow disk is found, with a window of $window_ms ms and stalls of $stall_ms ms" finds disk
		stop_job
		# Less than one stall in each period. With more, the throttling can fall within the GPU's work every time.
		limit_cpu "12500 50000"
		start_job $window_ms stalled-job /driver/job cpu $stall_ms
		check "  and so is a CPU limit" finds cpu-quota 6
		stop_job
		limit_cpu max
	done
done
echo finished
sleep 1
poweroff -f
