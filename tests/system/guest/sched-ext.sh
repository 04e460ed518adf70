#!/bin/bash
# PID 1 of the sched_ext guest: one CPU, four hogs, and a job that feeds a simulated GPU.
# shellcheck source=tests/system/guest/bare.sh
. /opt/test/bare.sh
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir /sys/fs/cgroup/job
echo "driver pcie_ms=0" >/driver/scenario

# usage: in_job_cgroup COMMAND... For a subshell.
in_job_cgroup() {
	echo "$BASHPID" >/sys/fs/cgroup/job/cgroup.procs && cd /driver && exec "$@"
}

# usage: measure DESCRIPTION. Sets "long" and "short" to how busy the GPU was with batches of 500 and of 20 ms.
measure() {
	long=$(in_job_cgroup starved-job 0 6 500) short=$(in_job_cgroup starved-job 0 60 20)
	echo "  $1: the GPU worked $long% of the time with 500 ms batches, and $short% with 20 ms batches"
}

# usage: ticks PID... The CPU time that they have had.
ticks() {
	local pid
	for pid; do cat "/proc/$pid/stat"; done | awk '{ sum += $14 + $15 } END { print sum }'
}

# Their percentage of what they and the "greedy" processes get in two seconds.
share_of_hogs() {
	local theirs all
	theirs=$(ticks "${hogs[@]}") all=$(ticks "${hogs[@]}" "${greedy[@]}")
	sleep 2
	echo $((100 * ($(ticks "${hogs[@]}") - theirs) / ($(ticks "${hogs[@]}" "${greedy[@]}") - all)))
}

gpu-ebpf-bridge --mode=real --log-level=error --nvml-library-path=/driver/libnvidia-ml.so.1 --keep-pins &
bridge=$!
check "the bridge publishes" eventually gpu-ebpf-bridge --health
# The kernel goes on starting up in the background. Idle time costs nothing here.
sleep 60
measure "alone"
check "alone, the job keeps its GPU busy half of the time" test "$long" -ge 45 -a "$long" -le 50
hogs=()
for _ in 1 2 3 4; do
	./workload burn >/dev/null &
	hogs+=($!)
done
measure "beside hogs, the kernel's scheduler"
default=$long

schedule gpu_first.bpf.o >/dev/null &
scheduler=$!
patience=120 check "the scheduler is in charge" eventually is gpu_first cat /sys/kernel/sched_ext/root/ops
measure "beside hogs, gpu_first"
favoured=$long
check "the starved job gets half as much again done" test $((favoured * 2)) -gt $((default * 3))

(in_job_cgroup sleep 1000) &
loader=$(in_job_cgroup starved-job $! 6 500)
echo "  when another process of its cgroup holds the GPU: $loader%"
check "so does a data loader" test $((loader * 2)) -gt $((default * 3))

# Queued behind many favoured threads, the bridge polls late and their favour does not run out.
for thread in "/proc/$bridge"/task/*; do chrt -f -p 1 "${thread##*/}" >/dev/null; done
greedy=()
for _ in 1 2 3; do
	(in_job_cgroup /opt/test/workload burn >/dev/null) &
	greedy+=($!)
done
# Busy first, so that the idle time starts now.
for load in 100 0; do
	printf 'driver pcie_ms=0\ngpu sm=%s\nprocess pid=%s sm=%s\n' "$load" "${greedy[0]}" "$load" >/driver/next
	mv /driver/next /driver/scenario
	sleep 1
done
early=$(share_of_hogs)
sleep 8
late=$(share_of_hogs)
echo "  beside three spinning threads whose GPU stays idle, the hogs get $early% of the CPU, and $late% after ten seconds"
check "favoured threads go first, and do not starve the rest" test "$early" -ge 15 -a "$early" -le 45
check "a parked GPU earns no favour" test "$late" -ge 50
kill "${greedy[@]}"

kill "$bridge" && wait "$bridge"
measure "beside hogs, gpu_first, no bridge"
check "control: without fresh data the gain is gone" test $((long * 3)) -lt $((favoured * 2))

check "the kernel never threw the scheduler out" is enabled cat /sys/kernel/sched_ext/state
kill "$scheduler"
check "it ends with its loader" eventually is disabled cat /sys/kernel/sched_ext/state
echo finished
poweroff -f
