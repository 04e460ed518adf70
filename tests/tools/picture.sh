#!/bin/bash
# usage, as root: picture.sh DIRECTORY_OF_BUILT_PROGRAMS FILE
# Draws the README's picture: gpu-stalls on a real job with slow loaders, which drives a simulated GPU.
set -euo pipefail
if [[ $1 != --inside ]]; then
	exec unshare --mount --propagation private "$0" --inside "$@"
fi
built=$2 scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill; wait; umount "$scratch/pins"; rm -r "$scratch"' EXIT
mkdir "$scratch/pins"
mount -t bpf bpf "$scratch/pins"
cp "$built/simulator.so" "$scratch/libnvidia-ml.so.1"
ln -s "$built/stalled-job" "$scratch/trainer"

"$scratch/trainer" "$scratch/job" cpu 300 >/dev/null &
job=$!
printf '%s\n' "gpu sm=0 throttle=0" "process pid=$job sm=100 phases=job" >"$scratch/scenario"
./gpu-ebpf-bridge --mode=real --log-level=error --kernel-log=none --pin-dir="$scratch/pins" \
	--nvml-library-path="$scratch/libnvidia-ml.so.1" &
sleep 2
./gpu-stalls --pin-dir="$scratch/pins" --pid=$job --duration=5s --svg="$3"
