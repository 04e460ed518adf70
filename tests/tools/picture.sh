#!/bin/bash
# usage, as root: picture.sh DIRECTORY_OF_BUILT_PROGRAMS FILE
# Draws the README's picture: gpu-stalls on a real Python job with one slow rank, which drives simulated GPUs.
set -euo pipefail
if [[ $1 != --inside ]]; then
	exec unshare --mount --propagation private "$0" --inside "$@"
fi
built=$2 scratch=$(mktemp -d) ranks=4
mkdir "$scratch/pins"
mount -t bpf bpf "$scratch/pins"
cp "$built/simulator.so" "$scratch/libnvidia-ml.so.1"

exec 3< <(exec setsid python3 -B tests/programs/python-job.py "$scratch" $ranks slow_loader 2>/dev/null)
job=$!
trap 'kill -- -$job; jobs -p | xargs -r kill; wait; umount "$scratch/pins"; rm -r "$scratch"' EXIT
printf '%s\n' "driver gpus=$ranks" "gpu sm=0 throttle=0" >"$scratch/scenario"
head -n $ranks <&3 | awk '{ print "process gpu=" $1 " pid=" $2 " sm=100 phases=job" $1 }' >>"$scratch/scenario"
./gpu-ebpf-bridge --mode=real --log-level=error --kernel-log=none --pin-dir="$scratch/pins" \
	--nvml-library-path="$scratch/libnvidia-ml.so.1" &
sleep 2
./gpu-stalls --pin-dir="$scratch/pins" --pid=$job --duration=5s --svg="$3"
